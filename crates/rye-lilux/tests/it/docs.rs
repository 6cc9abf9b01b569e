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

fn page(path: &str) -> String {
    std::fs::read_to_string(Path::new(REPOSITORY).join(path)).unwrap()
}

fn follow(text: &str, world: World) {
    let commands = commands(text);
    assert!(commands.len() >= 2, "{text}");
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
    follow(&page("docs/first-extension.md"), World::new(""));
}

#[test]
fn the_registrys_walk_through_publishes_finds_and_pulls() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    // The page's second of patience is for a person's machine, and not for a busy one.
    let patient = "until grep -qs listening registry.log || ! kill -0 $!; do sleep 0.1; done";
    follow(&page("docs/registry.md").replace("8750", &port).replace("sleep 1", patient), World::new(""));
}

#[test]
fn the_first_five_minutes_and_the_readme_work_as_written() {
    let world = World::new("");
    world.link("project/examples", Path::new(REPOSITORY).join("examples"));
    follow(&page("docs/start.md"), world);

    let (readme, world) = (page("README.md"), World::new(">>> project/README.md\nfive tools, one whole library"));
    world.write(
        "project/.ai/tools/text/count.py",
        readme.split("```python\n").nth(1).unwrap().split("```").next().unwrap(),
    );
    follow(&readme, world);
}

#[test]
fn every_link_leads_to_a_file() {
    let pages = std::fs::read_dir(Path::new(REPOSITORY).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.filter(|page| page.extension().unwrap() == "md").chain([Path::new(REPOSITORY).join("README.md")])
    {
        for rest in std::fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = rest.split([')', '#']).next().unwrap();
            assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
        }
    }
}
