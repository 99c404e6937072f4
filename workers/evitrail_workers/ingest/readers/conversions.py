"""Reads the formats that become Markdown. A library is loaded when its first file is met."""

from .decoding import read_markup, read_text
from .front_matter import split_front_matter
from .kinds import Kind
from .shapes import Content, ReadOptions, SourceFile


def convert(file: SourceFile, kind: Kind, options: ReadOptions) -> Content:
    path = file.path
    if kind is Kind.HTML:
        from .html import read_html

        return read_html(*split_front_matter(read_markup(path, options), options.date_order))
    if kind is Kind.NOTEBOOK:
        from .notebook import read_notebook

        markdown = read_notebook(read_text(path, options))
        fields, text = split_front_matter(markdown, options.date_order)
        return Content(text, "markdown", fields=fields)
    if kind is Kind.XML:
        from .xml_text import read_xml

        return read_xml(path) or Content(read_text(path, options), "plain", first_line=1)
    if kind is Kind.PDF:
        from .pdf import read_pdf

        return read_pdf(path, file.known_text)
    if kind is Kind.EPUB:
        from .epub import read_epub as read
    elif kind is Kind.MAIL:
        from .mail import read_mail as read
    elif kind is Kind.DOCX:
        from .docx import read_docx as read
    elif kind is Kind.ODT:
        from .odt import read_odt as read
    else:
        from .pptx import read_pptx as read
    return read(path)
