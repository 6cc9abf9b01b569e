//! The `console` blocks of the docs, run as a reader would run them.
//!
//! A command starts with `$ `, and goes on while a single quote is open. The lines below it must
//! occur in its output in that order, with `…` for anything. It must fail if they show an error.

use std::path::Path;

use crate::support::*;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn commands(page: &str) -> Vec<(String, Vec<&str>)> {
    let mut all: Vec<(String, Vec<&str>)> = Vec::new();
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("\n```").next().unwrap());
    for line in blocks.flat_map(str::lines) {
        match (all.last_mut(), line.strip_prefix("$ ")) {
            (Some((command, _)), _) if command.matches('\'').count() % 2 == 1 => *command += &format!("\n{line}"),
            (_, Some(command)) => all.push((command.into(), Vec::new())),
            (last, None) => last.unwrap().1.push(line),
        }
    }
    all
}

fn follow(page: &str, world: World) {
    let text = std::fs::read_to_string(Path::new(REPOSITORY).join(page)).unwrap();
    let commands = commands(&text);
    assert!(commands.len() >= 2, "{page}");
    let script: String = commands.iter().map(|(command, _)| format!("{command} 2>&1\necho \"@@$?@@\"\n")).collect();
    let path = format!("{}:{}", Path::new(PROGRAM).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut world = world.env("PATH", path);
    world.program = "/bin/bash".into();
    let printed = world.operate(&["-c", &script]);
    let mut parts = printed.split("@@");
    for (command, expected) in commands {
        let (output, code) = (parts.next().unwrap(), parts.next().unwrap());
        assert_eq!(code != "0", expected.iter().any(|line| line.contains("error")), "{command}\n{output}");
        expected.iter().flat_map(|line| line.split('…')).map(str::trim).fold(output, |rest, piece| {
            rest.split_once(piece).unwrap_or_else(|| panic!("{command}\nlacks {piece:?} in\n{output}")).1
        });
    }
}

#[test]
fn the_walk_through_leads_from_an_empty_lab_to_a_promoted_extension() {
    follow("docs/first-extension.md", World::new(""));
}
