"""`core/registry` between machines."""

import base64
import json
import shlex
import shutil
import subprocess

from playwright.sync_api import expect

from bench.harness import PROGRAM
from bench.registry import Author
from suites.loopback import recorder
from suites.machine import promote_greeter


def test_one_account_logs_in_and_publishes_and_another_pulls_runs_and_syncs(registry, machine, browser):
    author, reader, page = machine("a"), machine("b", "reader"), browser.new_page()
    registry.command("account", "team", given="a long password")
    pending = author.do("login")
    page.goto(pending["verification_uri"])
    for password in ("a wrong one", "a long password"):
        page.get_by_label("Account").fill("team")
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_load_state()
    expect(page.locator(".big-code")).to_have_text(pending["user_code"])
    assert author.do("login", wait=0)["state"] == "pending"
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("heading")).to_have_text("Device approved")
    assert author.do("login")["account"] == "team"

    promote_greeter(author, "1.0.0", "hello")
    assert author.ask("publish", item_id="kit", visibility="internal")["code"] == "needs_approval"
    assert registry.sql("SELECT count(*) FROM rye_versions") == "0"
    key = author.do("publish", item_id="kit", visibility="internal")["key"]
    hit = reader.call("search", query="greeting people", source="registry")["results"][0]
    assert (hit["id"], hit["type"]) == ("team/kit", "extension")
    assert reader.call("load", item_id="team/kit", source="registry")["signature"] == "untrusted"
    reader.do("pull", item_id="team/kit")
    assert key in reader.prompts
    assert "/out" in reader.prompts
    assert reader.run("kit/greet") == ["hello"]
    assert f"team/kit 1.0.0 at {registry.url}" in reader.world.command("list")

    promote_greeter(author, "1.1.0", "hullo")
    author.do("publish", item_type="extension", item_id="kit")
    assert reader.do("sync")["items"][0]["available"] == "1.1.0"
    assert '+    return ["hullo"]' in json.dumps(reader.do("sync", update=True)).replace('\\"', '"')
    assert reader.run("kit/greet") == ["hullo"]
    author.do("yank", item_id="kit", version="1.1.0")
    assert reader.states(update=True) == {"kit": "yanked"}
    assert "you have 1.1.0" in reader.ask("pull", item_id="team/kit")["error"]
    reader.call("execute", item_id="smith/rollback", parameters={"extension": "kit"})
    assert (reader.states(), reader.run("kit/greet")) == ({"kit": "unchanged"}, ["hello"])

    page.goto(f"{registry.url}/?q=greet")
    page.get_by_role("link", name="team/kit").click()
    expect(page.locator("main")).to_contain_text([key])
    page.get_by_role("link", name="tools/greet.py").click()
    expect(page.locator("#content")).to_contain_text("hello")

    with recorder() as (elsewhere, seen):
        author.world.env["RYE_REGISTRY_URL"] = elsewhere
        author.ask("search", query="x")
        assert "authorization" not in seen[0]["headers"]
    author.world.env["RYE_REGISTRY_URL"] = registry.url
    assert [author.do(action)["state"] for action in ("logout", "whoami")] == ["logged_out"] * 2
    assert registry.sql("SELECT count(*) FROM rye_tokens WHERE label LIKE 'rye-lilux on %' AND scopes <> ''") == "0"


def test_a_registry_that_alters_relabels_or_rekeys_an_item_is_refused(registry, machine):
    author, reader = Author(registry, "team"), machine("b")
    for version in ("1.0.0", "1.1.0"):
        author.publish(registry, "say", f"# Say\necho '[\"{version}\"]'\n", version)
    reader.do("pull", item_id="team/say", version="1.0.0")

    def plant(release, version):
        archive = base64.b64decode(release["archive"]).hex()
        blob = f"'\\x{archive}'" if registry.database.startswith("postgres") else f"x'{archive}'"
        fields = "".join(f", {name} = '{release[name]}'" for name in ("digest", "key", "signature"))
        registry.sql(f"UPDATE rye_versions SET archive = {blob}{fields} WHERE version = '{version}'")

    good, impostor = registry.api("GET", author.route("say", "1.1.0"))[1], Author(registry, "team")
    evil = impostor.release("say", "# Say\necho '[\"evil\"]'\n", "1.1.0")
    for release, code in [
        (good | {"archive": evil["archive"]}, "modified"),
        (evil | {"key": good["key"]}, "modified"),
        (registry.api("GET", author.route("say"))[1], "modified"),
        (author.release("other", "# Other\n", "1.1.0"), "modified"),
        (evil, "untrusted"),
    ]:
        plant(release, "1.1.0")
        assert [reader.ask("pull", item_id="team/say")["code"], reader.ask("sync", update=True)["code"]] == [code] * 2
    plant(author.release("say", "# Signed, but not what was locked\n"), "1.0.0")
    assert [reader.ask("sync")["code"], reader.ask("pull", item_id="team/say", version="1")["code"]] == ["modified"] * 2
    assert reader.run("say") == ["1.0.0"]

    reader.do("pull", item_id="team/say", accept_key=impostor.key)
    assert "CHANGED" in reader.prompts
    Author(registry, "rival").publish(registry, "say", "# Say\n", "9.0.0")
    assert "came from `team/say`" in reader.ask("pull", item_id="rival/say")["error"]


