//! The kernel alone, and what it must never know.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::{
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

#[test]
fn alone_it_finds_and_loads_plain_text_and_says_what_is_missing() {
    let root = tempfile::tempdir().unwrap();
    let project = root.path().join("project");
    std::fs::create_dir_all(project.join(".ai/tools/ops")).unwrap();
    std::fs::write(project.join(".ai/tools/ops/deploy.any"), "Launch it\nrestartZeppelins()\n").unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_lilux"));
    command.env_clear().env("HOME", root.path().join("home")).env("EMBEDDING_MODEL", "none").current_dir(project);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut call = move |tool: &str, arguments: Value| {
        let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})).unwrap();
        let reply: Value = serde_json::from_str(&output.next().unwrap().unwrap()).unwrap();
        serde_json::from_str::<Value>(reply["result"]["content"][0]["text"].as_str().unwrap()).unwrap()
    };
    assert_eq!(call("search", json!({"query": "zeppelin"}))["results"][0]["id"], "ops/deploy");
    assert_eq!(call("search", json!({"query": "create a tool", "source": "bundled"}))["total"], 0);
    assert_eq!(call("load", json!({"item_id": "deploy"}))["content"], "Launch it\nrestartZeppelins()\n");
    for tool in ["execute", "sign"] {
        assert!(call(tool, json!({"item_id": "deploy"}))["error"].as_str().unwrap().contains("content layer"));
    }
    assert!(call("help", json!({}))["content"].as_str().unwrap().contains("rye-lilux"));
    drop(call);
    assert!(server.wait().unwrap().success());
}

fn dependencies(package: &str) -> Vec<String> {
    let arguments = ["tree", "--offline", "--edges", "normal", "--prefix", "none", "--package", package];
    let output = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .skip(1)
        .map(|line| line.split(' ').next().unwrap().into())
        .collect()
}

#[test]
fn the_kernel_depends_on_no_layer_above_it_and_no_content_parser() {
    let is_content = |name: &&String| {
        ["rye", "smith", "xml", "cmark", "markdown", "python", "tree-sitter"].iter().any(|word| name.contains(word))
    };
    assert_eq!(dependencies("lilux").iter().find(is_content), None);
    let of_rye = dependencies("rye");
    assert!(of_rye.iter().any(|name| is_content(&name)) && !of_rye.iter().any(|name| name.contains("smith")));
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

#[test]
fn the_protocol_and_the_starting_of_processes_each_stay_in_one_module() {
    let files =
        [sources(Path::new("src")), sources(Path::new("../rye/src")), sources(Path::new("../smith/src"))].concat();
    for (needle, home) in
        [("rmcp::", "src/mcp"), ("Command::new", "src/primitives/subprocess"), ("Warden", "src/primitives/subprocess")]
    {
        let users: Vec<_> =
            files.iter().filter(|file| std::fs::read_to_string(file).unwrap().contains(needle)).collect();
        assert!(!users.is_empty() && users.iter().all(|file| file.starts_with(home)), "{needle}: {users:?}");
    }
}
