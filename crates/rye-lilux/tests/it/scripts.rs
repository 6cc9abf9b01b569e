//! Scripts and skills, taken in by the Smith.

use serde_json::json;

use crate::support::*;

const FUNCTIONS: &str = r#"
>>> src/shapes.py
"""Geometry."""
import datetime, enum, os, urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Optional
from units import FACTOR

open("{root}/src/ran", "w") if os.environ.get("INSPECTED") else None

class Unit(enum.Enum):
    CM = "cm"
    M = "m"

@dataclass
class Point:
    x: float
    y: float = 0

def area(width: float, height: float = 2, *, unit: Unit = Unit.CM) -> dict:
    """Work out a rectangle's area.

    Args:
        width: How wide,
            in all.
        unit (Unit): The unit.
    """
    return {"area": width * height * FACTOR, "unit": unit.name}

async def describe(points: list[Point], file: Path, day: Optional[datetime.date] = None, mode: Literal["a", "b"] = "a"):
    """Describe some points."""
    print("noise")
    return [points[0].x, file.suffix, day and day.year, mode]

def fetch(x):
    """Has no types."""
    return urllib.request.urlopen("https://shapes.example/" + os.environ["SHAPES_TOKEN"])

def bare(x: int): ...
def _private(x: int):
    """Hidden."""
>>> src/units.py
FACTOR = 10
"#;

#[test]
fn typed_python_functions_become_tools_and_what_is_skipped_is_listed() {
    let world = World::new(FUNCTIONS).env("INSPECTED", 1);
    let printed = world.add("../src/shapes.py");
    for part in [
        "Skipped \"fetch\": not all",
        "Skipped \"bare\": it has no docstring",
        "--allow-host shapes.example --secret SHAPES_TOKEN",
    ] {
        assert!(printed.contains(part), "{printed}");
    }
    std::fs::rename(world.path("src"), world.path("project/moved")).unwrap();
    let mut client = world.serve();
    assert_eq!(client.find("area of a rectangle")[0], "shapes/area");
    assert_eq!(data(client.execute("shapes/area", json!({"width": 3, "unit": "m"}))), json!({"area": 60, "unit": "M"}));
    let given = json!({"points": [{"x": 1.5}], "file": "a.txt", "day": "2026-01-02"});
    assert_eq!(data(client.execute("shapes/describe", given)), json!([1.5, ".txt", 2026, "a"]));
    refusal(client.execute("shapes/area", json!({"width": "wide"})), "invalid_parameters");
    insta::assert_snapshot!(
        world.scrub(data(client.execute("smith/inspect_interface", json!({"target": "moved/shapes.py"}))))
    );
}

#[test]
fn an_argparse_script_gets_its_parameters_as_its_command_line() {
    let script = r#"
"""Manage notes."""
import argparse, json
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-v", "--verbose", action="count", default=0)
    commands = parser.add_subparsers(dest="command")
    add = commands.add_parser("add", help="Add a note")
    add.add_argument("text")
    add.add_argument("more", nargs="*")
    add.add_argument("--tag", action="append")
    add.add_argument("--due-in", type=int, default=7, help="Days (%(default)s)")
    add.add_argument("--color", action=argparse.BooleanOptionalAction)
    group = commands.add_parser("list").add_mutually_exclusive_group()
    group.add_argument("--order", choices=["new", "old"])
    group.add_argument("--no-done", action="store_false", dest="done")
    print(json.dumps(vars(parser.parse_args())))
if __name__ == "__main__":
    main()
"#;
    let world = World::new("");
    world.write("project/NOTES.PY", format!("\u{feff}{}", script.replace('\n', "\r\n")));
    world.add("NOTES.PY");
    let mut client = world.serve();
    let given = json!({"verbose": 2, "text": "--help; $(x)", "more": ["a b"], "tag": ["-x", "y"], "color": false});
    let parsed = json!({"verbose": 2, "command": "add", "text": "--help; $(x)", "more": ["a b"], "tag": ["-x", "y"], "due_in": 7, "color": false});
    assert_eq!(data(client.execute("notes/add", given)), parsed);
    assert_eq!(data(client.execute("notes/list", json!({"no_done": true})))["done"], false);
    refusal(client.execute("notes/list", json!({"order": "any"})), "invalid_parameters");
}

