"""A sync lays out a PDF, and recognises its scans, only when that could give another text."""

from pathlib import Path

import pytest
from tests.readers.reading import write
from tests.readers.test_pdf import PROSE, at, mixed, needs_tesseract, pdf_with, saved

from evitrail_workers.ingest.readers import pdf


@pytest.fixture
def layouts(monkeypatch):
    done = []
    lay_out = pdf.lay_out

    def counting(*arguments, **options):
        done.append(options)
        return lay_out(*arguments, **options)

    monkeypatch.setattr(pdf, "lay_out", counting)
    return done


def test_an_unchanged_pdf_is_laid_out_once(trail, layouts):
    write(Path("kb/a.pdf"), saved(pdf_with("", at(60, 200, PROSE))))
    trail.sync("kb")
    first = trail.document("kb/a.pdf")
    trail.sync("kb", acl=["hr"], url_prefix="https://example.com/")
    second = trail.document("kb/a.pdf")
    assert len(layouts) == 1
    assert (second.text, second.title, second.chunks) == (f"\f{PROSE}", first.title, first.chunks)
    assert (second.acl, second.source) == (["hr"], "https://example.com/a.pdf")

    write(Path("kb/a.pdf"), saved(pdf_with(at(60, 200, "Brakes"))))
    trail.sync("kb")
    assert trail.document("kb/a.pdf").text == "Brakes"


@pytest.mark.parametrize("event", [{"text": "another text"}, {"text": PROSE}, {"deleted": True}])
def test_what_an_event_stored_is_not_taken_for_the_file(trail, event):
    write(Path("kb/a.pdf"), saved(pdf_with("", at(60, 200, PROSE))))
    trail.sync("kb")
    trail.ingest([{"id": "kb/a.pdf"} | event])
    trail.sync("kb")
    assert trail.document("kb/a.pdf").text == f"\f{PROSE}"


@needs_tesseract
def test_scans_are_recognised_once_tesseract_is_there(ingest, trail, layouts, tmp_path):
    write(Path("kb/a.pdf"), mixed())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        for _ in range(2):
            assert "page 2 looks like a scan" in ingest("kb", status=None)
    for _ in range(2):
        assert "looks like a scan" not in ingest("kb")
        assert PROSE in trail.document("kb/a.pdf").text
    assert layouts == [{}, {}, {"scanned": True}]
