//! Search: keywords always, and meaning once vectors are ready.

mod adjustments;
mod card;
mod folder_index;
mod hits;
mod learning;
pub(crate) mod map;
mod meanings;
mod passages;
mod store;
mod vectors;
mod watch;

use std::{collections::VecDeque, path::PathBuf, sync::Arc};

use lilux_search::{Meaning, Model, Query, Ranking, rank};
use parking_lot::{Mutex, RwLock};
use serde::Serialize;

pub use self::passages::Passages;
use self::{
    adjustments::Adjustments,
    folder_index::FolderIndex,
    learning::Learning,
    meanings::Models,
    store::Store,
    vectors::{KeywordOnly, Vectors},
};
use crate::{
    Call, Code, Context, Error, Listed, Result, Space,
    error::shorten,
    reply::{Found, Method, Unreadable},
    request::{Help, Search, space},
};

const MAX_HITS: usize = 100;
const MAX_PHRASINGS: usize = 4;
const MAX_MAP_BYTES: usize = 2000;
const MAX_QUERY_BYTES: usize = 16 << 10;
/// Each project that a call names adds folders. The least recently used are dropped.
const MAX_FOLDERS: usize = 48;

type SharedIndex = Arc<RwLock<FolderIndex>>;

pub(crate) fn register(context: &mut Context) {
    ["EMBEDDING_API_KEY", "VECTOR_DB_URL"].into_iter().for_each(|variable| context.reserve(variable));
    context.settings("search", |library| learning::setting(library).map(drop));
}

/// What search keeps between calls.
pub(crate) struct State {
    folders: Mutex<VecDeque<((PathBuf, Space), SharedIndex)>>,
    vectors: [Vectors; 2],
    learning: Learning,
}

impl Default for State {
    fn default() -> Self {
        let vectors = [Model::Main, Model::Multilingual].map(Vectors::new);
        Self { folders: Mutex::default(), vectors, learning: Learning::default() }
    }
}

impl State {
    /// For a server, which lives long enough to finish what it starts.
    pub(crate) fn work_in_background(&self) {
        self.vectors.iter().for_each(Vectors::work_in_background);
    }

    fn of(&self, model: Model) -> &Vectors {
        &self.vectors[model as usize]
    }
}

/// The search index, as one call sees it.
pub struct Index<'a> {
    call: &'a Call,
    state: &'a State,
}

/// What a search has worked out, while its folders are held still.
struct Findings<'a> {
    query: &'a Query<'a>,
    folders: &'a [&'a FolderIndex],
    meaning: Option<&'a Meaning>,
    ranking: Ranking,
    method: Method,
}

/// How many items are indexed, and how they can be searched.
#[derive(Debug, Serialize)]
pub struct IndexStatus {
    /// Those that can be read.
    pub items: usize,
    problems: usize,
    /// Those that can be found by their meaning.
    pub items_with_vectors: usize,
    /// How a search would be done now.
    #[serde(flatten)]
    pub method: Method,
    learning: bool,
    learned_uses: usize,
    model: Option<String>,
    /// Set once a query or a part of the library has needed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    multilingual_model: Option<String>,
    vector_store: Option<&'static str>,
}

/// What the person's own tools would cost a model's context if each were listed.
#[derive(Debug, Serialize)]
pub struct ContextCost {
    /// The tools of the project and the user space.
    pub tools: usize,
    /// The size of their names, descriptions and schemas, as JSON.
    pub bytes: usize,
}

pub(crate) fn unused_models(library: &crate::Library) -> Vec<crate::Unused> {
    vectors::unused_models(library)
}

impl Call {
    /// The search index over this call's library.
    pub fn index(&self) -> Index<'_> {
        Index { call: self, state: self.library.shared().service() }
    }
}

