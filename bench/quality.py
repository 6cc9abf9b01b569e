"""How well search ranks, and how much it learns, through the MCP `search` tool."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from bench.harness import Json, Server, World, read_lines


@dataclass
class Quality:
    """nDCG@5 in points: over all queries, and its change after learning from the even lines."""

    ndcg: float
    gain: float
    gain_for_unused_tools: float
    largest_result: int


def write_tools(world: World, tools: Iterable[Json]) -> None:
    """Write each as a YAML tool that runs `true`."""
    for tool in tools:
        fields = {
            "name": tool["name"],
            "description": tool["description"],
            "executor_id": "primitives/subprocess",
            "config": {"command": "true"},
            "input_schema": tool["parameters"],
        }
        lines = (f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items() if value)
        world.write(f"tools/{tool['id']}.yaml", "".join(lines))


def search(server: Server, query: str, search_type: str) -> Json:
    """Search the project's tools, and insist on how it was done."""
    result = server.call("search", {"query": query, "item_type": "tool", "source": "project"})
    if result["search_type"] != search_type:
        raise RuntimeError(f"expected a {search_type} search: {result}")
    return result


def wait_until_hybrid(server: Server) -> None:
    """Have the server load its model and vectors."""
    result = server.call("execute", {"item_id": "core/rag", "parameters": {"action": "reindex"}})
    if result["status"] != "success":
        raise RuntimeError(result)


def sample(schema: Json) -> object:
    """A value that fits a schema."""
    if schema.get("enum"):
        return schema["enum"][0]
    if schema.get("type") == "object":
        return {name: sample(schema.get("properties", {}).get(name, {})) for name in schema.get("required", [])}
    by_type: Json = {"integer": 1, "number": 1, "boolean": True, "array": []}
    return by_type.get(str(schema.get("type")), "x")


def points(result: Json, relevant: Sequence[str]) -> float:
    """One query's nDCG@5."""
    ranks = [rank for rank, hit in enumerate(result["results"][:5], 1) if hit["id"] in relevant]
    return 100 / math.log2(ranks[0] + 1) if ranks else 0


def measure(data: Path, folder: Path, *, hybrid: bool) -> Quality:
    """Measure one test set: a folder with `tools.jsonl` and `dev.jsonl`."""
    tools, queries = read_lines(data / "tools.jsonl"), read_lines(data / "dev.jsonl")
    schemas = {tool["id"]: tool["parameters"] or {"type": "object"} for tool in tools}
    world, search_type = World(folder, hybrid=hybrid), "hybrid" if hybrid else "keyword"
    write_tools(world, tools)
    with Server(world) as server:
        signed = server.call("sign", {"item_id": "*"})
        if signed["total"] != len(tools):
            raise RuntimeError(signed["failed"])
        wait_until_hybrid(server)
        results = [search(server, line["query"], search_type) for line in queries]
        before = [points(result, line["relevant"]) for result, line in zip(results, queries, strict=True)]

        used = set()
        for line in queries[::2]:
            hits = search(server, line["query"], search_type)["results"]
            if right := next((hit["id"] for hit in hits if hit["id"] in line["relevant"]), None):
                outcome = server.call("execute", {"item_id": right, "parameters": sample(schemas[right])})
                if outcome["status"] != "success":
                    raise RuntimeError(outcome)
                used.add(right)
        changes = [
            (points(search(server, line["query"], search_type), line["relevant"]) - old, line)
            for line, old in zip(queries[1::2], before[1::2], strict=True)
        ]
    return Quality(
        ndcg=mean(before),
        gain=mean(change for change, _ in changes),
        gain_for_unused_tools=mean(change for change, line in changes if used.isdisjoint(line["relevant"])),
        largest_result=max(len(json.dumps(r, separators=(",", ":"), ensure_ascii=False).encode()) for r in results),
    )
