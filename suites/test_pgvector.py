"""A team shares one vector store, in a real PostgreSQL with pgvector."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bench.harness import Server, World
from bench.quality import wait_until_hybrid
from bench.registry import Author, Registry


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


def test_no_table_can_be_read_through_supabases_public_api(tmp_path, database, endpoint):
    """Supabase grants every new table to these roles, which PostgREST takes on for its callers."""
    grant = "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO anon, authenticated, mate"
    database.query(f"CREATE ROLE anon; CREATE ROLE authenticated; CREATE ROLE mate LOGIN PASSWORD 'x'; {grant}")
    # The table as the first release made it.
    columns = "model text, content bytea, embedding vector NOT NULL, PRIMARY KEY (model, content)"
    database.query(f"CREATE EXTENSION vector; CREATE TABLE lilux_vectors_v1 ({columns})")
    member(tmp_path / "a", database, EMBEDDING_URL=endpoint[0]).command("index")
    with Registry(database.url) as registry:
        Author(registry, "team").publish(registry, "count", "# Count words\n")
    tables = database.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").split()
    rows = " + ".join(f"(SELECT count(*) FROM {table})" for table in tables)
    assert int(database.query(f"SELECT {rows}")) > len(tables) > 10
    for role in ("anon", "authenticated"):
        assert database.query(f"SET LOCAL ROLE {role}; SELECT {rows}").split() == ["SET", "0"]
        with pytest.raises(subprocess.CalledProcessError):
            database.query(f"SET LOCAL ROLE {role}; INSERT INTO lilux_vectors_v1 VALUES ('m', '', '[1]')")
    endpoint[1].clear()
    mate = member(tmp_path / "b", database, EMBEDDING_URL=endpoint[0])
    mate.env["VECTOR_DB_URL"] = f"postgres://mate:x@127.0.0.1:{database.port}/postgres"
    assert ('"postgresql"' in mate.command("index"), endpoint[1]) == (True, [])
