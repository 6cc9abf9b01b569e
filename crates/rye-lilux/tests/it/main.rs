//! The built program, driven over stdio. Tests marked `ignore` need outside programs or root;
//! `.ci/run` provides them.
#![cfg(unix)]
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod apis;
mod approvals;
mod bad_input;
mod building;
mod bundled;
mod code;
mod commands;
mod core_tools;
mod crashes;
mod docs;
mod embeddings;
mod exact;
mod exact_pairs;
mod formats;
mod grants;
mod held;
mod http;
mod installs;
mod lab;
mod layers;
mod limits;
mod pipes;
mod projects;
mod protocol;
mod records;
mod remote_servers;
mod runtimes;
mod sandbox;
mod scripts;
mod search;
mod secret_files;
mod secrets;
mod servers;
mod setup;
mod signatures;
mod sources;
mod spaces;
mod steps;
mod support;
mod threads;
mod upgrades;
mod web;
