//! The results of the operator's functions, in the words that the command line and the console share.

use lilux::{Answer, Library, Rule, Signature, visible};
use rye::{
    operator::{Decision, Target, TrustedKey},
    overview::{Entry, Standing},
};
use rye_pages::Tone;
use smith::operator::{Added, Health, Listing, Matches, Published, Removed, Report, WantedSecret};

use crate::screen::{one_line as printable, table};

/// A number with its noun, as in "1 tool" and "2 tools".
pub(crate) fn count(number: usize, noun: &str) -> String {
    let plural = if noun == "knowledge" { " entries" } else { "s" };
    match number {
        1 if noun == "knowledge" => "1 knowledge entry".into(),
        1 => format!("1 {noun}"),
        _ => format!("{number} {noun}{plural}"),
    }
}

pub(crate) fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

pub(crate) fn duration(milliseconds: u64) -> String {
    match milliseconds {
        ..1000 => format!("{milliseconds} ms"),
        1000..120_000 => format!("{:.1} s", milliseconds as f64 / 1e3),
        _ => format!("{} min", milliseconds / 60_000),
    }
}

pub(crate) fn dollars(nanodollars: u64) -> String {
    format!("${:.*}", if (1..100_000_000).contains(&nanodollars) { 4 } else { 2 }, nanodollars as f64 / 1e9)
}

/// A time of RFC 3339 in this machine's zone, as `pattern` has it.
pub(crate) fn local_time(time: &str, pattern: &str) -> String {
    let local =
        |time: jiff::Timestamp| time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(pattern).to_string();
    time.parse().map(local).unwrap_or_default()
}

pub(crate) fn when(time: &str) -> String {
    local_time(time, "%Y-%m-%d %H:%M:%S")
}

pub(crate) fn signature(signature: Signature) -> (Tone, &'static str) {
    match signature {
        Signature::Valid => (Tone::Good, "signed"),
        Signature::Bundled => (Tone::Plain, "bundled"),
        Signature::Unsigned => (Tone::Warn, "not signed"),
        Signature::Legacy => (Tone::Warn, "signed in an earlier format"),
        Signature::Modified => (Tone::Bad, "edited since it was signed"),
        Signature::Untrusted => (Tone::Bad, "signed by an unknown key"),
    }
}

pub(crate) fn standing(standing: Standing) -> (Tone, &'static str) {
    match standing {
        Standing::Needed => (Tone::Warn, "not approved"),
        Standing::AsksEachTime => (Tone::Plain, "asks at each call"),
        Standing::NotNeeded => (Tone::Plain, "needs no approval"),
        Standing::Granted => (Tone::Good, "approved"),
    }
}

pub(crate) fn health(health: Health) -> (Tone, &'static str) {
    match health {
        Health::ChangedUpstream => (Tone::Warn, "changed upstream"),
        Health::NotApproved => (Tone::Warn, "not approved"),
        Health::MissingSecret => (Tone::Bad, "lacks a secret"),
        Health::Failing => (Tone::Bad, "last call failed"),
        Health::Ok => (Tone::Good, "ok"),
    }
}

pub(crate) fn secret(secret: &WantedSecret) -> (Tone, &'static str) {
    match (secret.is_set, secret.is_own, secret.is_required) {
        (true, true, _) => (Tone::Good, "set"),
        (true, false, _) => (Tone::Good, "set for all"),
        (false, _, true) => (Tone::Bad, "not set"),
        (false, _, false) => (Tone::Plain, "optional, not set"),
    }
}

pub(crate) fn level(approval: Option<Answer>) -> &'static str {
    match approval {
        Some(Answer::ReadOnly) => "the tools that only read; the others ask at each call",
        Some(_) => "all of it",
        None => "not here",
    }
}

pub(crate) fn rule(rule: &Rule) -> String {
    match rule {
        Rule::Disabled => "turned off".into(),
        Rule::Deny(pattern) => format!("never runs: tools.deny has {pattern:?}"),
        Rule::Ask(pattern) => format!("always asks: tools.ask has {pattern:?}"),
    }
}

