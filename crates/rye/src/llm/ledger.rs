//! What each provider has been given today, by all servers together.

use std::{collections::BTreeMap, time::Duration};

use lilux::{Call, Code, Error, Library, Result, Table};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Cost;

const SPENDING: Table<Ledger> = Table::new("spending");

/// How many requests of this process hold a part of each account.
static UNDER_WAY: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Ceiling {
    pub(super) spend: f64,
    pub(super) tokens: u64,
}

impl Default for Ceiling {
    fn default() -> Self {
        Self { spend: 5.0, tokens: 5_000_000 }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    /// Since 1970, in UTC.
    day: u64,
    providers: BTreeMap<String, Cost>,
}

/// The most that a request under way can cost. It stays counted if the server dies.
pub(super) struct Held<'a> {
    provider: &'a str,
    day: u64,
    most: Cost,
}

fn change(provider: &str, library: &Library, change: impl FnOnce(Cost, u64) -> Result<Cost>) -> Result<u64> {
    let day = crate::journal::now() / 86_400_000;
    let count = |stored: Option<Ledger>| {
        let mut ledger = stored.filter(|ledger| ledger.day == day).unwrap_or(Ledger { day, ..Ledger::default() });
        let used = ledger.providers.entry(provider.into()).or_default();
        *used = change(*used, day)?;
        Ok(ledger)
    };
    SPENDING.update("", library.state(), count).map(|_| day)
}

/// Most of what other requests hold comes back, so this waits for them before it gives up.
pub(super) fn hold<'a>(provider: &'a str, most: Cost, ceiling: Ceiling, call: &Call) -> Result<Held<'a>> {
    let add = |used: Cost, _| {
        Some(used.plus(most)).filter(|all| all.tokens <= ceiling.tokens && all.dollars() <= ceiling.spend).ok_or_else(|| {
            let message = format!(
                "This request could pass the day's ceiling for `{provider}`: ${:.2} of ${:.2}, and {} of {} tokens, are used.",
                used.dollars(), ceiling.spend, used.tokens, ceiling.tokens
            );
            Error::new(Code::Limit, message, "Go on tomorrow, or ask the person to raise `threads.ceiling` in config.yaml.")
        })
    };
    loop {
        let mut under_way = UNDER_WAY.lock();
        let others = under_way.entry(provider.into()).or_default();
        match change(provider, call.library(), add) {
            Err(error) if error.code() == Code::Limit && *others > 0 => drop(under_way),
            outcome => return outcome.inspect(|_| *others += 1).map(|day| Held { provider, day, most }),
        }
        call.sleep(Duration::from_millis(100))?;
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        UNDER_WAY.lock().entry(self.provider.into()).and_modify(|count| *count -= 1);
    }
}

impl Held<'_> {
    /// A reply that has been paid for must not be lost over this, so a failure leaves the most counted.
    pub(super) fn settle(self, cost: Cost, call: &Call) {
        let correct = |used: Cost, day| Ok(if day == self.day { used.minus(self.most) } else { used }.plus(cost));
        if let Err(error) = change(self.provider, call.library(), correct) {
            call.warn(format!("The day's spending counts this request at its most. {error}"));
        }
    }
}
