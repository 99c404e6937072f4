"""Runs the `evitrail` command as a user would, in processes of its own."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support.servers import eventually

ROOT = Path(__file__).parents[2]
HANDBOOK = ROOT / "examples" / "handbook"


def import_path(checkout):
    """Has a process run that checkout's code, whichever one is installed, and find our tests."""
    return os.pathsep.join(map(str, (checkout / "contracts", checkout / "workers", ROOT)))


class Evitrail:
    """A working folder with a topology, and a data folder inside it."""

    def __init__(self, folder, settings, **environment):
        self.folder, self.home = folder, folder / ".evitrail"
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name == "EVITRAIL_MODELS" or not name.startswith("EVITRAIL_")
        }
        self.environment = inherited | {"PYTHONPATH": import_path(ROOT)} | environment
        folder.mkdir(parents=True, exist_ok=True)
        self.configure(settings)

    def configure(self, settings):
        (self.folder / "topology.yaml").write_text(yaml.safe_dump(settings))

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "evitrail_workers", *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.folder, env=self.environment, text=True, **options
        )

    def run(self, *arguments, input="", status=0):
        """Checks the exit status, unless that is None, and that no traceback was shown."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.start(*arguments, **pipes) as process:
            out, err = process.communicate(input, timeout=600)
        assert "Traceback" not in err, err
        assert status in (None, process.returncode), err or out
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def lines(self, *arguments, **options):
        return [json.loads(line) for line in self.run(*arguments, **options).stdout.splitlines()]

    @contextmanager
    def up(self, *arguments):
        """Yields the supervisor's process, once every worker is ready."""
        log = self.folder / "up.log"
        with log.open("w") as errors, self.start("up", *arguments, stderr=errors) as process:
            try:
                eventually(lambda: "ready:" in log.read_text() or process.poll() is not None, 180)
                assert process.poll() is None, log.read_text()
                yield process
            finally:
                process.send_signal(signal.SIGINT)

    @property
    def redis_url(self):
        """The Redis of the running `up`."""
        return json.loads((self.home / "run" / "up.json").read_text())["redis_url"]
