//! `status` and `show`, as lines for a terminal.

pub(crate) mod log;

use lilux::{Call, Library, Permissions, visible};
use rye::operator::Open;
use rye::overview::{Failure, ItemDetail, Standing};
use rye_pages::Tone;
use smith::operator::{ExtensionDetail, Health, Member, WantedSecret};

use crate::{
    grants,
    screen::{bold, cut, hanging, one_line, quoted, table, toned},
    status::Status,
    wording::{self, count, when},
};

/// These keep `status` to one screen.
const QUESTIONS: usize = 3;
const PROBLEMS: usize = 4;
/// Without `--all`, an extension shows this many items, and an item this many lines.
pub(crate) const MEMBERS: usize = 20;
const LINES: usize = 30;

fn state((tone, words): (Tone, &str)) -> String {
    toned(tone, words)
}

/// A command is never wrapped, so that it can be pasted.
fn next_step(command: &str) -> String {
    format!("    {} {}", toned(Tone::Plain, "→"), one_line(command))
}

pub(crate) fn status(status: &Status, library: &Library) -> Vec<String> {
    let Status { waiting, problems, spaces, extensions, .. } = status;
    let parts = [(waiting.len(), "question", "waiting for you"), (problems.len(), "problem", "to mend")];
    let parts = Vec::from_iter(
        parts
            .iter()
            .filter(|(number, ..)| *number > 0)
            .map(|(number, noun, what)| format!("{} {what}", count(*number, noun))),
    );
    let mut lines = match status.ok {
        true => vec![toned(Tone::Good, "Nothing is wrong, and nothing waits for you.")],
        false => hanging("", &format!("{}.", parts.join(", and "))).iter().map(|line| bold(line)).collect(),
    };
    lines.extend((!status.ok).then(String::new));
    for open in waiting.iter().take(QUESTIONS) {
        lines.extend(hanging(&toned(Tone::Warn, "  ? "), &one_line(&open.question)));
        lines.push(next_step(&open.command));
    }
    for problem in problems.iter().take(PROBLEMS) {
        lines.extend(hanging(&toned(Tone::Bad, "  ! "), &one_line(&problem.problem)));
        lines.push(next_step(&problem.command));
    }
    let more = waiting.len().saturating_sub(QUESTIONS) + problems.len().saturating_sub(PROBLEMS);
    lines.extend((more > 0).then(|| format!("  … and {more} more, which --json lists.")));
    lines.push(String::new());
    for contents in spaces {
        let items = Vec::from_iter(contents.items.iter().map(|(kind, number)| count(*number, kind)));
        let items = if items.is_empty() { "no items".into() } else { items.join(", ") };
        let checked =
            (!contents.is_fresh).then(|| format!(", checked at {}", wording::local_time(&contents.checked, "%H:%M")));
        let label = if contents.space == lilux::Space::User { "User space" } else { "Project" };
        lines.extend(fact(
            label,
            &one_line(&format!("{}: {items}{}", contents.path.display(), checked.unwrap_or_default())),
        ));
    }
    let names = Vec::from_iter(
        extensions.iter().map(|extension| toned(wording::health(extension.health).0, &one_line(&extension.name))),
    );
    lines.push(cut(&format!(
        "{}{}",
        label("Extensions"),
        if names.is_empty() { "none".into() } else { names.join(", ") }
    )));
    lines.extend(
        (!status.disabled.is_empty()).then(|| cut(&(label("Turned off") + &one_line(&status.disabled.join(", "))))),
    );
    lines.push(
        label("Console")
            + &if status.console_is_open { "open".into() } else { one_line(&library.spell_command(&["console"])) },
    );
    lines
}

fn label(name: &str) -> String {
    toned(Tone::Plain, &format!("{name:12}"))
}

/// Nothing if there is no value.
fn fact(name: &str, value: &str) -> Vec<String> {
    if value.is_empty() { Vec::new() } else { hanging(&label(name), value) }
}

fn abilities(all: &[String], has_grants: bool) -> Vec<String> {
    let otherwise =
        format!("do nothing beyond the confined default{}", if has_grants { " and its grants" } else { "" });
    let all = all.iter().map(|ability| one_line(ability)).collect::<Vec<_>>().join("\n");
    fact("May", if all.is_empty() { &otherwise } else { &all })
}

fn granted(id: &str, permissions: &Permissions) -> Vec<String> {
    grants::parts(permissions)
        .into_iter()
        .map(|(option, value)| one_line(&format!("{id} --{option} {value}")))
        .collect()
}

fn section(title: &str, lines: Vec<String>) -> Vec<String> {
    [vec![String::new()], hanging("", title).iter().map(|line| bold(line)).collect(), lines].concat()
}

fn last_error(failure: Option<&Failure>) -> Vec<String> {
    let Some(Failure { id, time, error, hint, is_mended, .. }) = failure else { return Vec::new() };
    let since = if *is_mended { ", and it has run well since" } else { "" };
    let hint = Some(hint).filter(|_| !is_mended).map(|hint| hanging("  The model was told: ", &one_line(hint)));
    section(
        &one_line(&format!("Last error: {id}, at {}{since}", when(time))),
        [quoted(error), hint.unwrap_or_default()].concat(),
    )
}

