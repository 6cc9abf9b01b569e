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
mod http_client;
mod places;
pub mod request;
mod runtime;
mod stamp;

mod secrets;
mod state;

mod console;
mod secret_files;

mod repository;

mod disk;
mod settings;

pub mod reply;

mod library;

mod unused;

mod execution;

mod mcp;

mod primitives;
mod search;

mod tools;

mod leftovers;
mod server;

pub use console::ConsolePort;
pub use disk::{Disk, Overwrite, held};
pub use execution::summary as schema_summary;
pub use execution::{
    Answer, Area, Call, Client, Context, Exit, Filled, Form, Kind, List, Missing, Page, Policy, Primitive, Progress,
    Prompt, Record, Request, Run, Signed, Span, Wants,
};
pub use http_client::HttpFailure;
pub use library::{AuthStore, Draft, Format, Library, Rule, StoredSecret, Vault, Walked};
pub use lilux_core::{
    Ability, Caveat, Chain, Code, Definition, Digest, Effects, End, Error, Invalid, Item, ItemId, Layout, Link, Listed,
    Needs, Network, Object, Packages, Part, Permissions, Problem, Result, Signature, Space, chain,
    digest::random_token,
    error::{shorten, visible},
    json,
    permissions::is_variable_name,
};
use lilux_core::{digest, error, id, implied, item, memo, permissions, template};

pub use places::{Canonical, Places};
pub use primitives::{Archive, Sandbox, ServerLog, Worker, npm_settings, package_of_module, packages_folder};
pub use reply::Identity;
pub use search::{ContextCost, Index, IndexStatus, Passages};
pub use secret_files::is_env_file;
pub use secrets::{Secrets, dotenv::all as dotenv_values, is_secret_name, looks_secret};
pub use server::{Builder, HttpServer, Kernel};
pub use settings::Settings;
pub use state::{Edit, Log, State, Table};
pub use tools::Writer;
pub use unused::{Unused, UnusedKind};
