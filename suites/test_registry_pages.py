"""The registry's pages in a real browser: on SQLite, on PostgreSQL, and behind a TLS proxy."""

import json
import os
import pty
import re
import shlex
import subprocess
import time

import pytest
from playwright.sync_api import expect

from bench.harness import PROGRAM, free_port
from bench.registry import Author
from suites.loopback import listening
from suites.pages import MARKUP, check

PASSWORD = "a long password"
NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; client_max_body_size 22m;
    location / {{
      proxy_pass {url}; proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto $scheme; proxy_set_header X-Forwarded-For $remote_addr;
    }}
  }}
}}"""

expect.set_options(timeout=30_000)


@pytest.fixture(params=["sqlite", "pgbouncer", "tls"])
def registry(request, registries, tmp_path, monkeypatch):
    """Behind nginx, `url` is the proxy's. The API's helpers go on talking to the server itself."""
    if request.param != "tls":
        yield registries(request.param)
        return
    server, port = registries("sqlite", "--rate=0", "--behind-proxy"), free_port()
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:false"]
    make = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-keyout",
        "key.pem",
        "-out",
        "cert.pem",
    ]
    subprocess.run([*make, *names], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, url=server.url))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    with listening(["nginx", "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"], port):
        server.url = f"https://127.0.0.1:{port}"
        yield server


@pytest.fixture
def page(registry, browser):
    context, faults = browser.new_context(base_url=registry.url, ignore_https_errors=True), []
    page = context.new_page()
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(registry.url) or faults.append(request.url))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def look(request):
    """Checks how a page looks, which is the same on every database."""
    return lambda page, name: request.node.callspec.params["registry"] == "sqlite" and check(page, f"registry-{name}")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def sign_in(page, password=PASSWORD):
    page.get_by_label("Account").fill("team")
    page.get_by_label("Password").fill(password)
    button(page, "Sign in").dblclick()


def test_an_author_yanks_undoes_shares_and_ends_a_key_and_comes_back_after_signing_in(registry, page, look):
    author = Author(registry, "team")
    registry.command("account", "team", given=PASSWORD)
    for name, version in (("ops/backup", "1.0.0"), ("ops/backup", "1.1.0"), ("old", "0.1.0")):
        author.publish(registry, name, "# Copy the database to a second machine\n", version, "private")
    registry.api("PATCH", author.route("old", "0.1.0"), author.token, {"yanked": True})
    page.goto("/items/team/tool/ops:backup?version=1.1.0")
    look(page, "absent")
    link(page, "Sign in and try again").click()
    sign_in(page, "a wrong one")
    expect(page.get_by_role("alert")).to_contain_text("wrong")
    look(page, "login")
    sign_in(page)
    expect(page).to_have_url(re.compile(r"/ops:backup\?version=1.1.0$"))
    assert [cookie["secure"] for cookie in page.context.cookies()] == [registry.url.startswith("https")]

    button(page, "Yank 1.1.0").dblclick()
    expect(page.get_by_role("alert")).to_contain_text("yanked")
    page.reload()
    assert "rye-lilux pull" not in page.content()
    look(page, "own-item")
    # The session ends while the page is open.
    registry.sql("UPDATE rye_tokens SET expires = 0 WHERE scopes = 'browser'")
    button(page, "Undo yank 1.1.0").click()
    expect(page.get_by_role("status")).to_contain_text("nothing was changed")
    sign_in(page)
    button(page, "Undo yank 1.1.0").click()
    page.get_by_label("Visibility").select_option("public")
    button(page, "Save").click()
    expect(page.locator(".heading")).to_contain_text("public")
    assert registry.api("GET", "items/team/tool/ops:backup")[1]["latest"] == "1.1.0"

    link(page, "Your items").click()
    expect(page.get_by_role("list", name="Your items").locator("li")).to_contain_text(
        [re.compile("old.*1 yanked.*private"), "ops/backup"]
    )
    look(page, "items")
    link(page, "Keys").click()
    for key in ("no key", "ed25519 " + Author(registry, "other").key):
        page.get_by_label("Public key").fill(key)
        button(page, "Add").click()
        expect(page.get_by_role("alert")).to_have_count(int(key == "no key"))
    own = page.locator("li", has_text=author.key)
    for verb, state in (("Retire", "retired"), ("Revoke", "revoked")):
        own.get_by_text(f"{verb}…").click()
        look(page, "keys")
        button(own, f"{verb} this key").click()
        expect(own.locator(".pill")).to_have_text(state)
    assert registry.api("GET", "items/team/tool/ops:backup")[1]["latest"] is None
    page.goto("/login?next=//elsewhere.test")
    expect(page).to_have_url(registry.url + "/")


def test_a_token_has_a_label_a_use_and_an_end_and_is_refused_at_once(registry, page, look):
    registry.command("account", "team", given=PASSWORD)
    page.goto("/account/tokens")
    sign_in(page)

    def make(label):
        page.get_by_label("Label").fill(label)
        button(page, "Make the token").dblclick()
        expect(page.locator("li", has_text=label)).to_contain_text(re.compile(r"Never used\. Ends on 20"))
        token = page.locator("#issued pre").inner_text()
        page.reload()
        assert (page.locator("#issued pre").inner_text(), registry.api("GET", "me", token)[1]["scopes"]) == (
            token,
            ["read"],
        )
        link(page, "Tokens").click()
        expect(page.locator("li", has_text=label)).to_contain_text("Last used on")
        assert token not in page.content()
        return token

    revoked, expired, reset = make("Nightly build"), make("Old laptop"), make(MARKUP)
    registry.sql(f"UPDATE rye_tokens SET expires = {int(time.time())} WHERE label = 'Old laptop'")
    button(page, "Revoke Nightly build").dblclick()
    expect(page.locator("li", has_text="Old laptop")).to_contain_text("expired")
    assert [registry.api("GET", "me", token)[0] for token in (revoked, expired, reset)] == [401, 401, 200]
    look(page, "tokens")
    registry.command("account", "team", given="another password")
    assert registry.api("GET", "me", reset)[0] == 401
    page.reload()
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_a_login_has_no_dead_end(registry, machine, page, look):
    person = machine("a")
    registry.command("account", "team", given=PASSWORD)
    page.goto(person.do("login")["verification_uri"])
    sign_in(page)
    expect(page.get_by_label("Its name")).to_have_value(re.compile("^rye-lilux on ."))
    look(page, "device")
    registry.sql("UPDATE rye_devices SET expires = 0")
    button(page, "Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("has expired")
    look(page, "code")
    assert "expired" in person.ask("login")["error"]
    page.get_by_label("The code").fill(person.do("login")["user_code"].lower())
    button(page, "Continue").click()
    page.get_by_label("Its name").fill("Work laptop")
    button(page, "Approve").dblclick()
    expect(page.get_by_role("heading")).to_have_text("Device approved")
    assert person.do("login")["account"] == "team"
    for move in (page.reload, page.go_back):
        move()
        expect(page.get_by_role("heading")).to_have_text("Device approved")
    page.goto("/account/tokens")
    expect(page.locator("li", has_text="Work laptop")).to_contain_text("Ends on")
    button(page, "Revoke Work laptop").click()
    expect(page.locator("li", has_text="Work laptop")).to_have_count(0)
    assert "Log in" in person.ask("whoami")["hint"]


def test_an_item_is_read_whole_compared_and_installed_by_its_line(registry, machine, page, look):
    author, reader = machine("a", "team"), machine("b")
    prose = "Fill in each field of a form, and keep an eye on internationalization. " * 8
    skill = f"---\nname: forms\ndescription: Fill in forms\n---\n# Filling forms\n\n{prose}\n\n"
    skill += f"- See [the notes](notes/200.md)\n\n![logo](https://elsewhere.test/a.png) {MARKUP}\n"
    author.world.write("directives/forms/LICENSE.txt", "All rights reserved")
    author.world.write("directives/forms/page.html", MARKUP)
    author.world.write("directives/forms/long.txt", f"{'word ' * 20}\n" * 1500 + "The very end")
    for number in range(201):
        author.world.write(f"directives/forms/notes/{number:03}.md", f"Note {number}")
    author.world.write("directives/forms/SKILL.md", skill)
    author.call("sign", item_id="*")
    author.do("publish", item_id="forms", visibility="public")
    page.goto("/items/team/directive/forms")
    expect(page.locator(".prose h3")).to_have_text("Filling forms")
    expect(page.locator(".prose")).to_contain_text(MARKUP)
    assert page.locator("main img, main script").count() == 0
    look(page, "item")
    link(page, "the notes").click()
    expect(page.locator(".prose")).to_have_text("Note 200")
    link(page, "forms/page.html").click()
    with page.expect_response(re.compile("/raw")) as raw:
        link(page, "Raw").click()
    assert (raw.value.text(), raw.value.headers["content-type"], page.title()) == (
        MARKUP,
        "text/plain; charset=utf-8",
        "",
    )
    page.go_back()
    link(page, "← Previous files").click()
    link(page, "forms/long.txt").click()
    link(page, "More text →").click()
    expect(page.locator("#content .lines > div").last).to_have_text("1501The very end")

    header = "# ---\n# description: Upload the site\n# permissions: {{{}}}\n# ---\n"
    author.publish("tools/deploy.sh", header.format("read: [~/site]") + "echo '[1]'\n")
    author.publish("tools/deploy.sh", header.format("network: [cdn.example.test]") + "echo '[2]'\n")
    page.goto("/items/team/tool/deploy")
    link(page, "Changes in 1.0.1").click()
    expect(page.locator("section").first).to_contain_text(
        re.compile(r"^New permissions.*cdn\.example\.test.*No longer.*~/site")
    )
    expect(page.locator(".added")).to_contain_text(["cdn.example.test", "[2]"])
    assert "kiwi-mcp" not in page.content()
    look(page, "diff")

    author.publish(
        "directives/ship.md",
        '<directive><metadata><description>Ship</description></metadata><step type="tool" tool="deploy"/></directive>',
    )
    page.goto("/items/team/directive/ship")
    expect(page.locator("#needs")).to_contain_text("team/deploy")
    look(page, "needs")
    # The reader's own registry is another, whose token must not go to this one.
    reader.world.env |= {"RYE_REGISTRY_URL": "http://127.0.0.1:1", "RYE_REGISTRY_TOKEN": "rye_of_another_registry"}
    terminal, its = pty.openpty()
    os.write(terminal, b"y\n")
    env = reader.world.env | {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    line = page.locator("#install > pre").inner_text()
    done = subprocess.run(
        ["sh", "-c", line], cwd=reader.world.project, env=env, stdin=its, capture_output=True, text=True, check=True
    )
    assert (done.stdout.count("Pulled the"), shlex.split(line)[-1]) == (2, registry.url)
    reader.world.command("approve", "deploy", "--yes")
    assert json.loads(reader.world.command("run", "ship")) == [2]


def test_search_finds_by_a_sentence_an_author_a_start_a_slip_and_without_accents(registry, page, look):
    page.goto("/")
    look(page, "empty")
    Author(registry, "team").publish(registry, "db/migrate", "# Change the configuration of a database\n")
    Author(registry, "grace").publish(registry, "cv", "# Écrire un résumé\n")
    sentence = "yesterday afternoon several colleagues kept asking whether anybody here "
    sentence += "knows something handy that will look after our database"
    for query, found in [
        *((words, "team/db/migrate") for words in (sentence, "configura", "databse", "cnofiguration")),
        *((words, "grace/cv") for words in ("grace", "resume", "ÉCRIRE", "résu")),
    ]:
        page.get_by_role("searchbox").fill(query)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.get_by_role("list", name="Items").get_by_role("link")).to_have_text([found])
    look(page, "search")


def test_an_items_page_shows_all_that_approval_will_ask_for(registry, machine, page):
    author = machine("a", "team")
    api = "description: Call\nconfig: {url: 'https://api.example.test/v1', headers: {X-Key: '${TOKEN}'}}\n"
    steps = '<step type="tool" tool="api"/><step type="http" url="https://hooks.example.test/done"/>'
    job = f"<directive><metadata><description>Job</description></metadata>{steps}</directive>"
    for path, text, asked in [
        ("tools/api.yaml", api, ["api.example.test", "TOKEN"]),
        ("directives/job.md", job, ["hooks.example.test", "execute:tool:api"]),
        ("tools/plain.sh", "# Do nothing\n", []),
    ]:
        author.publish(path, text)
        kind, name = path.split(".")[0].split("s/")
        page.goto(f"{registry.url}/items/team/{kind}/{name}")
        # The files are on the page too, and hold the same words.
        shown = page.locator("main").inner_text().replace(page.locator("#content").inner_text(), "")
        assert all(word in shown for word in asked), shown
        assert ("nothing" in shown.lower().replace("do nothing", "")) == (not asked), shown


def test_markup_in_any_field_stays_text(registry, page):
    author = Author(registry, "team")
    header = f"description: {json.dumps(MARKUP)}\n# permissions: {json.dumps({'read': [MARKUP]})}"
    assert author.publish(registry, "a&amp;'b #", f"# ---\n# {header}\n# ---\n# </pre>{MARKUP}\n") == 201
    page.goto(registry.url)
    page.get_by_role("link", name="team/a&amp;'b #").click()
    assert page.locator("main").inner_text().count(MARKUP) == 3
    for address in [page.url, *(f"{registry.url}/{own}={MARKUP}" for own in ("?q", "?owner", "device?user_code"))]:
        page.goto(address)
        assert page.locator("script, main img").count() == 0
        assert "RYE registry" in page.title()
