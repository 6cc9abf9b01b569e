//! Signing, keys, and teams.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::support::*;

const TOOL: &str = "project/.ai/tools/hello.sh";

#[test]
fn signing_adds_one_line_and_any_edit_or_move_voids_it() {
    let (world, original) = (World::new(""), "\u{feff}#!/bin/sh\r\n# Say hello\r\necho 1\r\n");
    world.write(TOOL, original);
    let mut client = world.serve();
    refusal(client.run("hello"), "unsigned");
    client.sign("hello");
    let signed = world.read(TOOL);
    let line = signed.split_inclusive('\n').nth(1).unwrap();
    assert_eq!(signed.replace(line, ""), original);
    assert_eq!(data(client.run("hello")), 1);

    let stamp = || std::os::unix::fs::MetadataExt::ino(&world.path(TOOL).metadata().unwrap());
    let before = stamp();
    client.sign("hello");
    assert_eq!(stamp(), before);
    world.write(TOOL, signed.replace("\r\n", "\n").trim_start_matches('\u{feff}'));
    assert_eq!(data(client.run("hello")), 1);

    for (path, id, text) in [
        (TOOL, "hello", signed.replace("echo 1", "echo 2")),
        (TOOL, "hello", signed.replace(":v2:20", ":v2:19")),
        ("project/.ai/tools/moved.sh", "moved", signed.clone()),
    ] {
        world.write(path, text);
        refusal(client.run(id), "modified");
    }
}

#[test]
fn the_documented_vectors_verify() {
    let manual = include_str!("../../../rye/library/knowledge/rye/signatures.md");
    let vectors: Vec<_> = manual.lines().filter(|line| line.starts_with("# kiwi-mcp")).collect();
    let (file, folder) = (World::new(""), World::new(">>> project/.ai/tools/hello/lib/a.txt\nx"));
    file.write(TOOL, format!("{}\n# Say hello\necho hello\n", vectors[0]));
    folder.write("project/.ai/tools/hello/tool.sh", format!("{}\n# Say hello\necho hello\n", vectors[1]));
    // PKCS #8 is this prefix, then the key.
    let der =
        [b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20".to_vec(), (0..32).collect()].concat();
    let pem =
        format!("-----BEGIN PRIVATE KEY-----\r\n{}\r\n-----END PRIVATE KEY-----\r\n", BASE64_STANDARD.encode(der));
    assert_eq!(file.serve().load("hello")["signature"], "untrusted");
    folder.write("key.pem", &pem);
    let key_file = folder.path("key.pem");
    for world in
        [file.env("SIGNING_KEY", BASE64_STANDARD.encode(&pem)), folder.env("SIGNING_KEY_FILE", key_file.display())]
    {
        assert_eq!(data(world.serve().run("hello"))["stdout"], "hello\n");
    }
}

#[test]
fn a_folder_is_covered_whole_and_its_litter_never_runs() {
    let world = World::new(
        ">>> project/.ai/tools/box/tool.sh\n# List\nls -A \"$(dirname \"$0\")\"\n>>> project/.ai/tools/box/a.txt\na",
    );
    let mut client = world.signed();
    ["__pycache__/x.pyc", ".DS_Store"]
        .iter()
        .for_each(|name| world.write(&format!("project/.ai/tools/box/{name}"), "x"));
    assert_eq!(data(client.run("box"))["stdout"], "a.txt\ntool.sh\n");
    world.write("project/.ai/tools/box/.hidden", "x");
    refusal(client.run("box"), "modified");
}

#[test]
fn an_earlier_line_proves_nothing_and_is_replaced() {
    let world = World::new(
        ">>> project/.ai/tools/old.sh\n#!/bin/sh\n# rye:signed:2026-03-01T00:00:00Z:ab:cd:ef\n# Old\necho 1
>>> project/.ai/knowledge/note.md\n<!-- kiwi-mcp:validated:2026-01-01T00:00:00Z:abc -->\n<!-- rye:unsigned -->\n---\ntitle: Note\n---\nText",
    );
    let mut client = world.serve();
    for id in ["old", "note"] {
        assert_eq!(client.load(id)["signature"], "legacy");
        refusal(client.run(id), "unsigned");
        client.sign(id);
        let content = client.load(id)["content"].to_string();
        assert!(content.matches("kiwi-mcp").count() == 1 && !content.contains("rye:"), "{content}");
        assert_ne!(client.run(id)["status"], "error");
    }
}

#[test]
fn servers_that_sign_at_once_agree_on_one_primary_key() {
    let world = World::new("");
    std::thread::scope(|scope| {
        for n in 0..6 {
            world.write(&format!("project/.ai/tools/t{n}.sh"), "# Tool\necho 1\n");
            let world = &world;
            scope.spawn(move || assert_eq!(world.serve().sign(&format!("t{n}"))["total"], 1));
        }
    });
    let key = |n| {
        world.read(&format!("project/.ai/tools/t{n}.sh")).lines().next().unwrap().rsplit(':').next().unwrap().to_owned()
    };
    assert!((0..6).all(|n| key(n) == key(0)));
    let primary = world.path("home/.local/state/rye/signing-keys/primary.pem").metadata().unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&primary) & 0o777, 0o600);
}

#[test]
#[ignore = "needs git"]
fn two_people_share_a_repository_without_rewriting_signatures() {
    let git = |world: &World, arguments: &str| {
        let mut command = std::process::Command::new("git");
        command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(arguments.split(' '));
        let output = command.current_dir(world.path("project")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let commit = |world| ["add -A", "commit -qm work"].map(|arguments| git(world, arguments));
    let (first, second) = (World::new(">>> project/.ai/tools/one.sh\n# One\necho 1"), World::new(""));
    let mut first_client = first.signed();
    git(&first, "init -q");
    commit(&first);
    git(&second, &format!("clone -q -c core.autocrlf=true {} .", first.path("project").display()));

    let mut second_client = second.serve();
    refusal(second_client.run("one"), "untrusted");
    assert_eq!(second_client.sign("*")["signed"], json!(["one"]));
    assert_eq!((data(second_client.run("one")), git(&second, "status --porcelain")), (json!(1), String::new()));
    second.write("project/.ai/tools/two.sh", "# Two\necho 2\n");
    second_client.sign("*");
    commit(&second);

    git(&first, &format!("pull -q {}", second.path("project").display()));
    refusal(first_client.run("two"), "untrusted");
    first.operate(&["trust", second.operate(&["trust"]).lines().nth(1).unwrap()]);
    assert_eq!(["one", "two"].map(|id| data(first_client.run(id))), [1, 2]);
    first_client.sign("*");
    assert_eq!(git(&first, "status --porcelain"), "");
}
