//! `rye-lilux tour`: a real server, driven over stdio as a client would drive it.

use std::{
    io::{self, BufRead, BufReader, Lines, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use lilux::{Code, Error, Result};
use serde_json::{Value, json};

const TOOL: &str = r#"#!/bin/sh
# ---
# description: Count the words in a file
# input_schema: {type: object, properties: {path: {type: string}}, required: [path]}
# ---
words=$(wc -w < "$RYE_PARAM_path") && echo "{\"words\": $words}"
"#;

struct Session {
    server: Child,
    replies: Lines<BufReader<ChildStdout>>,
}

pub(crate) fn run() -> Result<()> {
    tour().map_err(|error| {
        Error::new(Code::Failed, format!("The tour stopped: {error}"), "The last result above says why.")
    })
}

fn tour() -> io::Result<()> {
    let root = tempfile::tempdir()?;
    let (project, tool) = (root.path().join("project"), root.path().join("project/.ai/tools/text/count.sh"));
    std::fs::create_dir_all(project.join(".ai/tools/text"))?;
    std::fs::write(project.join("notes.txt"), "five tools, one whole library\n")?;
    std::fs::write(project.join(".env"), "TOKEN=not for tools\n")?;
    std::fs::write(&tool, TOOL)?;
    println!("A temporary project has one new file, .ai/tools/text/count.sh:\n\n{TOOL}");

    let mut session = Session::start(root.path(), &project)?;
    let count = |path| json!({"item_id": "text/count", "parameters": {"path": path}});
    session.show(
        "The model looks for a tool in its own words.",
        "search",
        json!({"query": "counting words", "limit": 1}),
        "",
    )?;
    session.show("Nothing runs unsigned.", "execute", count("notes.txt"), "unsigned")?;
    session.show("`sign` validates the file and signs it.", "sign", json!({"item_id": "text/count"}), "")?;
    if session.call("execute", json!({"item_id": "core/system"}))?["data"]["sandbox"]["confines"] == true {
        session.show("Now it runs, in a sandbox.", "execute", count("notes.txt"), "")?;
        session.show("The sandbox keeps it from the project's secrets.", "execute", count(".env"), "failed")?;
    } else {
        session.show(
            "This system has no sandbox, so a person must approve first.",
            "execute",
            count("notes.txt"),
            "needs_approval",
        )?;
    }
    std::fs::write(&tool, std::fs::read_to_string(&tool)? + "echo something else\n")?;
    session.show(
        "Someone edits the file. It is refused until it is signed again.",
        "execute",
        count("notes.txt"),
        "modified",
    )?;
    println!(
        "That is the whole cycle. To use it, have your MCP client start:\n  {}",
        std::env::current_exe()?.display()
    );
    drop(session.server.stdin.take());
    session.server.wait().map(drop)
}

impl Session {
    fn start(root: &Path, project: &Path) -> io::Result<Self> {
        let folders = [("USER_SPACE", "user"), ("XDG_STATE_HOME", "state"), ("XDG_CACHE_HOME", "cache")];
        let mut server = Command::new(std::env::current_exe()?)
            .current_dir(project)
            .envs(folders.map(|(variable, name)| (variable, root.join(name))))
            .env("EMBEDDING_MODEL", "none")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let replies = BufReader::new(server.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?).lines();
        Ok(Self { server, replies })
    }

    fn call(&mut self, tool: &str, arguments: Value) -> io::Result<Value> {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "tour", "version": env!("CARGO_PKG_VERSION")},
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        writeln!(self.server.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?, "{request}")?;
        let reply: Value = serde_json::from_str(&self.replies.next().ok_or(io::ErrorKind::UnexpectedEof)??)?;
        let text = reply["result"]["content"][0]["text"].as_str().ok_or_else(|| io::Error::other(reply.to_string()))?;
        Ok(serde_json::from_str(text)?)
    }

    /// `expected` is the error code that the step is meant to show, or empty for a success.
    fn show(&mut self, story: &str, tool: &str, arguments: Value, expected: &str) -> io::Result<()> {
        println!("{story}\n  > {tool} {arguments}");
        let result = self.call(tool, arguments)?;
        for (field, value) in result.as_object().into_iter().flatten() {
            println!("    {field}: {}", lilux::json::plain(value));
        }
        println!();
        (result["code"].as_str().unwrap_or("") == expected)
            .then_some(())
            .ok_or_else(|| io::Error::other("a step did not go as it should"))
    }
}
