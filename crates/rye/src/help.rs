//! `help` serves the bundled knowledge.

use lilux::{Call, Code, Definition, Error, Library, Result, Space, reply::Reply, request::Search};
use serde_json::json;

const MAX_AGENTS_BYTES: u64 = 256 << 10;

pub(crate) fn answer(topic: Option<&str>, call: &Call) -> Result<String> {
    let library = call.library();
    let entry = |id: &str| library.define(&library.find(Some("knowledge"), id, Some(Space::Bundled))?);
    let topics = library.list("knowledge", Space::Bundled)?;
    let names = || topics.iter().map(|topic| topic.id.name()).collect::<Vec<_>>().join(", ");
    let Some(topic) = topic else {
        let overview = format!("{}\n\nTopics for `help`: {}, problems.\n", entry("overview")?.body, names());
        return Ok([Space::User, Space::Project]
            .iter()
            .fold(overview, |text, &space| text + &instructions(space, library)));
    };
    let word = topic.trim().to_lowercase().replace([' ', '-'], "_");
    if let Some(found) = [word.clone(), format!("{word}s")].iter().find_map(|id| entry(id).ok()) {
        return Ok(found.body);
    }
    if let Ok(tool) = library.find(Some("tool"), &word, Some(Space::Bundled)) {
        let Definition { description, input_schema, .. } = library.define(&tool)?;
        return Ok(format!(
            "# {}\n\n{description}\n\nIts parameters:\n\n```json\n{:#}\n```\n",
            tool.id(),
            input_schema.unwrap_or(json!({}))
        ));
    }
    let (item_type, source) = (Some("knowledge".into()), Some("bundled".into()));
    match &call.send(Search { item_type, source, limit: Some(1), ..Search::new(topic) })? {
        Reply::Found(found) if let Some(id) = found.results.first().map(|hit| hit.id.as_str()) => {
            Ok(format!("{}\n\n---\n\nThis is the nearest page. The topics are: {}.\n", entry(id)?.body, names()))
        }
        _ => {
            Err(Error::new(Code::NotFound, "There is no help on that topic.", format!("The topics are: {}.", names())))
        }
    }
}

fn instructions(space: Space, library: &Library) -> String {
    let Some(path) = library.root(space).map(|root| root.join("AGENTS.md")).filter(|path| path.exists()) else {
        return String::new();
    };
    let text = library
        .disk()
        .read(&path, MAX_AGENTS_BYTES)
        .map_or_else(|error| error.to_string(), |bytes| String::from_utf8_lossy(&bytes).into());
    format!(
        "\n---\n\n# AGENTS.md from the {space} space ({})\n\n{}\n",
        path.display(),
        text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n")
    )
}
