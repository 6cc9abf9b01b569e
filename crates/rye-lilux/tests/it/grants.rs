//! A person's grants, and the way from a denial to one.

use serde_json::{Value, json};

use crate::support::*;

const DO: &str = "eval \"$RYE_PARAM_do\"";

fn run(client: &mut Client, line: &str) -> Value {
    client.execute("do", json!({"do": line}))
}

/// Runs the command of a failure, as the person would paste it.
fn follow(world: &World, failure: &Value) -> String {
    let command = failure["command"].as_str().unwrap_or_else(|| panic!("{failure:#}"));
    assert!(failure["hint"].as_str().unwrap().ends_with(command));
    let words = shlex::split(command).unwrap();
    world.operate(&Vec::from_iter(words[1..].iter().map(String::as_str).chain(["--yes"])))
}

#[test]
fn a_grant_needs_no_edit_can_be_taken_back_alone_and_is_void_after_an_edit() {
    let world = World::new(&format!("{}\n>>> home/data/a\n1", shell_tool("do", "{}", DO))).env("TOKEN", "canary-token");
    let (mut client, item) = (world.signed(), world.read("project/.ai/tools/do.sh"));
    assert!(!world.run(&["allow", "do", "--read", "~/data", "--yes"], "").status.success());
    let shown = world.operate(&["allow", "do", "--read", "~/data", "--write", "out", "--secret", "TOKEN", "--yes"]);
    assert!(shown.contains("use your secret TOKEN") && world.read("project/.ai/tools/do.sh") == item, "{shown}");
    assert_eq!(data(run(&mut client, "mkdir -p out; cp ~/data/a out/; echo ${#TOKEN}")), 12);
    assert_eq!(
        data(client.execute("capabilities/check", json!({"item_id": "do"})))["permissions"]["secrets"],
        json!(["TOKEN"])
    );

    world.operate(&["revoke", "do", "--secret", "TOKEN"]);
    assert_eq!(data(run(&mut client, "cp ~/data/a out/b; echo ${#TOKEN}")), 0);
    assert!(world.fail(&["revoke", "do", "--secret", "TOKEN"]).contains("no such grant"));
    assert!(world.fail(&["allow", "do", "--write", "~/.ai", "--yes"]).contains("user space"));

    let read = format!("cat {}", world.path("home/data/a").display());
    world.edit("project/.ai/tools/do.sh", "eval", "true; eval");
    client.sign("do");
    let denied = run(&mut client, &read);
    assert!(follow(&world, &denied).contains("home/data\""));
    assert_eq!(data(run(&mut client, &read)), 1);
    world.operate(&["revoke", "do"]);
    refusal(run(&mut client, &read), "failed");
}

#[test]
fn following_the_hint_of_a_denial_once_mends_it() {
    let web = Web::saying("7");
    let fetch = |host: &str| {
        format!(
            "python3 -c \"import http.client as h, sys\ntry: c = h.HTTPConnection('{host}', {0}); c.request('GET', '/'); print(c.getresponse().read().decode())\nexcept OSError as e: sys.exit(f'{host}:{0}: {{e}}')\"",
            web.port
        )
    };
    for namespaces in [1, 0] {
        for line in [
            "cat {root}/home/data/a",
            "ls {root}/home/data",
            "echo x > {root}/home/data/new",
            "mkdir {root}/home/fresh",
            &fetch("127.0.0.1"),
        ] {
            let world = World::new(&format!("{}\n>>> home/data/a\n1", shell_tool("do", "{}", DO)))
                .env("LILUX_NAMESPACES", namespaces);
            let (mut client, line) = (world.signed(), line.replace("{root}", world.root.to_str().unwrap()));
            follow(&world, &run(&mut client, &line));
            data(run(&mut client, &line));
        }
    }
}

#[test]
fn a_lookup_names_its_host_although_the_program_does_not() {
    let world =
        World::new(">>> project/.ai/tools/look.py\n'Look'\nimport socket\nsocket.getaddrinfo('api.example.test', 443)");
    let failure = world.signed().run("look");
    assert!(failure["command"].as_str().unwrap().contains("allow look --allow-host api.example.test "), "{failure:#}");
}

