"""PDF text, page by page, with the outline's entries as headings."""

import re
import threading
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pypdfium2 as pdfium

from evitrail.errors import InvalidInput

from .guards import check_text_length
from .markdown import as_body, heading
from .shapes import Content

# PDFium must not be entered from two threads at once, even for different files.
_PDFIUM = threading.Lock()
_ENCRYPTED = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
# U+FFFE and U+0002 mark a word that was hyphenated at the end of a line.
_NOT_TEXT = re.compile("[\0-\x08\x0e-\x1f\ufffe\uffff]")
_DATE = re.compile(r"(?:D:)?(\d{8})(\d{4,6})?(?:([+-]\d\d)'?(\d\d)?)?")
_STAMPED_WORDS, _PAGES_NAMED = 5, 20
_SECTION_NUMBER = re.compile(r"^[\d.]+\s+")


def read_pdf(path: Path) -> Content:
    with _PDFIUM, closing(_open(path)) as document:
        pages = _pages(document)
        scans = [at + 1 for at, text in enumerate(pages) if _is_a_scan(document, at, text)]
        properties = document.get_metadata_dict()
    if not any(page.strip() for page in pages):
        raise InvalidInput("has no text, so it is probably a scan; run OCR on it first")
    dates = [_iso_date(properties.get(name, "")) for name in ("ModDate", "CreationDate")]
    return Content(
        "\f".join(pages), "paged", properties.get("Title"), dates, left_out=_named(scans)
    )


def _is_a_scan(document: pdfium.PdfDocument, index: int, text: str) -> bool:
    """A page that is mostly one picture, with no more text than a stamped page number."""
    if len(text.split()) > _STAMPED_WORDS:
        return False
    with closing(document[index]) as page:
        width, height = page.get_size()
        pictures = [
            image.get_bounds() for image in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])
        ]
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
    return area > width * height / 2 if text.strip() else bool(pictures)


def _named(scans: list[int]) -> str | None:
    if not scans:
        return None
    listed = ", ".join(map(str, scans[:_PAGES_NAMED])) + ", …" * (len(scans) > _PAGES_NAMED)
    pages = f"pages {listed} look like scans" if scans[1:] else f"page {listed} looks like a scan"
    return f"{pages}; run OCR on the file to include that text"


def _open(path: Path) -> pdfium.PdfDocument:
    stream = path.open("rb")  # Python says why a file won't open, where PDFium doesn't.
    try:
        return pdfium.PdfDocument(stream, autoclose=True)
    except pdfium.PdfiumError as error:
        stream.close()
        if error.err_code in _ENCRYPTED:
            raise InvalidInput("is encrypted; save a copy without the password") from None
        raise InvalidInput("is damaged, or is not a PDF") from None


def _pages(document: pdfium.PdfDocument) -> list[str]:
    outline = _outline(document)
    pages, length = [], 0
    for index in range(len(document)):
        with closing(document[index]) as page, closing(page.get_textpage()) as text:
            check_text_length(length := length + text.count_chars())
            lines = as_body("\n".join(_NOT_TEXT.sub("", text.get_text_range()).splitlines()))
        pages.append(_with_headings(lines, outline[index]))
    return pages


def _outline(document: pdfium.PdfDocument) -> dict[int, dict[str, int]]:
    """For each page, the levels of the outline's entries, by their wording."""
    entries: dict[int, dict[str, int]] = defaultdict(dict)
    for entry in document.get_toc():
        if (target := entry.get_dest()) and (page := target.get_index()) is not None:
            entries[page][_wording(entry.get_title())] = entry.level + 1
    return entries


def _with_headings(page: str, levels: dict[str, int]) -> str:
    lines = page.split("\n")
    for index, line in enumerate(lines):
        if levels and line.strip() and (level := levels.pop(_wording(line), None)):
            lines[index] = heading(level, line)
    return "\n".join(lines)


def _wording(line: str) -> str:
    return "".join(_SECTION_NUMBER.sub("", line.strip()).casefold().split())


def _iso_date(written: str) -> str:
    if not (match := _DATE.match(written)):
        return ""
    day, clock, hours, minutes = match.groups()
    return f"{day}T{clock or '0000'}{hours or '+00'}{minutes or '00'}"
