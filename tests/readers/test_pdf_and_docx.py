import io
import zipfile
from datetime import datetime
from pathlib import Path

import docx
import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject
from tests.readers.reading import event_of, read, refusal_of, write


def pdf_with(*pages: list[str]) -> PdfWriter:
    def named(**entries: object) -> DictionaryObject:
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    writer = PdfWriter()
    for lines in pages:
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        content = DecodedStreamObject()
        shown = " ".join(f"({line}) Tj T*" for line in lines)
        content.set_data(f"BT /F1 12 Tf 16 TL 50 750 Td {shown} ET".encode())
        page.replace_contents(content)
    return writer


def saved(writer: PdfWriter) -> bytes:
    writer.write(stream := io.BytesIO())
    return stream.getvalue()


def test_pdf_pages_outline_and_properties(tmp_path: Path) -> None:
    writer = pdf_with(["Brakes", "# of pads: 4"], [], ["1.1 Cables", "Check the ten-", "sion."])
    chapter = writer.add_outline_item(title="Brakes", page_number=0)
    writer.add_outline_item(title="Cables", page_number=2, parent=chapter)
    writer.add_outline_item(title="Not on the page", page_number=2)
    writer.add_metadata({"/Title": "Guide", "/ModDate": "D:20260301100000+01'00'"})
    event = event_of(tmp_path / "a.pdf", saved(writer))
    assert event["text"] == "# Brakes\n\\# of pads: 4\f\f## 1.1 Cables\nCheck the tension."
    assert (event["title"], event["markup"]) == ("Guide", "paged")
    assert event["timestamp"] == "2026-03-01T09:00:00Z"


def test_useless_pdf_properties_are_passed_over(tmp_path: Path) -> None:
    writer = pdf_with(["Text"])
    writer.add_metadata({"/Title": "untitled", "/CreationDate": "D:00000000"})
    event = event_of(tmp_path / "a.pdf", saved(writer))
    assert (event["title"], event.get("timestamp")) == ("a.pdf", None)


def test_a_scan_is_named(tmp_path: Path) -> None:
    assert "scan" in refusal_of(tmp_path / "a.pdf", saved(pdf_with([], [])))


def test_only_a_password_to_open_stops_a_pdf(tmp_path: Path) -> None:
    locked, restricted = pdf_with(["Text"]), pdf_with(["Text"])
    locked.encrypt("secret")
    restricted.encrypt("", "owner")
    assert "encrypted" in refusal_of(tmp_path / "a.pdf", saved(locked))
    assert event_of(tmp_path / "a.pdf", saved(restricted))["text"] == "Text"


def test_docx_structure_and_properties(tmp_path: Path) -> None:
    document = docx.Document()
    document.core_properties.modified = datetime(2026, 3, 1, 9)
    document.add_heading("Workshop", 0)
    document.add_heading("Tyres", 2)
    document.add_paragraph("# of spares & tubes")
    table = document.add_table(2, 2)
    for index, text in enumerate(["Model", "Bar", "Wren", "4.0"]):
        table.cell(*divmod(index, 2)).text = text
    document.add_paragraph("Pump", "List Number")
    document.add_paragraph("Check", "List Number")
    document.save(stream := io.BytesIO())
    event = event_of(tmp_path / "a.docx", stream.getvalue())
    assert event["text"].split("\n\n") == [
        "# Workshop",
        "## Tyres",
        "\\# of spares & tubes",
        "| Model | Bar |\n| --- | --- |\n| Wren | 4.0 |",
        "1. Pump\n2. Check",
    ]
    assert (event["title"], event["timestamp"]) == ("Workshop", "2026-03-01T09:00:00Z")


def test_a_docx_with_no_text_is_named(tmp_path: Path) -> None:
    docx.Document().save(stream := io.BytesIO())
    assert "has no text" in refusal_of(tmp_path / "a.docx", stream.getvalue())


def test_a_zip_bomb_is_not_unpacked(tmp_path: Path) -> None:
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", b" " * 8_000_000)
    assert "unpacks to 8 MB" in refusal_of(tmp_path / "a.docx", stream.getvalue())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", b"", "damaged"),
        ("a.pdf", b"%PDF-1.7 and no more", "damaged"),
        ("a.docx", b"plain text", "damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "encrypted"),
    ],
)
def test_unreadable_files_are_named(tmp_path: Path, name: str, content: bytes, cause: str) -> None:
    assert cause in refusal_of(tmp_path / name, content)


def test_scanned_pages_among_others_are_named_and_the_rest_is_read(tmp_path: Path) -> None:
    writer = pdf_with(["Brakes"], [], [], ["Page 4"], ["Logo"])
    for index, side in ((1, 600), (3, 600), (4, 50)):
        page, content = writer.pages[index], DecodedStreamObject()
        picture = f"q {side} 0 0 {side} 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q "
        content.set_data(picture.encode() + page.get_contents().get_data())
        page.replace_contents(content)
    [event], [problem] = read(write(tmp_path / "a.pdf", saved(writer)))
    assert event["text"] == "Brakes\f\f\fPage 4\fLogo"
    assert problem.startswith("a.pdf: pages 2, 4 look like scans")