#[test]
fn a_denial_asks_in_the_dialog_and_the_call_goes_on_but_never_for_a_secret_file() {
    let world = World::new(&format!(
        "{}\n>>> home/data/a\n1\n>>> project/.env\ncanary\n>>> home/.ssh/id_rsa\ncanary",
        shell_tool("do", "{}", DO)
    ));
    drop(world.signed());
    let mut client = Client::start(world.command(), Era::Legacy("2025-06-18"), true);
    let code = format!(
        "const first = call('do', {{do: 'echo $RANDOM'}}); return [first, call('do', {{do: 'cat {}'}})]",
        world.path("home/data/a").display()
    );
    assert_eq!(data(client.execute("core/code", json!({"code": code})))["result"][1], 1);
    assert!(client.prompts.len() == 1 && client.prompts[0].contains("home/data\""), "{:?}", client.prompts);
    for file in ["project/.env", "home/.ssh/id_rsa"] {
        refusal(run(&mut client, &format!("cat {}", world.path(file).display())), "failed");
    }
    assert_eq!(client.prompts.len(), 1);
}

#[test]
fn a_directive_goes_on_from_the_step_that_was_denied() {
    let steps = r#"<process><step name="one" type="command">echo 1 >> out/log</step><step name="two" type="command">echo 2 > held</step>
        <step name="three" type="command">set -e; cat {root}/home/data/a held > $TMPDIR/all; cat $TMPDIR/all >> out/log</step></process>"#;
    let files = directive("job", "", r#"<permissions><write path="out"/></permissions>"#, steps);
    for has_dialog in [false, true] {
        let world = World::new(&format!("{files}\n>>> home/data/a\n3"));
        drop(world.signed());
        world.approve("job");
        let mut client = Client::start(world.command(), Era::Modern, has_dialog);
        if !has_dialog {
            follow(&world, &client.run("job"));
            assert_eq!(client.run("job")["changes"][0]["path"], "held");
            world.operate(&["approve", "--yes"]);
        } else {
            data(client.run("job"));
            assert_eq!(client.prompts.len(), 2);
        }
        assert_eq!([world.read("project/out/log"), world.read("project/held")], ["1\n3\n2\n", "2\n"]);
    }
}

#[test]
fn a_granted_file_can_be_replaced_by_a_rename_and_have_a_journal() {
    const STORE: &str = "import os, sqlite3, sys, tempfile
folder = sys.argv[1]
for mode in ('delete', 'wal'):
    with sqlite3.connect(f'{folder}/app.db') as db:
        db.execute(f'pragma journal_mode = {mode}'); db.execute('create table if not exists t (n)'); db.execute('insert into t values (1)')
    count = db.execute('select count(*) from t').fetchone()[0]; db.close()
handle, name = tempfile.mkstemp(dir=folder)
os.write(handle, f'old {count}'.encode()); os.chmod(name, 0o640); os.replace(name, f'{folder}/state.json')";
    for (namespaces, folder) in
        [1, 0].into_iter().flat_map(|namespaces| [(namespaces, "project"), (namespaces, "home/data")])
    {
        let grant = format!("{{write: ['{{root}}/{folder}/app.db', '{{root}}/{folder}/state.json']}}");
        let files =
            format!("{}\n>>> project/store.py\n{STORE}\n>>> {folder}/other.txt\nold", shell_tool("do", &grant, DO));
        let world = World::new(&files).env("LILUX_NAMESPACES", namespaces);
        let (mut client, at) = (world.signed(), world.path(folder).display().to_string());
        world.approve("do");
        for count in [2, 4] {
            let result = run(
                &mut client,
                &format!("python3 store.py {at} && sed -i s/old/new/ {at}/state.json && cat {at}/state.json"),
            );
            assert_eq!(data(result)["stdout"], format!("new {count}"), "{namespaces} {folder}");
            assert_eq!(world.read(&format!("{folder}/state.json")), format!("new {count}"));
        }
        for line in [
            "echo x > other.txt",
            "echo x > new.txt",
            "mv state.json moved.txt",
            "cat app.db > tmp1; mv tmp1 other.txt",
            "echo x > tmp2",
        ] {
            run(&mut client, &format!("cd {at}; cp state.json $TMPDIR; {line}; cp $TMPDIR/state.json ."));
        }
        let mut names = Vec::from_iter(world.path(folder).read_dir().unwrap().map(|entry| entry.unwrap().file_name()));
        names.retain(|name| name != ".ai" && name != "store.py");
        names.sort();
        assert_eq!(names, ["app.db", "other.txt", "state.json"], "{namespaces} {folder}");
        assert_eq!(world.read(&format!("{folder}/other.txt")), "old\n");
    }
}

#[test]
fn a_servers_grant_goes_to_its_extension_lasts_through_an_update_and_ends_with_its_removal() {
    let world = World::new(">>> home/data/a\nfound").with_server();
    let (line, path) = ("--name s -- python3 {root}/servers/scripted.py", json!({"path": world.path("home/data/a")}));
    world.add(line);
    let mut client = world.serve();
    follow(&world, &client.execute("s/read", path.clone()));
    assert_eq!(data(client.execute("s/read", path.clone())), "found\n");
    assert!(world.operate(&["update", "s", "--env", "A=b", "--yes"]).contains("keeps what you have granted"));
    assert_eq!(data(client.execute("s/read", path.clone())), "found\n");
    world.operate(&["remove", "s"]);
    world.add(line);
    refusal(client.execute("s/read", path), "failed");
}

#[test]
fn a_servers_data_is_offered_for_writing_and_its_code_and_settings_never_are() {
    let world = World::new(">>> home/notes/a\n>>> home/settings/app.json\n{}\n>>> home/data/x").with_server();
    let line = "--name s --env MEMORY_FILE={root}/home/data/memory.json -- python3 {root}/servers/scripted.py {root}/home/notes \
        --db-path {root}/home/data/new.db --config {root}/home/settings/app.json {root}/servers";
    let shown = world.scrub(world.add(line));
    let writes =
        Vec::from_iter(shown.lines().filter_map(|line| line.strip_prefix("- create, change and delete files at ")));
    assert_eq!(writes, [r#""/home/data/memory.json""#, r#""/home/data/new.db""#, r#""/home/notes""#], "{shown}");
    assert_eq!(shown.matches("May ").count(), 1);
}

#[test]
#[ignore = "needs root"]
fn where_a_write_cannot_be_held_its_folder_is_asked_for() {
    // A layer cannot take over another group's folder, and cannot be laid over a project that has a mount in it.
    for has_mount in [false, true] {
        let world =
            World::new(&format!("{}\n>>> project/src/a\nold\n>>> project/volume/a", shell_tool("do", "{}", DO)));
        drop(world.signed());
        std::os::unix::fs::chown(world.path("project/src"), None, Some(if has_mount { 0 } else { 65534 })).unwrap();
        let (ours, mut command) = (world.command(), std::process::Command::new("unshare"));
        command.env_clear().envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let mount = if has_mount { "mount -t tmpfs none volume" } else { "true" };
        command.current_dir(world.path("project")).args([
            "--mount",
            "sh",
            "-c",
            &format!("{mount} && exec \"$0\""),
            PROGRAM,
        ]);
        let (mut client, line) = (Client::start(command, Era::Modern, false), "echo new > src/a");
        assert_eq!(data(run(&mut client, "cat src/a"))["stdout"], "old\n");
        assert!(follow(&world, &run(&mut client, line)).contains("project/src\""));
        data(run(&mut client, line));
        assert_eq!(world.read("project/src/a"), "new\n");
    }
}

#[test]
fn a_clean_build_can_remove_its_granted_folder_and_make_it_again() {
    for namespaces in [1, 0] {
        let world = World::new(&shell_tool("do", "{write: [dist]}", DO)).env("LILUX_NAMESPACES", namespaces);
        let mut client = world.signed();
        world.approve("do");
        for name in ["a", "b"] {
            data(run(&mut client, &format!("rm -rf dist && mkdir dist && echo x > dist/{name}")));
            assert_eq!(world.files("project/dist"), [world.path(&format!("project/dist/{name}"))]);
        }
        refusal(run(&mut client, "rmdir dist"), "failed");
    }
}

#[test]
fn one_hint_covers_each_folder_that_a_run_was_denied() {
    let world = World::new(&format!("{}\n>>> project/a/x\n>>> project/b/x", shell_tool("do", "{}", DO)))
        .env("LILUX_NAMESPACES", 0);
    let (mut client, line) = (
        world.signed(),
        "for f in a/x b/x; do (: > $f) 2>/dev/null || { echo \"$f:1:1: E902 Permission denied\"; s=1; }; done; exit $s",
    );
    let shown = world.scrub(follow(&world, &run(&mut client, line)));
    assert!(shown.contains("\"/project/a\"") && shown.contains("\"/project/b\""), "{shown}");
    data(run(&mut client, line));
}

#[test]
fn a_denial_that_a_program_passes_over_is_a_warning() {
    let world = World::new(&format!("{}\n>>> project/src/a", shell_tool("do", "{}", DO))).env("LILUX_NAMESPACES", 0);
    let result = run(&mut world.signed(), "rm -f src/a; echo 1");
    assert!(result["data"] == 1 && result["warnings"][0].as_str().unwrap().contains("allow do --write"), "{result:#}");
}
