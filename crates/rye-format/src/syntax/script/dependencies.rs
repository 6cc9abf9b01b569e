//! The packages that a Python script declares in a PEP 723 block.

use std::sync::LazyLock;

use lilux_core::{Packages, Problem};
use regex::Regex;
use serde::Deserialize;

use crate::syntax::line_at;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Block {
    dependencies: Vec<String>,
    requires_python: Option<String>,
    tool: Tools,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tools {
    uv: Uv,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Uv {
    index: Vec<Index>,
    index_url: Option<String>,
    extra_index_url: Vec<String>,
    sources: Option<serde::de::IgnoredAny>,
    find_links: Option<serde::de::IgnoredAny>,
    no_index: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Index {
    url: String,
    default: bool,
    explicit: bool,
}

/// `None` if the script declares no package.
pub fn declared_packages(text: &str) -> Result<Option<Packages>, Problem> {
    static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?mR)^\u{feff}?# /// script *\r?\n((?:#(?: .*)?\r?\n)*?)# /// *$").expect("the pattern is valid")
    });
    let Some(found) = text.contains("# /// script").then(|| BLOCK.captures(text)).flatten() else { return Ok(None) };
    let (line, lines) =
        (line_at(text, found.get_match().start()), found[1].lines().map(|line| line.get(2..).unwrap_or_default()));
    let Block { dependencies, requires_python, tool: Tools { uv } } = toml::from_str(&Vec::from_iter(lines).join("\n"))
        .map_err(|error| {
            Problem::new(
                line,
                format!("the `# /// script` block is not valid TOML: {}", error.message()),
                "Mend the block.",
            )
        })?;
    if dependencies.is_empty() {
        return Ok(None);
    }
    // A package that the script takes from elsewhere must not come from the public index instead.
    if uv.sources.is_some() || uv.find_links.is_some() || uv.no_index || uv.index.iter().any(|index| index.explicit) {
        let cause = "the script's `[tool.uv]` says where each package comes from, which cannot be honoured";
        return Err(Problem::new(line, cause, "Keep only `[[tool.uv.index]]` entries that are not `explicit`."));
    }
    let urls = |is_default: bool| {
        uv.index.iter().filter(move |index| index.default == is_default).map(|index| index.url.clone())
    };
    Ok(Some(Packages {
        pypi: dependencies,
        python: requires_python,
        pypi_index: urls(true).chain(uv.index_url).next(),
        pypi_extra_indexes: urls(false).chain(uv.extra_index_url).collect(),
        ..Packages::default()
    }))
}
