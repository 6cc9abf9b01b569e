//! Lilux is an MCP server that puts five tools (`search`, `load`, `execute`, `sign`, `help`) in
//! front of a library of any size. It knows no content format: it finds files, routes them to the
//! [`Kind`] registered for their folder, and takes every execution down one path, guarded by one
//! [`Policy`].
//!
//! An extension is a function that takes a [`Context`]. A program joins extensions with a
//! [`Builder`]:
//!
//! ```no_run
//! fn register(context: &mut lilux::Context) {
//!     context.instructions("This library holds our runbooks.");
//! }
//!
//! fn main() -> lilux::Result<()> {
//!     lilux::Builder::new("runbooks").extend(register).build()?.serve_stdio()
//! }
//! ```
//!
//! The API is synchronous. Each call has a thread of its own, so a handler may block.

mod authority;
mod call;
mod digest;
mod error;
mod execution;
mod exit;
mod extension;
mod id;
mod item;
pub mod json;
mod kernel;
mod kind;
mod library;
mod mcp;
mod memo;
mod permissions;
mod places;
mod policy;
mod primitives;
mod search;
mod secret_files;
mod secrets;
mod settings;
mod tools;
mod web;

pub use call::{Call, Client, Question};
pub use digest::Digest;
pub use error::{Code, Error, Problem, Result};
pub use execution::{Chain, Link, Needs, Part, Run};
pub use extension::Context;
pub use id::{ItemId, Space};
pub use item::Item;
pub use kernel::{Builder, Kernel};
pub use kind::{Definition, Effects, Kind, Layout};
pub use library::{Draft, Library, Listed, Overwrite};
pub use permissions::{Network, Permissions};
pub use places::Places;
pub use policy::{Policy, Record, Request, Signature, Signed};
pub use primitives::{Primitive, Worker, npm_registries};
pub use search::Index;
pub use secrets::{Secrets, Vault, is_secret_name, looks_secret};
pub use web::HttpServer;

/// A JSON object.
pub type Object = serde_json::Map<String, serde_json::Value>;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