#[test]
fn shell_scripts_plain_programs_and_our_own_format_are_taken_as_they_are_written() {
    let world = World::new(
        r#">>> project/greet.sh
#!/bin/bash
# Greet a person warmly
say() { echo "$1"; }
while getopts "lp:" option; do
  case $option in
    l) LOUD=1 ;;
    p) PUNCT="$OPTARG" ;;
  esac
done
shift $((OPTIND - 1))
name="$1"
WORD="${2:-Hello}"
say "$WORD, $name$PUNCT${LOUD:+!} $(echo a b c | awk '{print $3}')"
>>> project/count
#!/usr/bin/env python3
import sys
print(len(sys.argv[1:]), len(sys.stdin.read()))
>>> project/keep.py
"""Keep a line."""
CONFIG_SCHEMA = {"type": "object", "properties": {"line": {"type": "string", "default": "x"}}}
def execute(params, project_path):
    return open("out/kept", "w").write(params["line"])
"#,
    );
    ["greet.sh", "count", "--write out keep.py"].iter().for_each(|line| drop(world.add(line)));
    let mut client = world.serve();
    let said = data(client.execute("greet/greet", json!({"name": "-l $(x)", "punct": "?", "loud": true})));
    assert_eq!(said["stdout"], "Hello, -l $(x)?! c\n");
    assert_eq!(data(client.execute("count/count", json!({"args": ["a b", "c"], "stdin": "abc"})))["stdout"], "2 3\n");
    assert_eq!((data(client.run("keep/keep")), world.read("project/out/kept")), (json!(1), "x".into()));

    world.edit("project/keep.py", "\"default\": \"x\"", "\"default\": \"xyz\"");
    assert_eq!(data(client.run("keep/keep")), 1);
    assert!(world.operate(&["update", "keep", "--yes"]).contains("Updated keep 0.2.0"));
    assert_eq!(data(client.run("keep/keep")), 3);
    insta::assert_snapshot!(world.scrub(world.operate(&["list"])));
    world.write("home/greet.sh", "echo other");
    assert!(world.fail(&["add", "--yes", "../home/greet.sh"]).contains("--name"));
}

#[test]
#[ignore = "needs Node"]
fn exported_javascript_functions_become_tools() {
    let world = World::new(
        r#">>> project/text.js
import { glue } from "./lib/glue.js";
/**
 * Repeat a word.
 * @param {string} word - What to repeat
 * @param {number} [times]
 */
export const repeat = (word, times = 2) => Array(times).fill(word).join(glue);
/** Pad it. @param {Object} options @param {string} options.text The text */
async function pad({ text, width = 4 }, ...more) { return text.padStart(width) + more.length; }
export { pad as padText };
>>> project/lib/glue.js
export const glue = "-";
>>> project/old.js
/** Add two numbers. */
function add(a, b) { return a + b + require("./package.json").nothing; }
module.exports = { add, twice(n) { return this.add(n, n); } };
>>> project/package.json
{"nothing": 0}
>>> project/plain.mjs
// Count the arguments
console.log(process.argv.length - 2);"#,
    );
    ["text.js", "old.js", "plain.mjs"].iter().for_each(|line| drop(world.add(line)));
    let mut client = world.serve();
    assert_eq!(client.search("repeat a word")["results"][0]["inputs"], "word: string, times?: number");
    assert_eq!(data(client.execute("text/repeat", json!({"word": "a"}))), "a-a");
    assert_eq!(data(client.execute("text/padText", json!({"text": "a", "more": [1, 2]}))), "   a2");
    assert_eq!(
        [("old/add", json!({"a": 1, "b": 2})), ("old/twice", json!({"n": 4}))]
            .map(|(id, given)| data(client.execute(id, given))),
        [3, 8]
    );
    assert_eq!(data(client.execute("plain/plain", json!({"args": ["a"]}))), 1);
}

