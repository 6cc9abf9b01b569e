//! Starts a program under supervision and, if asked, in confinement.
//!
//! This crate is internal to Lilux and its items may change in any release. It holds all of the
//! workspace's `unsafe` code and all that differs between operating systems when a tool runs.
//!
//! Each program runs under a *warden*: a fresh copy of the current executable. Being a separate
//! process, the warden outlives a killed server and ends the tool's process tree; being
//! single-threaded, it can safely set up namespaces between `fork` and `exec`.
#![allow(unsafe_code)]
#![doc(hidden)]

mod hops;
mod job;
mod lookups;
mod memory;
pub use hops::{shut_out_tools, socket_for_tool};
pub use job::{
    Abilities, Confinement, Cover, Guard, Job, Layer, Limits, Network, OWN_FOLDERS, Outcome, PACKAGE_FOLDERS, Refused,
};
pub use lookups::looked_up;
pub use memory::{limit_heaps, release_memory};

#[cfg(unix)]
mod channel;
#[cfg(unix)]
mod handle;
#[cfg(unix)]
mod process;
#[cfg(unix)]
mod warden;
#[cfg(unix)]
pub use {
    handle::{Running, Warden, abilities, stand_by},
    warden::take_over_if_warden,
};

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
use linux as system;

// The other systems' modules are also compiled, unused, in test builds, so that Linux checks them.
#[cfg(all(unix, any(test, not(target_os = "linux"))))]
#[cfg_attr(target_os = "linux", allow(dead_code))]
mod seatbelt;
#[cfg(all(unix, not(target_os = "linux")))]
use seatbelt as system;

#[cfg(any(test, not(unix)))]
#[cfg_attr(unix, allow(dead_code, unreachable_pub))]
mod direct;
#[cfg(not(unix))]
pub use direct::{Running, Warden, abilities, stand_by, take_over_if_warden};

/// The standard streams of a running program, and the sockets on which it seeks the network.
pub struct Streams {
    /// Closing it ends the program's input.
    pub stdin: Box<dyn tokio::io::AsyncWrite + Send + Unpin>,
    /// Standard output.
    pub stdout: tokio::process::ChildStdout,
    /// Standard error.
    pub stderr: tokio::process::ChildStderr,
    /// One listener for each address of [`Network::Relayed`], in order.
    pub listeners: Vec<std::net::TcpListener>,
}
