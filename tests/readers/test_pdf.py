import io
import shutil
from pathlib import Path

import pypdfium2 as pdfium
import pytest
from PIL.Image import Resampling
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject
from tests.readers.reading import event_of, read, refusal_of, write

from evitrail_workers.ingest.readers import pdf
from evitrail_workers.ingest.readers.pdf_blocks import Block, Page
from evitrail_workers.ingest.readers.pdf_flow import join_sentences
from evitrail_workers.ingest.readers.pdf_headings import OutlineEntry, mark_headings

PROSE = "Riders check the brakes and the tyres before they leave the depot each morning."
needs_tesseract = pytest.mark.skipif(not shutil.which("tesseract"), reason="needs tesseract")


def at(x: int, y: int, text: str, size: int = 10, font: str = "Plain") -> str:
    """Text `y` points from the top of a page of 600 by 800."""
    return f"BT /{font} {size} Tf {x} {800 - y} Td ({text}) Tj ET\n"


def row(y: int, *cells: str, font: str = "Plain") -> str:
    return "".join(at(60 + 110 * n, y, cell, font=font) for n, cell in enumerate(cells) if cell)


def pdf_with(*pages: str) -> PdfWriter:
    def named(**entries: object) -> DictionaryObject:
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    def font(name: str) -> DictionaryObject:
        return named(Subtype=NameObject("/Type1"), BaseFont=NameObject(name))

    writer = PdfWriter()
    for drawing in pages:
        page = writer.add_blank_page(600, 800)
        fonts = named(Plain=font("/Helvetica"), Bold=font("/Helvetica-Bold"))
        page[NameObject("/Resources")] = named(Font=fonts)
        content = DecodedStreamObject()
        content.set_data(drawing.encode())
        page.replace_contents(content)
    return writer


def saved(writer: PdfWriter) -> bytes:
    writer.write(stream := io.BytesIO())
    return stream.getvalue()


def blocks_of(tmp_path: Path, writer: PdfWriter) -> list[list[str]]:
    text = event_of(tmp_path / "a.pdf", saved(writer))["text"]
    return [page.split("\n\n") if page else [] for page in text.split("\f")]


def scan_of(drawing: str, skew: float = 0) -> bytes:
    picture = pdfium.PdfDocument(saved(pdf_with(drawing)))[0].render(3).to_pil()
    picture = picture.rotate(skew, Resampling.BICUBIC, fillcolor="white")
    picture.save(stream := io.BytesIO(), "PDF", resolution=216)
    return stream.getvalue()


def test_outline_and_properties(tmp_path: Path) -> None:
    first = at(60, 200, "Brakes") + at(60, 240, "# of pads: 4")
    third = at(60, 200, "1.1 Cables") + at(60, 240, "Check the ten-") + at(60, 252, "sion.")
    writer = pdf_with(first, "", third, at(60, 300, PROSE))
    chapter = writer.add_outline_item(title="Brakes", page_number=0)
    writer.add_outline_item(title="Cables", page_number=2, parent=chapter)
    writer.add_outline_item(title="Page 3", page_number=2)
    writer.add_outline_item(title="Drawn as a picture", page_number=3)
    writer.add_metadata({"/Title": "Guide", "/ModDate": "D:20260301100000+01'00'"})
    assert blocks_of(tmp_path, writer) == [
        ["# Brakes", "\\# of pads: 4"],
        [],
        ["## 1.1 Cables", "Check the tension."],
        ["# Drawn as a picture", PROSE],
    ]
    event = event_of(tmp_path / "a.pdf", saved(writer))
    assert (event["title"], event["markup"]) == ("Guide", "paged")
    assert event["timestamp"] == "2026-03-01T09:00:00Z"


def test_an_outline_title_may_wrap(tmp_path: Path) -> None:
    page = at(60, 200, "3 I lost my fob, so how do", 14, "Bold") + at(90, 240, "I get in?", 14)
    writer = pdf_with(page + at(60, 280, PROSE))
    writer.add_outline_item(title="I lost my fob, so how do I get in?", page_number=0)
    assert blocks_of(tmp_path, writer) == [["# 3 I lost my fob, so how do I get in?", PROSE]]


