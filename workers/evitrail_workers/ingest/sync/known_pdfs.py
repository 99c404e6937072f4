"""Spares an unchanged PDF its layout analysis and OCR, by taking its text from the store."""

import hashlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from evitrail.errors import InvalidInput
from evitrail_workers.ingest.readers import ocr
from evitrail_workers.ingest.readers.guards import check_file_size
from evitrail_workers.store.catalog import Catalog
from evitrail_workers.store.records import Record, digest


class PdfReading:
    """All that decides a PDF's text."""

    def __init__(self, path: Path) -> None:
        self._inputs = [version("evitrail"), ocr.is_available() and ocr.language()]
        # The reader names the fault.
        with suppress(OSError, InvalidInput), path.open("rb") as file:
            check_file_size(path)
            self._inputs.append(hashlib.file_digest(file, "sha256").hexdigest())

    def digest(self, text: str) -> str:
        """It covers the text too, so that one which an event put there is never taken for it."""
        return digest(self._inputs, text)

    def known_text(self, stored: Record, catalog: Catalog) -> str | None:
        text = catalog.texts([stored.id]).get(stored.id)
        return text if text and self.digest(text) == stored.state.pdf_digest else None
