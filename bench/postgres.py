"""A throwaway PostgreSQL, from the programs on the PATH."""

import os
import shutil
import subprocess
import tempfile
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
