"""Test runners, linters, formatters and builds in real projects, and real servers that store things."""

import asyncio
import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from bench import everyday
from bench.everyday import bare, write_tool
from bench.harness import PROGRAM, REPOSITORY, Server

STATUS = "git status --short --ignored"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return everyday.python_project(tmp_path_factory.mktemp("python"))


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    return everyday.node_project(tmp_path_factory.mktemp("node"))


def execute(world, *ids, namespaces=1, before_answer=lambda: None):
    """Executes each through the official client, and agrees to each question. Returns the results and questions."""
    questions = []

    async def agree(_, question):
        questions.append(question.message)
        before_answer()
        return ElicitResult(action="accept", content={"answer": "approve"})

    async def calls():
        env = world.env | {"LILUX_NAMESPACES": str(namespaces)}
        server = StdioServerParameters(command=str(PROGRAM), env=env, cwd=world.project)
        async with Client(server, elicitation_callback=agree) as client:
            return [json.loads((await client.call_tool("execute", {"item_id": id})).content[0].text) for id in ids]

    results = asyncio.run(calls())
    assert all(result["status"] == "success" for result in results), results
    return results, questions


@pytest.mark.parametrize("namespaces", [1, 0])
@pytest.mark.parametrize(
    ("project", "command", "printed"),
    [
        ("python", everyday.PYTEST, " passed"),
        ("python", "ruff check --select E9,F", "All checks passed"),
        ("python", "git log", "Test Person"),
        ("node", "vitest run src/v3/tests/array", "6 passed"),
        ("node", "tsc --noEmit && echo typed", "typed"),
    ],
)
def test_a_program_runs_with_no_permissions_and_leaves_no_trace(request, project, command, printed, namespaces):
    world, name = request.getfixturevalue(project), f"{command.split()[0]}{namespaces}"
    write_tool(world, name, command)
    before = bare(world, STATUS)
    results, questions = execute(world, name, name, namespaces=namespaces)
    assert all(printed in result["data"]["stdout"] for result in results)
    assert len(questions) <= 1 - namespaces, questions
    assert bare(world, STATUS) == before


@pytest.mark.parametrize("namespaces", [1, 0])
@pytest.mark.parametrize(
    ("make", "command", "work"),
    [(everyday.rust_project, f"{everyday.CARGO_TEST} --lib", "Compiling"), (everyday.c_project, "make", "crc32.c")],
)
def test_a_build_needs_one_question_at_most_and_the_second_is_incremental(tmp_path, make, command, work, namespaces):
    world = make(tmp_path)
    write_tool(world, "build", command)
    results, questions = execute(world, "build", "build", namespaces=namespaces)
    assert [work in str(result["data"]) for result in results] == [True, False]
    assert len(questions) <= 1
    assert not namespaces or not re.search(r"target|\.o$", bare(world, STATUS), re.MULTILINE)


def test_formatting_waits_for_the_person_and_then_equals_a_bare_run(python):
    command = "ruff format --line-length 70"
    write_tool(python, "format", command)
    seen = []
    _, questions = execute(python, "format", before_answer=lambda: seen.append(bare(python, "git diff")))
    assert seen == [""]
    assert len(questions[0].splitlines()) <= 36
    applied = bare(python, "git diff; git checkout -q .")
    assert applied.count("diff --git") > 10
    assert applied == bare(python, f"{command} -q --no-cache; git diff; git checkout -q .")


def test_the_recipes_work_as_they_are_written(python):
    text = (REPOSITORY / "crates/rye/library/knowledge/concepts/recipes.md").read_text()
    for name, recipe in re.findall(r"`(\w+\.sh)`:\n\n```sh\n(.*?)```", text, re.DOTALL):
        python.write(f"tools/recipe/{name}", recipe)
    (python.project / "tests/test_wrong.py").write_text("import os\ndef test_wrong():  assert 1 == 2\n")
    with Server(python) as server:
        assert server.call("sign", {"item_id": "recipe/*"})["total"] == 5
        assert server.execute("recipe/test", {"only": "tests/test_wrong.py"})["return_code"] == 1
        assert "test_wrong.py" in server.execute("recipe/lint", {})["stdout"]
        assert "?? tests/test_wrong.py" in server.execute("recipe/git", {"action": "status"})["stdout"]
        held = server.call("execute", {"item_id": "recipe/format"})
        assert {"path": "tests/test_wrong.py", "change": "modified"} in held["changes"]
    (python.project / "tests/test_wrong.py").unlink()


def test_a_python_tools_declared_dependencies_are_installed(world):
    block = '# /// script\r\n# dependencies = ["six==1.17.0"]\r\n# ///\r\n'
    world.write(
        "tools/six.py", f'"""Six"""\r\n{block}def execute(params):\r\n    import six\r\n    return six.__version__\r\n'
    )
    world.command("call", "sign", '{"item_id": "six"}')
    (result,), (question,) = execute(world, "six")
    assert result["data"] == "1.17.0"
    assert "six==1.17.0" in question


def test_servers_added_as_their_readmes_say_keep_what_they_store_through_a_restart_and_an_update(world):
    notes, repository, database = world.home / "notes", world.project, world.home / "test.db"
    notes.mkdir()
    everyday.commit(world, "")
    memory = ["npx", "-y", "@modelcontextprotocol/server-memory"]
    added = [
        world.add("--", "npx", "-y", "@modelcontextprotocol/server-filesystem", notes),
        world.add("--", *memory),
        world.add("--name", "named", "--env", f"MEMORY_FILE_PATH={world.home}/memory.jsonl", "--", *memory),
        world.add("--", "uvx", "mcp-server-git", "--repository", repository),
        # That server's last release does not start with the newest SDK.
        world.add("--", "uvx", "--with", "mcp<2", "mcp-server-sqlite", "--db-path", "~/test.db"),
    ]
    assert [printed.count("May ") for printed in added] == [1] * 5
    entities, place = [{"name": "kept", "entityType": "t", "observations": []}], {"repo_path": str(repository)}
    (repository / "new.txt").write_text("new")
    with Server(world) as server:
        server.execute("filesystem/write_file", {"path": f"{notes}/a.txt", "content": "kept"})
        server.execute("memory/create_entities", {"entities": entities})
        server.execute("named/create_entities", {"entities": entities})
        server.execute("git/git_add", place | {"files": ["new.txt"]})
        server.execute("git/git_commit", place | {"message": "kept"})
        server.execute("sqlite/create_table", {"query": "CREATE TABLE t (n)"})
        server.execute("sqlite/write_query", {"query": "INSERT INTO t VALUES ('kept')"})
    assert bare(world, "git log -1 --format='%an %ae %s'") == "Test Person person@example.test kept\n"
    assert "kept" in (notes / "a.txt").read_text()
    assert "kept" in (world.home / "memory.jsonl").read_text()
    with closing(sqlite3.connect(database)) as connection:
        assert connection.execute("SELECT n FROM t").fetchall() == [("kept",)]

    reads = {
        "filesystem/read_text_file": {"path": f"{notes}/a.txt"},
        "memory/read_graph": {},
        "named/read_graph": {},
        "git/git_log": place,
        "sqlite/read_query": {"query": "SELECT n FROM t"},
    }
    for is_updated in (False, True):
        if is_updated:
            # With the cache gone too, each package is installed anew.
            shutil.rmtree(world.cache / "packages-v1")
            for name in (tool.split("/")[0] for tool in reads):
                assert f"Updated {name}" in world.command("update", name, "--env", "CHANGED=1", "--yes")
        with Server(world) as server:
            assert all("kept" in str(server.execute(tool, parameters)) for tool, parameters in reads.items())
