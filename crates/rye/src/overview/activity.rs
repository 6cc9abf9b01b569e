//! The audit log in memory, as trees of calls and as counts by the hour. It reads each entry once.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    time::SystemTime,
};

use lilux::{Library, Result};

use super::{Entry, Filter, log};

/// More than the log keeps of calls.
const MAX_ENTRIES: usize = 25_000;
const MAX_CLIENTS: usize = 100;

/// What happened in one hour.
#[derive(Debug, Clone, Copy, Default)]
pub struct Hour {
    /// Executions, nested ones included.
    pub calls: u64,
    /// Those of them that failed.
    pub failures: u64,
    /// What requests to models cost.
    pub nanodollars: u64,
}

/// An entry with all that happened within it.
#[derive(Debug, Default)]
pub struct Node {
    /// For an execution that has not ended, or whose server was killed, `outcome` is empty.
    pub entry: Entry,
    /// In the order in which they ended.
    pub children: Vec<Node>,
    /// What it and all below it used.
    pub tokens: u64,
    /// What that cost.
    pub nanodollars: u64,
}

impl Node {
    /// Puts `entry` in its place, `depth` levels down its line of callers. `places` has each execution's index among its siblings.
    fn insert<'a>(&mut self, entry: &'a Entry, depth: usize, places: &mut HashMap<&'a str, usize>) {
        self.tokens = self.tokens.saturating_add(entry.tokens.unwrap_or(0));
        self.nanodollars = self.nanodollars.saturating_add(entry.nanodollars.unwrap_or(0));
        if depth > entry.within.len() {
            self.entry = entry.clone();
            return;
        }
        let caller = entry.within.get(depth);
        let call = caller.map(|caller| caller.call.as_str()).or(entry.call.as_deref());
        let at = call.map_or(self.children.len(), |call| *places.entry(call).or_insert(self.children.len()));
        if at >= self.children.len() {
            let (id, call) = (caller.map(|caller| caller.id.clone()).unwrap_or_default(), call.map(String::from));
            let (time, who, project) = (entry.time.clone(), entry.who.clone(), entry.project.clone());
            let entry = Entry {
                id,
                call,
                time,
                who,
                project,
                action: "execute".into(),
                number: entry.number,
                ..Entry::default()
            };
            self.children.push(Self { entry, ..Self::default() });
        }
        let at = at.min(self.children.len() - 1);
        self.children[at].insert(entry, depth + 1, places);
    }
}

/// All that the log holds, for a view that shows it again and again.
#[derive(Default)]
pub struct Activity {
    entries: VecDeque<Entry>,
    newest: i64,
    /// The numbers of the entries of each outermost execution, and of all within it.
    families: HashMap<String, Vec<i64>>,
    /// By hours since 1970.
    hours: BTreeMap<u64, Hour>,
    clients: BTreeSet<String>,
}

fn hour_of(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / 3600
}

fn root(entry: &Entry) -> Option<&String> {
    entry.within.first().map(|caller| &caller.call).or(entry.call.as_ref())
}

impl Activity {
    /// Reads what has been added. Returns a number that changes whenever there was any.
    pub fn catch_up(&mut self, library: &Library) -> Result<i64> {
        let (new, newest) = log(&Filter::default(), self.newest, MAX_ENTRIES, library)?;
        if newest < self.newest {
            *self = Self::default();
        }
        new.into_iter().for_each(|entry| self.add(entry));
        while self.entries.len() > MAX_ENTRIES {
            self.entries.pop_front().and_then(|old| self.families.remove(old.call.as_ref()?));
        }
        self.newest = newest;
        Ok(newest)
    }

    fn add(&mut self, entry: Entry) {
        if let Some(time) = humantime::parse_rfc3339(&entry.time).ok().filter(|_| entry.action == "execute") {
            let hour = self.hours.entry(hour_of(time)).or_default();
            (hour.calls, hour.failures) = (hour.calls + 1, hour.failures + u64::from(entry.is_failure()));
            hour.nanodollars = hour.nanodollars.saturating_add(entry.nanodollars.unwrap_or(0));
        }
        if !entry.who.is_empty() && self.clients.len() < MAX_CLIENTS && !self.clients.contains(&entry.who) {
            self.clients.insert(entry.who.clone());
        }
        if let Some(root) = root(&entry) {
            self.families.entry(root.clone()).or_default().push(entry.number);
        }
        self.entries.push_back(entry);
    }

    /// The names of the clients that it has seen.
    pub fn clients(&self) -> impl Iterator<Item = &str> {
        self.clients.iter().map(String::as_str)
    }

    /// The last `count` hours, each with its start. The present one is last.
    pub fn hours(&self, count: u64) -> Vec<(SystemTime, Hour)> {
        let now = hour_of(SystemTime::now());
        let start = |hour: u64| SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(hour * 3600);
        (now + 1 - count..=now).map(|hour| (start(hour), self.hours.get(&hour).copied().unwrap_or_default())).collect()
    }

    /// The whole trees in which an entry below the number `before` passes `filter`: at most `limit`, newest first. With
    /// them comes the `before` of the next page, if there is one.
    pub fn trees(&self, filter: &Filter, before: i64, limit: usize) -> (Vec<Node>, Option<i64>) {
        let find =
            |number: &i64| self.entries.get(self.entries.binary_search_by_key(number, |entry| entry.number).ok()?);
        let (mut trees, mut seen) = (Vec::new(), HashSet::new());
        let older = self.entries.range(..self.entries.partition_point(|entry| entry.number < before));
        for entry in older.rev().filter(|entry| filter.takes(entry) && root(entry).is_none_or(|root| seen.insert(root)))
        {
            let family = root(entry).and_then(|root| self.families.get(root));
            let members = family.map_or_else(|| vec![entry], |numbers| numbers.iter().filter_map(find).collect());
            // An earlier page has had this tree.
            if members.iter().any(|member| member.number >= before && filter.takes(member)) {
                continue;
            } else if trees.len() == limit {
                return (trees, Some(entry.number + 1));
            }
            let (mut top, mut places) = (Node::default(), HashMap::new());
            members.into_iter().for_each(|member| top.insert(member, 0, &mut places));
            trees.append(&mut top.children);
        }
        (trees, None)
    }
}
