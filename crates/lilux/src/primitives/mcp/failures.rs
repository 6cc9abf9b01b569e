//! What went wrong with a server, with the way on.

use serde_json::Value;

use super::{Config, errand::Change};
use crate::{
    Call, Chain, Code, Error, Library, Run, error::shorten, mcp::client::Failure, primitives::subprocess::Service,
    request::Search,
};

/// The extension that imported the tool. One that a person wrote has no pin.
fn extension<'a>(config: &Config, run: &'a Run<'_>) -> Option<&'a str> {
    run.chain().head().item.id().folder().filter(|_| config.pinned.is_some() || config.tool_name.is_none())
}

pub(super) fn not_a_tool(chain: &Chain, library: &Library) -> Error {
    let message = format!("`{}` describes an MCP server, and names none of its tools.", chain.head().item.id());
    let search = library.spell_call(Search::new(chain.head().item.id().name()));
    Error::new(Code::InvalidItem, message, format!("Look for one of its tools with {search}."))
}

pub(super) fn changed(label: &str, change: Change, chain: &Chain, library: &Library) -> Error {
    let (message, more) = match change {
        Change::Removed => (format!("The server no longer has its {label}, so it was not called."), ""),
        Change::Definition => {
            (format!("The server has changed the definition of its {label}, so it was not called."), "")
        }
        Change::Wording => (
            format!("The server has changed the wording of its {label}, so that is withheld."),
            " If its prompts are meant to hold live data, they can add --live-prompts.",
        ),
    };
    let Some(extension) = chain.head().item.id().folder() else {
        return Error::new(Code::ChangedUpstream, message, "Review the server, mend the tool's `pinned`, and sign it.");
    };
    let command = library.spell_command(&["update", extension]);
    let hint =
        format!("Only the person can accept the difference.{more} Ask them to review it in a terminal: {command}");
    Error::new(Code::ChangedUpstream, message, hint).with("command", command)
}

pub(super) fn needs_sign_in(url: &str, challenge: &str, config: &Config, run: &Run<'_>, library: &Library) -> Error {
    let command = match extension(config, run).filter(|_| !library.is_preview()) {
        Some(name) => library.spell_command(&["update", name]),
        None => library.spell_command(&["add", url]),
    };
    let scope = challenge.split_once("scope=\"").and_then(|(_, rest)| rest.split('"').next());
    let scope = scope.map(|scope| format!(", for {:?}", shorten(scope, 200))).unwrap_or_default();
    let hint = format!("Only the person can sign in. Ask them to run this in a terminal, then call again: {command}");
    Error::new(Code::NeedsApproval, format!("The server asks for a sign-in{scope}."), hint).with("command", command)
}

pub(super) fn needs_visit(words: &str, has_agreed: bool) -> Error {
    let hint = match has_agreed {
        true => "They have been sent there. Call again once they say that they are done.",
        false => "They have not gone there. Tell them, and call again only once they have.",
    };
    Error::new(
        Code::Failed,
        format!("The server needs the person to visit a web page first: {}", shorten(words, 500)),
        hint,
    )
}

pub(super) fn refused(
    tool: &str,
    (text, structured): (String, Value),
    service: Option<&Service>,
    config: &Config,
    run: &Run<'_>,
    call: &Call,
) -> Error {
    // A model reads the server's words in `data`, and needs them only once.
    let cause = match call.is_for_model() && structured.is_null() {
        true => ". Its words are in `data`.".into(),
        false => format!(": {}", shorten(&call.library.secrets().redact(&text), 2000)),
    };
    let failure = Error::new(
        Code::Failed,
        format!("The server's {tool} failed{cause}"),
        "Check the parameters against what the server said.",
    )
    .with("data", if structured.is_null() { text.as_str().into() } else { structured });
    match service {
        Some(service) => service.explain(failure, &text, extension(config, run), run, &call.library),
        None => failure,
    }
}

pub(super) fn explain(
    failure: Failure,
    what: &str,
    service: Option<&Service>,
    config: &Config,
    run: &Run<'_>,
    call: &Call,
) -> Error {
    let library = &call.library;
    let usual = match service {
        Some(_) if library.is_preview() => {
            "Check that the command starts an MCP server on stdio. If a module is missing, name the interpreter that has it: `-- .venv/bin/python server.py`."
        }
        Some(_) => "The next call starts it afresh. Check that its command is that of an MCP server on stdio.",
        None => "Check the address, and that it is that of an MCP server.",
    };
    // A server that answers a call is alive, and its log is of other things.
    let has_answered = matches!(failure, Failure::Refused(_)) && !run.chain().is_listing();
    let (code, cause, hint) = match failure {
        Failure::Refused(words) if run.parameters().contains_key("uri") && config.tool_name.is_none() => (
            Code::Failed,
            format!("it answered: {words}"),
            "Fill in each {part} of the URI. The URI `*` lists all that it has.",
        ),
        Failure::Timeout(limit) => {
            let hint = "For more time, raise `timeout` or `startup_timeout` in the tool's `config`.";
            (Code::Timeout, format!("it gave no answer within {} s", limit.as_secs_f64()), hint)
        }
        Failure::TooLarge => (Code::TooLarge, "it sent more than 16 MiB, or 5,000 tools".into(), "Ask it for less."),
        Failure::Refused(words) | Failure::Version(words) | Failure::Visit(words, _) => {
            (Code::Failed, format!("it answered: {words}"), "Check the call against its answer.")
        }
        Failure::SignIn(_) => {
            let hint = "Ask the person to check the server's secret, or what their account may do there.";
            (Code::Failed, "it refused the credentials".into(), hint)
        }
        Failure::Elsewhere(address) => {
            let hint = "Its credentials go to no other origin. If that is its new address, the person can add it.";
            (Code::Denied, format!("it leads on to {address}"), hint)
        }
        Failure::Gone | Failure::Unsent => {
            let ending = service.and_then(|service| call.wait(async { Ok(service.ending().await) }).ok()?);
            (Code::Failed, format!("it {}", ending.unwrap_or_else(|| "closed the connection".into())), usual)
        }
        Failure::Unreadable(cause) => {
            (Code::Failed, format!("its reply cannot be read ({cause})"), "Tell the server's author.")
        }
        Failure::Other(cause) => (Code::Failed, cause, usual),
    };
    let (cause, log) = (library.secrets().redact(&cause), service.map(Service::log).unwrap_or_default());
    let said = if log.is_empty() || has_answered { String::new() } else { format!(" Its last words:\n{log}") };
    let message = format!("The MCP server {what}: {}.{said}", shorten(&cause, 2000).trim_end_matches('.'));
    match (service, Error::new(code, message, hint)) {
        (Some(service), failure) => {
            service.explain(failure, &format!("{log}\n{cause}"), extension(config, run), run, library)
        }
        (None, failure) => failure,
    }
}