def test_headings_come_from_the_type(tmp_path: Path) -> None:
    page = at(60, 150, "Safety", 22, "Bold")
    for y, title in ((200, "1 Ladders"), (260, "1.1 Rungs"), (320, "2 Forklifts")):
        page += at(60, y, title, 14, "Bold") + at(60, y + 20, PROSE)
    (blocks,) = blocks_of(tmp_path, pdf_with(page))
    headings = [block for block in blocks if block != PROSE]
    assert headings == ["# Safety", "## 1 Ladders", "### 1.1 Rungs", "## 2 Forklifts"]


def test_a_table_keeps_its_columns_and_its_header_over_a_page_break(tmp_path: Path) -> None:
    first = row(700, "Role", "Read", "Edit", "Delete", font="Bold")
    first += row(718, "Clerk", "X") + row(736, "Editor", "X", "X") + row(754, "Cook", "", "", "X")
    second = "".join(row(60 + 18 * n, name, "X", "X", "X") for n, name in enumerate("ABCD"))
    [before], [after] = blocks_of(tmp_path, pdf_with(first, second))
    assert before.endswith("| Cook |  |  | X |\n")
    assert after.startswith("| Role | Read | Edit | Delete |\n| --- | --- | --- | --- |\n| A | X")


def ruled(*heights: int) -> str:
    return "".join(f"55 {800 - y} m 500 {800 - y} l S\n" for y in heights)


def test_a_tall_cell_stays_in_the_row_that_the_rules_give_it(tmp_path: Path) -> None:
    page = row(200, "Command", "Does", font="Bold") + row(216, "rm", "removes a file")
    page += (
        row(232, "", "renames a file, which must not") + row(238, "mv") + row(244, "", "be open")
    )
    page += row(260, "cp", "copies a file") + row(276, "ls", "lists the files")
    [[table]] = blocks_of(tmp_path, pdf_with(page + ruled(204, 220, 248, 264, 280)))
    assert table.splitlines() == [
        "| Command | Does |",
        "| --- | --- |",
        "| rm | removes a file |",
        "| mv | renames a file, which must not be open |",
        "| cp | copies a file |",
        "| ls | lists the files |",
    ]


def test_rules_between_groups_do_not_join_their_rows(tmp_path: Path) -> None:
    rows = [(f"Yard {n}", str(10 * n), str(n)) for n in range(1, 7)]
    page = row(200, "Depot", "Bikes", "Vans", font="Bold")
    page += "".join(row(216 + 16 * n, *cells) for n, cells in enumerate(rows))
    [[table]] = blocks_of(tmp_path, pdf_with(page + ruled(188, 204, 236, 268, 300)))
    assert table.splitlines()[2:] == [f"| {' | '.join(cells)} |" for cells in rows]


def test_columns_are_read_one_after_the_other(tmp_path: Path) -> None:
    page = ""
    for top in (200, 400):
        for line in range(8):
            for x, side in ((50, "West"), (320, "East")):
                words = f"{side}{top} riders check the brakes before they leave"
                page += at(x, top + 12 * line, words)
    text = event_of(tmp_path / "a.pdf", saved(pdf_with(page)))["text"]
    order = dict.fromkeys(word for word in text.split() if word.endswith("00"))
    assert list(order) == ["West200", "West400", "East200", "East400"]


@pytest.mark.parametrize(
    ("parts", "size", "joined"),
    [
        ([f"{PROSE} They sign the", "Depot Book."], 10, [f"{PROSE} They sign the Depot Book."]),
        ([f"{PROSE} They sign the", "1 See below."], 8, None),
        ([f"{PROSE} They sign", "Depot Book"], 10, None),
        (["必要なパッケ ージは、 debhelper です"], 10, ["必要なパッケージは、 debhelper です"]),
    ],
)
def test_what_the_layout_has_cut_is_joined(parts, size, joined) -> None:
    blocks = [Block("paragraph", text, size=size if n else 10) for n, text in enumerate(parts)]
    join_sentences(page := Page(600, 800, [], blocks, scanned=False))
    assert [block.text for block in page.blocks] == (joined or parts)


