//! What all calls of one server have in common.

use std::{any::Any, collections::BTreeMap};

use super::listing::Listings;
use crate::{Definition, Item, ItemId, Layout, Library, Problem, Result, Signature};

type Reader = Box<dyn Fn(&Item, &Library) -> Result<Definition, Problem> + Send + Sync>;
pub(crate) type Verifier = Box<dyn Fn(&Item, &Library) -> Signature + Send + Sync>;
pub(crate) type SettingsCheck = fn(&Library) -> Result<()>;

/// As much of a [`Kind`](crate::Kind) as it takes to find and read its items.
pub struct Format {
    pub(crate) name: &'static str,
    pub(crate) folder: &'static str,
    pub(crate) layout: Box<dyn Fn(&Library) -> Layout + Send + Sync>,
    pub(crate) protects: Box<dyn Fn(&ItemId) -> bool + Send + Sync>,
    pub(crate) read: Reader,
}

impl Format {
    /// The `item_type` that clients use.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The folder within a space.
    pub fn folder(&self) -> &'static str {
        self.folder
    }

    /// Whether the bundled item with this id hides files of the same id elsewhere.
    pub fn protects(&self, id: &ItemId) -> bool {
        (self.protects)(id)
    }
}

/// What extensions add to the library itself.
#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) formats: Vec<Format>,
    pub(crate) bundle: BTreeMap<String, Bundled>,
    /// Variables that no item may ask for.
    pub(crate) reserved: Vec<&'static str>,
    pub(crate) settings: BTreeMap<&'static str, SettingsCheck>,
    pub(crate) verifier: Option<Verifier>,
}

pub(crate) struct Shared {
    pub(crate) name: &'static str,
    pub(crate) contents: Contents,
    pub(super) listings: Listings,
    /// What the layers above keep between calls, each under a type of its own.
    services: Vec<Box<dyn Any + Send + Sync>>,
}

impl Shared {
    pub(crate) fn new(name: &'static str, contents: Contents) -> Self {
        Self { name, listings: Listings::new(&contents.bundle), contents, services: Vec::new() }
    }

    pub(crate) fn with_service(mut self, service: impl Any + Send + Sync) -> Self {
        self.services.push(Box::new(service));
        self
    }

    pub(crate) fn service<T: Any>(&self) -> &T {
        self.services.iter().find_map(|service| service.downcast_ref()).expect("the builder adds every service")
    }
}

/// A file of the bundled space.
pub(crate) enum Bundled {
    Fixed(&'static [u8]),
    Generated(std::sync::LazyLock<Vec<u8>, Box<dyn FnOnce() -> Vec<u8> + Send>>),
}
