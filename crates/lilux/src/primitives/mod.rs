//! The built-in primitives: a program, an HTTP request, and a tool of another MCP server.

mod http;
mod mcp;
mod scope;
mod subprocess;

pub use self::subprocess::{Archive, Sandbox, ServerLog, Worker, npm_settings, package_of_module, packages_folder};
use crate::{
    Context, Primitive,
    chain::{HTTP, MCP, SUBPROCESS},
    http_client::percent_encode,
    template,
};

/// As [`Call::leftovers`](crate::Call::leftovers), for what the primitives store.
pub(crate) fn unused(needed: Option<&[crate::Packages]>, is_complete: bool, call: &crate::Call) -> Vec<crate::Unused> {
    subprocess::unused(needed, is_complete, call).into_iter().chain(http::expired(call.library())).collect()
}

pub(crate) fn register(context: &mut Context) {
    context.primitive(SUBPROCESS, subprocess::Subprocess);
    context.primitive(HTTP, http::Http);
    context.primitive(MCP, mcp::Mcp::default());
}
