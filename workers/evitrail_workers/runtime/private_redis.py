"""A Redis of the deployment's own: on a socket that only its user can reach, with AOF on."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import redis

from evitrail.connection import connect
from evitrail.errors import Unavailable
from evitrail_workers.runtime.process import die_with_parent

_LONGEST_SOCKET_PATH, _START_SECONDS = 100, 120


class PrivateRedis:
    def __init__(self, folder: Path) -> None:
        self._program = shutil.which("redis-server") or shutil.which("valkey-server")
        if self._program is None:
            raise Unavailable(
                "no redis-server or valkey-server on PATH; install one, or set EVITRAIL_REDIS_URL"
            )
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._folder, self._socket = folder, folder / "redis.sock"
        if len(bytes(self._socket)) > _LONGEST_SOCKET_PATH:
            self._socket = Path(tempfile.mkdtemp(prefix="evitrail-")) / "redis.sock"
        self.url = f"unix://{quote(str(self._socket))}"
        self._process: subprocess.Popen[bytes] | None = None

    def ensure_running(self) -> None:
        if self._process and self._process.poll() is None:
            return
        options = {
            "port": "0",
            "unixsocket": self._socket,
            "unixsocketperm": "700",
            "dir": self._folder,
            "logfile": self._folder / "redis.log",
            "loglevel": "warning",
            "appendonly": "yes",
            "save": "",
            "maxmemory-policy": "noeviction",
        }
        arguments = [str(word) for name, value in options.items() for word in (f"--{name}", value)]
        self._process = subprocess.Popen(
            [str(self._program), *arguments],
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=die_with_parent,
        )
        self._wait_until_it_answers(self._process)

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()
        if self._socket.parent != self._folder:
            shutil.rmtree(self._socket.parent, ignore_errors=True)

    def _wait_until_it_answers(self, process: "subprocess.Popen[bytes]") -> None:
        give_up_at = time.monotonic() + _START_SECONDS
        while process.poll() is None and time.monotonic() < give_up_at:
            try:
                with connect(self.url) as client:
                    client.ping()
                return
            except redis.RedisError:
                time.sleep(0.02)
        raise Unavailable(f"Redis did not start; see {self._folder / 'redis.log'}")
