"""Real servers on loopback, for tests and benchmarks."""

import shutil
import socket
import subprocess
import time

import redis


def eventually(check, seconds=20):
    """Polls until `check` gives something true, and returns that."""
    give_up_at = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < give_up_at, f"still {value!r} after {seconds} s"
        time.sleep(0.02)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    def __init__(self, folder, *options, program=None):
        self.program = program or shutil.which("redis-server") or "valkey-server"
        self.port, self.folder, self.options = free_port(), folder, options
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, protocol=2)
        folder.mkdir(parents=True, exist_ok=True)

    def start(self):
        address = ["--bind", "127.0.0.1", "--port", str(self.port)]
        self.process = subprocess.Popen(
            [self.program, *address, "--dir", self.folder, "--save", "", *self.options],
            stdout=subprocess.DEVNULL,
        )
        eventually(self._answers)
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.RedisError:
            return False

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
