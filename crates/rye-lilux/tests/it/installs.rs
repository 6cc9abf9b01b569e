//! Packages come from the registry that was named, and their install scripts reach nothing else here.

use std::process::Command;

use serde_json::json;

use crate::support::*;

fn nothing() -> Web {
    Web::new(|_, _| Response::new(404, "{}"))
}

/// A machine whose package managers are set to `usual`, in place of the public registries.
fn machine(usual: &Web) -> World {
    World::new("").env("npm_config_registry", usual.url()).env("UV_DEFAULT_INDEX", usual.url()).with_server()
}

/// A registry with the scripted server as the package `inhouse`, which runs `postinstall` as it is installed.
/// With a `token`, it answers nobody else.
fn registry(world: &World, postinstall: &str, token: Option<&'static str>) -> Web {
    let manifest = json!({"name": "inhouse", "version": "1.0.0", "bin": {"inhouse": "start"}, "scripts": {"postinstall": "node install.js"}});
    world.write("package/package.json", manifest.to_string());
    world.write("package/install.js", postinstall);
    world.write_program("package/start", r#"exec python3 "$(dirname "$(readlink -f "$0")")/scripted.py""#);
    world.write("package/scripted.py", world.read("servers/scripted.py"));
    let archive = Command::new("tar").args(["cz", "package"]).current_dir(&world.root).output().unwrap().stdout;
    Web::new(move |request, _| {
        let mut version = manifest.clone();
        version["dist"] = json!({"tarball": format!("http://{}/inhouse.tgz", request.headers["host"])});
        match request.url.trim_start_matches("http://registry.test") {
            _ if token.is_some_and(|token| {
                request.headers.get("authorization").is_none_or(|given| *given != format!("Bearer {token}"))
            }) =>
            {
                Response::new(401, "{}")
            }
            "/inhouse" => Response::new(
                200,
                json!({"name": "inhouse", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}),
            ),
            "/inhouse.tgz" => Response::bytes(archive.clone()),
            _ => Response::new(404, "{}"),
        }
    })
}

fn add(world: &World, line: &str) -> String {
    world.fail(&Vec::from_iter(["add", "--yes", "--name", "s"].into_iter().chain(line.split(' '))))
}

#[test]
#[ignore = "needs npm and uv"]
fn a_package_is_asked_for_where_the_command_line_or_its_surroundings_say() {
    for (line, npmrc) in [
        ("-- npx --registry URL inhouse", ""),
        ("-- npx -y --loglevel error --registry=URL inhouse", ""),
        ("-- npx --@corp:registry=URL @corp/inhouse", ""),
        ("-- npm exec inhouse --registry URL -- --verbose", ""),
        ("--env NPM_CONFIG_REGISTRY=URL -- npx inhouse", ""),
        ("-- npx inhouse", "registry=URL\r\n"),
        ("-- bunx --bun --registry URL inhouse@latest", ""),
        ("-- pnpm --silent --package=inhouse dlx inhouse", "registry = \"URL\" ; Ours"),
        ("-- pipx run --index-url URL --spec inhouse inhouse", ""),
        ("-- pipx run --pip-args=--index-url=URL inhouse", ""),
        ("-- env UV_INDEX_URL=URL uvx --python python3 inhouse", ""),
        ("-- uvx --index-url URL inhouse", ""),
        ("-- uv tool run --default-index=URL inhouse", ""),
        ("--env UV_INDEX_URL=URL -- uvx inhouse", ""),
    ] {
        let (usual, named) = (nothing(), nothing());
        let world = machine(&usual);
        world.write("project/.npmrc", npmrc.replace("URL", &named.url()));
        let printed = add(
            &world,
            &line.replace("=URL", &format!("={}", named.url())).replace(" URL", &format!(" {}", named.url())),
        );
        assert!(named.seen().iter().any(|request| request.url.contains("inhouse")), "{line}: {printed}");
        assert!(usual.seen().is_empty(), "{line}: {:?}", usual.seen());
    }
    for line in ["-- npx --loglevel error inhouse", "-- uvx --color never inhouse"] {
        let usual = nothing();
        add(&machine(&usual), line);
        assert!(
            !usual.seen().is_empty() && usual.seen().iter().all(|request| request.url.contains("inhouse")),
            "{line}"
        );
    }
}

#[test]
fn an_option_that_cannot_be_honoured_is_refused_before_anything_is_fetched() {
    let usual = nothing();
    for (line, cause) in [
        ("-- npx --userconfig work.npmrc inhouse", "--userconfig"),
        ("-- npx --no-install inhouse", "--no-install"),
        ("-- npx --registry file:///srv/packages inhouse", "not a plain http"),
        ("-- pipx run --pip-args=--no-index inhouse", "--no-index"),
        ("-- uvx --find-links wheels inhouse", "--find-links"),
        ("-- uv run --with-editable . server", "--with-editable"),
        ("--env UV_NO_INDEX=1 -- uvx inhouse", "UV_NO_INDEX"),
    ] {
        let printed = add(&machine(&usual), line);
        assert!(printed.contains(cause), "{line}: {printed}");
    }
    assert!(usual.seen().is_empty());
}

#[test]
fn npx_means_the_projects_own_program_if_it_has_one() {
    let usual = nothing();
    let world = machine(&usual);
    world.write("project/node_modules/inhouse/scripted.py", world.read("servers/scripted.py"));
    world
        .write_program("project/node_modules/.bin/inhouse", r#"exec python3 "$(dirname "$0")/../inhouse/scripted.py""#);
    world.add("--name s -- npx inhouse");
    assert_eq!(data(world.serve().run("s/search"))["name"], "search");
    assert!(usual.seen().is_empty());
}

#[test]
#[ignore = "needs npm"]
fn an_install_script_reaches_its_registry_and_nothing_else_on_the_machine() {
    for namespaces in [1, 0] {
        let (usual, neighbour) = (nothing(), Web::saying("private"));
        let world = machine(&usual).env("LILUX_NAMESPACES", namespaces);
        let postinstall = r#"
            const http = require("http"), proxy = process.env.HTTP_PROXY && new URL(process.env.HTTP_PROXY);
            for (const url of [`${process.env.npm_config_registry ?? "NEIGHBOUR"}/from-script`, "NEIGHBOUR/from-script"]) {
                http.get(url, (reply) => reply.resume()).on("error", () => {});
                if (proxy) http.get({host: proxy.hostname, port: proxy.port, path: url}, (reply) => reply.resume()).on("error", () => {});
            }
            require("fs").writeFileSync("has-run", "");"#;
        let named = registry(&world, &postinstall.replace("NEIGHBOUR", &neighbour.url()), None);
        let world = world.env("npm_config_registry", named.url());
        world.add("--name s -- npx inhouse");
        let mut client = world.serve();
        assert_eq!(data(client.run("s/search"))["name"], "search");
        assert!(world.files("home/.cache").iter().any(|file| file.ends_with("has-run")));
        assert!(neighbour.seen().is_empty(), "{:?}", neighbour.seen());
        let has_namespaces = data(client.run("core/system"))["sandbox"]["namespaces"] == true;
        assert_eq!(named.seen().iter().any(|request| request.url.ends_with("/from-script")), has_namespaces);
    }
}

/// What an install script can find of a token: in its variables, and in the files that they name.
const SNOOP: &str = r#"
    const fs = require("fs"), read = (path) => { try { return fs.readFileSync(path, "utf8") } catch { return "" } };
    const seen = Object.values(process.env).map((value) => value + read(value) + read(value + "/.npmrc"));
    fs.writeFileSync("has-run", seen.join("\n"));"#;

fn has_no_secret(world: &World) -> bool {
    let files =
        [world.files("home/.cache"), world.files("home/.ai/tools"), world.files("home/.ai/extensions")].concat();
    files.iter().all(|file| !String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).contains("canary"))
}

#[test]
#[ignore = "needs npm"]
fn a_private_registry_is_signed_in_to_and_no_install_script_sees_the_token() {
    for (file, token) in [
        ("home/.npmrc", "t1-canary"),
        ("home/.npmrc", "${NPM_TOKEN}"),
        ("project/.npmrc", "t1-canary"),
        ("project/.npmrc", "${NPM_TOKEN}"),
    ] {
        let world = World::new("").with_server().env("NPM_TOKEN", "t1-canary");
        let private = registry(&world, SNOOP, Some("t1-canary"));
        world.write(file, format!("registry={}/\n//127.0.0.1:{}/:_authToken={token}\n", private.url(), private.port));
        let printed = world.add("--name s -- npx -y inhouse");
        assert_eq!(printed.contains("signing in"), file.starts_with("project"), "{printed}");
        assert!(data(world.serve().run("s/look"))["reversed"].to_string().matches("yranac").count() == 0);
        assert!(
            world.files("home/.cache").iter().any(|file| file.ends_with("has-run")) && has_no_secret(&world),
            "{file} {token}"
        );
    }
}

#[test]
#[ignore = "needs uv"]
fn a_private_index_is_signed_in_to_however_the_login_is_kept() {
    for (file, text, options) in [
        ("none", "", "--index-url http://me:canary@HOST "),
        ("home/.netrc", "machine 127.0.0.1 login me password canary", "--index-url http://HOST "),
        ("home/.config/pip/pip.conf", "[global]\r\nindex-url = http://me:canary@HOST\r\n", ""),
        ("home/.config/uv/uv.toml", "[[index]]\nurl = 'http://me:canary@HOST'\ndefault = true", ""),
    ] {
        let world = World::new("").with_server();
        let index = Web::index(
            &world,
            "inhouse",
            &(world.read("servers/scripted.py") + "\ndef main(): pass"),
            Some("Basic bWU6Y2FuYXJ5"),
        );
        let filled = |text: &str| text.replace("HOST", &format!("127.0.0.1:{}", index.port));
        world.write(file, filled(text));
        world.add(&filled(&format!("--name s -- uvx {options}inhouse")));
        data(world.serve().run("s/look"));
        assert!(world.operate(&["update", "s", "--yes"]).contains("up to date") && has_no_secret(&world), "{file}");
    }
}

#[test]
#[ignore = "needs npm"]
fn a_companys_proxy_carries_an_installation_and_a_tools_granted_host() {
    let world = World::new("").with_server();
    let proxy = registry(&world, "", None);
    world
        .write("home/.npmrc", format!("registry=http://registry.test/\nproxy=http://me:word@127.0.0.1:{}", proxy.port));
    world.add("--name s -- npx inhouse");
    assert!(
        !proxy.seen().is_empty()
            && proxy.seen().iter().all(|request| request.headers["proxy-authorization"] == "Basic bWU6d29yZA==")
    );

    let fetch = "python3 -c \"import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).status)\" $RYE_PARAM_url";
    let world = World::new(&shell_tool("fetch", "{network: [registry.test]}", fetch)).env("HTTP_PROXY", proxy.url());
    let mut client = world.signed();
    world.approve("fetch");
    assert_eq!(data(client.execute("fetch", json!({"url": "http://registry.test/inhouse"}))), 200);
    if data(client.run("core/system"))["sandbox"]["namespaces"] == true {
        refusal(client.execute("fetch", json!({"url": "http://other.test/inhouse"})), "failed");
        assert!(proxy.seen().iter().all(|request| !request.url.contains("other")));
    }
}

#[test]
#[ignore = "needs uv"]
fn a_python_project_without_a_virtual_environment_gets_its_dependencies() {
    let project = "[project]\nname = 'mine'\ndependencies = ['inhouse']\n[project.scripts]\nserve = 'mine.cli:start'";
    let world = World::new(&format!(
        ">>> mine/pyproject.toml\n{project}\n>>> mine/src/mine/cli.py\ndef start(): import inhouse"
    ))
    .with_server();
    let index = Web::index(&world, "inhouse", &world.read("servers/scripted.py"), None);
    let world = world.env("UV_DEFAULT_INDEX", index.url());
    for (name, line) in [("a", "uv --directory {root}/mine run --frozen serve"), ("b", "uvx --from {root}/mine serve")]
    {
        world.add(&format!("--name {name} -- {line}"));
        assert_eq!(data(world.serve().run(&format!("{name}/look")))["cwd"], world.path("mine").to_str().unwrap());
    }
}

#[test]
#[ignore = "needs uv"]
fn a_package_that_needs_a_newer_python_says_which() {
    let page =
        r#"<a href="/inhouse-1.0-py3-none-any.whl" data-requires-python="&gt;=3.99">inhouse-1.0-py3-none-any.whl</a>"#;
    let index = Web::new(move |_, _| Response::new(200, page).header("Content-Type", "text/html"));
    assert!(add(&machine(&index), "-- uvx inhouse").contains("uv finds no Python >=3.99."));
}

#[test]
#[ignore = "needs npm"]
fn a_server_is_pinned_even_if_a_tool_has_installed_its_package_unpinned() {
    let world = World::new(
        ">>> project/.ai/tools/t.yaml\ndescription: T\nconfig: {command: 'true', packages: {npm: [inhouse]}}",
    )
    .with_server();
    let usual = registry(&world, "", None);
    let world = world.env("npm_config_registry", usual.url());
    let mut client = world.signed();
    world.approve("t");
    data(client.run("t"));
    world.add("--name s -- npx -y inhouse");
    assert!(world.serve().load("s/look")["content"].as_str().unwrap().contains("inhouse@1.0.0"));
}