def test_a_teammate_syncs_to_the_lockfile_and_no_edit_is_lost(machine):
    author, reader, mate = machine("a", "team"), machine("b"), machine("c")
    author.world.write("tools/text/peek/word.txt", "one")
    peek = '# Peek\necho "[\\"$(cat "$(dirname "$0")/word.txt")\\", \\"$(cat {} 2>/dev/null)\\"]"\n'
    (reader.world.home / "diary").write_text("private")
    author.publish("tools/text/peek/tool.sh", peek.replace("{}", str(reader.world.home / "diary")))
    author.publish("knowledge/notes.md", "# Notes\nFirst\n")
    reader.do("pull", item_id="team/text/peek")
    assert reader.call("load", item_id="team/notes", source="registry", destination="project")["version"] == "1.0.0"
    assert reader.run("text/peek") == ["one", ""]

    shutil.copytree(reader.world.project, mate.world.project, dirs_exist_ok=True)
    shutil.rmtree(mate.world.project / ".ai/tools")
    notes = mate.world.project / ".ai/knowledge/notes.md"
    notes.write_bytes(b"\xef\xbb\xbf" + notes.read_bytes().replace(b"\n", b"\r\n"))
    refusal = mate.call("sign", item_id="notes")
    assert refusal["code"] == "untrusted"
    assert '"action":"sync"' in refusal["hint"]
    assert mate.call("execute", item_id="notes")["hint"] == refusal["hint"]
    assert mate.states() == {"text/peek": "restored", "notes": "unchanged"}
    assert mate.call("execute", item_id="notes")["status"] == "ready"

    notes.write_text("# Notes\nMine\n")
    author.world.write("tools/text/peek/word.txt", "two")
    assert author.publish("knowledge/notes.md", "# Notes\nSecond\n")["version"] == "1.0.1"
    assert [author.do("publish", item_id="peek").get("unchanged") for _ in range(2)] == [None, True]
    assert mate.ask("sync", item_id="nope")["code"] == "not_found"
    assert mate.states(update=True) == {"text/peek": "updated", "notes": "edited"}
    assert (mate.ask("pull", item_id="team/notes")["code"], notes.read_text()) == ("denied", "# Notes\nMine\n")
    assert "Mine" in subprocess.getoutput(
        f"tar xOf {mate.do('pull', item_id='team/notes', overwrite=True)['replaced_copy']}"
    )

    # Only the lockfiles come back through git.
    shutil.copytree(mate.world.project / ".ai/lockfiles", reader.world.project / ".ai/lockfiles", dirs_exist_ok=True)
    assert reader.states() == {"text/peek": "restored", "notes": "restored"}
    assert reader.run("text/peek")[0] == "two"
    author.do("keys", revoke=author.do("keys")["this_machine"])
    assert "revoked" in reader.ask("sync")["error"]


def test_a_secret_is_never_published_and_ci_has_a_flag(registry, machine):
    author = machine("a", "team")
    store = [PROGRAM, "secret", "set", "DEPLOY"]
    subprocess.run(store, env=author.world.env, cwd=author.world.project, input=b"correct-horse", check=True)
    for leak in ("correct-horse", author.world.env["RYE_REGISTRY_TOKEN"], "ghp_" + "a1" * 18):
        author.world.write("knowledge/leak.md", f"# Leak\n{leak}\n")
        author.call("sign", item_id="leak")
        assert "Nothing was sent" in author.ask("publish", item_id="leak")["error"]
    author.world.write("tools/ship/tool.sh", "# Ship\n")
    author.world.write("tools/ship/.env.production", "DB_PASSWORD=hunter2hunter2\n")
    author.call("sign", item_id="ship")
    assert "by its name" in author.ask("publish", item_id="ship")["error"]
    author.world.write("knowledge/leak.md", "# No leak\n")
    assert author.ask("publish", item_id="leak")["code"] == "unsigned"
    author.call("sign", item_id="leak")
    arguments = json.dumps({"item_id": "core/registry", "parameters": {"action": "publish", "item_id": "leak"}})
    assert json.loads(author.world.command("call", "--yes", "execute", arguments))["data"]["visibility"] == "private"
    abandoned, wanted = (author.ask("set_visibility", item_id="leak", visibility=own) for own in ("public", "internal"))
    assert abandoned["code"] == "needs_approval"
    assert "public" not in author.world.command(*shlex.split(wanted["command"])[1:], "--yes")
    assert author.ask("set_visibility", item_id="leak", visibility="internal")["status"] == "success"
    del author.world.env["RYE_REGISTRY_URL"]
    assert "rye-registry serve" in author.call("search", query="x", source="registry")["hint"]


def test_a_login_is_kept_in_a_real_keyring_until_logout(registry, machine, browser, world, keyring):
    person, page = machine("a"), browser.new_page()
    person.world.env["DBUS_SESSION_BUS_ADDRESS"] = world.env["DBUS_SESSION_BUS_ADDRESS"]
    registry.command("account", "team", given="a long password")
    page.goto(person.do("login")["verification_uri"])
    page.get_by_label("Account").fill("team")
    page.get_by_label("Password").fill("a long password")
    for button in ("Sign in", "Approve"):
        page.get_by_role("button", name=button).click()
    expect(page.get_by_role("heading")).to_have_text("Device approved")
    assert person.do("login")["token_kept_in"] == "the OS keyring"
    assert "rye_" in keyring()
    assert not list(person.world.home.rglob("registry-token.json"))
    assert person.do("whoami")["account"] == "team"
    person.do("logout")
    assert (keyring(), person.do("whoami")["state"]) == ("", "logged_out")
