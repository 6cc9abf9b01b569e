//! The `tools` section of the settings: what never runs, what always asks, and what clients see as a tool of its own.

use std::{collections::BTreeSet, sync::Arc};

use serde::Deserialize;
use wildmatch::WildMatch;

use super::disabled::Disabled;
use crate::{Chain, Code, Error, ItemId, Library, Result, Settings, Space};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    deny: Option<Vec<String>>,
    ask: Option<Vec<String>>,
    expose: Option<Vec<String>>,
}

impl Section {
    fn read(settings: &Settings) -> Result<Self> {
        let section: Self = settings.section("tools")?;
        let lists = [&section.deny, &section.ask, &section.expose];
        let several = lists.into_iter().flatten().flatten().find(|pattern| pattern.contains([',', '{', '|']));
        match several {
            Some(pattern) => {
                Err(settings
                    .wrong_setting(&format!("in `tools`: {pattern:?} is several patterns; list each by itself")))
            }
            None => Ok(section),
        }
    }
}

/// Letter case is ignored, since a file system may find an item by any.
#[derive(Default)]
struct Patterns(Vec<(String, WildMatch)>);

impl Patterns {
    fn add(&mut self, written: impl IntoIterator<Item = String>) {
        let pattern = |text: String| {
            let (text, below) = (text.trim(), if text.trim().ends_with('/') { "*" } else { "" });
            (text.to_owned(), WildMatch::new_case_insensitive(&format!("{text}{below}")))
        };
        self.0.extend(written.into_iter().map(pattern));
    }

    /// A pattern with no `/` is also tried on the id's last segment, on its first, and on the names that clients show
    /// for it, as a person may mean any.
    fn matching(&self, id: &ItemId) -> impl Iterator<Item = &str> {
        let fits = |(text, pattern): &&(String, WildMatch)| {
            let fits_otherwise = || {
                id.folder().into_iter().chain([id.name()]).any(|part| pattern.matches(part))
                    || ["_", "."]
                        .iter()
                        .any(|joint| text.contains(joint) && pattern.matches(&id.as_str().replace('/', joint)))
            };
            pattern.matches(id.as_str()) || (!text.contains('/') && fits_otherwise())
        };
        self.0.iter().filter(fits).map(|(text, _)| text.as_str())
    }

    fn find(&self, id: &ItemId) -> Option<&str> {
        self.matching(id).next()
    }

    /// An item that has a tool as its executor runs that tool.
    fn find_in<'a>(&'a self, chain: &'a Chain) -> Option<(&'a str, &'a str)> {
        let (head, below) = (chain.head().item.id(), chain.links()[1..].iter().map(|link| link.item.id().as_str()));
        self.find(head)
            .map(|pattern| (head.as_str(), pattern))
            .or_else(|| below.into_iter().find_map(|id| Some((id, self.find_whole(id)?))))
    }

    fn find_whole(&self, id: &str) -> Option<&str> {
        self.0.iter().find(|(_, pattern)| pattern.matches(id)).map(|(text, _)| text.as_str())
    }
}

/// The person's rules, with what a project adds to them.
#[derive(Default)]
pub(crate) struct Rules {
    deny: Patterns,
    ask: Patterns,
    disabled: Disabled,
    /// The person's list, then each project's. A tool must be on all of them.
    expose: Vec<Patterns>,
}

fn denied((id, pattern): (&str, &str)) -> Error {
    let message = format!("`{id}` never runs: the settings have {pattern:?} in `tools.deny`.");
    Error::new(Code::Denied, message, "Do the task without it. Only the person can change that rule.")
}

/// What the person has ruled for one id.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// It is turned off.
    Disabled,
    /// This pattern of `tools.deny` matches it.
    Deny(String),
    /// This pattern of `tools.ask` matches it.
    Ask(String),
}

impl Rules {
    fn read(library: &Library) -> Result<Self> {
        let mut rules = Self { disabled: Disabled::read(library)?, ..Self::default() };
        let own = Section::read(&library.settings())?;
        rules.add(Section { expose: Some(own.expose.unwrap_or_default()), ..own });
        // The server's own project counts in every call, or a model could leave its rules by naming another.
        let projects =
            BTreeSet::from_iter(library.callers_project().into_iter().chain(library.projects().default.as_deref()));
        for project in projects {
            rules.add(Section::read(&Settings::of_project(project, library.disk()))?);
        }
        Ok(rules)
    }

    fn add(&mut self, Section { deny, ask, expose }: Section) {
        self.deny.add(deny.into_iter().flatten());
        self.ask.add(ask.into_iter().flatten());
        self.expose.extend(expose.map(|written| {
            let mut patterns = Patterns::default();
            patterns.add(written);
            patterns
        }));
    }

    pub(crate) fn denies_any(&self) -> bool {
        !self.deny.0.is_empty() || !self.disabled.is_empty()
    }

    pub(crate) fn denies(&self, id: &ItemId) -> bool {
        self.deny.find(id).is_some() || self.disabled.has(id)
    }

