//! RYE is the content layer of Lilux: the directive, tool and knowledge formats, signatures and
//! approvals, and a bundled library.
//!
//! ```no_run
//! fn main() -> lilux::Result<()> {
//!     lilux::Builder::new("mine").extend(rye::register).policy(rye::Trust::default()).build()?.serve_stdio()
//! }
//! ```

mod bundle;
mod code;
mod core_tools;
pub mod dialog;
mod directive;
pub mod extension;
mod file_types;
mod help;
mod journal;
mod kinds;
mod llm;
mod lockfile;
pub mod native;
mod origin;
pub mod overview;
pub mod question;
pub mod registry;
mod replaced;
pub mod runner;
mod signature;
mod threads;
mod trust;
mod watcher;

use include_dir::{Dir, DirEntry, include_dir};
use lilux::Context;

pub use rye_format::declared_packages;

pub use self::{
    core_tools::{Shadow, shadowing},
    trust::{Trust, operator},
};

static LIBRARY: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/library");

const INSTRUCTIONS: &str = "Items are directives (workflows), tools (they run in a sandbox) and \
    knowledge. Call `help` once for this project's own instructions. To keep a script, workflow or fact for later, \
    execute `core/create_tool`, `core/create_directive` or `core/create_knowledge`. For a job of many calls, write one script for `core/code`. Items are files in `.ai/`: after \
    you edit one, `sign` it. Only a person can approve; if a result says `needs_approval`, show them its `hint`.";

/// Adds RYE's kinds, native tools and bundled files.
pub fn register(context: &mut Context) {
    code::register(context);
    context.kind(directive::Directives);
    context.kind(kinds::Tools);
    context.kind(kinds::Knowledge);
    context.instructions(INSTRUCTIONS);
    context.areas(extension::as_area);
    context.help(help::answer);
    for variable in ["SIGNING_KEY", "SIGNING_KEY_FILE"] {
        context.reserve(variable);
    }
    core_tools::register(context);
    file_types::register(context);
    llm::register(context);
    registry::register(context);
    threads::register(context);
    trust::register(context);
    add_files(&LIBRARY, context);
    extension::bundle_api(context);
}

fn add_files(folder: &'static Dir<'_>, context: &mut Context) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(inner) => add_files(inner, context),
            DirEntry::File(file) => context.bundle(&file.path().to_string_lossy(), file.contents()),
        }
    }
}
