//! `rye-lilux run`: progress on stderr, the result on stdout, and an exit code for each way to end.

use std::{
    io::{IsTerminal, Write},
    process::ExitCode,
    sync::{Arc, OnceLock},
};

use lilux::{Call, Library, Result, visible};
use rye::runner::{self, End, Happening, Order, Ran, Stop};
use serde_json::Value;

use crate::{
    arguments::Run,
    screen,
    wording::{self, count},
};

/// What a shell reports for Ctrl-C. The code 2 is that of a wrong command line.
const INTERRUPTED: i32 = 130;

/// Cron may have closed stderr, which must not stop the run.
fn note(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", visible(line));
}

fn resuming(directive: &str, token: &str, library: &Library) -> String {
    library.spell_command(&["run", directive, "--resume", token])
}

/// A run survives any end of its process, so Ctrl-C only has to say how to go on.
fn on_interrupt(directive: String, id: Arc<OnceLock<String>>, library: Library) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::spawn(move || {
        if runtime.block_on(tokio::signal::ctrl_c()).is_ok() {
            let way_on = id.get().map(|id| {
                format!(
                    " To go on, which tries a step that was under way again: {}",
                    resuming(&directive, id, &library)
                )
            });
            note(&format!("\nInterrupted.{}", way_on.unwrap_or_default()));
            std::process::exit(INTERRUPTED);
        }
    });
    Ok(())
}

pub(crate) fn run(options: &Run, call: &Call) -> Result<ExitCode> {
    let Run { directive, inputs, provider, model, resume, format, .. } = options;
    let (library, id) = (call.library(), Arc::new(OnceLock::new()));
    // Without the handler Ctrl-C still leaves it resumable, by the id that is printed at the start.
    on_interrupt(directive.clone(), id.clone(), library.clone()).ok();
    let tell = move |happening: Happening<'_>| match happening {
        Happening::Started(own) if id.set(own.to_owned()).is_ok() => note(&format!("run {own}")),
        Happening::Started(_) => {}
        Happening::Step { name, number, of } => note(&format!("step {number} of {of}: {}", screen::one_line(name))),
        Happening::Turn { directive, model, number } => note(&format!("turn {number} of {directive}: asking {model}")),
        Happening::Call { tool, about } => {
            note(&screen::one_line(&lilux::shorten(&format!("call {tool} {about}"), 200)))
        }
    };
    let order =
        Order { directive, inputs, provider: provider.as_deref(), model: model.as_deref(), resume: resume.as_deref() };
    let ran = runner::run(&order, tell, call);
    closing(&ran, directive, library).iter().for_each(|line| note(line));
    let output = match &ran.result {
        _ if format.json => screen::json(&ran, true)? + "\n",
        _ if ran.state != End::Done => String::new(),
        Value::String(text) => format!("{}\n", text.trim_end_matches('\n')),
        result => match result["stdout"].as_str().filter(|_| result.get("return_code").is_some()) {
            Some(printed) => printed.into(),
            None => screen::json(result, true)? + "\n",
        },
    };
    let output = if std::io::stdout().is_terminal() { visible(&output) } else { output.as_str().into() };
    screen::print(&output)?;
    Ok(ExitCode::from(match ran.state {
        End::Done => 0,
        End::Failed => 1,
        End::Waiting => 3,
        End::Limit => 4,
    }))
}

fn closing(ran: &Ran, directive: &str, library: &Library) -> Vec<String> {
    let Stop { error, hint, command, resume, afresh, changes_not_applied, .. } = &ran.stop;
    let used = ran.usage.iter().map(|usage| {
        let spend = usage.spend.map(|spend| format!(", ${spend:.4}")).unwrap_or_default();
        format!("used {}, {} tokens{spend}", count(usage.turns as usize, "turn"), usage.tokens)
    });
    let mut lines = Vec::from_iter(used.chain(ran.warning.iter().map(|warning| format!("warning: {warning}"))));
    lines.extend(
        error.iter().map(|error| format!("{}: {error}", if ran.state == End::Waiting { "waiting" } else { "error" })),
    );
    // Where there are commands, the hint only spells the same for a model.
    lines.extend(hint.iter().filter(|_| command.is_none() && afresh.is_none()).map(|hint| {
        format!("hint: {}", wording::hint(&hint.replace("`parameters` takes", "`--input` takes"), library))
    }));
    lines.extend(command.iter().map(|command| format!("In a terminal, run: {command}")));
    lines.extend(changes_not_applied.iter().map(|fate| format!("It has changed files. {fate}")));
    lines.extend(
        resume
            .iter()
            .map(|token| format!("To go on, with the same inputs and model: {}", resuming(directive, token, library))),
    );
    lines.extend(afresh.iter().map(|token| format!("To run all steps again: {}", resuming(directive, token, library))));
    lines
}