@pytest.mark.parametrize(
    ("opening", "outline", "headings"),
    [
        ("2.1. Brakes. ", [], ["2.1. Brakes."]),
        ("Brakes ", [OutlineEntry("Brakes", 1, 0, None)], ["Brakes"]),
        ("", [], []),
    ],
)
def test_a_heading_does_not_take_its_paragraphs_first_line(opening, outline, headings) -> None:
    line, _, rest = PROSE.partition(" each ")
    blocks = [Block("heading", opening + line, bold=True), Block("paragraph", f"each {rest}")]
    mark_headings([page := Page(600, 800, [], blocks, scanned=False)], outline, body_size=10)
    join_sentences(page)
    found = [(block.kind, block.text) for block in page.blocks]
    assert found == [*(("heading", each) for each in headings), ("paragraph", PROSE)]


def test_running_lines_and_contents_go_and_a_price_list_stays(tmp_path: Path) -> None:
    titles = ["Ladders", "Forklifts", "Canteen"]
    dots = " ." * 30
    pages = [
        "".join(at(60, 200 + 30 * n, f"{name}{dots} {n + 2}") for n, name in enumerate(titles))
    ]
    pages += [at(60, 150, title, 16, "Bold") + at(60, 200, PROSE) for title in titles]
    pages[-1] += at(60, 240, f"Soup{dots} 3") + at(60, 280, f"Bread{dots} 2")
    dressed = [
        at(60, 40, "Depot safety manual") + page + at(280, 770, f"Page {number} of 4")
        for number, page in enumerate(pages, 1)
    ]
    assert blocks_of(tmp_path, pdf_with(*dressed)) == [
        [],
        ["# Ladders", PROSE],
        ["# Forklifts", PROSE],
        ["# Canteen", PROSE, "Soup … 3", "Bread … 2"],
    ]


def test_prose_beside_the_contents_stays(tmp_path: Path) -> None:
    titles = ["Ladders and steps", "Forklifts and carts", "Canteen and kitchen"]
    lines = [
        "Riders check the brakes and",
        "the tyres before they leave",
        "the depot each morning.",
    ]
    first = "".join(at(60, 200 + 12 * n, line) for n, line in enumerate(lines))
    first += "".join(
        at(330, 200 + 12 * n, f"{title}{' .' * 20} {n + 2}") for n, title in enumerate(titles)
    )
    pages = [at(60, 150, title, 16, "Bold") + at(60, 200, PROSE) for title in titles]
    kept = " ".join(blocks_of(tmp_path, pdf_with(first, *pages))[0])
    assert [word for word in kept.split() if word in PROSE.split()][:5] == PROSE.split()[:5]
    assert "morning" in kept


@pytest.mark.parametrize(
    "lines",
    [
        ["Total due 45", "Total due 90", "Total due 17", "Total due 62"],
        [f"Step {number}" for number in range(1, 5)],
        [f"Invoice number {number}" for number in range(1001, 1005)],
        ["1 Wash", "2 Dry", "3 Oil", "4 Ride"],
    ],
)
def test_lines_in_the_margin_that_differ_are_content(tmp_path: Path, lines: list[str]) -> None:
    pages = [at(60, 300, PROSE) + at(60, 770, line) for line in lines]
    assert [page[-1] for page in blocks_of(tmp_path, pdf_with(*pages))] == lines


def test_the_lines_of_a_form_stay_apart(tmp_path: Path) -> None:
    lines = ["Bike: Wren 3", "Hired: 3 May", "Deposit: 120.50"]
    page = "".join(at(60, 200 + 12 * number, line) for number, line in enumerate(lines))
    assert blocks_of(tmp_path, pdf_with(page)) == [["\n".join(lines)]]


def test_bytes_may_come_before_the_header(tmp_path: Path) -> None:
    content = b"Content-Type: application/pdf\n\n" + saved(pdf_with(at(60, 200, PROSE)))
    assert event_of(tmp_path / "a.pdf", content)["text"] == PROSE


