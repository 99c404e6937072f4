"""The commands on documents, and the examples of their page."""

import sys
from pathlib import Path

from tests.interfaces.serving import serving
from tests.interfaces.test_manual import blocks, run
from tests.support.commands import ROOT


def test_the_pages_examples(cli):
    Path("examples").symlink_to(ROOT / "examples")
    commands, requests = blocks("documents", "sh")
    done = run(cli, "bash", "-ec", commands)
    assert done.stdout.count("oak/refunds.md") == 2
    assert done.stderr.endswith("updated oak/refunds.md\nwould delete 1 document\n")
    printed = run(cli, sys.executable, "-c", *blocks("documents", "python")).stdout
    assert printed.endswith("The tram leaves at noon.\n['oak/rota.md'] None\n1\n")
    with serving(cli) as server:
        requests = requests.replace("http://127.0.0.1:8400", server.url)
        printed = run(cli, "bash", "-ec", requests).stdout
    assert '"acl":["oak","staff"]' in printed
    assert '{"count":1,"ids":["oak/refunds.md"],"dry_run":true' in printed


def test_a_table_is_uploaded_paged_and_deleted(cli):
    table = "id,text,site\n1,tram,south\n2,bus,south\n3,,south\n"
    done = cli.run("upload", "-", "--id", "a.csv", input=table, status=1)
    assert done.stderr == "a.csv:4: column text is empty\na.csv: 2 stored, 1 rejected\n"
    first = cli.run("docs", "--limit", 1, "--json")
    cursor = first.stderr.split()[-1]
    assert [each["id"] for each in cli.lines("docs", "--cursor", cursor, "--json")] == ["2"]
    assert "did you mean 'site'" in cli.run("docs", "--filter", '{"stie": "south"}').stderr
    assert "nothing was deleted" in cli.run("delete", "1", "--dry-run", status=1).stderr
    assert cli.run("delete", "a.csv").stderr == "deleted a.csv, with its 2 rows\n"
