"""The TLS options of a PostgreSQL address, against a real server, with psql as the judge."""

import os
import shutil
import socket
import subprocess

import pytest

from bench.harness import PROGRAM, World
from bench.postgres import USER, postgres
from bench.registry import SERVER


def certify(folder, name, *options):
    files = ["-keyout", f"{name}.key", "-out", f"{name}.crt", "-subj", f"/CN={name}"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *files, *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module", params=["with TLS", "without TLS"])
def database(request):
    with postgres() as running:
        folder = running.folder
        certify(folder, "ours")
        certify(folder, "theirs")
        extensions = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
        certify(folder, "server", "-CA", "ours.crt", "-CAkey", "ours.key", *extensions)
        for name in ("server.crt", "server.key"):
            shutil.chown(shutil.copy(folder / name, folder / "data"), USER or os.geteuid())
        running.query(f"ALTER SYSTEM SET ssl = {request.param == 'with TLS'}")
        running.control("restart")
        running.has_tls = request.param == "with TLS"
        yield running


def run(tmp_path, *command):
    return subprocess.run(command, env={"PATH": os.environ["PATH"], "HOME": tmp_path}, capture_output=True, text=True)  # noqa: PLW1510


def open_registry(tmp_path, url):
    return run(tmp_path, SERVER, "token", "team", "--database", url)


def test_each_mode_connects_exactly_when_psql_does(database, tmp_path):
    outcomes = set()
    for host in ("localhost", "127.0.0.1"):
        for mode in ("disable", "allow", "prefer", "require", "verify-ca", "verify-full"):
            for roots in ("", "ours", "theirs"):
                url = f"{database.url.replace('127.0.0.1', host)}?sslmode={mode}"
                url += f"&sslrootcert={database.folder / roots}.crt" if roots else ""
                connects, ours = run(tmp_path, "psql", url, "-Xc", "").returncode == 0, open_registry(tmp_path, url)
                assert (ours.returncode == 0) == connects, (url, ours.stderr)
                assert "canary-password" not in ours.stderr
                outcomes.add((mode, connects))
    assert ("verify-full", False) in outcomes
    assert (("verify-full", True) in outcomes) == database.has_tls


def test_the_vector_store_takes_the_same_addresses(database, tmp_path):
    for roots in ("ours", "theirs"):
        world = World(tmp_path / roots, hybrid=True)
        address = database.url.replace("127.0.0.1", "localhost")
        world.env["VECTOR_DB_URL"] = f"{address}?sslmode=verify-full&sslrootcert={database.folder / roots}.crt"
        status = subprocess.run([PROGRAM, "index"], env=world.env, capture_output=True, text=True, check=False)
        assert ('"hybrid"' in status.stdout) == (database.has_tls and roots == "ours"), status


def test_a_password_goes_to_another_machine_in_the_clear_only_if_the_address_says_so(database, tmp_path):
    # This address is not a loopback one by its look, and the system still takes it for this machine.
    with socket.create_connection(("0.0.0.0", database.port)):  # noqa: S104
        url = database.url.replace("127.0.0.1", "0.0.0.0")  # noqa: S104
    unasked = open_registry(tmp_path, url)
    assert (unasked.returncode == 0) == database.has_tls
    assert database.has_tls or "sslmode=disable" in unasked.stderr
    assert open_registry(tmp_path, f"{url}?sslmode=disable").returncode == 0
    assert open_registry(tmp_path, database.url).returncode == 0
