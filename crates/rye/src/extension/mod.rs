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

pub(crate) use self::bundle::{pack, unpack};
pub use self::{
    bundle::{Bundle, Files, check_files, check_path},
    install::{Terms, install, remove, rollback},
    installed::Installed,
    manifest::{Manifest, check_name},
    survey::Survey,
};

pub(crate) fn bundle_api(context: &mut lilux::Context) {
    macro_rules! bundle {
        ($($path:literal),*) => { $(context.bundle(concat!("api/rye/extension/", $path), include_bytes!($path));)* };
    }
    bundle!("mod.rs", "bundle.rs", "manifest.rs", "install.rs", "installed.rs", "survey.rs");
}
