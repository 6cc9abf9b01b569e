//! `rye-lilux log`.

use std::time::Duration;

use clap::Args;
use console::{Alignment, pad_str};
use lilux::{Call, Result};
use rye::overview::{Entry, Filter, log};
use rye_pages::Tone;

use crate::{
    screen::{self, cut, one_line, toned},
    wording,
};

const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(crate) struct Options {
    /// Only the entries whose id has this in it, and those within them; * matches anything
    id: Option<String>,
    /// Go on, and print each new entry
    #[arg(long, short)]
    follow: bool,
    /// The most entries to show of those that are there
    #[arg(long, short = 'n', default_value_t = 50, value_name = "COUNT")]
    limit: usize,
    /// Only calls that failed or were refused
    #[arg(long)]
    failed: bool,
    /// Only the entries of a client whose name has this in it
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Those of other projects too
    #[arg(long)]
    all_projects: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

/// The columns have fixed widths, since later lines are not known yet.
fn line(entry: &Entry, with_project: bool) -> String {
    let column = |text: &str, width| pad_str(&one_line(text), width, Alignment::Left, None).into_owned();
    let ((tone, outcome), is_call) = (wording::outcome(entry), ["execute", "step"].contains(&&*entry.action));
    let more = [
        entry.duration_ms.filter(|_| is_call).map(wording::duration),
        entry.tokens.map(|tokens| format!("{tokens} tokens")),
        entry.nanodollars.map(wording::dollars),
        entry.missing.map(|missing| format!("{missing} missing")),
        entry.within.last().map(|caller| format!("in {}", caller.id)),
        Some(entry.who.clone()).filter(|who| !who.is_empty()),
        entry.project.as_ref().filter(|_| with_project).map(|project| project.display().to_string()),
    ];
    let more = one_line(&Vec::from_iter(more.into_iter().flatten()).join(", "));
    let what = if entry.action == "execute" {
        entry.id.clone()
    } else {
        format!("{} {}", entry.action.replace('_', " "), entry.id)
    };
    let time = wording::local_time(&entry.time, "%m-%d %H:%M:%S");
    cut(&format!(
        "{}  {}  {}  {}",
        toned(Tone::Plain, &column(&time, 14)),
        toned(tone, &column(&outcome, 14)),
        column(&what, 24),
        toned(Tone::Plain, &more)
    ))
}

pub(crate) fn run(options: &Options, call: &Call) -> Result<()> {
    let (library, mut filter) = (call.library(), Filter::of_id(options.id.as_deref().unwrap_or_default()));
    filter.project = library.project().filter(|_| !options.all_projects).map(Into::into);
    (filter.client, filter.failed) = (options.client.clone().unwrap_or_default(), options.failed);
    let (mut entries, mut newest) = log(&filter, 0, options.limit, library)?;
    if entries.is_empty() && !options.json && !options.follow {
        println!(
            "The log has no such entry{}.",
            if filter.project.is_some() { " in this project; --all-projects has the others" } else { "" }
        );
    }
    loop {
        for entry in &entries {
            let line = if options.json { screen::json(entry, false)? } else { line(entry, filter.project.is_none()) };
            if !screen::print(&format!("{line}\n"))? {
                return Ok(());
            }
        }
        if !options.follow {
            return Ok(());
        }
        std::thread::sleep(LOOK_EVERY);
        (entries, newest) = log(&filter, newest, usize::MAX, library)?;
    }
}