def test_struck_words_are_marked_and_underlined_ones_are_not(tmp_path: Path) -> None:
    page = at(60, 200, "The fee is 40 55 pounds.") + "105 603 11.5 0.6 re f 119 598 11.5 0.6 re f"
    assert blocks_of(tmp_path, pdf_with(page)) == [["The fee is ~~40~~ 55 pounds."]]


def test_struck_words_are_marked_in_a_table_too(tmp_path: Path) -> None:
    page = row(200, "Bike", "Fee", "Deposit", font="Bold") + row(218, "City", "40 55", "40")
    page += row(236, "Cargo", "70", "90") + row(254, "Tandem", "80", "95")
    page += "170 585 11.5 0.6 re f 60 567 231.5 0.6 re f"
    [[table]] = blocks_of(tmp_path, pdf_with(page))
    assert table.splitlines()[2:] == [
        "| City | ~~40~~ 55 | 40 |",
        "| ~~Cargo~~ | ~~70~~ | ~~90~~ |",
        "| Tandem | 80 | 95 |",
    ]


def test_a_scaled_font_has_the_size_that_it_shows(tmp_path: Path) -> None:
    page = "BT /Plain 1 Tf 18 0 0 18 60 640 Tm (Safety) Tj ET "
    page += f"BT /Plain 1 Tf 10 0 0 10 60 600 Tm ({PROSE}) Tj ET"
    assert blocks_of(tmp_path, pdf_with(page)) == [["# Safety", PROSE]]


def test_useless_properties_are_passed_over(tmp_path: Path) -> None:
    writer = pdf_with(at(60, 200, "Text"))
    writer.add_metadata({"/Title": "untitled", "/CreationDate": "D:00000000"})
    event = event_of(tmp_path / "a.pdf", saved(writer))
    assert (event["title"], event.get("timestamp")) == ("a.pdf", None)


def test_only_a_password_to_open_stops_a_pdf(tmp_path: Path) -> None:
    locked = pdf_with(at(60, 200, "Text"))
    locked.encrypt("secret")
    assert "encrypted" in refusal_of(tmp_path / "a.pdf", saved(locked))
    restricted = pdf_with(at(60, 200, "Text"))
    restricted.encrypt("", "owner")
    assert event_of(tmp_path / "a.pdf", saved(restricted))["text"] == "Text"


@pytest.mark.parametrize("content", [b"", b"%PDF-1.7 and no more"])
def test_a_damaged_file_is_named(tmp_path: Path, content: bytes) -> None:
    assert "damaged" in refusal_of(tmp_path / "a.pdf", content)


