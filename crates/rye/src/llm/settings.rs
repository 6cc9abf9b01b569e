//! The `threads` section of the user's settings: which model a tier means, and what it costs.

use std::collections::BTreeMap;

use lilux::{Code, Error, Library, Result};
use serde::Deserialize;

use super::{ledger::Ceiling, model::Stated, provider::reserved_field};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) provider: Option<String>,
    pub(crate) tiers: BTreeMap<String, Tier>,
    pub(super) models: BTreeMap<String, Stated>,
    /// For each provider and day.
    pub(super) ceiling: Ceiling,
    /// For each wrapped server and day.
    pub(super) sampling: Sampling,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Sampling {
    pub(super) spend: f64,
    pub(super) tokens: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { spend: 0.5, tokens: 200_000 }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tier {
    pub(crate) provider: Option<String>,
    pub(crate) model: String,
}

impl Settings {
    pub(super) fn read(library: &Library) -> Result<Self> {
        let settings: Self = library.settings().section("threads")?;
        for (name, model) in &settings.models {
            let hint = match reserved_field(&model.extra_body) {
                Some(field) => format!(
                    "A person must take `{field}` out of its `extra_body`. The length of a reply is `max_output`."
                ),
                None if model.is_wrong() => {
                    "A person must give prices as both `input` and `output`, none below 0, and sizes above 0.".into()
                }
                None => continue,
            };
            return Err(Error::new(Code::Failed, format!("In config.yaml, the model {name:?} is wrong."), hint));
        }
        Ok(settings)
    }
}
