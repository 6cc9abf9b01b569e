//! How items are named, and where they live.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, error::shorten};

/// The most folders that an id may pass through, its own name included.
pub const MAX_DEPTH: usize = 16;
const MAX_BYTES: usize = 512;

/// An item's path below its kind's folder, without the extension: `ops/deploy`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ItemId(String);

impl ItemId {
    /// Accepts only ids that name a file below the folder on every operating system.
    pub fn new(text: &str) -> Result<Self> {
        let forbidden = |c: char| c.is_control() || r#"\:*?"<>|"#.contains(c);
        let fault = if text.len() > MAX_BYTES || text.split('/').count() > MAX_DEPTH {
            format!("is longer than {MAX_BYTES} bytes or deeper than {MAX_DEPTH} segments")
        } else if let Some(c) = text.chars().find(|&c| forbidden(c)) {
            format!("holds the character {c:?}")
        } else if text.split('/').any(|segment| segment.is_empty() || segment.starts_with('.')) || text.starts_with('-')
        {
            "has a segment that is empty or starts with `.`, or starts with `-`".into()
        } else {
            return Ok(Self(text.into()));
        };
        Err(Error::parameters(
            format!("The id {:?} {fault}.", shorten(text, 100)),
            "An id is the path below the type's folder without the extension, such as `ops/deploy`.",
        ))
    }

    /// The whole id.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The first segment, if there is more than one.
    pub fn folder(&self) -> Option<&str> {
        self.0.split_once('/').map(|(folder, _)| folder)
    }

    /// The last segment.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or(&self.0)
    }
}

impl fmt::Display for ItemId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Where an item lives. An earlier space shadows a later one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Space {
    /// `<project>/.ai/`
    Project,
    /// `$USER_SPACE`, by default `~/.ai/`
    User,
    /// Inside the program.
    Bundled,
}

impl Space {
    /// Every space, the earliest first.
    pub const ALL: [Self; 3] = [Self::Project, Self::User, Self::Bundled];

    /// This space and the later ones: where whatever its items name is looked up.
    pub fn onward(self) -> &'static [Self] {
        &Self::ALL[self as usize..]
    }
}

impl fmt::Display for Space {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(["project", "user", "bundled"][*self as usize])
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_accepted_id_stays_below_its_folder(text in r"(\.\.|\.|/|\\|a|é|:|\x00| ){0,8}") {
            if let Ok(id) = ItemId::new(&text) {
                prop_assert!(Path::new(id.as_str()).components().all(|part| matches!(part, Component::Normal(_))));
                prop_assert!(!text.contains(['\\', ':', '\0']) && !text.is_empty());
            }
        }

        #[test]
        fn ordinary_ids_are_accepted(text in r"[a-zé_0-9][a-z ._-]{0,8}(/[A-Z_][a-z.-]{0,8}){0,4}") {
            prop_assert_eq!(ItemId::new(&text).unwrap().to_string(), text);
        }
    }
}
