//! The bundled library is valid, and says only what is so.

use serde_json::{Value, json};

use crate::support::*;

const LIBRARY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../rye/library");

fn texts(folder: &str) -> Vec<String> {
    let files = |layer: &str| World::new("").files(&format!("{LIBRARY}/../../{layer}/library/{folder}"));
    ["rye", "smith"].into_iter().flat_map(files).map(|file| std::fs::read_to_string(file).unwrap()).collect()
}

#[test]
fn every_bundled_directive_and_entry_is_ready_and_is_help() {
    let world = World::new("");
    let mut client = world.serve();
    let ids = data(client.run("core/protection"));
    for id in ids["shadowable"]["directive"].as_array().unwrap() {
        let inputs = client.load(id.as_str().unwrap())["metadata"]["input_schema"]["required"].take();
        let given = inputs.as_array().unwrap().iter().map(|name| (name.as_str().unwrap(), "x"));
        let result = client.execute(id.as_str().unwrap(), given.collect());
        assert!(
            result["process"].as_array().unwrap().len() >= 2 && !result.to_string().contains("{input:"),
            "{result:#}"
        );
    }
    for id in ids["protected"]["knowledge"].as_array().unwrap().iter().map(|id| id.as_str().unwrap()) {
        assert_eq!(
            client.call("help", json!({"topic": id.rsplit('/').next()}))["content"],
            client.run(id)["content"],
            "{id}"
        );
    }
    assert!(client.call("help", json!({"topic": "secrets"}))["content"].as_str().unwrap().starts_with("# Permissions"));
    assert!(client.search("tool")["problems"].is_null());
}

#[test]
fn each_call_that_a_bundled_directive_spells_out_is_valid() {
    let world = World::new("");
    let (mut client, mut checked) = (world.serve(), 0);
    for text in texts("directives") {
        for tool in ["execute", "help", "search"] {
            for (at, _) in text.match_indices(&format!("{tool} {{\"")) {
                let mut arguments: Value =
                    serde_json::Deserializer::from_str(&text[at + tool.len()..]).into_iter().next().unwrap().unwrap();
                if tool == "execute" {
                    arguments["dry_run"] = true.into();
                }
                assert_ne!(client.call(tool, arguments.clone())["status"], "error", "{arguments}");
                checked += 1;
            }
        }
    }
    assert!(checked >= 12);
}

#[test]
fn the_manuals_examples_work() {
    let world = World::new(">>> project/two.txt\na\nb");
    let example = |topic: &str, language: &str| {
        let text = std::fs::read_to_string(format!("{LIBRARY}/knowledge/{topic}.md")).unwrap();
        text.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap().to_owned()
    };
    world.write("home/.ai/config.yaml", example("concepts/settings", "yaml"));
    for (path, topic, language) in [
        ("tools/py.py", "rye/tools", "python"),
        ("tools/js.js", "rye/tools", "javascript"),
        ("tools/sh.sh", "rye/tools", "sh"),
        ("tools/api.yaml", "rye/tools", "yaml"),
        ("directives/notes.md", "rye/directives", "xml"),
        ("knowledge/retry.md", "rye/knowledge", "markdown"),
    ] {
        world.write(&format!("project/.ai/{path}"), example(topic, language));
    }
    let mut client = world.signed();
    assert_eq!(["py", "sh"].map(|id| data(client.execute(id, json!({"path": "two.txt"})))["lines"].take()), [2, 2]);
    assert_eq!(client.execute("notes", json!({"since": "v1"}))["process"][0]["action"], "List the commits since v1.");
    assert_eq!(
        client.execute("api", json!({"project": "x"}))["permissions"],
        json!({"network": ["tracker.example.com:443"], "secrets": ["TRACKER_TOKEN"]})
    );
    assert_eq!(client.run("retry")["title"], "Retry policy");
}

#[test]
fn each_bundled_id_and_topic_that_the_library_names_exists() {
    let world = World::new("");
    let (mut client, mut checked) = (world.serve(), std::collections::BTreeSet::new());
    let folders = ["core", "capabilities", "threads", "llm", "smith", "meta", "runtimes", "primitives", "extractors"];
    for text in texts("") {
        let is_part = |c: char| c.is_ascii_alphanumeric() || "_/.*-".contains(c);
        let ids = text
            .split(|c| !is_part(c))
            .map(|word| word.trim_end_matches('.'))
            .filter(|word| !word.contains(['*', '.']));
        let ids = ids.filter(|word| {
            word.split_once('/').is_some_and(|(folder, name)| folders.contains(&folder) && !name.is_empty())
        });
        for id in ids.filter(|id| *id != "runtimes/perl" && checked.insert(id.to_string())) {
            assert_ne!(client.load(id)["status"], "error", "{id}");
        }
        for topic in text.split("topic `").skip(1).filter_map(|rest| rest.split('`').next()) {
            assert!(client.call("help", json!({"topic": topic}))["content"].is_string(), "{topic}");
        }
    }
    assert!(checked.len() > 40);
}

#[test]
fn the_registrys_list_of_protected_ids_is_that_of_the_bundle() {
    let world = World::new("");
    let mut client = world.serve();
    let report = client.run("core/protection");
    let of_kind = |(kind, ids): (&String, &serde_json::Value)| {
        Vec::from_iter(ids.as_array().unwrap().iter().map(|id| format!("{kind}:{}\n", id.as_str().unwrap())))
    };
    let mut lines = Vec::from_iter(report["data"]["protected"].as_object().unwrap().iter().flat_map(of_kind));
    lines.sort();
    assert_eq!(lines.concat(), include_str!("../../../rye-format/src/protected.txt"));
    // A registry's page says that these add nothing to what an item asks for.
    for id in lines.iter().filter_map(|line| line.trim().strip_prefix("tool:")).filter(|id| id.starts_with("runtimes/"))
    {
        assert_eq!(client.load(id)["metadata"].get("permissions"), None, "{id}");
    }
}
