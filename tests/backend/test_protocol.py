"""The backend does the same in process, beside `up`, and on a host that reaches only Redis."""

import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from tests.ingest.syncing import save
from tests.support.commands import Evitrail
from tests.support.models import TINY

from evitrail import InvalidInput, Query, Unavailable
from evitrail_workers import connect

PATIENT = {"deadline_ms": 60_000}
PLAN = "The board will close the northern depot in spring."


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    cli = Evitrail(tmp_path_factory.mktemp("up"), TINY)
    with cli.up():
        yield cli


@pytest.fixture(params=["embedded", "beside_up", "redis_only"])
def backend(request):
    if request.param == "embedded":
        yield request.getfixturevalue("trail")
        return
    cli = request.getfixturevalue("running")
    where = {"home": cli.home} if request.param == "beside_up" else {"url": cli.redis_url}
    with connect(**where) as connected:
        yield connected


@pytest.fixture
def folder(tmp_path):
    """Named after the test, since the workers' corpus is shared."""
    return Path(tmp_path.name)


def readable(backend, folder, principal):
    result = backend.ask(f"{folder} depot tram", principals=[principal], **PATIENT)
    ids = (item.doc_id.partition("/") for item in result.evidence)
    return {file for name, _, file in ids if name == folder.name}


def test_a_folder_is_synced_and_pruned(backend, folder):
    save(folder / "a.md", f"{folder} tram")
    save(folder / "b.md", f"{folder} depot")
    save(folder / "broken.md", b"\xff\xfe\0")
    report = backend.sync(folder, acl=["team:all"], prune=True)
    assert (report.counts["stored"], report.counts["rejected"], report.ok) == (2, 1, False)
    assert [problem.where for problem in report.problems] == ["broken.md"]
    assert readable(backend, folder, "team:all") == {"a.md", "b.md"}
    assert readable(backend, folder, "other") == set()

    (folder / "b.md").unlink()
    (folder / "broken.md").unlink()
    assert backend.sync(folder, prune=True, dry_run=True).planned == [("delete", f"{folder}/b.md")]
    assert readable(backend, folder, "team:all") == {"a.md", "b.md"}
    report = backend.sync(str(folder), prune=True)
    assert (report.counts["deleted"], report.ok) == (1, True)
    assert readable(backend, folder, "team:all") == {"a.md"}


def test_a_file_that_left_a_restricted_folder_is_held(backend, folder):
    save(folder / "a.md", f"{folder} tram")
    save(folder / "board" / "plan.md", f"{folder} {PLAN}")
    backend.sync(folder, acl=["all"])
    backend.sync(folder / "board", acl=["board"])
    shutil.move(folder / "board" / "plan.md", folder / "plan.md")
    report = backend.sync(folder, prune=True)
    assert ([held.where for held in report.held], report.ok) == (["plan.md"], False)
    assert readable(backend, folder, "all") == {"a.md"}


def test_documents_and_requests_can_be_read_back(backend):
    backend = backend.collection(uuid.uuid4().hex)
    backend.ingest([{"id": "kb/otters", "title": "Census", "text": "Ninety otters."}])
    assert [(each.id, each.chunk_count) for each in backend.all_documents(search="census")] == [
        ("kb/otters", 1)
    ]
    assert backend.document("kb/otters").text == "Ninety otters."
    [result] = backend.send_all([{"text": "ninety otters", **PATIENT}])
    assert backend.trace_of(result.id)[-1].outcome.status == "ok"
    assert [each.last.request for each in backend.requests(text="otters")] == [result.id]
    assert backend.why("Census", Query(text="ninety otters", **PATIENT)).verdict == "found"
    assert backend.health() == "ok"


@pytest.mark.parametrize("acl", ["team:all", [], [" "], [7]])
def test_an_acl_that_is_not_a_list_of_tags_stores_nothing(trail, acl):
    save("kb/a.md")
    with pytest.raises(InvalidInput, match="acl"):
        trail.sync("kb", acl=acl)
    assert trail.documents().documents == []


def test_a_misspelt_option_stores_nothing(trail):
    save("kb/a.md")
    with pytest.raises(TypeError, match="acls"):
        trail.sync("kb", acls=["board"])
    assert trail.documents().documents == []


def test_a_sync_from_python_prints_nothing(trail, capsys):
    save("kb/broken.md", b"\xff\xfe\0")
    assert not trail.sync("kb").ok
    assert capsys.readouterr() == ("", "")


def test_connecting_never_falls_back_to_this_process():
    with pytest.raises(Unavailable, match="nothing is running"):
        connect()
    assert not Path(".evitrail").exists()


def test_a_query_on_streams_loads_neither_the_store_nor_a_stage(running):
    code = (
        "import sys; from evitrail_workers.interfaces.cli import main;"
        "main(['ask', 'tram', '--deadline', '60000']); print(*sys.modules)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=running.folder, env=running.environment, text=True
    )
    assert "\nok: " in printed
    assert {"sqlalchemy", "numpy", "faststream"}.isdisjoint(printed.split())
