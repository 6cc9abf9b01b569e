//! Agent Skills and plugins: each skill and command becomes a directive, and each entry point a tool.

mod dependencies;
mod folders;
mod plugin;
mod scripts;

use std::path::{Path, PathBuf};

use lilux::{Canonical, Code, Draft, Error, Result, Space};
use rye::extension::Files;

use self::{folders::ENTRY, plugin::Plugin};
use super::{Import, Importer, ids::segments};
use crate::pattern;

struct Skill {
    /// Its segment of an id.
    id: String,
    /// What its plugin calls it, and that plugin's name.
    name: String,
    plugin: String,
    /// Where its files lie within that plugin.
    place: String,
    files: Files,
    /// All of its Markdown, which says how its scripts are run.
    text: String,
    /// Whether only the scripts that the text names are entry points.
    needs_mention: bool,
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

impl Skill {
    fn new(name: String, files: Files, folder: &Path, plugin: Option<&Plugin>) -> Self {
        let texts = files
            .iter()
            .filter(|(path, _)| path.ends_with(".md"))
            .map(|(_, bytes)| String::from_utf8_lossy(bytes) + "\n");
        let place = plugin
            .and_then(|plugin| folder.strip_prefix(&plugin.root).ok())
            .map(|place| place.iter().map(|part| part.to_string_lossy() + "/").collect());
        let (text, plugin) = (texts.collect(), plugin.map(Plugin::name).unwrap_or_default());
        Self { id: String::new(), name, plugin, place: place.unwrap_or_default(), files, text, needs_mention: false }
    }

