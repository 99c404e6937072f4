"""EPUB, email, notebooks and XML."""

import io
import json
import zipfile
from email.message import EmailMessage
from pathlib import Path

import pytest
from tests.readers.reading import event_of, read, refusal_of, write

from evitrail_workers.ingest.readers import epub

PACKAGE = """<package xmlns="http://www.idpf.org/2007/opf">
<metadata xmlns:dc="http://purl.org/dc/elements/1.1/">
<dc:title>Riding</dc:title><dc:date>2026-03-01</dc:date></metadata><manifest>
<item id="b" href="b%20two.xhtml" media-type="application/xhtml+xml"/>
<item id="a" href="../a.xhtml" media-type="application/xhtml+xml"/>
<item id="n" href="nav.xhtml" media-type="application/xhtml+xml" properties="nav"/>
</manifest><spine><itemref idref="n"/><itemref idref="a"/><itemref idref="b"/></spine></package>"""


def book(**more: str) -> bytes:
    parts = {
        "META-INF/container.xml": '<container><rootfile full-path="o/p.opf"/></container>',
        "o/p.opf": PACKAGE,
        "o/b two.xhtml": "<html><head><title/></head><body><h1>Two</h1><p>Café</p></body></html>",
        "a.xhtml": "<h1>One</h1><p>Start</p>",
        **more,
    }
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return stream.getvalue()


def test_a_book_is_read_in_the_order_of_its_spine(tmp_path: Path) -> None:
    event = event_of(tmp_path / "a.epub", book())
    assert event["text"] == "# One\n\nStart\n\n# Two\n\nCafé"
    assert (event["title"], event["timestamp"]) == ("Riding", "2026-03-01T00:00:00Z")


def test_a_book_may_list_the_sections_of_a_chapter(tmp_path: Path) -> None:
    package = PACKAGE.replace("b%20two.xhtml", "../a.xhtml#end")
    assert event_of(tmp_path / "a.epub", book(**{"o/p.opf": package}))["text"] == "# One\n\nStart"


def test_a_locked_book_is_refused(tmp_path: Path) -> None:
    locked = {"META-INF/encryption.xml": '<e><CipherReference URI="a.xhtml"/></e>'}
    assert "DRM" in refusal_of(tmp_path / "a.epub", book(**locked))


def test_a_book_has_a_limit(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(epub, "MAX_UNPACKED_BYTES", 1_000_000)
    assert "over 1 MB" in refusal_of(tmp_path / "a.epub", book(**{"a.xhtml": " " * 2_000_000}))


def message(subject: str = "Café gate") -> EmailMessage:
    mail = EmailMessage()
    mail["From"] = "depot@example.com"
    mail["Bcc"] = "hidden@example.com"
    mail["Subject"] = subject
    mail["Date"] = "Mon, 02 Mar 2026 09:00:00 +0100"
    mail.set_content("The café opens at six.\n# of keys: 2", charset="iso-8859-1")
    return mail


def test_an_email(tmp_path: Path) -> None:
    event = event_of(tmp_path / "a.eml", message().as_bytes().replace(b"\n", b"\r\n"))
    assert event["text"].split("\n\n") == [
        "# Café gate",
        "From: depot@example.com\nDate: Mon, 02 Mar 2026 09:00:00 +0100",
        "The café opens at six.\n\\# of keys: 2",
    ]
    assert (event["title"], event["timestamp"]) == ("Café gate", "2026-03-02T08:00:00Z")


def test_html_is_preferred_a_forwarded_message_read_and_a_file_named(tmp_path: Path) -> None:
    mail = message()
    mail.add_alternative("<p>Opens at <s>six</s> seven.</p>", subtype="html")
    mail.add_attachment(message("Earlier"))
    mail.add_attachment(b"%PDF", maintype="application", subtype="pdf", filename="rota.pdf")
    [event], [problem] = read(write(tmp_path / "a.eml", mail.as_bytes()))
    assert "Opens at seven.\n\n## Earlier" in event["text"]
    assert event["text"].count("opens at six") == 1
    assert "rota.pdf" in problem


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.eml", "Just words", "not an email"),
        ("a.eml", "To: " + "a," * 60_000, "a header has"),
        ("a.eml", "To: a\nContent-Type: text/plain" + ";a" * 5000, "a Content- header has"),
        ("a.eml", "To: a\nContent-Type: multipart/encrypted; boundary=x\n\n", "encrypted"),
        ("a.ipynb", '{"worksheets": []}', "not a Jupyter notebook"),
        ("a.epub", "words", "damaged"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_cause(tmp_path: Path, name: str, content: str, cause: str) -> None:
    assert cause in refusal_of(tmp_path / name, content)


def test_a_notebook(tmp_path: Path) -> None:
    outputs = [
        {"text": ["\x1b[1mpeak\x1b[0m 5\n"]},
        {"data": {"image/png": "AAAA", "text/plain": ["<Figure size 640x480>"]}},
        {"data": {"text/html": "<table><tr><th>Month<th>Rides<tr><td>May<td>9</table>"}},
    ]
    cells = [
        {"cell_type": "raw", "source": "---\nacl: [staff]\n---"},
        {"cell_type": "markdown", "source": ["# Demand\n", "It peaks in May."]},
        {"cell_type": "code", "source": "# count\nplot()", "outputs": outputs},
    ]
    event = event_of(tmp_path / "a.ipynb", json.dumps({"cells": cells}))
    assert event["text"].split("\n\n") == [
        "# Demand\nIt peaks in May.",
        "```\n# count\nplot()\n```",
        "```\npeak 5\n```",
        "| Month | Rides |\n| --- | --- |\n| May | 9 |",
    ]
    assert (event["title"], event["acl"]) == ("Demand", ["staff"])


@pytest.mark.parametrize(
    ("xml", "text"),
    [
        (
            "<a><title>Caf&#xE9;</title><sec><title>Hours</title><p>At <b>8</b>.</p></sec></a>",
            "# Café\n\n## Hours\n\nAt 8.",
        ),
        (
            "<l xmlns='urn:x'><part sku='A1'><name>Bell</name><price unit='EUR'>4</price></part>"
            "<part sku='B2'/></l>",
            "part: sku=A1\nname: Bell\nprice (unit=EUR): 4\n\npart: sku=B2",
        ),
        (
            "<t><row><entry>a</entry><entry>b</entry></row><row><entry/><entry>2</entry></row></t>",
            "| a | b |\n| --- | --- |\n|  | 2 |",
        ),
        ("<!DOCTYPE p [<!ENTITY it 'Wren'>]><p>The &it;</p>", "The Wren"),
        ("<!DOCTYPE p SYSTEM 'unread.dtd'><p>a&mdash;b</p>", "a—b"),
        ("<a>{% if %}<b></a>", "<a>{% if %}<b></a>"),
    ],
    ids=lambda value: value[:30],
)
def test_xml(tmp_path: Path, xml: str, text: str) -> None:
    assert event_of(tmp_path / "a.xml", xml)["text"] == text


def test_xml_declares_its_encoding(tmp_path: Path) -> None:
    xml = "<?xml version='1.0' encoding='iso-8859-1'?><p>Café</p>".encode("latin-1")
    assert event_of(tmp_path / "a.xml", xml)["text"] == "Café"


def test_xml_never_reads_another_file(tmp_path: Path) -> None:
    other = write(tmp_path / "other.txt", "the gate code")
    xml = f"<!DOCTYPE p [<!ENTITY it SYSTEM '{other.as_uri()}'>]><p>See &it;</p>"
    assert "gate code" not in event_of(tmp_path / "a.xml", xml)["text"]
