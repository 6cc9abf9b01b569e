//! An MCP Bundle: a zip file with a server, and a `manifest.json` that says how to start it.

use lilux::{Archive, Code, Error, Packages, Result};
use serde_json::json;

use super::{
    Import, Importer,
    launcher::Project,
    mcp::Trial,
    settings::{self, Scope},
};
use crate::{clients::Client, clip, document};

/// Where the server finds its bundle, unpacked.
const FOLDER: &str = "${RYE_PACKAGES}/archive";

pub(super) fn is_bundle(path: &std::path::Path) -> bool {
    path.extension().is_some_and(|extension| ["mcpb", "dxt"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

pub(super) fn import(archive: &Archive, import: &mut Import, importer: &Importer<'_>) -> Result<()> {
    let invalid = |cause: &str| {
        Error::new(Code::InvalidItem, format!("The bundle {cause}."), "Check that it is an MCPB file for this system.")
    };
    let text = archive.text("manifest.json")?.ok_or_else(|| invalid("has no manifest.json"))?;
    let manifest =
        document::parse(&text, "json").map_err(|cause| invalid(&format!("has a manifest that is {cause}")))?;
    let platform = match std::env::consts::OS {
        "macos" => "darwin",
        "windows" => "win32",
        other => other,
    };
    if let Some(platforms) =
        manifest["compatibility"]["platforms"].as_array().filter(|all| all.iter().all(|other| other != platform))
    {
        return Err(invalid(&format!("is only for {}", clip(&json!(platforms).to_string(), 100))));
    }
    importer.choose_name(import, &[manifest["name"].as_str().unwrap_or_default()]);
    import.description = manifest["description"].as_str().unwrap_or_default().into();

    let (declared, mut packages) = (&manifest["server"], Packages::default());
    let mut entry = declared["mcp_config"].as_object().cloned().unwrap_or_default();
    let overrides = entry.remove("platform_overrides").unwrap_or_default();
    entry.extend(overrides[platform].as_object().cloned().unwrap_or_default());
    if declared["type"] == "uv" {
        entry.insert("command".into(), "uv".into());
        entry.entry("args").or_insert(json!(["run", declared["entry_point"]]));
    }
    let base = importer.base();
    let mut scope = Scope::new(Client::any(), &base);
    (scope.plugin, scope.inputs) = (FOLDER.into(), manifest["user_config"].clone());
    let mut server = settings::server(&entry.into(), &mut scope, import, importer)?;
    if server.command.first().ok_or_else(|| invalid("names no command"))? == "uv" {
        let project = archive
            .text("pyproject.toml")?
            .as_deref()
            .and_then(Project::of)
            .ok_or_else(|| invalid("has no pyproject.toml that lists its dependencies"))?;
        let is_option = |word: &&String| {
            ["uv", "run", "python", FOLDER].contains(&word.as_str()) || (word.starts_with("--") && *word != "--module")
        };
        let words = Vec::from_iter(server.command.iter().skip_while(is_option).cloned());
        let start = words.first().and_then(|first| project.program(first));
        server.command = ["python".into()]
            .into_iter()
            .chain(start.clone().into_iter().flatten())
            .chain(words.into_iter().skip(usize::from(start.is_some())))
            .collect();
        server.env.entry("PYTHONPATH".into()).or_insert(Project::search_path(FOLDER));
        packages = project.packages(&[]);
    }
    if server.command[0] == "python" && packages.pypi.is_empty() && which::which("python").is_err() {
        server.command[0].push('3');
    }
    // A word that names a file of the bundle must not be taken for one of this folder.
    for word in &mut server.command {
        if !word.is_empty() && word.contains(['/', '.']) && archive.has(word.trim_start_matches("./")) {
            *word = format!("{FOLDER}/{word}");
        }
    }
    if !["npx", "uvx"].contains(&server.command[0].as_str()) {
        (packages.archive, server.cwd) = (Some(archive.digest()), Some(FOLDER.into()));
        server.packages = Some(packages);
        importer.may_run.then(|| archive.keep(importer.call.library())).transpose()?;
    }
    Trial::defer(server, &base, false, import, importer)
}