pub(crate) fn item(item: &ItemDetail, is_whole: bool, call: &Call) -> Vec<String> {
    let library = call.library();
    let version = item.version.as_ref().map(|version| format!(" {}", one_line(version))).unwrap_or_default();
    let kind = item.kind.replace("knowledge", "knowledge entry");
    let mut lines =
        hanging("", &format!("{}{version}, a {kind} in the {} space", bold(&one_line(&item.id)), item.source));
    lines.extend(hanging("", &one_line(item.description.trim())).into_iter().chain([String::new()]));
    lines.extend(fact("File", &one_line(&item.path.to_string_lossy())));
    lines.extend(fact("Beside it", &one_line(&lilux::shorten(&item.files.join(", "), 400))));
    lines.extend(fact("Extension", item.extension.as_deref().unwrap_or_default()));
    lines.extend(fact("Inputs", &one_line(&item.input_schema.as_ref().map(lilux::schema_summary).unwrap_or_default())));
    lines.extend(fact("Signature", &state(wording::signature(item.signature))));
    lines.extend(item.approval.into_iter().flat_map(|standing| fact("Approval", &state(wording::standing(standing)))));
    lines.extend(
        (item.approval == Some(Standing::Needed)).then(|| next_step(&library.spell_command(&["approve", &item.id]))),
    );
    let is_its =
        |open: &Open| open.kind == "held_changes" && open.id == item.id && open.project.as_deref() == library.project();
    if let Some(held) = rye::operator::open_questions(call).into_iter().flatten().find(is_its) {
        lines.extend(fact("Waiting", &one_line(&held.question)).into_iter().chain([next_step(&held.command)]));
    }
    lines.extend(item.rule.iter().flat_map(|rule| fact("Rule", &one_line(&wording::rule(rule)))));
    lines.extend(
        (item.kind != "knowledge").then(|| abilities(&item.abilities, !item.grants.is_empty())).into_iter().flatten(),
    );
    lines.extend(fact("Granted", &granted(&item.id, &item.grants).join("\n")));
    if let Some(fault) = &item.fault {
        let remedy =
            Vec::from_iter(visible(&wording::hint(&fault.hint, library)).lines().map(|line| format!("  {line}")));
        lines.extend(section("It cannot run", [quoted(&fault.error), remedy].concat()));
    }
    lines.extend(last_error(item.last_error.as_ref()));
    let (mut text, room) = (quoted(&item.content), if is_whole { usize::MAX } else { LINES });
    let more =
        (text.len() > room).then(|| format!("  … and {} more, which --all shows.", count(text.len() - room, "line")));
    text.truncate(room);
    lines.extend(section("Its text", text).into_iter().chain(more));
    lines
}

pub(crate) fn extension(detail: &ExtensionDetail, library: &Library) -> Vec<String> {
    let ExtensionDetail { listing, permissions, grants, stderr, members, has_more } = detail;
    let name = listing.name.as_str();
    let mut lines = hanging(
        "",
        &format!("{} {}, an extension in the {} space", bold(name), one_line(&listing.version), listing.space),
    );
    lines.extend(hanging("", &one_line(listing.description.trim())).into_iter().chain([String::new()]));
    lines.extend(fact("Health", &state(wording::health(listing.health))));
    let remedy = [(Health::ChangedUpstream, "update"), (Health::NotApproved, "approve")]
        .into_iter()
        .find(|(health, _)| *health == listing.health);
    lines.extend(remedy.map(|(_, command)| next_step(&library.spell_command(&[command, name]))));
    lines.extend(fact("Source", &one_line(listing.source.as_deref().unwrap_or("the Lab"))));
    let edited = (listing.edited > 0).then(|| format!(", but for {} edited since", count(listing.edited, "item")));
    lines.extend(fact("Approved", &format!("{}{}", wording::level(listing.approval), edited.unwrap_or_default())));
    lines.extend(
        permissions.iter().flat_map(|all| abilities(&rye::dialog::abilities(all, library), !grants.is_empty())),
    );
    lines.extend(fact(
        "Granted",
        &Vec::from_iter(grants.iter().flat_map(|grant| granted(&grant.id, &grant.permissions))).join("\n"),
    ));
    let secret = |secret: &WantedSecret| format!("{} ({})", secret.name, state(wording::secret(secret)));
    lines.extend(fact("Secrets", &Vec::from_iter(listing.secrets.iter().map(secret)).join(", ")));
    lines.extend(last_error(listing.last_error.as_ref()));
    if let Some(log) = stderr {
        let all = quoted(&log.text);

        lines.extend(section(
            &format!("Its server's latest stderr, at {}", when(&log.time)),
            all[all.len().saturating_sub(LINES)..].into(),
        ));
    }
    let row = |Member { id, kind, description, effects, rule }: &Member| {
        let does = match effects {
            Some(lilux::Effects::Read) => "reads",
            _ if kind == "tool" => "may write",
            _ => kind,
        };
        let rule = rule.as_ref().map(|rule| format!("({}) ", wording::rule(rule))).unwrap_or_default();
        [id, does, &format!("{rule}{}", description.lines().next().unwrap_or_default())].map(one_line)
    };
    lines.push(String::new());
    lines.extend(table(["ITEM", "DOES", "DESCRIPTION"], members.iter().map(row)));
    lines.extend(has_more.then(|| "… and more, which --all shows.".into()));
    lines
}
