"""The source view, the list of documents, uploads, and the choice of collection."""

import random

from playwright.sync_api import expect

from tests.interfaces.explorer.corpus import HARBOUR, KAYAK_RULE


def test_a_passage_opens_in_its_document_with_the_chunks_shown(site, explorer, page):
    explorer.open(site, q="kayaks paddle licence", set="rerank.depth=1")
    expect(explorer.link("original ↗")).to_have_attribute("href", HARBOUR["source"])
    explorer.link("Harbour rules").click()
    for _ in range(2):
        expect(explorer.source.locator("mark")).to_have_text(KAYAK_RULE)
        expect(explorer.source.locator("pre")).to_have_text(HARBOUR["chunks"])
        page.reload()
    explorer.source.get_by_role("link", name="Why not chunk 0?").click()
    expect(page.locator(".subject")).to_have_text(f"{HARBOUR['id']}#0")


def test_a_long_document_opens_at_its_passage_until_it_changes(local, explorer, page):
    chunks = [f"🌊 wave{n} " * 100 for n in range(60)]
    chunks[45] = "The lighthouse 🌊 is here."
    site = local._replace(collection="long").store({"id": "sea", "chunks": chunks})
    explorer.open(site, q="lighthouse", set="rerank.depth=1")
    explorer.titles.first.get_by_role("link").click()
    mark = explorer.source.locator("mark")
    expect(mark).to_have_text(chunks[45])
    expect(mark).to_be_in_viewport()
    explorer.link("Earlier").click()
    expect(mark).to_have_count(0)
    page.go_back()
    expect(mark).to_have_count(1)
    site.store({"id": "sea", "chunks": ["A new first chunk.", *chunks]})
    page.reload()
    expect(explorer.source).to_contain_text("has changed since")
    expect(mark).to_have_count(0)


def test_marks_and_boundaries_fall_on_the_servers_offsets(local, explorer, page):
    """For any text, part, chunks and spans, against Python's own slices."""
    explorer.open(local)
    chance = random.Random(7)
    cases = []
    for _ in range(200):
        whole = "".join(chance.choices("aé́漢🚲𝔘", k=40))
        start = chance.randrange(10)
        edges = sorted(chance.sample(range(start, 41), 4))
        starts = [0, *sorted(chance.sample(range(10, 40), 3))]
        stored = {"text": whole[start:], "start": start, "chunks": [{"start": at} for at in starts]}
        cases.append((stored, [edges[:2], edges[2:]], whole, starts))
    script = """async (cases) => {
        const { sectionsOf } = await import("./static/views/source-text.js");
        return cases.map(([stored, marks]) => sectionsOf(stored, marks));
    }"""
    drawn = page.evaluate(script, cases)
    for sections, (stored, marks, whole, starts) in zip(drawn, cases, strict=True):
        edges = [stored["start"], *starts[1:], 40]
        texts = ["".join(piece["text"] for piece in each["pieces"]) for each in sections]
        assert texts == [whole[edges[at] : edges[at + 1]] for at in range(4)]
        marked = (
            piece["text"] for each in sections for piece in each["pieces"] if piece["isMarked"]
        )
        assert "".join(marked) == "".join(whole[start:end] for start, end in marks)


def test_the_list_is_paged_searched_and_filtered(local, explorer, page):
    buoys = [{"id": f"buoy-{n:02}", "text": "buoy", "odd": n % 2} for n in range(60)]
    explorer.open(local._replace(collection="buoys").store(*buoys), "documents")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(50)
    explorer.link("Next page").click()
    expect(rows).to_have_count(10)
    page.get_by_label("Id or title").fill("buoy-1")
    page.get_by_label("Filter").fill('{"odd": 1}')
    explorer.press("Find")
    page.reload()
    expect(rows.locator("a")).to_have_text([f"buoy-{n}" for n in range(11, 20, 2)])


def test_an_upload_makes_a_collection_that_can_then_be_chosen(site, explorer, page):
    files = {"locks #1?.md": b"# Locks\n\nSluices open at dawn.", "broken.pdf": b"not a PDF"}
    explorer.open(site, "documents")
    page.get_by_label("Files").set_input_files(
        [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()]
    )
    page.get_by_label("Folder").fill("canal")
    page.get_by_label("Readable by").fill("crew")
    page.get_by_label("Into collection").fill("canals")
    explorer.press("Upload")
    expect(page.locator(".uploads .pill")).to_have_text(["stored", "refused"])
    explorer.link("Open the collection canals").click()
    expect(page.locator("tbody td")).to_contain_text(["canal/locks #1?.md", "crew"])
    explorer.link("Locks").click()
    expect(explorer.source).to_contain_text("Sluices open at dawn.")
    explorer.press("Close")
    page.locator("#collection select").select_option(site.collection or "default")
    expect(explorer.link("Ferry 1")).to_be_visible()
    expect(explorer.link("Locks")).to_have_count(0)
