"""The registry at 10,000 and 100,000 items, and a client for it that is written from the docs."""

import base64
import hashlib
import http.client
import io
import json
import random
import re
import subprocess
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, Self
from urllib.parse import quote

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bench.harness import PROGRAM, Json, read_lines
from bench.postgres import postgres
from bench.speed import Row, against, distinct_tools, seconds

SERVER = PROGRAM.with_name("rye-registry")


class Registry:
    """A running server."""

    def __init__(self, database: str, *options: str) -> None:
        self.database = database
        self.log = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115 - closed with the server
        command = [str(SERVER), "serve", "--addr", "127.0.0.1:0", "--database", database, *(options or ["--rate=0"])]
        self.process = subprocess.Popen(command, stderr=self.log)
        while not (found := re.search('"address":"(.*?)"', Path(self.log.name).read_text())):
            if self.process.poll() is not None:
                raise RuntimeError(Path(self.log.name).read_text())
            time.sleep(0.02)
        self.url = self._own_url = found[1]
        self._local = threading.local()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()
        self.log.close()

    def command(self, *arguments: str, given: str = "") -> str:
        """Run one of the operator's commands."""
        command = [str(SERVER), *arguments, "--database", self.database]
        return subprocess.check_output(command, input=given, text=True).strip()

    def send(self, method: str, path: str, body: str | None, headers: dict[str, str]) -> tuple[int, str]:
        """Make a request on this thread's connection."""
        if not hasattr(self._local, "connection"):
            self._local.connection = http.client.HTTPConnection(self._own_url.removeprefix("http://"))
        elif time.monotonic() - self._local.used > 60:
            # The server drops an idle connection. Once closed, this one opens again.
            self._local.connection.close()
        self._local.used = time.monotonic()
        self._local.connection.request(method, path, body and body.encode(), headers)
        response = self._local.connection.getresponse()
        return response.status, response.read().decode()

    def api(self, method: str, path: str, token: str = "", body: object = None) -> tuple[int, Any]:
        """Call a route below /api/v1."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        status, text = self.send(method, f"/api/v1/{path}", None if body is None else json.dumps(body), headers)
        return status, json.loads(text)


class Author:
    """An account with a key of its own."""

    def __init__(self, registry: Registry, name: str) -> None:
        self.name, self.token, self._key = name, registry.command("token", name), Ed25519PrivateKey.generate()
        self.key = base64.b64encode(self._key.public_key().public_bytes_raw()).decode()
        registry.api("POST", "keys", self.token, {"key": self.key})

    def _sign(self, *lines: str) -> str:
        return base64.b64encode(self._key.sign("\n".join(lines).encode())).decode()

    def release(self, item_id: str, text: str, version: str = "1.0.0") -> Json:
        """Sign a shell tool, and pack it."""
        parts = (len(part).to_bytes(8, "big") + part for part in (b"sh", text.encode()))
        prefix, when = "kiwi-mcp:validated:v2", "2026-01-01T00:00:00Z"
        digest = hashlib.sha256(b"".join(parts)).hexdigest()
        line = ":".join([prefix, when, digest, self._sign(prefix, when, "tool", item_id, digest), self.key])
        content, entry = f"# {line}\n{text}".encode(), tarfile.TarInfo(f"{item_id.rsplit('/', 1)[-1]}.sh")
        entry.size, buffer = len(content), io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as tar:
            tar.addfile(entry, io.BytesIO(content))
            length = tar.offset + 1024
        archive = buffer.getvalue()[:length]
        digest = hashlib.sha256(archive).hexdigest()
        signature = self._sign("rye-release:v1", self.name, "tool", item_id, version, digest)
        return {
            "archive": base64.b64encode(archive).decode(),
            "digest": digest,
            "key": self.key,
            "signature": signature,
        }

    def route(self, item_id: str, version: str = "1.0.0") -> str:
        """Where a release of one of its tools is."""
        return f"items/{self.name}/tool/{quote(item_id, safe='')}/{version}"

    def publish(self, to: Registry, item_id: str, text: str, version: str = "1.0.0", visibility: str = "public") -> int:
        """Return the status."""
        body = self.release(item_id, text, version) | {"visibility": visibility}
        return to.api("PUT", self.route(item_id, version), self.token, body)[0]


def measure(name: str, database: str, data: Path) -> Iterator[Row]:
    """Every item is published through the API, and every request is signed in."""
    tools = list(distinct_tools(read_lines(data / "tools.jsonl"), 100_000))
    queries = [" ".join(line["query"].split())[:500] for line in read_lines(data / "dev.jsonl")]
    with Registry(database) as registry, ThreadPoolExecutor(3) as pool:
        author = Author(registry, "team")
        smaller: dict[str, float] = {}

        def publish(tool: Json) -> None:
            text = f"# ---\n# description: {json.dumps(tool['description'] or tool['name'])}\n# ---\necho\n"
            if (status := author.publish(registry, tool["id"], text)) != 201:
                raise RuntimeError(status, tool)

        def get(path: str) -> None:
            if registry.send("GET", path, None, {"Authorization": f"Bearer {author.token}"})[0] != 200:
                raise RuntimeError(path)

        for start, count in ((0, 10_000), (10_000, 100_000)):
            list(pool.map(publish, tools[start:count]))
            picks = random.Random(1).sample(tools[:count], len(queries))
            rounds = [
                [
                    seconds(partial(registry.send, "GET", "/health", None, {})),
                    seconds(partial(get, f"/api/v1/search?limit=10&q={quote(query)}")),
                    seconds(partial(get, f"/api/v1/{author.route(tool['id'], 'latest')}")),
                ]
                for query, tool in zip(queries, picks, strict=True)
            ]
            health, *times = (median(own) for own in zip(*rounds, strict=True))
            for what, taken in zip(("Search", "Pull"), times, strict=True):
                if what in smaller:
                    row = against(f"{what}, {name}, 100,000 items", taken, smaller[what], "that at 10,000")
                    yield row[0], row[1], f"{row[2]}; {taken / health:.1f} × `/health` ({health * 1000:.2f} ms)"
                smaller[what] = taken


def registry(data: Path, folder: Path) -> Iterator[Row]:
    """On both databases."""
    yield from measure("SQLite", str(folder / "registry.db"), data)
    with postgres() as database:
        yield from measure("PostgreSQL", database.url, data)
