"""`status` and the console's pages, with 10,000 items and a full log against 100 items."""

import json
import subprocess
from collections.abc import Iterator
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Self
from urllib.parse import urlsplit

from bench.harness import PROGRAM, Server, World
from bench.operations import description
from bench.speed import Row, against, seconds

FULL_LOG = 21_000
PAGES = {
    "Waiting": "/",
    "Library": "/library",
    "Library, a search": "/library?q=get+a+record+of+the+kind+7",
    "An item": "/item?type=tool&id=api/get_7",
    "Extensions": "/extensions",
    "An extension": "/extension?name=api",
    "Activity": "/activity",
    "Activity, filtered": "/activity?show=failed",
}


class Console:
    """A running console. Its `link` is not used yet."""

    def __init__(self, world: World) -> None:
        command: list[str | Path] = [PROGRAM, "console", "--no-open"]
        quiet = subprocess.DEVNULL
        self.process = subprocess.Popen(
            command, cwd=world.project, env=world.env, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet, text=True
        )
        assert self.process.stdout
        self.link = self.process.stdout.readline().strip()
        self.url = f"http://{urlsplit(self.link).netloc}"
        self.connection = HTTPConnection(urlsplit(self.link).netloc)
        self.cookie = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def get(self, path: str) -> None:
        """Fetch a page, or with the link's path a session."""
        self.connection.request("GET", path, headers={"Cookie": self.cookie})
        response = self.connection.getresponse()
        self.cookie = response.headers.get("Set-Cookie", self.cookie).split(";")[0]
        if (page := response.read()) and response.status != 200:
            raise RuntimeError(page)


def library(root: Path, items: int, calls: int) -> World:
    """Half of the items are one API's, and half the project's own. One question waits, and a call in ten fails."""
    world = World(root)
    (root / "api.json").write_text(json.dumps(description(items // 2)))
    world.add("--name", "api", root / "api.json")
    for number in range(items // 2):
        world.write(f"tools/area{number % 25}/tool{number}.sh", f"# Look after the record of the kind {number}\n")
    world.write("tools/deploy.sh", "# ---\n# description: Deploy\n# permissions: {write: [out]}\n# ---\n")
    with Server(world) as server:
        server.call("sign", {"item_id": "*"})
        for number in range(calls):
            server.call("execute", {"item_id": "concepts/overview" if number % 10 else "core/output"})
        server.call("execute", {"item_id": "deploy"})
    return world


def console(folder: Path) -> Iterator[Row]:
    """Medians of rounds that alternate between the two libraries."""
    worlds = [library(folder / "small", 100, 100), library(folder / "large", 10_000, FULL_LOG)]
    first = [seconds(partial(world.command, "status")) for world in worlds]
    yield against("`status`, first check of 10,000 items", first[1], first[0], "that of 100")
    rounds = [[seconds(partial(world.command, "status")) for world in worlds] for _ in range(30)]
    yield against("`status`, 10,000 items", median(r[1] for r in rounds), median(r[0] for r in rounds), "that of 100")
    with Console(worlds[0]) as small, Console(worlds[1]) as large:
        for each in (small, large):
            each.get(urlsplit(each.link).path)
        for name, path in PAGES.items():
            rounds = [[seconds(partial(each.get, path)) for each in (small, large)] for _ in range(60)]
            yield against(f"Page: {name}", median(r[1] for r in rounds), median(r[0] for r in rounds), "that of 100")
