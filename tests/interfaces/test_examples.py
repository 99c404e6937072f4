"""The example apps, and the examples in docs/client.md."""

import json
import re
import subprocess
import sys
from pathlib import Path

from evitrail import Client
from tests.interfaces.serving import secret_of
from tests.support.commands import ROOT
from tests.support.servers import eventually

EXAMPLES = ROOT / "examples"
MANUAL = (ROOT / "docs" / "client.md").read_text()


def test_the_chat_cites_and_gives_feedback(in_process):
    through_a_key = {"EVITRAIL_URL": in_process.url, "EVITRAIL_KEY": secret_of("staff")}
    printed = subprocess.check_output(
        [sys.executable, EXAMPLES / "chat" / "app.py"],
        input="+\nWhen does the canteen open?\n+\n",
        env=in_process.cli.environment | through_a_key,
        text=True,
    ).splitlines()
    assert printed[:2] == ["There is no answer to rate.", "canteen opens at noon [1]"]
    assert "  [1] p" in printed and "closure" not in "".join(printed)
    [given] = in_process.post("/v1/operations/list_feedback", {"source": "staff"}).json()
    assert (given["query"], given["doc_id"]) == ("When does the canteen open?", "p")
    in_process.post("/v1/operations/remove_feedback", {"source": "staff"})


def test_the_faststream_app_turns_a_ticket_into_a_draft(on_streams):
    redis = on_streams.redis.client
    with Client(on_streams.redis.url) as client:
        rota = {"id": "gritting", "text": "Gritters leave at five.", "source": "https://kb/grit"}
        client.ingest(rota | {"acl": ["team:roads"]})
    command = [sys.executable, EXAMPLES / "faststream" / "app.py"]
    with subprocess.Popen(command, env=on_streams.cli.environment) as app:
        try:
            eventually(lambda: redis.exists("tickets"), 60)
            redis.xadd("tickets", {"id": "t-1", "question": "gritters", "team": "roads"})
            [(_, fields)] = eventually(lambda: redis.xrange("drafts"), 60)
        finally:
            app.terminate()
    # FastStream puts its headers before the body.
    message = fields[b"__data__"]
    draft = json.loads(message[message.index(b'{"ticket"') :])
    assert "leave at five" in draft["window"]
    assert (draft["error"], draft["links"]["1"]) == (None, "https://kb/grit")


def test_the_manuals_python(in_process, monkeypatch, capsys):
    monkeypatch.setenv("EVITRAIL_KEY", secret_of("operator"))
    Path("rota.md").write_text("# Rota\n\nThe lathe is oiled on Mondays.")
    code = "".join(re.findall(r"^```python\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE))
    names = {}
    exec(code.replace("http://127.0.0.1:8400", in_process.url), names)
    names["client"].close()
    printed = capsys.readouterr().out
    for part in ("Returns are free for 30 days.", "found", "oiled on Mondays", "shop/rota.md"):
        assert part in printed


def test_the_manuals_commands(in_process):
    [_, script] = re.findall(r"^```sh\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)
    Path("examples").symlink_to(EXAMPLES)
    script = script.replace("http://127.0.0.1:8400", in_process.url).replace("oak", "manual")
    stated = {"PATH": str(Path(sys.executable).parent), "EVITRAIL_KEY": secret_of("operator")}
    printed = subprocess.check_output(
        ["/bin/sh", "-ec", f"exec 2>&1\n{script}"],
        env=in_process.cli.environment | stated,
        text=True,
    )
    assert "handbook/refunds.md" in printed and "generation 2 is serving" in printed
