//! The one error shape: a code, a cause, and the next step.

use std::{
    fmt, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Object;

/// The result of anything that a client may see fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// No such item, file or topic.
    NotFound,
    /// More than one item fits the id.
    Ambiguous,
    /// The item's file is wrong.
    InvalidItem,
    /// The call's arguments are wrong.
    InvalidParameters,
    /// The item has no current signature.
    Unsigned,
    /// The item changed after it was signed.
    Modified,
    /// The item's signer is not trusted here.
    Untrusted,
    /// The id belongs to a bundled item that cannot be replaced.
    Protected,
    /// A person must approve first.
    NeedsApproval,
    /// A person or a rule said no.
    Denied,
    /// An imported definition differs from the pinned one.
    ChangedUpstream,
    /// The time limit was reached.
    Timeout,
    /// An input or output is past its size limit.
    TooLarge,
    /// Another limit was reached.
    Limit,
    /// The work itself failed.
    Failed,
}

/// A failure, as a model or a person reads it.
#[derive(Debug, Clone)]
pub struct Error(Box<Parts>);

#[derive(Debug, Clone)]
struct Parts {
    code: Code,
    message: String,
    hint: String,
    details: Object,
    cause: Option<std::sync::Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// `message` names the cause; `hint` spells out the next call or command.
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self(Box::new(Parts { code, message: message.into(), hint: hint.into(), details: Object::new(), cause: None }))
    }

    /// A failure to `verb` the file at `path`.
    pub fn io(verb: &str, path: &Path, cause: &io::Error) -> Self {
        let (code, hint) = match cause.kind() {
            io::ErrorKind::NotFound => (Code::NotFound, "Check the path."),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => (Code::Failed, "Free some disk space."),
            _ => (Code::Failed, "Check the path and its permissions, then try again."),
        };
        Self::new(code, format!("Cannot {verb} {}: {cause}", path.display()), hint).caused_by(
            cause
                .raw_os_error()
                .map_or_else(|| io::Error::new(cause.kind(), cause.to_string()), io::Error::from_raw_os_error),
        )
    }

    /// Keeps the error that led to this one, as its [`source`](std::error::Error::source).
    pub fn caused_by(mut self, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.cause = Some(std::sync::Arc::new(cause));
        self
    }

    /// The error that led to this one, if it is of this type.
    pub fn cause<T: std::error::Error + 'static>(&self) -> Option<&T> {
        self.0.cause.as_deref()?.downcast_ref()
    }

    /// What the tool that failed had to say, or null.
    pub fn data(&self) -> &Value {
        self.0.details.get("data").unwrap_or(&Value::Null)
    }

    /// Adds a field to the error's JSON form.
    pub fn with(mut self, field: &str, value: impl Serialize) -> Self {
        self.0.details.insert(field.into(), json!(value));
        self
    }

    /// The same error in other words.
    pub fn saying(mut self, message: impl Into<String>) -> Self {
        self.0.message = message.into();
        self
    }

    /// The same error with another next step.
    pub fn hinting(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = hint.into();
        self
    }

    /// The same error, with `edit` applied to its message, its hint and each of its fields.
    pub fn edited(mut self, edit: impl Fn(&mut Value)) -> Self {
        for text in [&mut self.0.message, &mut self.0.hint] {
            let mut value = Value::from(std::mem::take(text));
            edit(&mut value);
            *text = value.as_str().unwrap_or_default().into();
        }
        self.0.details.values_mut().for_each(edit);
        self
    }

    /// Says that the work may have been done although it failed, so that nobody repeats it blindly.
    pub fn with_unknown_outcome(self) -> Self {
        let message = format!("{self}\nIts outcome is unknown: it may have taken effect. Check before you repeat it.");
        self.saying(message).with("outcome", "unknown")
    }

    /// The error's code.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// The next step.
    pub fn hint(&self) -> &str {
        &self.0.hint
    }

    /// The result that a client gets.
    pub fn to_json(&self) -> Value {
        let mut result = json!({"status": "error", "code": self.0.code, "error": self.0.message, "hint": self.0.hint});
        self.0.details.iter().for_each(|(field, value)| result[field] = value.clone());
        result
    }

    /// An error with the code [`Code::InvalidParameters`].
    pub fn parameters(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::InvalidParameters, message, hint)
    }

    /// Everything that is wrong with the file at `path`.
    pub fn invalid(path: &Path, problems: &[Problem]) -> Self {
        const SHOWN: usize = 25;
        let shown = &problems[..problems.len().min(SHOWN)];
        let mut causes: Vec<_> = shown.iter().map(|problem| problem.at(path)).collect();
        causes.extend((problems.len() > SHOWN).then(|| format!("and {} more", problems.len() - SHOWN)));
        let mut remedies: Vec<_> = shown.iter().map(|problem| problem.remedy.as_str()).collect();
        remedies.dedup();
        let detail = |problem: &Problem| json!({"file": path.to_string_lossy(), "line": problem.line, "problem": problem.cause, "remedy": problem.remedy});
        Self::new(Code::InvalidItem, causes.join("\n"), remedies.join(" "))
            .with("problems", shown.iter().map(detail).collect::<Vec<_>>())
            .caused_by(Invalid { path: path.into(), problems: shown.into() })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as _)
    }
}

/// The [cause](Error::cause) of an error that [`Error::invalid`] made.
#[derive(Debug)]
pub struct Invalid {
    /// The file.
    pub path: PathBuf,
    /// The first of its problems.
    pub problems: Vec<Problem>,
}

impl fmt::Display for Invalid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} is not a valid item", self.path.display())
    }
}

impl std::error::Error for Invalid {}

/// One thing wrong in an item's file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong.
    pub cause: String,
    /// How to mend it, as a sentence.
    pub remedy: String,
}

impl Problem {
    /// A problem on `line`. Use line 1 for something that is missing.
    pub fn new(line: usize, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { line, cause: cause.into(), remedy: remedy.into() }
    }

    /// As `path:line: cause`.
    pub fn at(&self, path: &Path) -> String {
        format!("{}:{}: {}", path.display(), self.line, self.cause)
    }
}

/// At most `limit` bytes of `text`, with an ellipsis where it was cut.
pub fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", text[..text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()))].trim_end())
}

/// `text` with each character that could steer a terminal, reorder a line or hide in one written as its escape. Line
/// ends and tabs stay.
pub fn visible(text: &str) -> std::borrow::Cow<'_, str> {
    let is_hidden = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    let spell = |c: char| if is_hidden(c) { c.escape_default().to_string() } else { c.to_string() };
    if text.contains(is_hidden) { text.chars().map(spell).collect::<String>().into() } else { text.into() }
}

/// The candidates that `word` is most likely a slip for, best first.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let last = |text: &str| text.rsplit('/').next().unwrap_or(text).to_lowercase();
    let word = last(&shorten(word, 200));
    let likeness = |candidate| (strsim::jaro_winkler(&word, &last(candidate)), candidate);
    let mut scored: Vec<_> = candidates.into_iter().map(likeness).filter(|(score, _)| *score > 0.86).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    scored.into_iter().take(3).map(|(_, candidate)| candidate).collect()
}
