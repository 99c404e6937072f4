"""The base install, outside the checkout, with the default models."""

import json
import shutil
import subprocess
import sys

import pytest
from tests.interfaces.serving import DOCUMENTS, keyed, secret_of, serving
from tests.support.commands import HANDBOOK, ROOT

UV = [sys.executable, "-m", "uv", "--quiet"]
CLIENT = ROOT / "contracts"


def as_wheel(folder):
    subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def as_git_url(folder):
    """A repository of the working tree, so that uncommitted changes are tested too."""
    for name in ("contracts", "workers"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([*git, *step], check=True)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_ingest_and_ask_work_with_no_torch(tmp_path, package):
    environment, source = tmp_path / "environment", package(tmp_path / "source")
    subprocess.run([*UV, "venv", "--python", sys.executable, environment], check=True)
    locked = ["--constraint", ROOT / "constraints.txt"]
    subprocess.run([*UV, "pip", "install", "--python", environment, *locked, source], check=True)
    [packages] = environment.glob("lib/*/site-packages")
    assert not (packages / "torch").exists()
    assert not (packages / "scipy").exists()
    assert (packages / "evitrail_workers" / "streams" / "lua" / "handoff.lua").exists()

    evitrail = environment / "bin" / "evitrail"
    subprocess.run([evitrail, "init"], check=True)
    subprocess.run([evitrail, "ingest", HANDBOOK / "returns.md"], check=True)
    result = json.loads(
        subprocess.check_output([evitrail, "ask", "How do returns work?", "--json"])
    )
    assert "green light" in result["evidence"][0]["text"]


def test_the_client_alone_is_small_and_asks_through_a_key(tmp_path, cli):
    environment = tmp_path / "environment"
    subprocess.run([*UV, "venv", "--python", sys.executable, environment], check=True)

    def python(code, *arguments):
        command = [environment / "bin" / "python", "-I", "-c", code, *arguments]
        return subprocess.check_output(command, text=True)

    options = ["--python", environment, "--compile-bytecode", "-c", ROOT / "constraints.txt"]
    subprocess.run([*UV, "pip", "install", *options, CLIENT], check=True)
    [packages] = environment.glob("lib/*/site-packages")
    assert sum(file.stat().st_size for file in packages.rglob("*")) < 20_000_000
    ask = (
        "import sys, evitrail; client = evitrail.Client(sys.argv[1], key=sys.argv[2]);"
        "print(*(item.doc_id for item in client.ask('canteen', deadline_ms=60_000).evidence))"
    )
    cli.configure(keyed())
    with serving(cli) as server:
        assert python(ask, server.store(DOCUMENTS).url, secret_of("staff")).split()[0] == "p"
    assert python("import evitrail; print(evitrail.Client('redis://h').ask(' ').status)")


def test_the_clients_dependencies_have_wheels_for_windows():
    windows = ["--python-platform", "windows", "--only-binary", ":all:", "--python", sys.executable]
    command = [sys.executable, "-m", "uv", "pip", "compile", CLIENT / "pyproject.toml", *windows]
    assert "httpx2==" in subprocess.check_output(command, text=True)


@pytest.mark.parametrize("python", ["3.11", "3.13"])
def test_every_locked_dependency_has_a_wheel_for_linux_on_arm(python):
    """The image has no compiler. Debian 12, the oldest that it is built on, has glibc 2.36."""
    arm = ["--python-platform", "aarch64-manylinux_2_36", "--python-version", python]
    project = [ROOT / "pyproject.toml", "--all-extras", "--constraint", ROOT / "constraints.txt"]
    wheels_only = ["--only-binary", ":all:", "--python", sys.executable, "--no-python-downloads"]
    command = [sys.executable, "-m", "uv", "pip", "compile", *project, *arm, *wheels_only]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "onnxruntime==" in done.stdout
