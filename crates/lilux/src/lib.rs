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

// Each group of modules uses only those above it in this list.
mod definition;
mod digest;
mod error;
mod http_client;
mod id;
mod item;
pub mod json;
mod memo;
mod permissions;
mod places;
mod runtime;
mod stamp;

mod secrets;
mod state;

mod secret_files;

mod library;

mod execution;

mod mcp;

mod primitives;
mod search;

mod tools;

mod server;

pub use definition::{Definition, Effects, Layout};
pub use digest::Digest;
pub use error::{Code, Error, Problem, Result};
pub use execution::{
    Answer, Call, Chain, Client, Context, Kind, Link, Needs, Part, Policy, Primitive, Question, Record, Request, Run,
    Signed,
};
pub use id::{ItemId, Space};
pub use item::{Item, Listed, Signature};
pub use library::{Draft, Format, Library, Overwrite, Vault};
pub use permissions::{Network, Permissions};
pub use places::Places;
pub use primitives::{Worker, npm_registries};
pub use search::Index;
pub use secrets::{Secrets, is_secret_name, looks_secret};
pub use server::{Builder, HttpServer, Kernel};
pub use state::{Edit, Log, State, Table};

/// A JSON object.
pub type Object = serde_json::Map<String, serde_json::Value>;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
