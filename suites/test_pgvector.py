"""A team shares one vector store, in a real PostgreSQL with pgvector."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from bench.harness import Server, World
from bench.quality import wait_until_hybrid


class Database:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder = folder
        self.url = f"postgres://team:canary-password@127.0.0.1:{self.port}/postgres"
        # PostgreSQL refuses to run as root.
        self.user = {"user": 65534, "group": 65534} if os.geteuid() == 0 else {}
        (folder / "password").write_text("canary-password")
        if self.user:
            shutil.chown(folder, **self.user)
        self.run("initdb", "-D", "data", "-U", "team", "--pwfile", "password", "-A", "scram-sha-256", "--no-sync")

    def run(self, *command):
        return subprocess.run(
            command, cwd=self.folder, check=True, stdout=subprocess.PIPE, text=True, **self.user
        ).stdout

    def control(self, action):
        options = f"-p {self.port} -k '' -h 127.0.0.1"
        self.run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", action)

    def query(self, sql):
        return self.run("psql", self.url, "-XAtc", sql).strip()


@pytest.fixture
def database():
    with tempfile.TemporaryDirectory() as folder:
        database = Database(Path(folder))
        database.control("start")
        yield database
        database.control("stop")


@pytest.fixture
def endpoint():
    """An embeddings endpoint that counts letters, and remembers what it was asked."""
    texts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            batch = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            texts.extend(batch)
            data = [{"index": n, "embedding": [text.count(c) for c in "aeiouxyz"]} for n, text in enumerate(batch)]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": data}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", texts
        server.shutdown()


def member(folder, database, **env):
    world = World(folder, hybrid=True)
    world.env |= {"VECTOR_DB_URL": database.url, **env}
    world.write("tools/shrink.sh", "# Reduce the size of a photograph\n")
    return world


def test_a_second_member_embeds_nothing_and_models_never_mix(tmp_path, database, endpoint):
    url, texts = endpoint
    with ThreadPoolExecutor() as pool:
        founders = [member(tmp_path / name, database, EMBEDDING_URL=url) for name in "ab"]
        assert all('"postgresql"' in status for status in pool.map(lambda world: world.command("index"), founders))
    rows = int(database.query("SELECT count(*) FROM lilux_vectors_v1"))
    assert rows == len(set(texts))
    texts.clear()
    member(tmp_path / "c", database, EMBEDDING_URL=url).command("index")
    assert texts == []

    with Server(member(tmp_path / "d", database)) as server:
        wait_until_hybrid(server)
        assert server.call("search", {"query": "make my picture smaller"})["results"][0]["id"] == "shrink"
        server.call("sign", {"item_id": "shrink"})
        server.call("execute", {"item_id": "shrink"})
        server.call("search", {"query": "what was learned stays here"})
    sizes = database.query("SELECT vector_dims(embedding), count(*) FROM lilux_vectors_v1 GROUP BY model, 1 ORDER BY 1")
    assert sizes == f"8|{rows}\n384|{rows}"


def test_a_database_that_is_down_degrades_to_keywords_and_is_taken_up_again(tmp_path, database, endpoint):
    world = member(tmp_path, database, EMBEDDING_URL=endpoint[0])
    with Server(world) as server:
        wait_until_hybrid(server)
        database.control("stop")
        world.write("tools/grow.sh", "# Enlarge a photograph\n")
        result = server.call("search", {"query": "enlarge"})
        database.control("start")
        assert (result["search_type"], result["results"][0]["id"]) == ("keyword", "grow")
        assert "vector database" in result["warning"]
        assert "canary" not in json.dumps(result)
        wait_until_hybrid(server)
        assert server.call("search", {"query": "enlarge"})["search_type"] == "hybrid"