def test_pages_have_a_limit(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(pdf, "MAX_PAGES", 2)
    assert "has 3 pages" in refusal_of(tmp_path / "a.pdf", saved(pdf_with("", "", "")))


def mixed() -> bytes:
    writer = pdf_with(at(60, 200, "Brakes"))
    writer.append(io.BytesIO(scan_of(at(60, 150, "Ladders", 20, "Bold") + at(60, 200, PROSE))))
    return saved(writer)


@needs_tesseract
def test_a_scanned_page_is_recognised(tmp_path: Path) -> None:
    assert event_of(tmp_path / "a.pdf", mixed())["text"] == f"Brakes\f# Ladders\n\n{PROSE}"


@needs_tesseract
def test_a_missing_language_is_named(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("EVITRAIL_OCR_LANGUAGE", "klingon")
    assert "klingon" in refusal_of(tmp_path / "a.pdf", mixed())


def test_without_tesseract_scans_are_named(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PATH", str(tmp_path))
    [event], [problem] = read(write(tmp_path / "a.pdf", mixed()))
    assert event["text"] == "Brakes\f"
    assert problem == "a.pdf: page 2 looks like a scan; install tesseract to read scans"
    assert "install tesseract" in refusal_of(tmp_path / "a.pdf", scan_of(at(60, 200, PROSE)))


def test_a_title_may_end_with_nul(tmp_path: Path) -> None:
    writer = pdf_with(at(60, 200, PROSE))
    writer.add_metadata({"/Title": "Checks\0"})
    assert event_of(tmp_path / "a.pdf", saved(writer))["title"] == "Checks"


@needs_tesseract
@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_turned_scan_is_read_upright(tmp_path: Path, degrees: int) -> None:
    writer = PdfWriter(io.BytesIO(scan_of("".join(at(60, y, PROSE) for y in (200, 214, 228)))))
    writer.pages[0].rotate(degrees)
    assert event_of(tmp_path / "a.pdf", saved(writer))["text"].split() == PROSE.split() * 3


@needs_tesseract
@pytest.mark.parametrize("skew", [-2, 5])
def test_a_skewed_scan_keeps_its_words_in_order(tmp_path: Path, skew: int) -> None:
    words = PROSE.lower().rstrip(".").split()
    lines = [" ".join(words[n:] + words[:n]) for n in range(10)]
    drawing = "".join(at(90, 200 + 13 * n, line) for n, line in enumerate(lines))
    text = event_of(tmp_path / "a.pdf", scan_of(drawing, skew))["text"]
    assert text.split() == " ".join(lines).split()


@needs_tesseract
def test_letters_that_are_drawn_as_shapes_are_recognised(tmp_path: Path) -> None:
    picture = pdfium.PdfDocument(saved(pdf_with(at(60, 200, PROSE))))[0].render(4, grayscale=True)
    dots = zip(*(picture.to_numpy().reshape(picture.height, -1) < 128).nonzero(), strict=True)
    drawing = "".join(f"{x / 4} {800 - y / 4} .25 .25 re\n" for y, x in dots) + "f"
    assert blocks_of(tmp_path, pdf_with(at(60, 200, "Brakes"), drawing)) == [["Brakes"], [PROSE]]


def form_with(drawing: str, *fields: str, catalog: str = "", form: str = "") -> bytes:
    """It has no table of objects, which readers rebuild."""
    listed = " ".join(f"{number} 0 R" for number in range(6, 6 + len(fields)))
    fonts = "<</Font <</Plain 5 0 R>>>>"
    objects = [
        f"<</Type /Catalog /Pages 2 0 R {catalog} /AcroForm <</Fields [{listed}] {form}"
        f" /DA (/Plain 10 Tf 0 g) /DR {fonts}>>>>",
        "<</Type /Pages /Kids [3 0 R] /Count 1>>",
        f"<</Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Resources {fonts}"
        f" /Contents 4 0 R /Annots [{listed}]>>",
        f"<</Length {len(drawing)}>> stream\n{drawing}\nendstream",
        "<</Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding>>",
        *(f"<</Subtype /Widget /T (f{n}) {field}>>" for n, field in enumerate(fields)),
    ]
    body = "".join(f"{n} 0 obj {each} endobj\n" for n, each in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer <</Root 1 0 R>>\n%%EOF".encode()


def test_a_form_is_read_as_it_was_filled_in(tmp_path: Path) -> None:
    box = "/FT /Btn /AP <</N <</Yes 4 0 R>>>>"
    form = form_with(
        at(60, 200, "Rider:") + at(60, 300, "Insured?") + at(135, 300, "Yes") + at(185, 300, "No"),
        "/FT /Tx /V (Number 4711) /Rect [95 596 200 610]",
        "/FT /Tx /V (hidden) /F 2 /Rect [210 596 300 610]",
        "/FT /Tx /V (password) /Ff 8192 /Rect [60 196 200 210]",
        f"{box} /V /Off /AS /Off /Rect [120 498 130 508]",
        f"{box} /V /Yes /AS /Yes /Rect [170 498 180 508]",
    )
    text = " ".join(event_of(tmp_path / "a.pdf", form)["text"].split())
    assert text.rstrip(" *\\") == "Rider: Number 4711 Insured? [ ] Yes [x] No"


def test_a_form_that_only_adobe_shows_is_refused(tmp_path: Path) -> None:
    drawing = at(60, 200, "Please wait...")
    form = form_with(drawing, catalog="/NeedsRendering true", form="/XFA 4 0 R")
    assert "dynamic XFA form" in refusal_of(tmp_path / "a.pdf", form)
