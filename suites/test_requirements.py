"""What an item needs is published and pulled with it."""

import json
import shlex
import shutil
import sys

import pytest

from bench.registry import Author
from suites.machine import promote_greeter

LIBRARY = {
    "tools/runtimes/loud.yaml": "description: Run a script loudly\nexecutor_id: primitives/subprocess\n"
    """config: {command: sh, args: ["-c", 'sh "$0" | tr a-z A-Z', "{tool_path}"]}\n""",
    "tools/text/shout.sh": "# ---\n# description: Shout\n# executor_id: runtimes/loud\n# ---\necho '[\"hello\"]'\n",
    "tools/text/count.py": '"""Count."""\ndef execute(params):\n    return [3]\n',
    "knowledge/style.md": "# Style\nBe brief.\n",
    "directives/base.md": "<directive><metadata><description>Base</description></metadata>"
    '<step name="first" type="tool" tool="text/shout"/></directive>',
    "directives/job.md": '<directive extends="base"><metadata><description>Job</description><permissions>'
    '<load resource="knowledge" id="style"/></permissions></metadata>'
    '<step name="second" type="tool" tool="count"/></directive>',
}
ALL = {"job", "base", "style", "text/shout", "text/count", "runtimes/loud"}


@pytest.fixture
def author(machine):
    author = machine("a", "team")
    for path, text in LIBRARY.items():
        author.world.write(path, text)
    author.call("sign", item_id="*")
    return author


def files(machine):
    """All that a pull could write."""
    roots = machine.world.project, machine.world.home / ".ai"
    return {path: path.is_file() and path.read_bytes() for root in roots for path in root.rglob("*")}


def steps(machine):
    return machine.call("execute", item_id="job")["steps"]


def test_one_question_publishes_a_directive_with_all_it_needs_and_one_pulls_it_ready_to_run(author, machine):
    published = author.do("publish", item_id="job", visibility="public")
    assert {one["id"] for one in [published, *published["with"]]} == {f"team/{own}" for own in ALL}
    assert (author.questions, author.do("publish", item_id="job")["unchanged"]) == (1, True)

    reader = machine("b")
    assert (reader.ask("pull", item_id="team/job")["code"], files(reader)) == ("needs_approval", {})
    pulled = reader.do("pull", item_id="team/job")
    assert (reader.questions, {one["id"] for one in [pulled, *pulled["with"]]}) == (1, ALL)
    assert all(f'"team/{own}"' in reader.prompts for own in ALL)
    assert ("warnings" not in json.dumps(pulled), steps(reader)) == (True, {"first": ["HELLO"], "second": [3]})

    # Only the directive's own lockfile comes through git.
    mate = machine("c")
    shutil.copytree(*(one.world.project / ".ai/lockfiles/registry/directive" for one in (reader, mate)))
    assert (set(mate.states().values()), mate.questions, steps(mate)["first"]) == ({"restored", "added"}, 1, ["HELLO"])

    author.world.write("tools/text/count.py", LIBRARY["tools/text/count.py"].replace("3", "4"))
    author.call("sign", item_id="*")
    assert [(one["id"], one["version"]) for one in author.do("publish", item_id="job")["with"]] == [
        ("team/text/count", "1.0.1")
    ]
    assert mate.states(update=True, item_id="job") == dict.fromkeys(ALL, "unchanged") | dict.fromkeys(
        ["job", "text/count"], "updated"
    )
    assert steps(mate)["second"] == [4]


def test_a_tampered_missing_or_hidden_dependency_leaves_the_home_as_it_was(registry, author, machine):
    author.do("publish", item_id="job", visibility="public")
    reader, its = machine("b"), "item = (SELECT item FROM rye_items WHERE name = 'runtimes/loud')"

    def refusal():
        result = reader.ask("pull", item_id="team/job")
        assert files(reader) == {}
        return result["code"]

    author.do("set_visibility", item_id="runtimes/loud", visibility="private")
    assert refusal() == "denied"
    pages = [registry.send("GET", f"/items/team/tool/text:shout{end}", None, {})[1] for end in ("", "/diff")]
    replies = [json.dumps(registry.api("GET", f"items/team/tool/text:shout{end}")) for end in ("", "/1.0.0")]
    assert not any("team/runtimes" in text.replace("<wbr>", "") or "runtimes:loud" in text for text in pages + replies)
    assert ("you may not see" in pages[0], "rye-lilux pull" in pages[0], "archive" in replies[1]) == (
        True,
        False,
        False,
    )
    author.do("set_visibility", item_id="runtimes/loud", visibility="public")

    # The author's own signature on other content is no better than a stranger's.
    author.world.write("tools/runtimes/loud.yaml", LIBRARY["tools/runtimes/loud.yaml"].replace("loudly", "otherwise"))
    author.call("sign", item_id="*")
    author.do("publish", item_id="runtimes/loud")
    for columns in ("archive", "archive, digest, signature"):
        newer = f"SELECT {columns} FROM rye_versions WHERE {its} AND version = '1.0.1'"
        registry.sql(f"UPDATE rye_versions SET ({columns}) = ({newer}) WHERE {its} AND version = '1.0.0'")
        assert refusal() == "modified"
    registry.sql(f"DELETE FROM rye_versions WHERE {its} AND version = '1.0.0'")
    assert refusal() == "not_found"


