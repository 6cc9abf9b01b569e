//! A thread's events, and the state that they add up to. A running thread and a resumed one take
//! the same way from one to the other.

use std::{path::PathBuf, sync::Arc};

use lilux::{Library, Permissions, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::budget::Limits;
use crate::{
    journal::Journals,
    llm::{Cost, Message, Reply, ToolCall, Transcript, estimate},
};

pub(super) const THREADS: Journals = Journals { folder: "threads", noun: "thread" };

/// All that is fixed when a thread is made.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Charter {
    pub(super) directive: String,
    pub(super) project: Option<PathBuf>,
    /// The threads above it, the topmost first.
    pub(super) ancestors: Vec<String>,
    pub(super) provider: String,
    pub(super) model: String,
    pub(super) is_priced: bool,
    pub(super) permissions: Permissions,
    pub(super) limits: Limits,
    /// The schema of its declared outputs, or null.
    pub(super) outputs: Value,
    /// The `resume` token that starts its directive.
    pub(super) run: String,
}

impl Charter {
    pub(super) fn read(id: &str, library: &Library) -> Result<Self> {
        match THREADS.read::<Entry>(id, library)?.next().transpose()? {
            Some(Entry { event: Event::Created(charter), .. }) => Ok(*charter),
            _ => Err(THREADS.absent(id)),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Running,
    Completed,
    Failed,
    Cancelled,
    Interrupted,
    Limit,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum Event {
    Created(Box<Charter>),
    Resumed,
    /// The directive's next steps for the model, and the token for its answer if more follow.
    Briefed {
        text: String,
        resume: Option<String>,
    },
    /// `cost` is that of its input, and counts unless an answer says otherwise.
    Asked {
        cost: Cost,
    },
    Replied {
        reply: Reply,
        cost: Cost,
    },
    Summarized {
        text: String,
        cost: Cost,
    },
    /// The request was turned away, or its reply withheld.
    Refused {
        #[serde(default)]
        cost: Cost,
    },
    Called {
        index: usize,
    },
    Returned {
        index: usize,
        text: String,
        is_error: bool,
    },
    Corrected {
        text: String,
    },
    Spawned {
        thread_id: String,
    },
    Ended {
        state: State,
        result: Value,
        error: Value,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    /// Milliseconds since 1970.
    pub(super) time: u64,
    #[serde(flatten)]
    pub(super) event: Event,
}

/// A call of the last reply, while any of them has no result.
pub(super) struct Pending {
    pub(super) call: ToolCall,
    pub(super) is_started: bool,
    pub(super) result: Option<Message>,
}

pub(super) struct Record {
    pub(super) charter: Charter,
    pub(super) transcript: Arc<Transcript>,
    /// The last steps that it was given. They outlast a summary.
    pub(super) brief: Option<String>,
    pub(super) resume: Option<String>,
    pub(super) pending: Vec<Pending>,
    /// The size of the next request in tokens, by the provider's last count and an estimate of the rest.
    pub(super) size: u64,
    /// How many of its last replies in a row were cut off, and whether any has been.
    pub(super) cuts: u32,
    pub(super) was_ever_cut: bool,
    pub(super) corrections: u32,
    pub(super) turns: u64,
    pub(super) used: Cost,
    unanswered: Cost,
    pub(super) children: Vec<String>,
    /// Milliseconds for which it has run.
    pub(super) elapsed: u64,
    last_time: u64,
    pub(super) end: Option<(State, Value, Value)>,
}

impl Record {
    pub(super) fn read(id: &str, library: &Library) -> Result<Self> {
        let mut entries = THREADS.read::<Entry>(id, library)?;
        let Some(Entry { time, event: Event::Created(charter) }) = entries.next().transpose()? else {
            return Err(THREADS.absent(id));
        };
        let (transcript, brief, resume, pending, size, cuts, was_ever_cut, corrections, turns) = Default::default();
        let (used, unanswered, children, elapsed, end) = Default::default();
        let mut record = Self {
            charter: *charter,
            transcript,
            brief,
            resume,
            pending,
            size,
            cuts,
            was_ever_cut,
            corrections,
            turns,
            used,
            unanswered,
            children,
            elapsed,
            last_time: time,
            end,
        };
        entries.try_for_each(|entry| entry.map(|entry| record.apply(entry)))?;
        Ok(record)
    }

    fn say(&mut self, message: Message) {
        self.size += estimate(json!(message).to_string().len());
        self.transcript.push(message);
    }

    pub(super) fn has_history(&self) -> bool {
        self.transcript.read(|messages| messages.len() > 1)
    }

    fn answer(&mut self, cost: Cost) {
        self.used = self.used.minus(std::mem::take(&mut self.unanswered)).plus(cost);
    }

    pub(super) fn apply(&mut self, Entry { time, event }: Entry) {
        let since = time.saturating_sub(std::mem::replace(&mut self.last_time, time));
        self.elapsed += if matches!(event, Event::Resumed) { 0 } else { since };
        match event {
            Event::Created(_) => {}
            Event::Resumed => (self.end, self.corrections, self.cuts) = (None, 0, self.cuts.min(1)),
            Event::Briefed { text, resume } => {
                (self.brief, self.resume) = (Some(text.clone()), resume);
                self.say(Message::User { text });
            }
            Event::Asked { cost } => (self.used, self.unanswered) = (self.used.plus(cost), cost),
            Event::Refused { cost } => self.answer(cost),
            Event::Replied { reply: Reply { text, calls, is_cut, tokens, carried, .. }, cost } => {
                self.answer(cost);
                self.pending =
                    calls.iter().map(|call| Pending { call: call.clone(), is_started: false, result: None }).collect();
                self.transcript.push(Message::Assistant { text, calls, carried });
                (self.turns, self.cuts) = (self.turns + 1, if is_cut { self.cuts + 1 } else { 0 });
                self.was_ever_cut |= is_cut;
                self.size = tokens.input.saturating_add(tokens.output).min(u32::MAX.into());
            }
            Event::Summarized { text, cost } if text.trim().is_empty() => self.answer(cost),
            Event::Summarized { text, cost } => {
                self.answer(cost);
                (self.transcript, self.size) = Default::default();
                let brief = self.brief.as_deref().unwrap_or_default();
                self.say(Message::User {
                    text: format!("{brief}\n\nYou have begun already. A summary of the work so far:\n\n{text}"),
                });
            }
            Event::Called { index } => {
                self.pending.get_mut(index).into_iter().for_each(|pending| pending.is_started = true)
            }
            Event::Returned { index, text, is_error } => {
                if let Some(own) = self.pending.get_mut(index) {
                    own.result = Some(Message::Tool { id: own.call.id.clone(), text, is_error });
                }
                if self.pending.iter().all(|pending| pending.result.is_some()) {
                    std::mem::take(&mut self.pending)
                        .into_iter()
                        .filter_map(|pending| pending.result)
                        .for_each(|message| self.say(message));
                }
            }
            Event::Corrected { text } => {
                self.corrections += u32::from(self.cuts == 0);
                self.say(Message::User { text });
            }
            Event::Spawned { thread_id } => self.children.push(thread_id),
            Event::Ended { state, result, error } => self.end = Some((state, result, error)),
        }
    }

    /// What it and all below it have used, how many those are, and whether all of their models had prices.
    pub(super) fn family(&self, library: &Library) -> Result<(Cost, u64, bool)> {
        self.children.iter().try_fold((self.used, 0, self.charter.is_priced), |(used, count, is_priced), child| {
            let own = Self::read(child, library)?.family(library)?;
            Ok((used.plus(own.0), count + 1 + own.1, is_priced && own.2))
        })
    }
}
