//! What a thread and all below it may still use. One lock covers a whole family, and the most that
//! a request can cost is held before it is sent, so no two threads can count on the same money.

use std::{sync::Arc, time::Duration};

use lilux::{Code, Error, Result};
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::llm::Cost;

/// A reply that may be no longer than this is not worth asking for.
const MIN_OUTPUT: u64 = 16;
/// Well below the depth to which tools may call tools.
const MAX_DEPTH: u64 = 10;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Limits {
    pub(super) turns: u64,
    pub(super) tokens: u64,
    #[serde(deserialize_with = "real")]
    pub(super) spend: f64,
    /// Whether someone asked for the limit on spend, which then must not go without a price.
    pub(super) needs_price: bool,
    pub(super) spawns: u64,
    /// How many generations may lie below it.
    pub(super) depth: u64,
    /// Seconds.
    #[serde(deserialize_with = "real")]
    pub(super) duration: f64,
}

/// Within a tagged event, a number with a fraction can be read only as a `Number`.
fn real<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    serde_json::Number::deserialize(deserializer)?
        .as_f64()
        .ok_or_else(|| serde::de::Error::custom("the number is too large"))
}

pub(super) fn reached(limit: &str, message: String) -> Error {
    let hint = "To allow more, raise it in the directive's <limits>, sign it, and start a new thread.";
    Error::new(Code::Limit, message, hint).with("limit", limit)
}

impl Limits {
    pub(super) fn of(declared: &Value) -> Result<Self> {
        let known = ["turns", "tokens", "spend", "spawns", "depth", "duration"];
        if let Some(slip) =
            rye_format::slips(declared.as_object().into_iter().flatten().map(|(name, _)| name.clone()), &known)
                .into_iter()
                .next()
        {
            return Err(Error::new(
                Code::InvalidItem,
                format!("In the directive's <limits>, {slip}."),
                "Mend it, and sign it.",
            ));
        }
        let number = |name: &str, usual: f64| match &declared[name] {
            Value::Null => Ok(usual),
            given => {
                let written = || given.as_str()?.trim().trim_start_matches('$').replace('_', "").parse().ok();
                given.as_f64().or_else(written).filter(|number: &f64| (0.0..1e15).contains(number)).ok_or_else(|| {
                    let message = format!("The directive's limit `{name}` is {given}.");
                    Error::new(Code::InvalidItem, message, "Make it a plain number, 0 or more.")
                })
            }
        };
        Ok(Self {
            turns: number("turns", 25.0)? as u64,
            tokens: number("tokens", 200_000.0)? as u64,
            spend: number("spend", 1.0)?,
            needs_price: !declared["spend"].is_null(),
            spawns: number("spawns", 50.0)? as u64,
            depth: (number("depth", 10.0)? as u64).min(MAX_DEPTH),
            duration: number("duration", 1800.0)?,
        })
    }

    /// These, as a child of `parent` has them.
    pub(super) fn within(self, parent: Self) -> Self {
        Self {
            turns: self.turns.min(parent.turns),
            tokens: self.tokens.min(parent.tokens),
            spend: self.spend.min(parent.spend),
            needs_price: self.needs_price || parent.needs_price,
            spawns: self.spawns.min(parent.spawns),
            depth: self.depth.min(parent.depth.saturating_sub(1)),
            duration: self.duration.min(parent.duration),
        }
    }
}

struct Account {
    parent: Option<usize>,
    limits: Limits,
    used: Cost,
    held: Cost,
    spawns: u64,
}

#[derive(Clone)]
pub(super) struct Budget {
    family: Arc<(Mutex<Vec<Account>>, Condvar)>,
    own: usize,
}

/// `from`, then each account above it.
fn line(accounts: &[Account], from: usize) -> Vec<usize> {
    std::iter::successors(Some(from), |&at| accounts[at].parent).collect()
}

impl Budget {
    /// `used` and `spawns` are the thread's and its descendants' so far, which `parent` has counted already.
    pub(super) fn open(parent: Option<&Self>, limits: Limits, used: Cost, spawns: u64) -> Self {
        let family = parent.map(|parent| parent.family.clone()).unwrap_or_default();
        let mut accounts = family.0.lock();
        accounts.push(Account { parent: parent.map(|budget| budget.own), limits, used, held: Cost::default(), spawns });
        let own = accounts.len() - 1;
        drop(accounts);
        Self { family, own }
    }

    pub(super) fn limits(&self) -> Limits {
        self.family.0.lock()[self.own].limits
    }

    /// Counts a new child.
    pub(super) fn spawn(&self) -> Result<()> {
        let mut accounts = self.family.0.lock();
        let line = line(&accounts, self.own);
        if accounts[self.own].limits.depth == 0 {
            return Err(reached("depth", "The limit on depth allows no thread below this one.".into()));
        } else if let Some(&at) = line.iter().find(|&&at| accounts[at].spawns >= accounts[at].limits.spawns) {
            return Err(reached("spawns", format!("The limit of {} spawns is reached.", accounts[at].limits.spawns)));
        }
        line.into_iter().for_each(|at| accounts[at].spawns += 1);
        Ok(())
    }

