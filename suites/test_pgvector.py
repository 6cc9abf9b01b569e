"""A team shares one vector store, in a real PostgreSQL with pgvector."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bench.harness import Server, World
from bench.postgres import postgres
from bench.quality import wait_until_hybrid


@pytest.fixture
def database():
    with postgres() as running:
        yield running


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
