//! The installed extensions, and how each is doing.

use std::collections::{BTreeMap, HashMap};

use lilux::{Answer, Call, Effects, ItemId, Permissions, Result, Rule, ServerLog, Space};
use rye::{
    extension::Installed,
    overview::{Census, Failure, Grant},
};
use serde::Serialize;

use crate::import::Recipe;

/// The worst that is known of an extension.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// A call has found that its source no longer matches it.
    ChangedUpstream,
    /// It has no approval here.
    NotApproved,
    /// A secret that it cannot do without is not set.
    MissingSecret,
    /// Its last call failed.
    Failing,
    /// Nothing is known against it.
    Ok,
}

/// A secret that an extension names.
#[derive(Debug, Serialize)]
pub struct WantedSecret {
    /// Its name.
    pub name: String,
    /// Whether the extension cannot do without it.
    pub is_required: bool,
    /// Whether a value can be found.
    pub is_set: bool,
    /// Whether that is stored for this extension alone.
    pub is_own: bool,
}

/// One extension of [`list`].
#[derive(Debug, Serialize)]
pub struct Listing {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// Its space.
    pub space: Space,
    /// What it says that it is for.
    pub description: String,
    /// The source that it was made from, or the registry's release. `None` for one from the Lab.
    pub source: Option<String>,
    /// Whether `update` can read that source again.
    pub can_update: bool,
    /// How many items it has.
    pub items: usize,
    /// How many of those have been edited.
    pub edited: usize,
    /// How far it is approved: `approve`, `read_only` or not at all.
    pub approval: Option<Answer>,
    /// How it is doing.
    pub health: Health,
    /// The secrets that it names.
    pub secrets: Vec<WantedSecret>,
    /// The last failure of any of its items.
    pub last_error: Option<Failure>,
}

impl Listing {
    fn of(extension: &Installed, census: &Census, call: &Call) -> Result<Self> {
        let (library, name) = (call.library(), extension.name());
        let (recipe, vault) = (Recipe::of_installed(extension, library).ok(), library.vault(extension.space(), name));
        let mut named = census.secrets.get(name).cloned().unwrap_or_default();
        let granted = extension.grants(library)?.into_iter().flat_map(|grant| grant.permissions.secrets);
        named.extend(BTreeMap::from_iter(granted.map(|name| (name, true))));
        let wanted = |(name, is_required): (String, bool)| WantedSecret {
            is_set: vault.has(&name),
            is_own: vault.has_own(&name),
            name,
            is_required,
        };
        let (secrets, approval, last_error) = (
            Vec::from_iter(named.into_iter().map(wanted)),
            extension.approval(library)?,
            extension.last_error(library)?,
        );
        let health = match approval {
            _ if extension.is_outdated(library) => Health::ChangedUpstream,
            None => Health::NotApproved,
            _ if secrets.iter().any(|secret| secret.is_required && !secret.is_set) => Health::MissingSecret,
            _ if last_error.as_ref().is_some_and(|failure| !failure.is_mended) => Health::Failing,
            _ => Health::Ok,
        };
        Ok(Self {
            name: name.into(),
            version: extension.version().into(),
            space: extension.space(),
            description: extension.manifest(library).map(|manifest| manifest.description.clone()).unwrap_or_default(),
            can_update: recipe.is_some(),
            source: recipe.map_or_else(|| extension.origin(library), |recipe| Some(recipe.origin())),
            items: extension.items().len(),
            edited: census.edited.get(name).copied().unwrap_or(0),
            approval,
            health,
            secrets,
            last_error,
        })
    }
}

/// The installed extensions: the project's, then the user's.
pub fn list(call: &Call) -> Result<Vec<Listing>> {
    list_with(&mut HashMap::new(), call)
}

/// The same for a caller that has the census of some spaces already. Those of others are added.
pub fn list_with(censuses: &mut HashMap<Space, Census>, call: &Call) -> Result<Vec<Listing>> {
    let mut all = Vec::new();
    for extension in Installed::all(call.library())? {
        let census = censuses.remove(&extension.space()).map_or_else(|| Census::of(extension.space(), call), Ok)?;
        all.push(Listing::of(&extension, &census, call)?);
        censuses.insert(extension.space(), census);
    }
    Ok(all)
}

/// One item of an extension.
#[derive(Debug, Serialize)]
pub struct Member {
    /// Its id.
    pub id: String,
    /// The name of its kind.
    #[serde(rename = "type")]
    pub kind: String,
    /// What it says that it is for.
    pub description: String,
    /// Whether it changes anything, if that is known.
    pub effects: Option<Effects>,
    /// The person's rule for it, if any.
    pub rule: Option<Rule>,
}

/// All about one extension.
#[derive(Debug, Serialize)]
pub struct ExtensionDetail {
    /// What [`list`] has.
    #[serde(flatten)]
    pub listing: Listing,
    /// All that its approval covers.
    pub permissions: Option<Permissions>,
    /// What a person has granted it or its items besides.
    pub grants: Vec<Grant>,
    /// The latest that its server wrote to standard error.
    pub stderr: Option<ServerLog>,
    /// The items that were asked for.
    pub members: Vec<Member>,
    /// Whether more of them follow.
    pub has_more: bool,
}

/// Describes an extension, with those of its items in `range` whose ids have `part` in them.
pub fn describe(
    extension: &Installed,
    part: &str,
    range: std::ops::Range<usize>,
    call: &Call,
) -> Result<ExtensionDetail> {
    let (library, space, part) = (call.library(), extension.space(), part.trim().to_lowercase());
    library.auth_store().learn();
    let member = |(kind, id): (&str, &str)| {
        let definition =
            library.find(Some(kind), id, Some(space)).and_then(|item| library.define(&item)).unwrap_or_default();
        let (description, effects) = (lilux::shorten(definition.description.trim(), 300), definition.effects);
        Ok(Member { id: id.into(), kind: kind.into(), description, effects, rule: library.rule(&ItemId::new(id)?)? })
    };
    let all = extension.items().filter_map(|label| label.split_once(':'));
    let mut wanted = all
        .filter(|(_, id)| {
            id.rsplit('/').next() != Some(lilux::chain::SERVER_TOOL)
                && (part.is_empty() || id.to_lowercase().contains(&part))
        })
        .skip(range.start);
    Ok(ExtensionDetail {
        listing: Listing::of(extension, &Census::of(space, call)?, call)?,
        permissions: extension.approved(library)?,
        grants: extension.grants(library)?,
        stderr: library.server_log(space, extension.name()),
        members: wanted.by_ref().take(range.len()).map(member).collect::<Result<_>>()?,
        has_more: wanted.next().is_some(),
    })
}