    /// Holds the cost of a request, given by `most` for a length of reply. Returns the longest reply
    /// that fits, up to `wanted`. What other requests hold may come back, so it waits for them
    /// rather than settle for less, as long as `go_on` agrees.
    pub(super) fn hold(
        &self,
        wanted: u64,
        most: impl Fn(u64) -> Cost,
        go_on: impl Fn() -> Result<()>,
    ) -> Result<(u64, Cost)> {
        let mut accounts = self.family.0.lock();
        let line = line(&accounts, self.own);
        loop {
            let passed = |output: u64, with_held: bool| {
                line.iter().map(|&at| &accounts[at]).find_map(|account| {
                    let all =
                        account.used.plus(most(output)).plus(if with_held { account.held } else { Cost::default() });
                    let tokens = (all.tokens > account.limits.tokens).then_some(("tokens", account));
                    tokens.or((all.dollars() > account.limits.spend).then_some(("spend", account)))
                })
            };
            let (mut fits, mut beyond) = (MIN_OUTPUT.min(wanted), wanted + 1);
            if let Some((limit, own)) = passed(fits, false) {
                let state = match limit {
                    "tokens" => format!("{} of {} tokens", own.used.tokens, own.limits.tokens),
                    _ => format!("${} of ${}", own.used.dollars(), own.limits.spend),
                };
                return Err(reached(
                    limit,
                    format!("The next request could pass the limit on {limit}, with {state} used."),
                ));
            }
            while beyond - fits > 1 {
                let middle = fits.midpoint(beyond);
                *(if passed(middle, false).is_none() { &mut fits } else { &mut beyond }) = middle;
            }
            if passed(fits, true).is_none() {
                line.iter().for_each(|&at| accounts[at].held = accounts[at].held.plus(most(fits)));
                return Ok((fits, most(fits)));
            }
            go_on()?;
            self.family.1.wait_for(&mut accounts, Duration::from_millis(100));
        }
    }

    pub(super) fn settle(&self, held: Cost, used: Cost) {
        let mut accounts = self.family.0.lock();
        for at in line(&accounts, self.own) {
            (accounts[at].held, accounts[at].used) = (accounts[at].held.minus(held), accounts[at].used.plus(used));
        }
        self.family.1.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn limits() -> impl Strategy<Value = Limits> {
        (0..9_u64, 0..3000_u64, 0..3000_u32, any::<bool>(), 0..6_u64, 0..4_u64, 0..9_u32).prop_map(
            |(turns, tokens, spend, needs_price, spawns, depth, duration)| Limits {
                turns,
                tokens,
                spend: f64::from(spend) / 1e9,
                needs_price,
                spawns,
                depth,
                duration: duration.into(),
            },
        )
    }

    proptest! {
        #[test]
        fn no_family_passes_what_any_member_declared(
            root in limits(),
            acts in prop::collection::vec((0..4_u8, any::<prop::sample::Index>(), limits(), 1..300_u64), 0..60),
        ) {
            // Each thread's budget, what it declared, its ancestors with itself, and what it used.
            let mut threads = vec![(Budget::open(None, root, Cost::default(), 0), root, vec![0], Cost::default())];
            let mut under_way = Vec::new();
            for (act, which, declared, size) in acts {
                let at = which.index(threads.len());
                let (budget, _, line, _) = threads[at].clone();
                let most = |output| Cost { tokens: size + output, nanodollars: size + 2 * output };
                match act {
                    0 if budget.spawn().is_ok() => {
                        let child = Budget::open(Some(&budget), declared.within(budget.limits()), Cost::default(), 0);
                        threads.push((child, declared, [line, vec![threads.len()]].concat(), Cost::default()));
                    }
                    1 | 2 => under_way.extend(budget.hold(size, most, || Err(reached("", "".into()))).map(|(_, held)| (at, held))),
                    _ => under_way.pop().into_iter().for_each(|(at, held)| {
                        threads[at].0.settle(held, held);
                        threads[at].3 = threads[at].3.plus(held);
                    }),
                }
            }
            under_way.into_iter().for_each(|(at, held)| threads[at].3 = threads[at].3.plus(held));
            for (at, (_, declared, line, _)) in threads.iter().enumerate() {
                let family: Vec<_> = threads.iter().filter(|thread| thread.2.contains(&at)).collect();
                let used = family.iter().fold(Cost::default(), |all, thread| all.plus(thread.3));
                prop_assert!(used.tokens <= declared.tokens && used.dollars() <= declared.spend);
                prop_assert!(family.len() as u64 - 1 <= declared.spawns);
                for (budget, _, own, _) in family {
                    let limits = budget.limits();
                    prop_assert!((own.len() - line.len()) as u64 <= declared.depth);
                    prop_assert!(limits.turns <= declared.turns && limits.duration <= declared.duration);
                    prop_assert!(limits.needs_price || !declared.needs_price);
                }
            }
        }
    }
}
