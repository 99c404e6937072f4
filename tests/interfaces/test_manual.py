"""The examples in the pages on HTTP, keys, streams and integrations, and the Node app."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from evitrail import limits
from evitrail.documents import Document, parse_document
from evitrail.filters import parse_filter
from evitrail.http_settings import Http, Key
from evitrail.overrides import override
from evitrail.queries import Query, parse_query
from evitrail.results import STAGES, Evidence, Result, Span
from evitrail.topology import Topology
from evitrail_workers.interfaces import asyncapi
from evitrail_workers.interfaces.http.routing import all_routes
from evitrail_workers.store.filter_index import meets
from tests.interfaces.serving import SETTINGS, serving
from tests.support.commands import ROOT

PAGES = {page.stem: page.read_text() for page in (ROOT / "docs").glob("*.md")}
ANSWER = "Returns are free for 30 days."


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def run(cli, *command, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = cli.environment | {"PATH": path, "no_proxy": "127.0.0.1"} | environment
    done = subprocess.run(command, cwd=cli.folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_the_http_examples(cli):
    with serving(cli) as server:
        script = "".join(blocks("http", "sh") + blocks("keys", "sh"))
        script = script.replace("http://127.0.0.1:8400", server.url)
        printed = run(cli, "bash", "-ec", script).stdout
    for part in (
        '"stored"',
        ANSWER,
        '"verdict":"over_budget"',
        ": following",
        "evt_",
        '"key":"support"',
    ):
        assert part in printed
    [keys] = blocks("keys", "yaml")
    assert override(Topology(), yaml.safe_load(keys)).http.keys["support"].filter == {
        "site": "south"
    }


def test_the_stream_examples(on_streams):
    [shell], [python] = blocks("streams", "sh"), blocks("streams", "python")
    assert ANSWER in run(on_streams.cli, "bash", "-ec", shell).stdout
    assert "Refunds take five days." in run(on_streams.cli, sys.executable, "-c", python).stdout


def test_the_framework_examples(cli, capsys):
    cli.configure(SETTINGS)
    names = {}
    exec("".join(blocks("integrations", "python")), names)
    names["trail"].close()
    assert capsys.readouterr().out.splitlines() == [ANSWER] * 3


def test_the_example_document_meets_the_example_filters():
    query = parse_query(json.loads(*blocks("streams", "json query")))
    document = parse_document(json.loads(*blocks("streams", "json document")))
    filters = [
        query.filter,
        *map(json.loads, re.findall(r'^\| `(\{".*\})` \|', PAGES["streams"], re.M)),
    ]
    assert len(filters) > 5
    document.metadata |= {"owner": {"team": "a"}}
    assert [meets(parse_filter(each), document.id, document) for each in filters] == [True] * len(
        filters
    )


@pytest.mark.parametrize(
    ("page", "kinds"),
    [("streams", (Query, Document, Result, Evidence, Span)), ("http", (Http,)), ("keys", (Key,))],
)
def test_every_field_is_in_the_manual(page, kinds):
    fields = {field for kind in kinds for field in kind.__struct_fields__} - {
        "keys",
        "env",
        "sha256",
    }
    assert [field for field in fields if f"`{field}`" not in PAGES[page]] == []


def test_every_limit_route_and_metric_is_in_the_manual(on_streams):
    assert [
        n for n, v in vars(limits).items() if n.isupper() and f"| {v:,} " not in PAGES["streams"]
    ] == []
    manual = "".join(PAGES.values())
    routes = [f"`{route.method} {route.path}`" for route in all_routes()]
    assert [route for route in routes if route not in manual] == []
    names = re.findall(r"# TYPE evitrail_(\w+)", on_streams.get("/metrics").text)
    assert names and [name for name in names if f"`{name}`" not in PAGES["http"]] == []


def test_the_asyncapi_document_is_current():
    stored = json.loads((ROOT / "docs" / "asyncapi.json").read_text())
    assert stored == asyncapi.document(), "run: evitrail schema asyncapi > docs/asyncapi.json"


def test_the_node_app_and_its_messages_meet_the_asyncapi_document(on_streams, cli):
    shutil.copytree(
        ROOT / "examples" / "node",
        cli.folder,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns("node_modules"),
    )
    run(
        cli,
        "npm",
        "install",
        "--prefer-offline",
        "--no-audit",
        "--no-fund",
        "--ignore-scripts",
        "--no-update-notifier",
    )
    done = run(cli, "node", "ask.js", "canteen", "staff", EVITRAIL_REDIS_URL=on_streams.redis.url)
    assert "canteen opens at noon" in done.stdout
    assert sorted(line.split()[0] for line in done.stderr.splitlines()) == sorted(STAGES)

    redis, document = on_streams.redis.client, asyncapi.document()
    spans = [
        json.loads(fields[b"data"]) for _, fields in redis.xrevrange("{evitrail}:trace", count=8)
    ]
    [(_, reply)] = redis.xrange(f"{{evitrail}}:results:{spans[0]['request']}")
    sent = [("Result", json.loads(reply[b"data"])), ("Query", spans[0]["outcome"]["query"])]
    for kind, message in [*sent, *(("TraceEntry", span) for span in spans)]:
        schema = {
            "allOf": [{"$ref": f"#/components/schemas/{kind}"}],
            "components": document["components"],
        }
        Draft7Validator(schema).validate(message)
