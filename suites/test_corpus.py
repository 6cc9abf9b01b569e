"""Two real libraries open, are found, and can be signed. Their tools are never run."""

import shutil

import pytest

from bench.harness import Server, read_lines
from bench.quality import sample


def library(shared, world, name):
    shutil.copytree(shared / "corpus" / name / ".ai", world.project / ".ai", copy_function=shutil.copyfile)
    for folder in world.project.glob("**/"):
        folder.chmod(0o755)
    return [item for item in read_lines(shared / "corpus" / "expected.jsonl") if item["path"].startswith(name)]


def flat(value):
    return " ".join(value.split()) if isinstance(value, str) else value


@pytest.mark.parametrize("name", ["kiwi", "ryeos"])
def test_every_item_loads_as_expected_and_is_found_by_its_name(shared, world, name):
    wrong = []
    with Server(world) as server:
        for item in library(shared, world, name):
            loaded = server.call("load", {"item_id": item["id"], "item_type": item["type"]})
            assert loaded.get("path", "").endswith(item["path"].removeprefix(name)), loaded
            fields = ["name", "version", "description", "title"] if item["type"] != "tool" else ["version"]
            fields += ["inputs", "steps"] if item["type"] == "directive" else []
            for field in fields:
                if item.get(field) is not None and flat(loaded["metadata"][field]) != flat(item[field]):
                    wrong.append((item["path"], field, loaded["metadata"][field], item[field]))
            if item["type"] != "tool":
                hits = server.call("search", {"query": item["name"], "item_type": item["type"]})["results"]
                assert loaded["id"] in [hit["id"] for hit in hits[:5]], item["name"]
                assert loaded["signature"] == ("legacy" if item["signature_format"] else "unsigned")
        assert "problems" not in server.call("search", {"query": "anything"})
    assert wrong == []


def test_one_sign_makes_each_ready_and_any_edit_is_refused(shared, world):
    items = [item for item in library(shared, world, "ryeos") if item["type"] != "tool"]
    with Server(world) as server:
        for kind, count in (("directive", 132), ("knowledge", 59)):
            signed = server.call("sign", {"item_id": "*", "item_type": kind})
            assert (signed["total"], signed["failed"]) == (count, [])
        for item in items:
            given = {field["name"]: sample(field) for field in item["inputs"] if field["required"]}
            run = {"item_id": item["id"], "item_type": item["type"], "parameters": given}
            result = server.call("execute", run)
            assert result["status"] == "ready", result
            if item["type"] == "directive":
                assert len(result["process"]) >= len(item["steps"])

            file = world.project / item["path"].removeprefix("ryeos/")
            text = file.read_text()
            start = text.index("\n") + 1
            places = [start, (start + len(text)) // 2, len(text), max(text.rfind("</step>"), start)]
            for at in places:
                file.write_text(f"{text[:at]}x{text[at:]}")
                assert server.call("execute", run)["code"] == "modified", (item["id"], at)
            # Another directive may extend it.
            file.write_text(text)


def test_a_tool_whose_executor_is_missing_says_which(shared, world):
    library(shared, world, "ryeos")
    with Server(world) as server:
        assert "state-graph" in server.call("sign", {"item_id": "graphs/cas-showcase"})["error"]
