//! Finds the items in a space.

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
};

use super::listing::{Listing, Shape};
use crate::{
    Error, Format, ItemId, Layout, Library, Listed, Result, Space, id::MAX_DEPTH, item::is_litter, places::real_path,
};

/// All that a walk came across.
#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) items: Vec<Listed>,
    /// Files with the id of a protected item.
    pub(crate) ignored: Vec<Listed>,
    /// What was passed over, and why.
    pub(crate) faults: Vec<String>,
}

struct Walk<'a> {
    library: &'a Library,
    kind: &'a Format,
    layout: &'a Layout,
    space: Space,
    /// Told of each folder and link before it is read.
    visit: &'a mut dyn FnMut(&Path),
    followed: HashSet<PathBuf>,
    survey: Survey,
}

/// What [`Library::walk`] found.
#[derive(Default)]
pub struct Walked {
    /// The items.
    pub items: Vec<Listed>,
    /// Why other files are not items.
    pub faults: Vec<String>,
    /// The folders that were looked into.
    pub folders: Vec<PathBuf>,
}

impl Walked {
    /// Changes whenever a file in one of `folders` is added, removed or replaced. `None` if it is too early to tell.
    pub fn stamp(folders: &[PathBuf]) -> Option<String> {
        let stamp = |folder: &PathBuf| crate::stamp::version(folder);
        Some(crate::Digest::of([format!("{:?}", folders.iter().map(stamp).collect::<Option<Vec<_>>>()?)]).to_string())
    }
}

impl Library {
    /// Every item of a kind in one space.
    pub fn list(&self, kind: &str, space: Space) -> Result<Vec<Listed>> {
        Ok(self.survey(self.kind(kind)?, space, &mut |_| {}).items)
    }

    /// All that is in one space, of every kind.
    pub fn walk(&self, space: Space) -> Walked {
        let mut walked = Walked::default();
        for kind in self.kinds() {
            walked.folders.extend(self.kind_folder(kind, space));
            let Survey { items, ignored, faults } =
                self.survey(kind, space, &mut |path| walked.folders.push(path.into()));
            walked.items.extend(items);
            walked
                .faults
                .extend(faults.into_iter().chain(ignored.iter().map(|file| super::protected_error(file).to_string())));
        }
        walked.folders.dedup();
        walked
    }

    /// The first segments that the ids of a kind's items may have in one space.
    pub fn folders(&self, kind: &str, space: Space) -> Vec<String> {
        let root = self
            .kind(kind)
            .ok()
            .and_then(|kind| self.kind_folder(kind, space))
            .filter(|root| self.check_link(root, space).is_ok());
        let listing = root.and_then(|root| self.listing(&root).ok()).unwrap_or_default();
        listing.iter().filter(|(_, shape)| *shape != Shape::File).map(|(name, _)| name.to_string()).collect()
    }

    /// Whether an item of this kind has exactly this id.
    pub fn has(&self, kind: &str, id: &str) -> bool {
        let (Ok(kind), Ok(id)) = (self.kind(kind), ItemId::new(id)) else { return false };
        Space::ALL.into_iter().any(|space| self.lookup(kind, space, &id).is_ok_and(|found| !found.is_empty()))
    }

    /// The files that are ignored because a protected item has their id.
    pub fn ignored(&self) -> Vec<Listed> {
        let surveys = self.kinds().flat_map(|kind| Space::ALL.map(|space| self.survey(kind, space, &mut |_| {})));
        surveys.flat_map(|survey| survey.ignored).collect()
    }

    pub(crate) fn kind_folder(&self, kind: &Format, space: Space) -> Option<PathBuf> {
        match space {
            Space::Bundled => Some(kind.folder().into()),
            _ => Some(self.root(space)?.join(kind.folder())),
        }
    }

    pub(crate) fn survey(&self, kind: &Format, space: Space, visit: &mut dyn FnMut(&Path)) -> Survey {
        let Some(root) = self.kind_folder(kind, space) else { return Survey::default() };
        let layout = self.layout(kind);
        let (followed, survey) = Default::default();
        let mut walk = Walk { library: self, kind, layout: &layout, space, visit, followed, survey };
        match self.check_link(&root, space) {
            Ok(()) => walk.folder(&root, ""),
            Err(error) => walk.survey.faults.push(error.to_string()),
        }
        let mut survey = walk.survey;
        if space != Space::Bundled {
            let bundled = self.survey(kind, Space::Bundled, &mut |_| {}).items;
            let protected: HashSet<_> = bundled.iter().map(|item| &item.id).filter(|id| kind.protects(id)).collect();
            survey.ignored = survey.items.extract_if(.., |item| protected.contains(&item.id)).collect();
        }
        survey
    }

