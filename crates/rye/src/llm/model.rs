//! What a model costs and how much it can read: by the user's settings, else its provider's file, else our table.

use std::{collections::BTreeMap, sync::LazyLock};

use lilux::Object;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Tokens;

const USUAL_CONTEXT: u64 = 128_000;
/// A reply's whole length is set aside from the budget, so more is asked for only once this has proved too little.
const USUAL_OUTPUT: u64 = 8192;
/// For a model of unknown price. At these, a thread's default dollar lasts about as long as its default tokens.
const ASSUMED: Prices = Prices { above: 0, input: 5.0, output: 25.0, cached_input: None, cache_write: None };

static TABLE: LazyLock<Table> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("../../data/models.yaml")).expect("a test reads the table"));

#[derive(Deserialize)]
struct Table {
    date: String,
    makers: BTreeMap<String, BTreeMap<String, Stated>>,
}

/// What to tell of a cost that counts a model of unknown price.
pub(crate) fn assumption(name: Option<&str>) -> String {
    let which = name.map_or("A child's model".into(), |name| format!("The model {name:?}"));
    let Prices { input, output, .. } = ASSUMED;
    format!(
        "{which} is in neither config.yaml nor the prices of {}, so a million tokens count as ${input} in and ${output} out.",
        TABLE.date
    )
}

/// A gateway puts the maker before a name, a snapshot has its date after it, and OpenRouter writes Claude's with dots.
fn listed(name: &str) -> Option<(&'static str, &'static Stated)> {
    // The first snapshot of GPT-4o costs twice as much as the others.
    const DEARER: &str = "gpt-4o-2024-05-13";
    static DATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"-20[0-9]{2}-?[0-9]{2}-?[0-9]{2}$").expect("it is valid"));
    let name = name.rsplit('/').next().map(str::to_lowercase).filter(|name| name != DEARER)?;
    let name = if name.starts_with("claude") { name.replace('.', "-") } else { name };
    let name = DATE.replace(&name, "");
    TABLE.makers.iter().find_map(|(maker, models)| Some((maker.as_str(), models.get(&*name)?)))
}

/// In dollars for a million tokens, for a request whose input is `above` so many.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct Prices {
    above: u64,
    input: f64,
    output: f64,
    cached_input: Option<f64>,
    cache_write: Option<f64>,
}

/// What one source says of a model.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Stated {
    input: Option<f64>,
    output: Option<f64>,
    cached_input: Option<f64>,
    cache_write: Option<f64>,
    long: Option<Prices>,
    context: Option<u64>,
    max_output: Option<u64>,
    pub(super) extra_body: Object,
}

impl Stated {
    fn prices(&self) -> Option<Vec<Prices>> {
        let Self { cached_input, cache_write, .. } = *self;
        let usual = Prices { above: 0, input: self.input?, output: self.output?, cached_input, cache_write };
        Some([usual].into_iter().chain(self.long).collect())
    }

    pub(super) fn is_wrong(&self) -> bool {
        let has_any = [self.input, self.output, self.cached_input, self.cache_write].iter().any(Option::is_some)
            || self.long.is_some();
        let is_negative = |of: &Prices| {
            [Some(of.input), Some(of.output), of.cached_input, of.cache_write]
                .into_iter()
                .flatten()
                .any(|price| price < 0.0)
        };
        self.prices().map_or(has_any, |all| all.iter().any(is_negative))
            || [self.context, self.max_output].contains(&Some(0))
    }
}

#[derive(Clone)]
pub(crate) struct Model {
    /// By rising `above`.
    prices: Option<Vec<Prices>>,
    /// Whether its provider tells what each request cost, which then counts.
    reports_cost: bool,
    pub(crate) context: u64,
    pub(super) has_stated_context: bool,
    /// What a request asks for at first, and the most that it may.
    pub(crate) max_output: u64,
    pub(crate) longest_output: u64,
    pub(super) is_openais: bool,
    pub(super) extra_body: Object,
}

