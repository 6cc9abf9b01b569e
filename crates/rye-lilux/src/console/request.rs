//! A request that has passed the guard.

use lilux::Space;

pub(super) struct Request {
    pub(super) is_post: bool,
    pub(super) path: String,
    /// Those of the query, or of the form that was sent.
    pub(super) fields: Vec<(String, String)>,
}

impl Request {
    /// A field's value. One that is missing is empty.
    pub(super) fn get(&self, name: &str) -> &str {
        self.fields.iter().find(|(field, _)| field == name).map_or("", |(_, value)| value)
    }

    pub(super) fn given(&self, name: &str) -> Option<&str> {
        Some(self.get(name)).filter(|value| !value.is_empty())
    }

    pub(super) fn space(&self) -> Option<Space> {
        Space::ALL.into_iter().find(|space| space.to_string() == self.get("source"))
    }

    /// This page's address, without the notice that it may show, and with `changes` made.
    pub(super) fn address(&self, changes: &[(&str, &str)]) -> String {
        let kept = self
            .fields
            .iter()
            .filter(|(name, _)| name != "notice" && changes.iter().all(|(changed, _)| changed != name));
        rye_pages::link(
            &self.path,
            &Vec::from_iter(kept.map(|(name, value)| (&**name, &**value)).chain(changes.iter().copied())),
        )
    }
}
