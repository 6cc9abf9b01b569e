//! Agent Skills: each becomes a directive with its files, and each of its scripts a tool.

use std::path::{Path, PathBuf};

use lilux::{Code, Error, Result};
use rye::extension::{Files, check_path};

use super::{
    Import, Importer,
    script::{self, Language, Script},
    tool::segments,
};

const MAX_DEPTH: usize = 4;
const MAX_FOLDERS: usize = 20_000;
/// The limits of one folder item.
const MAX_FILES: usize = 1900;
const MAX_BYTES: usize = 30 << 20;
const LITTER: [&str; 3] = ["node_modules", "__pycache__", "venv"];

/// In order, without what is hidden or installed.
fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_FOLDERS);
    let named = all.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
    let mut entries: Vec<_> =
        named.filter(|(name, _)| !name.starts_with('.') && !LITTER.contains(&name.as_str())).collect();
    entries.sort();
    entries
}

fn is_entry(name: &str) -> bool {
    name.eq_ignore_ascii_case("SKILL.md")
}

fn skills(root: &Path) -> Result<Vec<PathBuf>> {
    let known =
        [".claude/skills", ".agents/skills"].map(|place| root.join(place)).into_iter().filter(|folder| folder.is_dir());
    let (mut pending, mut found): (Vec<_>, _) =
        (known.chain([root.into()]).map(|folder| (folder, 0)).collect(), Vec::new());
    for _ in 0..MAX_FOLDERS {
        let Some((folder, depth)) = pending.pop() else { return Ok(found) };
        let entries = entries(&folder);
        if entries.iter().any(|(name, _)| is_entry(name)) {
            found.push(folder);
        } else if depth < MAX_DEPTH {
            pending
                .extend(entries.into_iter().rev().filter(|(_, path)| path.is_dir()).map(|(_, path)| (path, depth + 1)));
        }
    }
    let message = format!("{} has more than {MAX_FOLDERS} folders.", root.display());
    Err(Error::new(Code::TooLarge, message, "Name the folder that holds the skills."))
}

fn read(skill: &Path, import: &mut Import, importer: &Importer<'_>) -> Result<Files> {
    let (mut files, mut pending, mut bytes) = (Files::new(), vec![(skill.to_owned(), String::new())], 0);
    while let Some((folder, prefix)) = pending.pop() {
        for (name, path) in entries(&folder) {
            let own = if prefix.is_empty() && is_entry(&name) { "SKILL.md".into() } else { format!("{prefix}{name}") };
            let is_inside = path.canonicalize().is_ok_and(|real| real.starts_with(skill) && !real.is_dir());
            if check_path(&format!("tools/skill/src/{own}")).is_err() || (path.is_symlink() && !is_inside) {
                import.skip(
                    &path.to_string_lossy(),
                    "it is a link that leaves the skill, or has a name that not every system allows",
                );
            } else if importer.is_secret_file(&path) {
                import.skip(&path.to_string_lossy(), "it may hold secrets");
            } else if path.is_dir() {
                pending.push((path, format!("{own}/")));
            } else {
                let content = importer.read(&path)?;
                bytes += content.len();
                files.insert(own, content);
            }
            if files.len() + pending.len() > MAX_FILES || bytes > MAX_BYTES {
                let message = format!("It has more than {MAX_FILES} files or {} MiB.", MAX_BYTES >> 20);
                return Err(Error::new(Code::TooLarge, message, "Take bulky data out of the skill."));
            }
        }
    }
    Ok(files)
}

pub(super) fn import(root: &Path, mut import: Import, importer: &Importer<'_>) -> Result<Import> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    importer.choose_name(&mut import, &[&name(root)]);
    (import.kind, import.description) = ("skills", format!("The Agent Skills in {}", name(root)));
    let found = skills(root)?;
    if found.is_empty() {
        let hint = "A folder is taken for Agent Skills. For a script or a server, name the file or the command.";
        return Err(Error::new(
            Code::NotFound,
            format!("There is no SKILL.md in {} or below it.", root.display()),
            hint,
        ));
    }
    let (names, real_root) =
        (Vec::from_iter(found.iter().map(|skill| name(skill))), root.canonicalize().unwrap_or_default());
    // Each skill's id, and the path of each of its scripts with the number of its first tool.
    let (mut scripts, mut directives) = (Vec::new(), Vec::new());
    for (skill, id) in found.iter().zip(segments(names.iter().map(String::as_str))) {
        importer.call.check_cancelled()?;
        let real = skill.canonicalize().unwrap_or_default();
        if !real.starts_with(&real_root) {
            importer.admit(&real)?;
        }
        let files = match read(&real, &mut import, importer).and_then(|files| check(&id, files, &import, importer)) {
            Ok(files) => files,
            Err(error) => {
                import.skip(&name(skill), error);
                continue;
            }
        };
        for (path, text) in files.iter().filter_map(|(path, bytes)| Some((path, std::str::from_utf8(bytes).ok()?))) {
            let is_script = (path.starts_with("scripts/") || !path.contains('/')) && !path.ends_with("__init__.py");
            let Some(language) = Language::of(path.as_ref(), text).filter(|_| is_script) else { continue };
            let mut script = Script::new(language, path.as_ref(), text, false);
            script.skill = Some((&id, &files));
            let first = import.tools.len();
            match script::tools(&script, &mut import, importer) {
                Err(error) if error.code() == Code::NeedsApproval => return Err(error),
                Err(error) => import.skip(&format!("{id}/{path}"), error),
                Ok(()) => scripts.extend((first..import.tools.len()).map(|tool| (id.clone(), path.clone(), tool))),
            }
        }
        directives.push((id, files));
    }
    // A script keeps its own name unless a skill or another script has it too.
    let taken: Vec<_> =
        import.tools.iter().map(|tool| tool.name.clone()).chain(directives.iter().map(|(id, _)| id.clone())).collect();
    for (skill, _, at) in &scripts {
        let tool = &mut import.tools[*at];
        if taken.iter().filter(|name| name.eq_ignore_ascii_case(&tool.name)).count() > 1 {
            tool.name = format!("{skill}_{}", tool.name);
        }
    }
    let ids = segments(import.tools.iter().map(|tool| tool.name.as_str()));
    for (id, mut files) in directives {
        let row = |(_, path, at): &(String, String, usize)| format!("- `{path}`: `{}/{}`\n", import.name, ids[*at]);
        let rows: String = scripts.iter().filter(|(skill, ..)| *skill == id).map(row).collect();
        if let Some(text) = files.get_mut("SKILL.md").filter(|_| !rows.is_empty()) {
            let more = format!("\n\n## Scripts\n\nTo run one of this skill's scripts, `execute` its tool:\n\n{rows}");
            *text = (String::from_utf8_lossy(text).replace("\r\n", "\n").trim_end().to_owned() + &more).into_bytes();
        }
        import.files.extend(files.into_iter().map(|(path, bytes)| (format!("directives/{id}/{path}"), bytes)));
    }
    Ok(import)
}

/// One skill that cannot be read must not stop the others.
fn check(id: &str, files: Files, import: &Import, importer: &Importer<'_>) -> Result<Files> {
    let entry =
        [(format!("directives/{}/{id}/SKILL.md", import.name), files.get("SKILL.md").cloned().unwrap_or_default())];
    let call = importer.call.preview(lilux::Draft::new(lilux::Space::User, &import.name, entry.into()))?;
    let item = call.library().find(Some("directive"), &format!("{}/{id}", import.name), Some(lilux::Space::User))?;
    call.examine(&item).map(|_| files)
}
