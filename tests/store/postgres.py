"""A real PostgreSQL server, on loopback and on a Unix socket, and a real PgBouncer before it."""

import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.servers import eventually, free_port


def programs():
    """The folder that holds the server's programs, if they are installed."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    return max(
        (found.parent for found in Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None
    )


def pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class PostgresServer:
    def __init__(self, fsync="off"):
        self._fsync = fsync
        # Not pytest's folder, which the server's own user may not enter.
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="postgres-")), free_port()
        self._numbers, self._as_user = itertools.count(), {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            user = pwd.getpwnam("nobody")
            self._as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            os.chown(self.folder, user.pw_uid, user.pw_gid)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder}"
        options += f" -c fsync={self._fsync} -c max_connections=200"
        self._run("pg_ctl", "start", "--wait", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "-D", "data", "-m", "immediate")

    def new_database(self, *, over_socket=False):
        """The URL of an empty schema, which is far quicker to make than a database."""
        import psycopg

        name, url = (
            f"store{next(self._numbers)}",
            f"postgresql://evitrail@/postgres?port={self.port}",
        )
        with psycopg.connect(f"{url}&host=127.0.0.1", autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        host = self.folder if over_socket else "127.0.0.1"
        return f"{url}&host={host}&options=-csearch_path%3D{name}"

    @contextmanager
    def pooled(self):
        """The URL of an empty database behind PgBouncer, whose transactions share two servers."""
        import psycopg

        name = f"pooled{next(self._numbers)}"
        port = free_port()
        direct = f"postgresql://evitrail@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(direct, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        log = self.folder / f"{name}.log"
        (self.folder / f"{name}.ini").write_text(
            f"[databases]\n{name} = host=127.0.0.1 port={self.port} user=evitrail\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
            f"server_round_robin = 1\nlogfile = {log}\n"
        )
        command = [pgbouncer(), "--quiet", f"{name}.ini"]
        with subprocess.Popen(command, cwd=self.folder, **self._as_user) as process:
            try:
                eventually(lambda: log.exists() and "process up" in log.read_text())
                yield f"postgresql://evitrail@127.0.0.1:{port}/{name}"
            finally:
                process.kill()

    def _run(self, program, *arguments):
        command = [programs() / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, **self._as_user)
        assert done.returncode == 0, done.stderr.decode()

    def __enter__(self):
        trusting = ("-U", "evitrail", "-A", "trust")
        self._run("initdb", "-D", "data", *trusting, "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)
