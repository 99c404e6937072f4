"""Redis with Sentinel, as a Cluster, and behind TLS, all on loopback."""

import subprocess
from contextlib import ExitStack, contextmanager

from tests.support.servers import RedisServer, eventually, free_port

# A replica's first copy starts at once, instead of after 5 s.
_QUICK_SYNC = ("--repl-diskless-sync-delay", "0")
_CLUSTER = ("--cluster-enabled", "yes", "--cluster-require-full-coverage", "no")
_QUICK_FAILOVER = ("--cluster-node-timeout", "3000")


class Sentinel(RedisServer):
    def __init__(self, folder, primary):
        super().__init__(folder, program=primary.program)
        (folder / "sentinel.conf").write_text(
            f"bind 127.0.0.1\nport {self.port}\ndir {folder}\n"
            f"sentinel monitor main 127.0.0.1 {primary.port} 1\n"
            "sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 3000\n"
        )

    def start(self):
        command = [self.program, self.folder / "sentinel.conf", "--sentinel"]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(self._answers)
        return self


@contextmanager
def sentinel(folder, program=None):
    """Yields the URL, the primary, its replica and the Sentinel."""
    with ExitStack() as servers:
        first = servers.enter_context(RedisServer(folder / "a", *_QUICK_SYNC, program=program))
        following = ("--replicaof", "127.0.0.1", str(first.port))
        second = servers.enter_context(RedisServer(folder / "b", *following, program=program))
        eventually(lambda: second.client.info()["master_link_status"] == "up")
        watcher = servers.enter_context(Sentinel(folder / "sentinel", first))
        eventually(
            lambda: any(
                replica.get("master-link-status") == "ok"
                for replica in watcher.client.sentinel_slaves("main")
            )
        )
        yield f"redis+sentinel://127.0.0.1:{watcher.port}/main", first, second, watcher


@contextmanager
def cluster(folder, program=None, replicas=0):
    """Yields three primaries, each with a third of the slots, and then their replicas."""
    with ExitStack() as servers:
        buses = [str(free_port()) for _ in range(3 * (1 + replicas))]
        options = (
            *_CLUSTER,
            *_QUICK_SYNC,
            *(_QUICK_FAILOVER if replicas else ()),
            "--cluster-port",
        )
        nodes = [
            servers.enter_context(RedisServer(folder / bus, *options, bus, program=program))
            for bus in buses
        ]
        for at, node in enumerate(nodes):
            if at < 3:
                slots = (16384 * at // 3, 16384 * (at + 1) // 3 - 1)
                node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        eventually(lambda: all(_is_in_cluster(node) for node in nodes), 60)
        for at, node in enumerate(nodes[3:]):
            primary = nodes[at % 3].client.execute_command("CLUSTER", "MYID")
            node.client.execute_command("CLUSTER", "REPLICATE", primary)
            eventually(lambda node=node: node.client.info().get("master_link_status") == "up")
        yield nodes


def url_of(nodes):
    return "redis://" + ",".join(f"127.0.0.1:{node.port}" for node in nodes)


@contextmanager
def tls(folder, password):
    """Yields a `rediss` URL that trusts the server's own certificate."""
    folder.mkdir(parents=True)
    key, certificate, port = folder / "key.pem", folder / "certificate.pem", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    options = ["--tls-port", str(port), "--tls-auth-clients", "no", "--requirepass", password]
    with RedisServer(folder, *options, "--tls-cert-file", certificate, "--tls-key-file", key):
        yield f"rediss://:{password}@127.0.0.1:{port}?ssl_ca_certs={certificate}"


def _is_in_cluster(node):
    return b"cluster_state:ok" in node.client.execute_command("CLUSTER", "INFO")
