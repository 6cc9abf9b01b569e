//! The `console` blocks of the docs, run as a reader would run them.
//!
//! A command starts with `$ `, and goes on while a single quote is open. The lines below it must
//! occur in its output in that order, with `…` for anything. It must fail if they show an error.
//! In a guide, a block below a line that is only a path and a colon is a file of the project.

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
fn each_guide_works_as_written() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    // A page's second of patience is for a person's machine, and not for a busy one.
    let patient = "until grep -qs listening ~/registry.log || ! kill -0 $!; do sleep 0.1; done";
    for guide in std::fs::read_dir(Path::new(REPOSITORY).join("docs/guides")).unwrap() {
        let (text, world) = (std::fs::read_to_string(guide.unwrap().path()).unwrap(), World::new("").with_server());
        let notes = serde_json::json!({"command": "python3", "args": [world.path("servers/scripted.py")], "env": {"NOTES_TOKEN": "sk-0123456789abcdef"}});
        world.write("home/.cursor/mcp.json", serde_json::json!({"mcpServers": {"notes": notes}}).to_string());
        for (at, mark) in text.match_indices("`:\n\n```") {
            let (path, block) =
                (text[..at].rsplit('`').next().unwrap(), text[at + mark.len()..].split_once('\n').unwrap().1);
            world.write(&format!("project/{path}"), block.split("```").next().unwrap());
        }
        follow(&text.replace("8750", &port).replace("sleep 1", patient), world);
    }
}

#[test]
fn the_reference_of_the_commands_is_their_own_help() {
    fn sections(world: &World, command: &[&str]) -> String {
        let help = world.operate(&[command, &["--help"]].concat());
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let below = listed
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .filter(|name| !["", "help"].contains(name));
        // The options that all commands take are listed once.
        let is_shared = |line: &&str| {
            ["--project", "--user-space", "--state", "--diff", "-h,"]
                .iter()
                .any(|option| line.trim_start().starts_with(option))
        };
        let own = Vec::from_iter(help.lines().filter(|line| command.is_empty() || !is_shared(line)).map(str::trim_end))
            .join("\n");
        let title = [&["rye-lilux"], command].concat().join(" ");
        let own = format!("\n## {title}\n\n```text\n{}\n```\n", own.trim_end().trim_end_matches("Options:").trim_end());
        own + &String::from_iter(below.map(|name| sections(world, &[command, &[name]].concat())))
    }
    let text = format!(
        "# Commands\n\nThis page is generated from `--help`.\n{}",
        sections(&World::new("").env("COLUMNS", 1000), &[])
    );
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(Path::new(REPOSITORY).join("docs/commands.md"), &text).unwrap();
    }
    assert!(page("docs/commands.md") == text, "INSTA_UPDATE=always rewrites docs/commands.md");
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
    let pages = ["docs", "docs/guides"].map(|folder| std::fs::read_dir(Path::new(REPOSITORY).join(folder)).unwrap());
    let pages = pages.into_iter().flatten().map(|entry| entry.unwrap().path());
    for page in pages
        .filter(|page| page.extension().is_some_and(|extension| extension == "md"))
        .chain([Path::new(REPOSITORY).join("README.md")])
    {
        for rest in std::fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = rest.split([')', '#']).next().unwrap();
            assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
        }
    }
}