pub(crate) fn outcome(entry: &Entry) -> (Tone, String) {
    let tone = match &*entry.outcome {
        "" => return (Tone::Plain, "not finished".into()),
        _ if entry.is_failure() || entry.action == "gap" => Tone::Bad,
        "needs_approval" | "declined" | "revoked" => Tone::Warn,
        _ => Tone::Good,
    };
    (tone, entry.outcome.replace('_', " "))
}

pub(crate) fn enabled(ids: &[String], is_enabled: bool) -> String {
    let (what, them) = if let [id] = ids { (format!("{id:?}"), "it") } else { (count(ids.len(), "item"), "them") };
    format!(
        "Turned {what} {}.",
        if is_enabled { "on".into() } else { format!("off. No client finds {them} or runs {them}") }
    )
}

/// A hint for a person: each call of one of the five tools becomes a command.
pub(crate) fn hint(hint: &str, library: &Library) -> String {
    let hint = &to_person(hint);
    let start = |tool: &'static str| Some((hint.find(&format!("{tool} {{\""))?, tool));
    let Some((at, tool)) = ["search", "load", "execute", "sign", "help"].into_iter().filter_map(start).min() else {
        return hint.into();
    };
    let rest = &hint[at + tool.len() + 1..];
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<lilux::Object>();
    let Some(Ok(_)) = values.next() else { return hint.into() };
    let (arguments, after) = rest.split_at(values.byte_offset());
    // A full stop would be pasted with the command.
    let after = after.trim_start_matches(['.', ',', ' ']);
    let line_end = if after.is_empty() || after.starts_with('\n') { "" } else { "\n" };
    format!(
        "{}{}{line_end}{}",
        &hint[..at],
        library.spell_command(&["call", tool, arguments]),
        self::hint(after, library)
    )
}

fn to_person(hint: &str) -> String {
    hint.replace("Ask the person to ", "Please ").replace("ask the person to ", "")
}

pub(crate) fn decision(decision: Decision) -> Vec<String> {
    match decision {
        Decision::Approved(target @ Target::Changes(_)) => vec![format!("Applied {target}.")],
        Decision::Approved(target) => vec![format!("Approved {target}.")],
        Decision::Waiting(_) => vec!["The question waits for your answer.".into()],
        Decision::NotNeeded(target) => {
            vec![format!("{target} asks for nothing beyond the confined default, so it needs no approval.")]
        }
        Decision::Failed(error) => vec![error.to_string()],
        Decision::NothingWaiting(elsewhere) => {
            let others = elsewhere.iter().map(|project| format!("Something is waiting under --project {project:?}."));
            ["Nothing is waiting in this project.".into()].into_iter().chain(others).collect()
        }
    }
}

pub(crate) fn revoked(target: &Target) -> String {
    format!("{} {target}.", if matches!(target, Target::Changes(_)) { "Discarded" } else { "Revoked" })
}

pub(crate) fn keys(own_key: String, trusted: &[TrustedKey]) -> Vec<String> {
    let trusted = trusted.iter().map(|TrustedKey { key, file }| format!("Trusted: {key} in {}", file.display()));
    ["Your public key, for others to pass to `rye-lilux trust`:".into(), own_key].into_iter().chain(trusted).collect()
}

pub(crate) fn trusted(TrustedKey { key, file }: &TrustedKey) -> Vec<String> {
    vec![format!("Trusted {key}. To withdraw that, delete {}.", file.display())]
}