    pub(crate) fn check(&self, chain: &Chain) -> Result<()> {
        chain.links()[1..].iter().try_for_each(|link| self.check_enabled(link.item.id()))?;
        self.deny.find_in(chain).filter(|_| !chain.is_listing()).map(denied).map_or(Ok(()), Err)
    }

    fn check_enabled(&self, id: &ItemId) -> Result<()> {
        if self.disabled.has(id) {
            let hint = format!(
                "Do the task without it. Only the person can turn it on, with the command `enable {id}` or in the console."
            );
            Err(Error::new(Code::Denied, format!("`{id}` is turned off."), hint))
        } else {
            Ok(())
        }
    }

    pub(crate) fn check_move(&self, id: &ItemId) -> Result<()> {
        self.check_enabled(id)?;
        let message = format!("The person has a rule for the id `{id}`, which a move would undo.");
        self.rule(id).map_or(Ok(()), |_| Err(Error::new(Code::Denied, message, "Leave it where it is.")))
    }

    fn rule(&self, id: &ItemId) -> Option<Rule> {
        let denial = self.deny.find(id).map(|pattern| Rule::Deny(pattern.into()));
        denial
            .or(self.disabled.has(id).then_some(Rule::Disabled))
            .or_else(|| Some(Rule::Ask(self.ask.find(id)?.into())))
    }

    pub(crate) fn check_id(&self, id: &ItemId) -> Result<()> {
        self.check_enabled(id)?;
        self.deny.find(id).map(|pattern| denied((id.as_str(), pattern))).map_or(Ok(()), Err)
    }

    /// For a step of a workflow, which names no item.
    pub(crate) fn check_primitive(&self, id: &str) -> Result<()> {
        self.deny.find_whole(id).map(|pattern| denied((id, pattern))).map_or(Ok(()), Err)
    }

    /// `primitives` are those of its steps.
    pub(crate) fn asks(&self, chain: &Chain, primitives: &[&str]) -> bool {
        (self.ask.find_in(chain).is_some() && !chain.is_listing())
            || primitives.iter().any(|id| self.ask.find_whole(id).is_some())
    }
}

impl Library {
    pub(crate) fn rules(&self) -> Result<Arc<Rules>> {
        Result::clone(&self.memo(|| Rules::read(self).map(Arc::new)))
    }

    /// The strictest of the person's rules for this id, if any.
    pub fn rule(&self, id: &ItemId) -> Result<Option<Rule>> {
        Ok(self.rules()?.rule(id))
    }

    /// The patterns in the `tools` rules that match no item here, and so may be slips.
    pub fn idle_patterns(&self) -> Result<Vec<String>> {
        let rules = self.rules()?;
        let lists = || [&rules.deny, &rules.ask].into_iter().chain(&rules.expose);
        let mut idle = BTreeSet::from_iter(lists().flat_map(|list| &list.0).map(|(text, _)| text.as_str()));
        for (kind, space) in self.kinds().flat_map(|kind| Space::ALL.map(|space| (kind, space))) {
            for item in if idle.is_empty() { Vec::new() } else { self.list(kind.name(), space)? } {
                lists().flat_map(|list| list.matching(&item.id)).for_each(|text| _ = idle.remove(text));
            }
        }
        Ok(idle.into_iter().map(String::from).collect())
    }

    /// The ids of the tools that the rules expose.
    pub(crate) fn exposed(&self) -> Result<BTreeSet<ItemId>> {
        let (rules, mut ids) = (self.rules()?, BTreeSet::new());
        for space in Space::ALL.into_iter().filter(|_| rules.expose.iter().all(|list| !list.0.is_empty())) {
            let all = self.list("tool", space)?.into_iter().map(|item| item.id);
            ids.extend(all.filter(|id| rules.expose.iter().all(|list| list.find(id).is_some()) && !rules.denies(id)));
        }
        Ok(ids)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{option::of, prelude::*, sample::subsequence};

    use super::*;

    fn section() -> impl Strategy<Value = Section> {
        let list = || of(subsequence(["*", "a/*", "A/B", "b", "*/c", "a"].map(String::from).to_vec(), 0..3));
        (list(), list(), list()).prop_map(|(deny, ask, expose)| Section { deny, ask, expose })
    }

    impl std::fmt::Debug for Section {
        fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            (&self.deny, &self.ask, &self.expose).fmt(formatter)
        }
    }

    proptest! {
        #[test]
        fn a_project_only_ever_tightens_the_rules(own in section(), project in section(), id in "[abc](/[abc])?") {
            let (id, mut rules) = (ItemId::new(&id).unwrap(), Rules::default());
            let verdict = |rules: &Rules| {
                [rules.denies(&id), rules.ask.find(&id).is_some(), !rules.expose.iter().all(|list| list.find(&id).is_some())]
            };
            rules.add(own);
            let before = verdict(&rules);
            rules.add(project);
            prop_assert!(before.into_iter().zip(verdict(&rules)).all(|(before, after)| after >= before));
        }
    }
}