impl Model {
    pub(super) fn of(name: &str, by_user: Option<&Stated>, by_provider: &Stated, reports_cost: bool) -> Self {
        let listed = listed(name);
        let (stated, known) = (|| by_user.into_iter().chain([by_provider]), listed.map(|(_, known)| known));
        let (context, max_output) = (stated().find_map(|of| of.context), stated().find_map(|of| of.max_output));
        let longest_output = max_output.or(known.and_then(|known| known.max_output)).unwrap_or(USUAL_OUTPUT);
        Self {
            prices: stated().chain(known).find_map(Stated::prices),
            reports_cost: reports_cost && by_user.is_none_or(|stated| stated.input.is_none()),
            context: context.or(known.and_then(|known| known.context)).unwrap_or(USUAL_CONTEXT),
            has_stated_context: context.is_some(),
            max_output: max_output.unwrap_or(longest_output.min(USUAL_OUTPUT)),
            longest_output,
            is_openais: listed.is_some_and(|(maker, _)| maker == "openai") && !name.contains('/'),
            extra_body: stated().map(|of| &of.extra_body).find(|body| !body.is_empty()).cloned().unwrap_or_default(),
        }
    }

    pub(crate) fn is_priced(&self) -> bool {
        self.prices.is_some() || self.reports_cost
    }

    pub(crate) fn cost(&self, tokens: Tokens) -> Cost {
        let mut tiers = self.prices.iter().flatten();
        let prices = tiers.clone().rfind(|tier| tokens.input > tier.above).or(tiers.next()).unwrap_or(&ASSUMED);
        let parts = [
            (tokens.input.saturating_sub(tokens.cached).saturating_sub(tokens.cache_written), prices.input),
            (tokens.cached, prices.cached_input.unwrap_or(prices.input)),
            (
                tokens.cache_written.saturating_sub(tokens.kept_an_hour),
                prices.cache_write.unwrap_or(prices.input * 1.25),
            ),
            (tokens.kept_an_hour, prices.input * 2.0),
            (tokens.output, prices.output),
        ];
        let listed = parts.iter().map(|(count, price)| *count as f64 * price * 1e3).sum::<f64>().round() as u64;
        let nanodollars = tokens.nanodollars.filter(|_| self.reports_cost).unwrap_or(listed);
        Cost { tokens: tokens.input.saturating_add(tokens.output), nanodollars }
    }

    /// What is set aside for a request of this size: the most that it can cost. A price that is only assumed
    /// bounds nothing, so no money is set aside for that reply, and such threads do not wait for each other.
    pub(crate) fn most(&self, input: u64, output: u64) -> Cost {
        let paid = Tokens { input, output: if self.is_priced() { output } else { 0 }, ..Tokens::default() };
        let [plain, written] = [0, input].map(|cache_written| self.cost(Tokens { cache_written, ..paid }).nanodollars);
        Cost { tokens: input.saturating_add(output), nanodollars: plain.max(written) }
    }
}

/// What a request uses up. Whole numbers, so that sums are exact.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cost {
    pub(crate) tokens: u64,
    pub(crate) nanodollars: u64,
}

impl Cost {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_add(other.tokens),
            nanodollars: self.nanodollars.saturating_add(other.nanodollars),
        }
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_sub(other.tokens),
            nanodollars: self.nanodollars.saturating_sub(other.nanodollars),
        }
    }

    pub(crate) fn dollars(self) -> f64 {
        self.nanodollars as f64 / 1e9
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dollars_for_a_thousand(name: &str, by_user: &str) -> Option<f64> {
        let model = Model::of(name, Some(&serde_saphyr::from_str(by_user).unwrap()), &Stated::default(), false);
        model.is_priced().then(|| model.cost(Tokens { input: 1000, ..Tokens::default() }).dollars())
    }

    #[test]
    fn a_model_is_found_under_each_of_its_names_and_under_no_other() {
        assert!(TABLE.makers.values().flat_map(BTreeMap::values).all(|row| !row.is_wrong() && row.prices().is_some()));
        for name in ["claude-haiku-4-5", "claude-haiku-4-5-20251001", "anthropic/claude-haiku-4.5", "Claude-Haiku-4-5"]
        {
            assert_eq!(dollars_for_a_thousand(name, "{}"), Some(0.001), "{name}");
        }
        assert_eq!(dollars_for_a_thousand("gpt-5.4-2026-03-05", "{context: 9}"), Some(0.0025));
        assert_eq!(dollars_for_a_thousand("gpt-5.4", "{input: 7, output: 7}"), Some(0.007));
        for name in ["gpt-5.4-ultra", "gpt-4o-2024-05-13", "ft:gpt-4o:mine", ""] {
            assert_eq!(dollars_for_a_thousand(name, "{}"), None, "{name}");
        }
    }
}