impl Index<'_> {
    /// Up-to-date folders, in the order of their spaces.
    fn folders(&self, kind: Option<&str>, source: Option<Space>, rebuild: bool) -> Result<Vec<SharedIndex>> {
        let store = Store::of_cards(&self.call.library);
        let folders = self.refreshed(kind, source, &store, rebuild)?;
        // A damaged cache is emptied part of the way through a refresh, so all cards are then stored again.
        if store.was_emptied() { self.refreshed(kind, source, &store, true) } else { Ok(folders) }
    }

    fn refreshed(
        &self,
        kind: Option<&str>,
        source: Option<Space>,
        store: &Store,
        rebuild: bool,
    ) -> Result<Vec<SharedIndex>> {
        let (library, mut found) = (&self.call.library, Vec::new());
        for space in Space::ALL.into_iter().filter(|space| source.is_none_or(|source| source == *space)) {
            for kind in library.kinds_named(kind)? {
                let Some(key) = library.kind_folder(kind, space).map(|folder| (folder, space)) else {
                    continue;
                };
                let mut all = self.state.folders.lock();
                let known = all.iter().position(|(listed, _)| *listed == key).and_then(|index| all.remove(index));
                let folder = known.map_or_else(
                    || Arc::new(RwLock::new(FolderIndex::new(kind.name(), space, key.0.clone()))),
                    |(_, folder)| folder,
                );
                all.push_front((key, folder.clone()));
                all.truncate(MAX_FOLDERS);
                drop(all);
                if rebuild || !folder.read().is_current(kind, self.call) {
                    let mut folder = folder.write();
                    if rebuild || !folder.is_current(kind, self.call) {
                        folder.refresh(kind, store, rebuild, self.call)?;
                    }
                }
                found.push(folder);
            }
        }
        Ok(found)
    }

    /// Ranks, and lets `present` make the result.
    fn consult<T>(
        &self,
        texts: &[&str],
        kind: Option<&str>,
        source: Option<Space>,
        limit: usize,
        present: impl FnOnce(Findings<'_>) -> T,
    ) -> Result<T> {
        if texts.iter().any(|text| text.len() > MAX_QUERY_BYTES) {
            let message = format!("The query is longer than {} KiB.", MAX_QUERY_BYTES >> 10);
            return Err(Error::new(Code::TooLarge, message, "Say in a sentence what you need."));
        }
        let (call, state) = (self.call, self.state);
        let started = state.of(Model::Main).warm_up(call);
        let shared = self.folders(kind, source, false)?;
        let models = Models::prepare(texts, &shared, started, state, call);
        let held: Vec<_> = shared.iter().map(|folder| folder.read()).collect();
        let folders: Vec<&FolderIndex> = held.iter().map(|folder| &**folder).collect();
        let queries = Vec::from_iter(texts.iter().map(|text| Query::new(text.trim(), &folders)));
        let meanings = models.embed(&queries, folders.iter().any(|folder| !folder.foreign.is_empty()), state, call);
        let (phrasings, rules) = (meanings.phrasings(&queries), call.library.rules()?);
        let adjustments = Adjustments {
            lessons: state.learning.lessons(&meanings.backends, call),
            shows_plumbing: queries.iter().any(adjustments::asks_for_plumbing),
            rules: &rules,
            folders: &folders,
        };
        let ranking = rank(&phrasings[0], &phrasings[1..], &folders, &adjustments, limit);
        drop(adjustments);

        let mut method = meanings.method.clone();
        if let Err(error) = learning::setting(&call.library) {
            method.warning.get_or_insert_with(|| shorten(&format!("Learning is off. {error}"), 300));
        }
        Ok(present(Findings {
            query: phrasings[0].query,
            folders: &folders,
            meaning: phrasings[0].meaning,
            ranking,
            method,
        }))
    }

    pub(crate) fn search(&self, request: &Search) -> Result<Found> {
        let (library, source) = (&self.call.library, space("source", request.source.as_deref())?);
        let (kind, limit) = (request.item_type.as_deref(), request.limit.unwrap_or(10).min(MAX_HITS));
        if limit == 0 {
            return Err(Error::parameters("`limit` is 0.", format!("Ask for 1 to {MAX_HITS} hits.")));
        }
        let also = request
            .also
            .iter()
            .map(String::as_str)
            .filter(|text| !text.trim().is_empty() && request.query.trim() != "*");
        let texts = Vec::from_iter([request.query.as_str()].into_iter().chain(also));
        if texts.len() > 1 + MAX_PHRASINGS {
            return Err(Error::parameters(
                format!("`also` has more than {MAX_PHRASINGS} phrasings."),
                format!("Give at most {MAX_PHRASINGS}."),
            ));
        }
        let mut found = self.consult(&texts, kind, source, limit, |findings| {
            let Findings { query, folders, ranking: Ranking { hits, total, scores }, method, .. } = findings;
            let results = hits.iter().filter_map(|hit| hits::render(hit, folders[hit.collection], query, library)).collect();
            let teachable = hits.iter().filter(|hit| hit.exactness == 0).filter_map(|hit| folders[hit.collection].entry(hit.slot));
            self.state.learning.note_search(query.text, teachable.map(|entry| entry.listed.path.clone()).collect());

            let none = match method.notice {
                Some(_) => "No word matches. Try other words, or search again once what the `notice` names is ready.",
                None => "Nothing in the library matches. Try other words, in English too, or fewer filters, or do the task another way. `*` lists all.",
            };
            let mut problems = folders.iter().flat_map(|folder| &folder.problems);
            let problems = problems.next().map(|first| Unreadable {
                count: 1 + problems.count(),
                first: shorten(first, 240),
                hint: format!("List them with: {}", library.spell_call(Help { topic: Some("problems".into()) })),
            });
            let nearest_areas = if hits.is_empty() { hits::nearest_areas(&scores, folders) } else { Vec::new() };
            Found { results, total, nearest_areas, hint: hits.is_empty().then_some(none), problems, method }
        })?;
        // What is to be remembered or noted can drown the few words that say so.
        if let Some(lead) = lilux_search::text::lead(&request.query).filter(|_| found.total == 0) {
            return self.search(&Search { query: lead.into(), ..request.clone() });
        }
        hits::fit(&mut found, library.limits().unwrap_or_default().result_size());
        Ok(found)
    }

    /// The passages of items of `kind` that best answer `question`, in at most `budget` characters together.
    pub fn passages(&self, kind: &str, question: &str, budget: usize) -> Result<Passages> {
        self.consult(
            &[question],
            Some(kind),
            None,
            passages::ITEMS,
            |Findings { query, folders, meaning, ranking, method }| Passages {
                passages: passages::gather(&ranking.hits, folders, query, meaning, budget, &self.call.library),
                method,
            },
        )
    }

    /// Brings the index and its vectors up to date, and waits for that. With `rebuild`, every
    /// item is read again. Fails if the vectors' back end does; keywords are up to date even then.
    pub fn update(&self, rebuild: bool) -> Result<()> {
        self.map();
        let folders = self.folders(None, None, rebuild)?;
        self.state.of(Model::Main).complete(&folders, self.call)?;
        self.multilingual(&folders).map_or(Ok(()), |vectors| vectors.complete(&folders, self.call))
    }

    /// The second model's vectors, if the library or a past query needs them.
    fn multilingual(&self, folders: &[SharedIndex]) -> Option<&Vectors> {
        let (vectors, library) = (self.state.of(Model::Multilingual), &self.call.library);
        let is_needed = folders.iter().any(|folder| folder.read().has_foreign_area) || vectors.was_needed(library);
        Some(vectors).filter(|vectors| is_needed && vectors.is_on(library))
    }

    /// A map of the library in at most 2,000 bytes. From now on, it is also what a client gets when it connects.
    pub fn map(&self) -> String {
        let mut call = self.call.clone();
        call.library = call.library.afresh();
        map::refresh(&call, MAX_MAP_BYTES)
    }

    /// Makes the [map](Self::map) anew, if this process has changed the library since that was last done.
    pub fn update_map(&self) {
        if self.call.library.disk().take_change() {
            self.map();
        }
    }

    /// How many items are indexed, and how they can be searched.
    pub fn status(&self) -> Result<IndexStatus> {
        let (call, vectors) = (self.call, self.state.of(Model::Main));
        let started = vectors.warm_up(call);
        let folders = self.folders(None, None, false)?;
        let backend = vectors.prepare(&folders, started, call);
        let sum = |count: fn(&FolderIndex) -> usize| folders.iter().map(|folder| count(&folder.read())).sum::<usize>();
        let (model, vector_store) = vectors.describe(&call.library).unzip();
        Ok(IndexStatus {
            items: sum(|folder| folder.readable),
            problems: sum(|folder| folder.problems.len()),
            items_with_vectors: sum(|folder| folder.readable - folder.waiting(Model::Main).len()),
            method: KeywordOnly::method(&backend),
            learning: learning::setting(&call.library)?,
            learned_uses: self.state.learning.lessons(&[], call).len(),
            model,
            multilingual_model: self.multilingual(&folders).and_then(|other| Some(other.describe(&call.library)?.0)),
            vector_store,
        })
    }

    /// What the library's tools would cost if each were listed.
    pub fn context_cost(&self) -> Result<ContextCost> {
        let folders = self.folders(Some("tool"), None, false)?;
        let own = folders.iter().map(|folder| folder.read()).filter(|folder| folder.space != Space::Bundled);
        let (tools, bytes) =
            own.fold((0, 0), |(tools, bytes), folder| (tools + folder.offered.0, bytes + folder.offered.1));
        Ok(ContextCost { tools, bytes })
    }

    /// Clears what search has learned from use.
    pub fn forget(&self) -> Result<()> {
        self.state.learning.forget(&self.call.library)
    }

    /// Why each file that cannot be read as an item cannot.
    pub fn problems(&self) -> Result<Vec<String>> {
        Ok(self.folders(None, None, false)?.iter().flat_map(|folder| folder.read().problems.clone()).collect())
    }

    pub(crate) fn note_success(&self, item: &Listed) -> Result<()> {
        self.state.learning.note_success(item, &self.call.library)
    }
}
