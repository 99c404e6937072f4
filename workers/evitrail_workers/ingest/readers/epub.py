"""An EPUB book: its chapters, read as HTML in the order of its spine."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from lxml.etree import _Element as Element
from w3lib.encoding import html_to_unicode

from evitrail import limits
from evitrail.errors import InvalidInput

from .guards import check_text_length
from .html import as_markdown
from .html_tree import parse_html
from .shapes import Content
from .xml_text import parse_xml

MAX_UNPACKED_BYTES = 100_000_000
MAX_CHAPTERS = 20_000
# XHTML may write `<title/>`, which an HTML parser takes for a tag that never ends.
_EMPTY_TAG = re.compile(r"<(title|script|style|textarea|iframe)\b[^<>]*/>")


def read_epub(path: Path) -> Content:
    with zipfile.ZipFile(path) as archive:
        book = _Book(archive)
        rootfile = parse_xml(book.read("META-INF/container.xml")).find(".//{*}rootfile")
        listing = "" if rootfile is None else rootfile.get("full-path", "")
        package = parse_xml(book.read(listing))
        names = list(dict.fromkeys(_chapter_names(package, posixpath.dirname(listing))))
        limits.at_most(MAX_CHAPTERS, len(names), "the book", "chapters")
        book.check(names)
        chapters = []
        length = 0
        for name in names:
            _, html = html_to_unicode(None, book.read(name))
            chapters.append(as_markdown(parse_html(_EMPTY_TAG.sub("", html))))
            length += len(chapters[-1])
            check_text_length(length)
    if not (text := "\n\n".join(filter(None, chapters))):
        raise InvalidInput("has no text")
    title = " ".join(package.findtext(".//{*}title", "").split())
    modified = package.findtext(".//{*}meta[@property='dcterms:modified']", "")
    dates = [modified, package.findtext(".//{*}date", "")]
    return Content(text, "markdown", dates=dates, fields={"title": title} if title else {})


def _chapter_names(package: Element, folder: str) -> Iterator[str]:
    items = {item.get("id"): item for item in package.iter("{*}item")}
    for reference in package.iter("{*}itemref"):
        item = items.get(reference.get("idref"))
        if item is None or "nav" in item.get("properties", "").split():
            continue
        if "html" in item.get("media-type", "html"):
            # Some books list each section of a chapter, by its fragment.
            name = unquote(item.get("href", "").partition("#")[0])
            yield posixpath.normpath(posixpath.join(folder, name))


class _Book:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._sizes = {part.filename: part.file_size for part in archive.infolist()}

    def read(self, name: str) -> bytes:
        """Asks for the stated size, so that a part that lies about it is not unpacked whole."""
        self._check_size([name])
        with self._archive.open(name) as part:
            return part.read(self._sizes[name])

    def check(self, chapters: list[str]) -> None:
        self._check_size(chapters)
        # Books without DRM list only their fonts here.
        if "META-INF/encryption.xml" in self._sizes:
            locked = parse_xml(self.read("META-INF/encryption.xml")).iter("{*}CipherReference")
            if {unquote(part.get("URI", "")) for part in locked} & set(chapters):
                raise InvalidInput("is locked by DRM; use a copy without it")

    def _check_size(self, names: list[str]) -> None:
        if missing := [name for name in names if name not in self._sizes]:
            raise InvalidInput(f"is damaged, or is not an EPUB: it lacks {missing[0][:200]!r}")
        if sum(self._sizes[name] for name in names) > MAX_UNPACKED_BYTES:
            raise InvalidInput(
                f"unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB of text; split it"
            )
