//! Extensions: folders of items with a manifest, installed all or nothing under one approval.
//!
//! The items of the extension `NAME` have the ids `NAME/…`. In a space they are plain files in
//! `tools/NAME/` and its like. The manifest and all other files go to `extensions/NAME/`, and
//! `lockfiles/extension/NAME.json` pins them.

mod bundle;
mod install;
mod installed;
mod manifest;
mod survey;

pub use self::{
    bundle::{Bundle, Files, check_files, check_path},
    install::{install, remove, rollback},
    installed::Installed,
    manifest::{Manifest, check_name},
    survey::Survey,
};
