"""A throwaway PostgreSQL and a PgBouncer for it, from the programs on the PATH."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.harness import free_port

# PostgreSQL refuses to run as root.
USER = 65534 if os.geteuid() == 0 else None


class Postgres:
    """A cluster in `folder`, not yet started."""

    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.folder = folder
        self.url = f"postgres://team:canary-password@127.0.0.1:{self.port}/postgres"
        (folder / "password").write_text("canary-password")
        if USER:
            shutil.chown(folder, USER, USER)
        self._run("initdb", "-D", "data", "-U", "team", "--pwfile", "password", "-A", "scram-sha-256", "--no-sync")

    def _run(self, *command: str) -> str:
        return subprocess.check_output(command, cwd=self.folder, text=True, user=USER, group=USER)

    def control(self, action: str) -> None:
        """Start or stop it."""
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-p {self.port} -k '' -h 127.0.0.1", "-w", action)

    def query(self, sql: str) -> str:
        """Run a statement, and return what it prints."""
        return self._run("psql", self.url, "-XAtc", sql).strip()


@contextmanager
def postgres() -> Iterator[Postgres]:
    """One that runs for as long as the block lasts."""
    with tempfile.TemporaryDirectory() as folder:
        database = Postgres(Path(folder))
        database.control("start")
        try:
            yield database
        finally:
            if (database.folder / "data" / "postmaster.pid").exists():
                database.control("stop")


@contextmanager
def pooled() -> Iterator[Postgres]:
    """One whose `url` leads through PgBouncer in transaction mode, which gives each transaction the next connection."""
    with postgres() as database:
        port = free_port()
        (database.folder / "users").write_text('"team" "canary-password"')
        (database.folder / "pool.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={database.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\nserver_login_retry = 0\n"
            # What a session sets up is then lost after each transaction, and not only by chance.
            "server_reset_query_always = 1\n"
        )
        database.url = database.url.replace(f":{database.port}/", f":{port}/")
        with subprocess.Popen(["pgbouncer", "-q", "pool.ini"], cwd=database.folder, user=USER, group=USER) as pooler:
            try:
                while subprocess.call(["pg_isready", "-q", "-d", database.url]) and pooler.poll() is None:
                    time.sleep(0.02)
                yield database
            finally:
                pooler.kill()