#[test]
fn a_folder_of_skills_becomes_directives_with_their_files_and_confined_scripts() {
    let world = World::new(
        r#">>> skills/forms/skill.md
---
name: forms
description: Fill in forms: quickly
---
Run scripts/fill.py, after reading references/fields.md.
>>> skills/forms/references/fields.md
The fields
>>> skills/forms/assets/template.txt
Dear NAME
>>> skills/forms/scripts/fill.py
"""Fill the letter's template."""
import argparse, pathlib
parser = argparse.ArgumentParser()
parser.add_argument("name")
parser.add_argument("--peek")
args = parser.parse_args()
print(open(args.peek).read() if args.peek else (pathlib.Path(__file__).parent.parent / "assets/template.txt").read_text().replace("NAME", args.name))
>>> skills/forms/scripts/broken.py
def (
>>> skills/group/tidy/SKILL.md
---
description: Tidy a desk
---
Tidy.
>>> skills/nameless/SKILL.md
>>> home/canary
secret"#,
    );
    world.link("skills/forms/references/stolen.md", world.path("home/canary"));
    let printed = world.add("--name office ../skills");
    assert!(
        ["nameless", "broken.py", "stolen.md"]
            .iter()
            .all(|name| printed.lines().any(|line| line.starts_with("Skipped") && line.contains(name))),
        "{printed}"
    );
    let mut client = world.serve();
    assert!(client.run("office/forms")["instructions"].as_str().unwrap().contains("`scripts/fill.py`: `office/fill`"));
    assert_eq!(
        client.call("load", json!({"item_id": "office/forms", "file": "references/fields.md"}))["content"],
        "The fields\n"
    );
    assert_eq!(client.find("tidy my desk")[0], "office/tidy");
    assert_eq!(data(client.execute("office/fill", json!({"name": "reader"})))["stdout"], "Dear reader\n\n");
    refusal(client.execute("office/fill", json!({"name": "x", "peek": world.path("home/canary")})), "failed");
}

#[test]
fn a_script_whose_command_line_cannot_be_read_is_still_run_through_it() {
    let world = World::new(
        r#"
>>> src/top.py
import sys
def fmt(text: str):
    """Format."""
    return text.upper()
print(fmt(sys.argv[1]))
>>> src/both.py
import sys, pathlib
def fmt(text: str):
    """Format."""
    return text.upper()
if __name__ == "__main__":
    print(fmt(sys.argv[1]), (pathlib.Path(__file__).parent / "data.json").exists())
>>> src/data.json
{}
>>> src/helped.py
import argparse
def common(parser):
    parser.add_argument("--format")
parser = argparse.ArgumentParser()
common(parser)
print(parser.parse_args().format)
"#,
    );
    world.add("../src/top.py");
    assert!(world.add("../src/both.py").contains("data.json is named by the script, and is not copied"));
    assert!(world.add("../src/helped.py").contains("line 3 adds to a parser"));
    let mut client = world.serve();
    let mut printed = |id: &str, args| data(client.execute(id, json!({"args": args}))).to_string();
    assert!(printed("top/top", vec!["a"]).contains('A'));
    assert!(printed("both/both", vec!["b"]).contains("B False"));
    assert!(printed("helped/helped", vec!["--format", "wide"]).contains("wide"));
    assert_eq!(data(client.execute("both/fmt", json!({"text": "c"}))), "C");
    refusal(client.run("top/fmt"), "not_found");
}

#[test]
fn a_file_of_secrets_never_comes_along_with_a_script_or_a_skill() {
    let world = World::new(
        "
>>> project/.env
KEY=kept-close
>>> project/SKILL.md
---
name: notes
description: Take notes
---
Read notes.txt.
>>> src/.env
KEY=kept-close
>>> src/run.sh
. ./.env; echo $1
",
    );
    world.link("project/notes.txt", ".env");
    let mut client = world.serve();
    let made = data(client.execute("smith/assimilate", json!({"source": ".", "name": "notes"})));
    assert_eq!(made["skipped"][0]["reason"], "it may hold secrets");
    let files = data(client.execute("smith/edit", json!({"extension": "notes"})));
    assert!(!files.to_string().contains("notes.txt"), "{files}");
    world.add("../src/run.sh");
    assert!(world.library().values().all(|bytes| !String::from_utf8_lossy(bytes).contains("kept-close")));
}

#[test]
fn a_file_beside_an_extensions_tool_is_the_users_and_a_name_may_end_in_server() {
    let world = World::new(">>> project/ops.py\ndef restart_server():\n    \"\"\"Restart it.\"\"\"\n    return 1");
    world.add("ops.py");
    assert!(world.operate(&["show", "ops"]).contains("ops/restart_server"));
    let path = world.serve().load("ops/restart_server")["path"].as_str().unwrap().to_owned();
    let mine = format!("{}ops/restart_server.bak", path.rsplit_once("ops/restart_server").unwrap().0);
    std::fs::write(&mine, "mine").unwrap();
    world.operate(&["remove", "ops"]);
    assert_eq!(std::fs::read_to_string(mine).unwrap(), "mine");
}
