"""Suites that need outside programs or data. `.ci/run` installs the programs."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from bench.harness import REPOSITORY, World
from bench.postgres import pooled, postgres
from bench.registry import Registry
from suites.machine import Machine


@pytest.fixture
def shared():
    folder = Path(os.environ.get("SHARED_DATA", REPOSITORY.parent / "shared"))
    assert folder.is_dir(), "set SHARED_DATA to the folder that holds corpus/ and retrieval/"
    return folder


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def registries(tmp_path):
    """Starts a server on `sqlite` or through `pgbouncer`. Its `sql` reaches behind its back."""

    def in_sqlite(statement):
        with closing(sqlite3.connect(tmp_path / "registry.db", isolation_level=None)) as connection:
            return "\n".join("|".join(map(str, row)) for row in connection.execute(statement))

    def start(kind, *options):
        database = None if kind == "sqlite" else running.enter_context(pooled())
        server = running.enter_context(Registry(database.url if database else str(tmp_path / "registry.db"), *options))
        server.sql = database.query if database else in_sqlite
        return server

    with ExitStack() as running:
        yield start


@pytest.fixture(params=["sqlite", "pgbouncer"])
def registry(request, registries):
    return registries(request.param)


@pytest.fixture(params=[postgres, pooled])
def database(request):
    with request.param() as running:
        yield running


@pytest.fixture
def machine(tmp_path, registry):
    return lambda name, account=None: Machine(tmp_path / name, registry, account)


@pytest.fixture
def keyring(world):
    """A real Secret Service on a bus of its own."""
    bus = ["dbus-daemon", "--session", "--nofork", "--print-address"]
    with subprocess.Popen(bus, stdout=subprocess.PIPE, env=world.env, text=True) as daemon:
        world.env["DBUS_SESSION_BUS_ADDRESS"] = daemon.stdout.readline().strip()
        unlock = ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"]
        with subprocess.Popen(unlock, stdin=subprocess.PIPE, env=world.env) as service:
            service.stdin.write(b"password")
            service.stdin.close()
            names = "dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.ListNames"
            ready = f"until {names} | grep -q secrets; do sleep 0.1; done"
            subprocess.run(["sh", "-c", ready], env=world.env, timeout=30, check=True)
            search = ["secret-tool", "search", "--all", "service", "rye"]
            yield lambda: subprocess.run(search, env=world.env, capture_output=True, text=True, check=True).stdout
            service.kill()
        daemon.kill()