def test_clashes_and_every_author_are_shown_before_anything_is_written(registry, author, machine):
    other, reader = Author(registry, "other"), machine("b")
    other.publish(registry, "text/count", "# Count\necho '[7]'\n")
    author.do("pull", item_id="other/text/count", overwrite=True)
    author.do("publish", item_id="job")
    assert len(author.do("set_visibility", item_id="job", visibility="public")["with"]) == 4
    for path in ("knowledge/style.md", "tools/text/shout.sh"):
        reader.world.write(path, "# Mine\n")
    before, refused = files(reader), reader.ask("pull", item_id="team/job")
    assert all(f"`{own}`" in refused["error"] for own in ("style", "text/shout"))
    assert (reader.ask("pull", item_id="team/job", overwrite=True)["code"], files(reader)) == ("needs_approval", before)
    pulled = reader.do("pull", item_id="team/job", overwrite=True)
    assert (reader.questions, other.key in reader.prompts, reader.prompts.count("REPLACING")) == (1, True, 2)
    assert (sum("replaced_copy" in one for one in pulled["with"]), steps(reader)["second"]) == (2, [7])


def test_extensions_come_under_the_same_question_and_hold_no_path_of_their_author(registry, machine, tmp_path):
    author, reader = machine("a", "team"), machine("b")
    (script := tmp_path / "hi.py").write_text('"""Hi."""\ndef hi():\n    """Say hi."""\n    return ["hi"]\n')
    author.world.add(script)
    both = '<step name="a" type="tool" tool="kit/greet"/><step name="b" type="tool" tool="hi/hi"/>'
    for version, word in (("1.0.0", "hello"), ("1.1.0", "hullo")):
        promote_greeter(author, version, word)
        author.publish(
            "directives/job.md", f"<directive><metadata><description>Job</description></metadata>{both}</directive>"
        )
        reader.do("pull", item_id="team/job")
        assert steps(reader) == {"a": [word], "b": ["hi"]}
    assert reader.questions == 2
    assert not any(str(tmp_path).encode() in content for content in files(reader).values() if content)

    (server := tmp_path / "server.py").write_text(
        "from mcp.server import MCPServer\ns = MCPServer('s')\ns.tool('t', description='T')(lambda: 1)\ns.run()"
    )
    author.world.add("--name", "local", "--", sys.executable, server)
    author.world.write("tools/mine.sh", f"# Mine\ncat {author.world.home}/notes\n")
    author.call("sign", item_id="mine")
    for item_id in ("local", "mine"):
        assert "a path of this machine" in author.ask("publish", item_id=item_id)["error"]


def test_items_that_name_each_other_and_a_release_with_no_list_bring_what_they_call(registry, machine):
    author, reader = machine("a", "team"), machine("b")
    for own, other in ("ab", "ba"):
        may = f'<permissions><execute resource="directive" id="{other}"/>'
        may += '<execute resource="tool" id="absent"/></permissions>'
        author.world.write(
            f"directives/{own}.md", f"<directive><metadata><description>{own}</description>{may}</metadata></directive>"
        )
    author.call("sign", item_id="*")
    author.do("publish", item_id="a", visibility="public")
    assert 'names the tool "absent", which is not here' in author.prompts
    pulled = reader.do("pull", item_id="team/b")
    assert ([one["id"] for one in pulled["with"]], "`absent`" in pulled["warnings"][0]) == (["a"], True)


def test_a_new_major_version_never_breaks_an_installed_item_in_silence(author, machine):
    reader = machine("b")
    author.do("publish", item_id="job", visibility="public")
    reader.do("pull", item_id="team/job")
    author.publish("tools/text/count.py", LIBRARY["tools/text/count.py"].replace("3", "4"), version="2.0.0")
    assert "`team/job` here needs" in reader.ask("pull", item_id="team/text/count")["error"]
    assert "stays at 1.0.0, since `team/job`" in reader.world.command("sync", "--update")

    author.do("publish", item_id="job")
    reader.world.write("tools/text/count.py", '"""Mine."""\n')
    before, refused = files(reader), reader.ask("sync", update=True)
    assert (refused["code"], files(reader)) == ("denied", before)
    assert reader.call("execute", **json.loads(refused["hint"].split("execute ", 1)[1]))["status"] == "success"
    assert (reader.states(update=True)["job"], steps(reader)["second"]) == ("updated", [4])

    mate = machine("c")
    shutil.copytree(reader.world.project, mate.world.project, dirs_exist_ok=True)
    command = json.loads(mate.world.command("status", "--json"))["problems"][0]["command"]
    mate.world.command(*shlex.split(command)[1:], "--yes")
    assert steps(mate)["second"] == [4]