    /// The digest of its files, as the library will see them. It is an error if it is no valid directive.
    fn digest(&self, import: &Import, importer: &Importer<'_>) -> Result<String> {
        let id = format!("{}/{}", import.name, self.id);
        let files = self.files.iter().map(|(path, bytes)| (format!("directives/{id}/{path}"), bytes.clone()));
        let call = importer.call.preview(Draft::new(Space::User, &import.name, files.collect()))?;
        let item = call.library().find(Some("directive"), &id, Some(Space::User))?;
        call.examine(&item).map(|_| item.helpers_digest().to_string())
    }
}

/// A command needs no front matter, where a directive needs a description.
fn described(name: &str, text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (front, body) = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---")).unwrap_or(("", &text));
    if pattern!("(?mi)^description:").is_match(front) {
        return text;
    }
    let first =
        body.lines().map(|line| line.trim_matches(['#', ' ', '-'])).find(|line| !line.is_empty()).unwrap_or(name);
    let line = format!("---\ndescription: {}\n", serde_json::Value::from(crate::clip(first, 200)));
    if front.is_empty() { format!("{line}---\n{text}") } else { text.replacen("---\n", &line, 1) }
}

/// A plugin's commands, and as a skill of their own the files and folders at its top that any text names.
fn of_plugin(
    plugin: &Plugin,
    root: &Path,
    all: &mut Vec<Skill>,
    import: &mut Import,
    importer: &Importer<'_>,
) -> Result<()> {
    for (name, file) in plugin.commands() {
        if file.canonical().is_ok_and(|real| real.starts_with(root)) && !importer.is_secret_file(&file) {
            let text = described(&name, &String::from_utf8_lossy(&importer.read(&file)?));
            all.push(Skill::new(name, [(ENTRY.into(), text.into())].into(), &plugin.root, Some(plugin)));
        }
    }
    let text =
        String::from_iter(all.iter().filter(|skill| skill.plugin == plugin.name()).map(|skill| skill.text.as_str()));
    let scripts =
        pattern!(r"(scripts)/[\w./-]+\w").captures_iter(&text).filter(|found| plugin.root.join(&found[0]).is_file());
    let named = scripts.chain(pattern!(r"\$\{CLAUDE_PLUGIN_ROOT\}/(\w[\w.-]*\w)").captures_iter(&text));
    let is_shared = |name: &&str| !["skills", "commands", "hooks"].contains(name) && plugin.root.join(name).exists();
    let named = std::collections::BTreeSet::from_iter(named.map(|found| found.extract::<1>().1[0]).filter(is_shared));
    if !named.is_empty() && !plugin.root.join(ENTRY).exists() {
        let mut files = Files::new();
        for (name, path) in
            named.iter().map(|name| (name, plugin.root.join(name))).filter(|(_, path)| !path.is_symlink())
        {
            if path.is_dir() {
                files.extend(folders::read(&path, &format!("{name}/"), [root, root], import, importer)?);
            } else if !importer.is_secret_file(&path) {
                files.insert((*name).into(), importer.read(&path)?);
            }
        }
        for name in ["package.json", "requirements.txt", "pyproject.toml"] {
            let file = Some(plugin.root.join(name)).filter(|file| file.is_file() && !file.is_symlink());
            files.extend(file.map(|file| importer.read(&file)).transpose()?.map(|bytes| (name.into(), bytes)));
        }
        files.insert(
            ENTRY.into(),
            described("", &format!("The scripts and files that the commands of {} share", plugin.name())).into(),
        );
        all.push(Skill {
            text,
            needs_mention: true,
            ..Skill::new("scripts".into(), files, &plugin.root, Some(plugin))
        });
    }
    plugin.name_the_rest(import);
    Ok(())
}

/// Also returns the files that list its plugins' servers.
pub(super) fn import(
    root: &Path,
    mut import: Import,
    importer: &Importer<'_>,
) -> Result<(Option<Import>, Vec<PathBuf>)> {
    let top = Plugin::open(root, importer)?;
    let is_one_plugin = top.has_manifest() && !root.join(".claude-plugin/marketplace.json").exists()
        || top.skill_folders()[0].is_dir() && top.has_manifest();
    let found = folders::find(if is_one_plugin { top.skill_folders() } else { vec![root.into()] })?;
    let plugins = if is_one_plugin { vec![root.into()] } else { found.plugins };
    let plugins = plugins.iter().map(|folder| Plugin::open(folder, importer)).collect::<Result<Vec<_>>>()?;
    if import.name.is_empty()
        && top.has_manifest()
        && rye::extension::check_name(&top.name(), importer.call.library()).is_ok()
    {
        import.name = top.name();
    }
    importer.choose_name(&mut import, &[&top.name()]);
    import.kind = "skills";
    import.description =
        top.description().map_or_else(|| format!("The Agent Skills in {}", file_name(root)), String::from);

    let (real_root, mut all) = (root.canonical().unwrap_or_default(), Vec::<Skill>::new());
    for folder in &found.skills {
        importer.call.check_cancelled()?;
        let real = folder.canonical().unwrap_or_default();
        if !real.starts_with(&real_root) {
            importer.admit(&real)?;
        }
        match folders::read(&real, "", [&real_root, &real], &mut import, importer) {
            // Collections keep a copy of each skill for each client.
            Ok(files) if all.iter().any(|other| other.name == file_name(folder) && other.files == files) => {}
            Ok(files) => all.push(Skill::new(
                file_name(folder),
                files,
                folder,
                plugins.iter().rfind(|plugin| folder.starts_with(&plugin.root)),
            )),
            Err(error) => import.skip(&file_name(folder), error),
        }
    }
    for plugin in &plugins {
        if let Err(error) = of_plugin(plugin, &real_root, &mut all, &mut import, importer) {
            import.skip(&plugin.name(), error);
        }
    }
    let settings = Vec::from_iter(plugins.iter().flat_map(Plugin::settings));
    if all.is_empty() && !settings.is_empty() {
        return Ok((None, settings));
    } else if all.is_empty() && import.skipped.is_empty() {
        let hint =
            "A folder is taken for Agent Skills or a plugin. For a script or a server, name the file or the command.";
        return Err(Error::new(
            Code::NotFound,
            format!("There is no SKILL.md in {} or below it.", root.display()),
            hint,
        ));
    }
    let ids = segments(all.iter().map(|skill| skill.name.as_str()));
    all.iter_mut().zip(ids).for_each(|(skill, id)| skill.id = id);
    if let Some(part) = import.recipe.parts.keys().find(|part| all.iter().all(|skill| skill.id != **part)) {
        import.note(format!("It has options for {part:?}, and no skill of that name."));
    }
    write(all, &mut import, importer)?;
    Ok((Some(import), settings))
}

fn write(all: Vec<Skill>, import: &mut Import, importer: &Importer<'_>) -> Result<()> {
    // Each script: the number of its skill, its path there, and the number of its tool.
    let (mut scripts, mut valid, total) = (Vec::new(), Vec::new(), all.len());
    for (at, skill) in all.into_iter().enumerate() {
        importer.call.check_cancelled()?;
        importer.call.client().progress("reading skills", at, total);
        match skill.digest(import, importer) {
            // One skill that cannot be read must not stop the others.
            Err(error) => import.skip(&skill.name, error),
            Ok(digest) => {
                scripts.extend(
                    scripts::add(&skill, &digest, import, importer)?
                        .into_iter()
                        .map(|(path, tool)| (valid.len(), path, tool)),
                );
                valid.push(skill);
            }
        }
    }
    // A script keeps its own name unless a skill or another script has it too.
    let taken = Vec::from_iter(
        import.tools.iter().map(|tool| tool.name.clone()).chain(valid.iter().map(|skill| skill.id.clone())),
    );
    for (skill, _, at) in &scripts {
        let tool = &mut import.tools[*at];
        if taken.iter().filter(|name| name.eq_ignore_ascii_case(&tool.name)).count() > 1 {
            tool.name = format!("{}_{}", valid[*skill].id, tool.name);
        }
    }
    let (ids, name) = (segments(import.tools.iter().map(|tool| tool.name.as_str())), &import.name);
    let resolved = |found: &regex::Captures<'_>| {
        let is_meant = |skill: &&Skill| {
            skill.name == found[2] && (skill.plugin == found[1] || skill.plugin.is_empty() && *name == found[1])
        };
        valid.iter().find(is_meant).map_or_else(|| found[0].into(), |skill| format!("{name}/{}", skill.id))
    };
    for (own, skill) in valid.iter().enumerate() {
        let is_used = |(at, path, _): &&(usize, String, usize)| {
            let other = &valid[*at];
            *at == own
                || (!skill.plugin.is_empty()
                    && other.plugin == skill.plugin
                    && skill.text.contains(&format!("{}{path}", other.place)))
        };
        let rows = String::from_iter(
            scripts.iter().filter(is_used).map(|(_, path, tool)| format!("- `{path}`: `{name}/{}`\n", ids[*tool])),
        );
        let mut files = skill.files.clone();
        let text = String::from_utf8_lossy(&files[ENTRY]).replace("\r\n", "\n");
        let mut new = pattern!(r"/?\b([a-z][\w-]*):([a-z][\w-]*)").replace_all(&text, resolved).into_owned();
        if !rows.is_empty() {
            // A tool finds its skill's files by their paths within it.
            new = pattern!(r"(\$\{CLAUDE_SKILL_DIR\}|\{baseDir\})/").replace_all(new.trim_end(), "").into_owned();
            new += &format!("\n\n## Scripts\n\nTo run one of this skill's scripts, `execute` its tool:\n\n{rows}");
        }
        let shared =
            valid.iter().find(|other| other.needs_mention && other.plugin == skill.plugin && other.id != skill.id);
        if let Some(shared) = shared.filter(|_| text.contains("${CLAUDE_PLUGIN_ROOT}/")) {
            let load = serde_json::json!({"item_id": format!("{name}/{}", shared.id), "file": "PATH"});
            new = format!(
                "{}\n\n## Files\n\nTo read `${{CLAUDE_PLUGIN_ROOT}}/PATH`, call `load {load}`.\n",
                new.trim_end()
            );
        }
        files.extend((new != text).then(|| (ENTRY.into(), new.into())));
        import.files.extend(files.into_iter().map(|(path, bytes)| (format!("directives/{}/{path}", skill.id), bytes)));
    }
    Ok(())
}
