//! The values that all of Lilux speaks of. Nothing here opens a file, a socket or a process.
//!
//! An extension uses these through the `lilux` crate, which exports them again.

pub mod chain;
mod definition;
pub mod digest;
pub mod error;
pub mod id;
pub mod implied;
pub mod item;
pub mod json;
pub mod memo;
mod needs;
mod packages;
pub mod permissions;
pub mod template;

pub use chain::{Chain, End, Link, Part};
pub use definition::{Definition, Effects, Layout};
pub use digest::Digest;
pub use error::{Code, Error, Invalid, Problem, Result};
pub use id::{ItemId, Space};
pub use item::{Item, Listed, Signature};
pub use needs::{Ability, Caveat, Needs};
pub use packages::Packages;
pub use permissions::{Network, Permissions};

/// A JSON object.
pub type Object = serde_json::Map<String, serde_json::Value>;

/// The source of what an extension is written against, by file name.
pub const API: [(&str, &str); 6] = [
    ("chain.rs", include_str!("chain.rs")),
    ("definition.rs", include_str!("definition.rs")),
    ("error.rs", include_str!("error.rs")),
    ("item.rs", include_str!("item.rs")),
    ("needs.rs", include_str!("needs.rs")),
    ("permissions.rs", include_str!("permissions.rs")),
];
