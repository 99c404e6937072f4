"""A real SeaweedFS on loopback, as an S3 store."""

import json
import socket
import subprocess
from contextlib import ExitStack

from obstore.store import S3Store

from tests.support.servers import eventually

KEY_ID = "AKIAQZXKEYID"
SECRET = "qzxsecretqzxsecret"
BUCKET = "snapshots"
_SERVICES = ("master", "volume", "filer", "s3")


def environment(endpoint, key_id=KEY_ID, secret=SECRET):
    """With an endpoint and a key, obstore looks nowhere else for either."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": key_id,
        "AWS_SECRET_ACCESS_KEY": secret,
    }


class SeaweedServer:
    def __init__(self, folder):
        self.folder = folder
        names = [f"{service}.port{grpc}" for service in _SERVICES for grpc in ("", ".grpc")]
        self._ports = dict(zip(names, _free_ports(len(names)), strict=True))
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"

    def __enter__(self):
        key = {"accessKey": KEY_ID, "secretKey": SECRET}
        identity = {"name": "test", "credentials": [key], "actions": ["Admin", "Read", "Write"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = self._ports | {
            "ip": "127.0.0.1",
            "dir": self.folder,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "master.peers": "none",
            "volume.minFreeSpace": 0,
            "s3": "true",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
        }
        with (self.folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                ["weed", "server", *(f"-{name}={value}" for name, value in options.items())],
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        try:
            eventually(self._takes_an_object, 90)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def client(self, prefix=None):
        return S3Store(
            BUCKET,
            prefix=prefix,
            endpoint=self.endpoint,
            region="us-east-1",
            access_key_id=KEY_ID,
            secret_access_key=SECRET,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def _takes_an_object(self):
        """The first object makes the bucket. A new master holds the second back for 15 s."""
        try:
            return [self.client().put(f"ready/{n}/object", bytes(10_000)) for n in range(2)]
        except Exception:
            assert self._process.poll() is None, (self.folder / "log").read_text()
            return False


def _free_ports(count):
    with ExitStack() as open_sockets:
        probes = [open_sockets.enter_context(socket.socket()) for _ in range(count)]
        for probe in probes:
            probe.bind(("127.0.0.1", 0))
        return [probe.getsockname()[1] for probe in probes]
