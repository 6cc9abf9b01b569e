//! A plugin of Claude Code: where its skills, commands and servers are.

use std::path::{Path, PathBuf};

use lilux::{Canonical, Result};
use serde_json::Value;

use super::folders::entries;
use crate::{
    document,
    import::{Import, Importer},
};

const MANIFEST: &str = ".claude-plugin/plugin.json";

/// Its manifest is optional.
pub(super) fn is_plugin(folder: &Path) -> bool {
    let has_commands = || entries(&folder.join("commands")).iter().any(|(name, _)| name.ends_with(".md"));
    folder.join(MANIFEST).is_file() || (has_commands() && !folder.join(super::folders::ENTRY).exists())
}

pub(super) struct Plugin {
    pub(super) root: PathBuf,
    manifest: Value,
}

impl Plugin {
    pub(super) fn open(root: &Path, importer: &Importer<'_>) -> Result<Self> {
        let file = root.join(MANIFEST);
        let text = if file.is_file() { importer.read(&file)? } else { b"{}".into() };
        let manifest = document::parse(&String::from_utf8_lossy(&text), "json");
        Ok(Self {
            root: root.into(),
            manifest: manifest.map_err(|cause| crate::wrong(format!("{} is {cause}.", file.display()), "Mend it."))?,
        })
    }

    pub(super) fn has_manifest(&self) -> bool {
        self.manifest.get("name").is_some()
    }

    pub(super) fn name(&self) -> String {
        self.manifest["name"].as_str().map_or_else(|| super::file_name(&self.root), String::from)
    }

    pub(super) fn description(&self) -> Option<&str> {
        self.manifest["description"].as_str()
    }

    /// The paths within it that a key of its manifest names.
    fn paths(&self, key: &str) -> Vec<PathBuf> {
        let (named, real_root) = (&self.manifest[key], self.root.canonical().unwrap_or_default());
        let all = lilux::json::one_or_many(named).iter().filter_map(Value::as_str);
        let paths = all.map(|path| self.root.join(path).components().collect::<PathBuf>());
        paths.filter(|path| path.canonical().is_ok_and(|real| real.starts_with(&real_root))).collect()
    }

    pub(super) fn skill_folders(&self) -> Vec<PathBuf> {
        let own = self.root.join(super::folders::ENTRY).is_file().then(|| self.root.clone());
        [self.root.join("skills")].into_iter().chain(self.paths("skills")).chain(own).collect()
    }

    /// Each command's name and file. One in a folder is named for that too.
    pub(super) fn commands(&self) -> Vec<(String, PathBuf)> {
        let starts = Some(self.paths("commands"))
            .filter(|named| !named.is_empty())
            .unwrap_or_else(|| vec![self.root.join("commands")]);
        let (mut pending, mut found) =
            (Vec::from_iter(starts.into_iter().rev().map(|path| (path, None::<String>))), Vec::new());
        while let Some((path, above)) = pending.pop() {
            let name = above.as_ref().map(|above| format!("{above}{}-", super::file_name(&path)));
            if path.is_dir() && (above.is_none() || !path.is_symlink()) {
                pending.extend(
                    entries(&path).into_iter().rev().map(|(_, inner)| (inner, Some(name.clone().unwrap_or_default()))),
                );
            } else if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("md")) && !path.ends_with("README.md")
            {
                found.push((above.unwrap_or_default() + &path.file_stem().unwrap_or_default().to_string_lossy(), path));
            }
        }
        found
    }

    /// The files that list its servers.
    pub(super) fn settings(&self) -> Vec<PathBuf> {
        let inline = self.manifest["mcpServers"].is_object().then(|| self.root.join(MANIFEST));
        let mut files =
            Vec::from_iter([self.root.join(".mcp.json")].into_iter().chain(self.paths("mcpServers")).chain(inline));
        files.dedup();
        files.retain(|file| file.is_file());
        files
    }

    pub(super) fn name_the_rest(&self, import: &mut Import) {
        for part in ["agents", "hooks"]
            .into_iter()
            .filter(|part| self.root.join(part).is_dir() || self.manifest.get(part).is_some())
        {
            import.skip(&format!("{}/{part}", self.name()), "only the client can run them");
        }
    }
}
