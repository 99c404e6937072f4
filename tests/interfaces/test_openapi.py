"""Requests generated from the OpenAPI document, valid and not, against the running server."""

import subprocess
import sys

from evitrail_workers.interfaces.http.routing import all_routes
from tests.interfaces.serving import DOCUMENTS, bearer, keyed, serving
from tests.support.commands import Evitrail

_CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "refusals_are_in_plain_words",
)


def fuzz(server, paths, phases, examples):
    options = {
        "--checks": ",".join(_CHECKS),
        "--header": f"Authorization: {bearer('operator')['Authorization']}",
        "--phases": phases,
        "--max-examples": examples,
        "--seed": "1",
        "--request-timeout": "120",
        "--suppress-health-check": "all",
    }
    program = [sys.executable, "-c", "from schemathesis.cli import schemathesis as s; s()"]
    arguments = [f"{name}={value}" for name, value in options.items()]
    arguments += [f"--include-path={path}" for path in set(paths)]
    run = subprocess.run(
        [*program, "run", f"{server.url}/openapi.json", *arguments],
        capture_output=True,
        text=True,
        env=server.cli.environment | {"SCHEMATHESIS_HOOKS": "tests.interfaces.api_checks"},
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert f"Tested: {len(paths)}" in run.stdout, run.stdout


def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(tmp_path):
    routes = all_routes()
    with serving(Evitrail(tmp_path, keyed())) as server:
        server.store([*DOCUMENTS, {"id": "kb/returns", "text": "Free."}])
        server.post("/v1/collections/oak/documents", {"id": "kb/returns", "text": "Free."})
        # A route's two forms share their handler, so the second is tried less.
        fuzz(server, [path for route in routes for path in route.paths[1:]], "examples,fuzzing", 5)
        fuzz(server, [route.path for route in routes], "examples,coverage,fuzzing", 15)
        for wrong in ("limit=0", "limit=x", "seconds=nan", "seconds=-1", "detail=2", "other=1"):
            assert server.get(f"/v1/trace?{wrong}").status_code == 400
