//! The tools that a directive's steps name and the library lacks.

use lilux::{Call, Chain, Code};
use rye_format::directive::{Directive, Typed};

/// For `sign`. It is no fault, since the tool may be written next, or be another project's.
pub(super) fn warn(chain: &Chain, call: &Call) {
    let (item, library) = (&chain.head().item, call.library());
    if item.kind() != "directive" {
        return;
    }
    let directive = Directive::of(chain, &crate::file_types::of(library));
    let tools = directive.typed().filter_map(Typed::literal_tool);
    let errors = tools.filter_map(|tool| library.find(Some("tool"), tool, None).err());
    errors
        .filter(|error| error.code() == Code::NotFound)
        .for_each(|error| call.warn(format!("{}: {error}", item.id())));
}