    /// The items with exactly this id in one space: more than one if they differ in extension.
    pub(crate) fn lookup(&self, kind: &Format, space: Space, id: &ItemId) -> Result<Vec<Listed>> {
        let mut found = Vec::new();
        let Some(mut folder) = self.kind_folder(kind, space) else { return Ok(found) };
        let (layout, mut links) = (self.layout(kind), vec![folder.clone()]);
        let listed = |path, is_folder| Listed { kind: kind.name(), id: id.clone(), space, path, is_folder };
        let mut segments = id.as_str().split('/').peekable();
        let mut listing = self.listing(&folder)?;
        while let Some(segment) = segments.next() {
            let is_last = segments.peek().is_none();
            let exact = listing.binary_search_by(|(name, _)| (**name).cmp(segment)).ok().map(|at| &listing[at]);
            let files = if is_last { starting_with(&listing, &format!("{segment}."), "") } else { Vec::new() };
            let mut inner = Listing::default();
            for (name, shape) in exact.into_iter().chain(files) {
                let is_file = is_last && layout.stem(name) == Some(segment);
                if !is_file && &**name != segment {
                    continue;
                }
                let path = folder.join(&**name);
                links.extend((*shape == Shape::Link).then(|| path.clone()));
                match is_folder(&path, *shape) {
                    true if &**name == segment => inner = self.listing(&path)?,
                    false if is_file => found.push(listed(path, false)),
                    _ => {}
                }
            }
            folder.push(segment);
            let entries: Vec<_> = entry_files(&layout, &inner).map(|name| listed(folder.join(name), true)).collect();
            if !entries.is_empty() {
                // What lies inside a folder item is a helper, not an item.
                found.extend(entries.into_iter().filter(|_| is_last));
                break;
            }
            listing = inner;
        }
        if !found.is_empty() {
            links.iter().try_for_each(|link| self.check_link(link, space))?;
        }
        Ok(found)
    }

    pub(super) fn listing(&self, folder: &Path) -> Result<Listing> {
        match self
            .overlay
            .as_ref()
            .and_then(|overlay| overlay.listing(folder))
            .map_or_else(|| self.shared().listings.of(folder), Ok)
        {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Ok(Listing::default())
            }
            listing => listing.map_err(|error| Error::io("list", folder, &error)),
        }
    }

    pub(super) fn check_link(&self, path: &Path, space: Space) -> Result<()> {
        if space == Space::Project && real_path(path) != path { self.disk().readable(path).map(drop) } else { Ok(()) }
    }
}

pub(super) fn is_folder(path: &Path, shape: Shape) -> bool {
    shape == Shape::Folder || (shape == Shape::Link && path.is_dir())
}

/// The part of a sorted listing whose names start with `start` and then `rest`, in any letter case of that.
fn starting_with<'a>(listing: &'a [(Box<str>, Shape)], start: &str, rest: &str) -> Vec<&'a (Box<str>, Shape)> {
    let listing = &listing[listing.partition_point(|(name, _)| &**name < start)..];
    let listing = &listing[..listing.partition_point(|(name, _)| name.starts_with(start))];
    let Some(next) = rest.chars().next().filter(|next| next.is_ascii_lowercase() && listing.len() > 16) else {
        return listing.iter().collect();
    };
    [next.to_ascii_uppercase(), next]
        .iter()
        .flat_map(|next| starting_with(listing, &format!("{start}{next}"), &rest[1..]))
        .collect()
}

/// Each lookup comes through here, so it must not go through all the names of a large folder.
fn entry_files<'a>(layout: &'a Layout, listing: &'a Listing) -> impl Iterator<Item = &'a str> {
    layout
        .entry_stem()
        .into_iter()
        .flat_map(|stem| starting_with(listing, "", stem))
        .filter(|(name, shape)| *shape != Shape::Folder && layout.is_entry(name))
        .map(|(name, _)| &**name)
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, id: &str) {
        (self.visit)(folder);
        let listing = match self.library.listing(folder) {
            Ok(listing) => listing,
            Err(error) => return self.survey.faults.push(error.to_string()),
        };
        let is_item = !id.is_empty() && entry_files(self.layout, &listing).next().is_some();
        for (name, shape) in listing.iter().filter(|(name, _)| !name.starts_with('.') && !is_litter(name)) {
            if is_item && !self.layout.is_entry(name) {
                continue;
            }
            let path = folder.join(&**name);
            let below = |name: &str| if id.is_empty() { name.to_owned() } else { format!("{id}/{name}") };
            if *shape == Shape::Link && !self.may_follow(&path) {
                continue;
            }
            if is_item {
                self.item(path, id, true);
            } else if !is_folder(&path, *shape) {
                if let Some(stem) = self.layout.stem(name) {
                    self.item(path, &below(stem), false);
                }
            } else if id.split('/').count() < MAX_DEPTH {
                self.folder(&path, &below(name));
            } else {
                self.survey.faults.push(format!("{} lies more than {MAX_DEPTH} folders deep.", path.display()));
            }
        }
    }

    fn may_follow(&mut self, link: &Path) -> bool {
        if let Err(error) = self.library.check_link(link, self.space) {
            self.survey.faults.push(error.to_string());
            return false;
        }
        (self.visit)(link);
        let (target, from) = (real_path(link), real_path(link.parent().unwrap_or(link)));
        !from.starts_with(&target) && (!target.is_dir() || self.followed.insert(target))
    }

    fn item(&mut self, path: PathBuf, id: &str, is_folder: bool) {
        match ItemId::new(id) {
            Ok(id) => self.survey.items.push(Listed { kind: self.kind.name(), id, space: self.space, path, is_folder }),
            Err(error) => self.survey.faults.push(format!("{}: {error} Rename the file.", path.display())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_file_is_found_in_any_case_without_going_through_a_large_folder() {
        let names = (0..8000).map(|number| format!("{}_{number}.yaml", ["get", "to", "Too"][number % 3]));
        let mut listing = Vec::from_iter(names.chain(["ToOl.py".into()]).map(|name| (name.into(), Shape::File)));
        listing.sort();
        assert_eq!(starting_with(&listing, "", "tool"), [&("ToOl.py".into(), Shape::File)]);
        assert_eq!(starting_with(&listing, "get_3.", "").len(), 1);
    }
}
