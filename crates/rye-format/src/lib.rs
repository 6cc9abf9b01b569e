//! Reads and checks RYE's items, signatures and releases. It works on bytes in memory: it opens no
//! file, runs nothing, and trusts no key.

pub mod api;
pub mod archive;
pub mod directive;
mod file_types;
pub mod kinds;
pub mod knowledge;
mod manifest;
mod name;
pub mod release;
mod requests;
pub mod requirements;
pub mod signature;
mod syntax;
pub mod tool;

pub use file_types::{EXTRACTORS, FileTypes};
pub use lilux_core::{Needs, Network};
pub use manifest::{Manifest, check_name, is_name};
pub use syntax::{
    lines,
    script::{declared_packages, strip_types},
    slips::slips,
};

/// The source of what an extension is written against, by file name.
pub const API: [(&str, &str); 2] =
    [("archive.rs", include_str!("archive.rs")), ("manifest.rs", include_str!("manifest.rs"))];