pub(crate) fn report(report: Report<'_>, library: &Library) -> Vec<String> {
    vec![match report {
        Report::Skipped { name, reason } => format!("Skipped {name:?}: {}", printable(&to_person(reason))),
        Report::Failed(name, error) => {
            visible(&format!("{name}: {error}\n  hint: {}", hint(error.hint(), library))).into()
        }
        Report::Shared { name, extension } => {
            format!("{name:?} is the server that the library has as {}.", extension.name())
        }
        Report::NothingToUpdate => "No extension here was made from a source.".into(),
        Report::UpToDate(extension) => format!("{} {} is up to date.", extension.name(), extension.version()),
        Report::Installed(installed) => return added(installed, library),
    }]
}

fn added(
    Added { extension, is_update, commands, notes, is_in_batch, missing_secrets }: Added<'_>,
    library: &Library,
) -> Vec<String> {
    let (name, version, space) = (extension.name(), printable(extension.version()), extension.space());
    let (verb, count) = (if is_update { "Updated" } else { "Added" }, extension.items().count());
    let ids = || extension.items().filter_map(|label| label.split_once(':'));
    let is_servers_own = |id: &str| id.rsplit('/').next() == Some(lilux::chain::SERVER_TOOL);
    let is_server = ids().any(|(_, id)| id.ends_with("/about") || is_servers_own(id));
    let tool = ids().find(|(kind, id)| is_server && *kind == "tool" && !is_servers_own(id));
    let example = tool.or_else(|| ids().next()).map_or("", |(_, id)| id);
    let mut lines = vec![format!("{verb} {name} {version} in the {space} space: {count} item(s), such as {example}.")];
    lines.extend(commands.iter().map(|command| format!("For its services, run: {command}")));
    // The question about a batch has said once that its servers have no network.
    lines.extend(
        notes
            .iter()
            .filter(|note| !is_in_batch || !note.starts_with("The server has no network"))
            .map(|note| format!("Note: {}", printable(note))),
    );
    lines.extend(missing_secrets.iter().map(|secret| {
        format!("The secret {secret} is not set. To store it: {}", library.spell_command(&["secret", "set", secret]))
    }));
    lines
}

pub(crate) fn extensions(all: &[Listing]) -> Vec<String> {
    if all.is_empty() {
        return vec!["No extension is installed. `add` makes one from a script, a server or an API.".into()];
    }
    let row = |Listing { name, version, space, items, source, approval, health, edited, .. }: &Listing| {
        let level = match approval {
            _ if *health == Health::ChangedUpstream => "changed upstream",
            Some(Answer::ReadOnly) => "read-only",
            Some(_) => "all",
            None => "none",
        };
        let approval = if *edited > 0 { format!("{level} but {edited} edited") } else { level.into() };
        [name, version, &space.to_string(), &items.to_string(), &approval, source.as_deref().unwrap_or("the Lab")]
            .map(printable)
    };
    table(["NAME", "VERSION", "SPACE", "ITEMS", "APPROVED", "SOURCE"], all.iter().map(row))
}

pub(crate) fn matches(Matches { servers, more }: &Matches, library: &Library) -> Vec<String> {
    let Some(first) = servers.first() else {
        return vec!["The MCP Registry has no such server. It searches names, so try one short word.".into()];
    };
    let row = |Published { name, version, description, kinds, deprecated }: &Published| {
        let about = format!("{}{description}", if *deprecated { "(deprecated) " } else { "" });
        [name, version, &kinds.join(","), &about].map(|cell| printable(cell))
    };
    let mut lines = table(["NAME", "VERSION", "AS", "DESCRIPTION"], servers.iter().map(row));
    lines.extend(more.then(|| "There are more. Add a word, or raise --limit.".into()));
    lines.push(format!("To add one: {}", library.spell_command(&["add", &printable(&first.name)])));
    lines
}

pub(crate) fn removed(name: &str, Removed { space, archive, commands, server_data }: Removed) -> Vec<String> {
    let mut lines =
        vec![format!("Removed {name} from the {space} space. A copy of its files is in {}.", archive.display())];
    lines.extend(commands.iter().map(|command| format!("To stop its services, run: {command}")));
    lines.extend(server_data.map(|folder| format!("Its server's data stays in {}.", folder.display())));
    lines
}
