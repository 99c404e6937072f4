"""One collection's uploads leave room for another's, and the manual's examples run."""

import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

from tests.collections.tenants import OAK, GatedEmbedder
from tests.project.test_docs import blocks, shell
from tests.support.commands import ROOT
from tests.support.models import named

from evitrail.documents import parse_document


def test_a_bulk_load_holds_up_no_other_collection(embedded):
    trail = embedded({"models.embedder": named(GatedEmbedder)})
    gate = Path("gate")

    async def upload(collection, event):
        view = trail.collection(collection)
        async with view.upload_turn:
            return await view.ingest_async([parse_document(event)])

    async def both():
        gate.touch()
        try:
            events = ({"id": str(number), "text": "gate"} for number in range(12))
            bulk = asyncio.gather(*(upload("bulk", event) for event in events))
            while not Path("at the gate").exists():
                await asyncio.sleep(0.01)
            small = await asyncio.wait_for(upload("small", OAK[0]), 60)
            assert not bulk.done()
        finally:
            gate.unlink()
        return small + [receipt for receipts in await bulk for receipt in receipts]

    assert [receipt.status for receipt in asyncio.run(both())] == ["stored"] * 13


def test_the_manuals_examples(cli):
    Path("examples").symlink_to(ROOT / "examples")
    opening, moving, backup = (block for _, block in blocks("docs/collections.md", "sh"))
    assert "refunds.md" in shell(cli, opening)
    shell(cli, moving)
    assert "refunds.md" in cli.run("docs", "--collection", "oak-eu").stdout
    [(_, code)] = blocks("docs/collections.md", "python")
    printed = subprocess.check_output([sys.executable, "-c", code], env=cli.environment, text=True)
    assert "Mondays" in printed and "no_documents" in printed
    if shutil.which("sqlite3"):
        subprocess.check_call(["/bin/sh", "-ec", backup])
        cli.environment["EVITRAIL_HOME"] = "backup"
        assert "refunds.md" in cli.run("docs", "--collection", "oak-eu").stdout
