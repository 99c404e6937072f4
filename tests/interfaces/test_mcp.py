"""MCP on standard input and output and over HTTP, through the SDK's own client."""

import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.interfaces.serving import bearer

CALLS = {
    "canteen": ("search", {"query": "canteen"}),
    "widened": (
        "search",
        {
            "query": "canteen rota",
            "principals": ["board"],
            "filter": {"$or": [{"set": "payroll"}, {"id": "sealed-7"}]},
        },
    ),
    "bad filter": ("search", {"query": "canteen", "filter": {"a": {"$like": 1}}}),
    "part": ("read_source", {"doc_id": "p", "start": 8, "length": 5}),
    "whole": ("read_source", {"doc_id": "p"}),
    "unreadable": ("read_source", {"doc_id": "sealed-7"}),
    "filtered": ("read_source", {"doc_id": "payroll/rates"}),
    "feedback": ("feedback", {"query": "lunch", "doc_id": "p", "useful": True}),
    "unreadable feedback": ("feedback", {"query": "lunch", "doc_id": "sealed-7", "useful": True}),
    "missing": ("read_source", {"doc_id": "nothing\0"}),
}
OPTIONS = ["--principal", "staff", "--filter", '{"set": {"$ne": "payroll"}}', "--deadline", "60000"]


def on_stdio(cli):
    return StdioServerParameters(
        command=sys.executable,
        args=["-m", "evitrail_workers", "mcp", *OPTIONS],
        env=cli.environment,
        cwd=cli.folder,
    )


@asynccontextmanager
async def over_http(server, path, key):
    async with (
        httpx2.AsyncClient(headers=bearer(key), trust_env=False, timeout=60) as http,
        streamable_http_client(server.url + path, http_client=http) as streams,
    ):
        yield streams


async def converse(transport, calls=CALLS, **options):
    async with Client(transport, **options) as client:
        tools = (await client.list_tools()).tools
        return tools, {name: await client.call_tool(*call) for name, call in calls.items()}


def test_a_client_lists_and_calls_the_tools_as_the_fixed_principals(server):
    check(server, "mcp", *asyncio.run(converse(on_stdio(server.cli))))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_over_http_the_key_fixes_them(server, mode):
    with server.new_key("agent", principals=["staff"], filter={"set": {"$ne": "payroll"}}) as key:
        transport = over_http(server, "/mcp?deadline_ms=60000", key)
        check(server, "agent", *asyncio.run(converse(transport, mode=mode)))


def test_over_http_the_address_names_the_collection_and_can_only_narrow_the_key(server):
    def read(path, key, id):
        calls = {"read": ("read_source", {"doc_id": id})}
        answer = asyncio.run(converse(over_http(server, path, key), calls))[1]["read"]
        return None if answer.is_error else answer.content[0].text

    server.post("/v1/collections/agents/documents", {"id": "p", "text": "another canteen"})
    assert read("/v1/collections/agents/mcp", "operator", "p") == "another canteen"
    server.call("DELETE", "/v1/collections/agents")
    assert read("/mcp", "operator", "sealed-7") is None
    assert read("/mcp?principal=user:1", "backend", "notes/ann") == "locker code for one person"
    assert read("/mcp?principal=user:1", "backend", "notes/bo") is None
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    assert server.post("/mcp", ping, None).status_code == 401
    assert server.post("/mcp?principal=board", ping, "staff").status_code == 403
    assert server.post("/v1/collections/agents/mcp", ping, "staff").status_code == 403
    assert server.get("/mcp").status_code == 405


def test_calls_of_two_keys_at_once_each_run_as_their_own(in_process):
    async def read_all():
        calls = {number: ("read_source", {"doc_id": "p"}) for number in range(5)}
        keys = ["staff", "manuals"] * 3
        return await asyncio.gather(
            *(converse(over_http(in_process, "/mcp", k), calls) for k in keys)
        )

    refused = [
        {each.is_error for each in answers.values()} for _, answers in asyncio.run(read_all())
    ]
    assert refused == [{False}, {True}] * 3


def check(server, source, tools, answers):
    texts = {name: answer.content[0].text for name, answer in answers.items()}
    assert {tool.name for tool in tools} == {"search", "read_source", "feedback"}
    assert [tool.name for tool in tools if not tool.annotations.read_only_hint] == ["feedback"]
    assert answers["feedback"].structured_content == {
        "status": "stored",
        "doc_id": "p",
        "error": None,
    }
    assert texts["unreadable feedback"].endswith("there is no document 'sealed-7'")
    assert server.cli.run("feedback", "--remove", source).stderr == "removed 1\n"

    assert "canteen opens at noon" in texts["canteen"] and '[1] doc_id="p"' in texts["canteen"]
    assert answers["canteen"].structured_content["evidence"][0]["doc_id"] == "p"
    assert not any(mark in repr(answers["canteen"]) for mark in ("score", "sealed-7", "closure"))
    assert texts["widened"] == "No document that you may read passes the filter."
    assert answers["bad filter"].is_error and "$like" in texts["bad filter"]

    assert texts["whole"] == "canteen opens at noon"
    assert answers["part"].structured_content["text"] == "opens" and "start=13" in texts["part"]
    assert answers["missing"].is_error
    assert answers["unreadable"] == answers["filtered"] == answers["missing"]


@pytest.mark.parametrize(
    ("package", "module", "extra"),
    [
        ("mcp", "mcp_server", "mcp"),
        ("langchain_core", "frameworks.langchain", "langchain"),
        ("llama_index", "frameworks.llamaindex", "llamaindex"),
        ("haystack", "frameworks.haystack", "haystack"),
    ],
)
def test_a_missing_extra_is_named(package, module, extra):
    code = (
        f"import sys; sys.modules[{package!r}] = None; import evitrail_workers.interfaces.{module}"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stderr.endswith(f'pip install ".[{extra}]"\n')
