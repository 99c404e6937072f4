"""A PDF as Markdown, with a form feed between pages. Scanned pages go through OCR."""

import re
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import pypdfium2 as pdfium

from evitrail import limits
from evitrail.errors import InvalidInput
from evitrail_workers.config.cores import usable_cores

from . import ocr
from .guards import check_text_length
from .markdown import as_body, fenced, heading, pipe_table
from .pdf_blocks import Block, Page, usual_size
from .pdf_flow import join_sentences, order_columns, repeat_headers
from .pdf_forms import flattened
from .pdf_furniture import remove_contents, remove_running_lines
from .pdf_headings import OutlineEntry, mark_headings, set_levels
from .pdf_layout import lay_out
from .shapes import Content

MAX_PAGES = 20_000
# PDFium must not be entered from two threads at once, even for different files.
_PDFIUM = threading.Lock()
_ENCRYPTED = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
_DATE = re.compile(r"(?:D:)?(\d{8})(\d{4,6})?(?:([+-]\d\d)'?(\d\d)?)?")
_LEADER = re.compile(r"(?: ?\.){5,}+ ?")
_STAMPED_WORDS = 5
_STROKES_OF_A_WORD_OR_TWO = 300
_PAGES_NAMED = 20
_OCR_DPI = 300
_OCR_PAGES_AT_ONCE = 8
_OCR_PIXELS_A_SIDE = 5_000
_OCR_ADVICE = "install tesseract to read scans"


def read_pdf(path: Path, known_text: str | None) -> Content:
    data = path.read_bytes()
    with _PDFIUM, closing(_open(data)) as document:
        count = len(document)
        limits.at_most(MAX_PAGES, count, "the PDF", "pages")
        # A text that was made with OCR left out no page.
        scans = [] if known_text and ocr.is_available() else list(_scans(document))
        outline = [] if known_text else list(_outline(document))
        properties = document.get_metadata_dict()
        if document.get_formtype() and not known_text:
            with closing(_open(data)) as form:
                data = flattened(form)
    text = known_text or _as_markdown(_pages(data, count, scans), outline)
    dates = [_iso_date(properties.get(name, "")) for name in ("ModDate", "CreationDate")]
    left_out = None if ocr.is_available() else _named(scans)
    return Content(text, "paged", properties.get("Title"), dates, left_out=left_out)


def _pages(data: bytes, count: int, scans: list[int]) -> list[Page]:
    if ocr.is_available():
        limits.at_most(ocr.MAX_PAGES, len(scans), "the PDF", "scanned pages")
    with _PDFIUM:
        pages = lay_out(data, count)
    if ocr.is_available():
        with ThreadPoolExecutor(min(usable_cores(), _OCR_PAGES_AT_ONCE), "ocr") as threads:
            recognised = threads.map(partial(_recognised, data), scans)
            for index, page in zip(scans, recognised, strict=True):
                pages[index] = max(pages[index], page, key=_length)
    if not any(page.blocks for page in pages):
        advice = "" if ocr.is_available() else f"; {_OCR_ADVICE}"
        raise InvalidInput(f"has no text{advice}")
    return pages


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in _ENCRYPTED:
            raise InvalidInput("is encrypted; save a copy without the password") from None
        raise InvalidInput("is damaged, or is not a PDF") from None


def _outline(document: pdfium.PdfDocument) -> Iterator[OutlineEntry]:
    for entry in document.get_toc():
        target = entry.get_dest()
        if not target or (index := target.get_index()) is None or index >= len(document):
            continue
        mode, view = target.get_view()
        top = None
        if mode == pdfium.raw.PDFDEST_VIEW_XYZ and len(view) > 1 and view[1]:
            top = document.get_page_size(index)[1] - view[1]
        yield OutlineEntry(entry.get_title().replace("\0", ""), entry.level + 1, index, top)


def _scans(document: pdfium.PdfDocument) -> Iterator[int]:
    """Pages that are a picture, with no more text than a stamp, or whose letters are drawn."""
    length = 0
    for index in range(len(document)):
        with closing(document[index]) as page, closing(page.get_textpage()) as text:
            length += text.count_chars()
            check_text_length(length)
            words = len(text.get_text_range().split())
            if words > _STAMPED_WORDS:
                continue
            width, height = page.get_size()
            images = page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])
            pictures = [image.get_bounds() for image in images]
            shapes = page.get_objects([pdfium.raw.FPDF_PAGEOBJ_PATH])
            strokes = 0 if words else sum(map(pdfium.raw.FPDFPath_CountSegments, shapes))
        area = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
        if area > (width * height / 2 if words else 0) or strokes > _STROKES_OF_A_WORD_OR_TWO:
            yield index


def _recognised(data: bytes, index: int) -> Page:
    """Other threads may read PDFs while tesseract runs."""
    with _PDFIUM, closing(_open(data)) as document, closing(document[index]) as scan:
        scale = min(_OCR_DPI / 72, _OCR_PIXELS_A_SIDE / max(scan.get_size()))
        with closing(scan.render(scale, grayscale=True)) as picture:
            grey = picture.to_numpy().reshape(picture.height, picture.width).copy()
    words = ocr.recognise(grey, max(70, round(scale * 72)))
    with _PDFIUM:
        return lay_out(words, 1, scanned=True)[0]


def _length(page: Page) -> int:
    return sum(len(block.text) for block in page.blocks)


def _named(scans: list[int]) -> str | None:
    if not scans:
        return None
    listed = ", ".join(str(index + 1) for index in scans[:_PAGES_NAMED])
    if len(scans) > _PAGES_NAMED:
        listed += ", …"
    pages = f"pages {listed} look like scans" if scans[1:] else f"page {listed} looks like a scan"
    return f"{pages}; {_OCR_ADVICE}"


def _as_markdown(pages: list[Page], outline: list[OutlineEntry]) -> str:
    blocks = [(page, block) for page in pages for block in page.blocks]
    prose = [(page, block) for page, block in blocks if block.kind not in ("code", "table")]
    body_size = usual_size(page.items[at] for page, block in prose or blocks for at in block.items)
    remove_running_lines(pages, body_size)
    for page in pages:
        order_columns(page)
    mark_headings(pages, outline, body_size)
    remove_contents(pages)
    set_levels(pages)
    repeat_headers(pages)
    for page in pages:
        join_sentences(page)
    return "\f".join(map(_page_text, pages))


def _page_text(page: Page) -> str:
    text = "\n\n".join(map(_written, page.blocks))
    # The last line of a table or a fence must end before the form feed.
    return f"{text}\n" if text.endswith(("|", "```")) else text


def _written(block: Block) -> str:
    if block.kind == "heading":
        return heading(block.level, block.text)
    if block.kind == "table":
        return pipe_table(block.rows)
    if block.kind == "code":
        return fenced(block.text)
    text = as_body(_LEADER.sub(" … ", block.text).strip())
    if block.kind == "list_item":
        return f"{'  ' * block.level}{block.marker} {text}"
    return text


def _iso_date(written: str) -> str:
    if not (match := _DATE.match(written)):
        return ""
    day, clock, hours, minutes = match.groups()
    return f"{day}T{clock or '0000'}{hours or '+00'}{minutes or '00'}"
