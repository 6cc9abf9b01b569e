//! What a person wants to know: what is in the library, what it may do, and what it did. Each view words these values.

mod activity;
mod census;
mod item;
mod log;
mod packages;
mod secrets;

pub use self::{
    activity::{Activity, Hour, Node},
    census::{Census, Fault},
    item::{Grant, ItemDetail, item},
    log::{Entry, Filter, log, unwritten_entries},
    packages::NeededPackages,
    secrets::{Secret, remove_secret, secrets, set_secret},
};
pub use crate::{
    core_tools::capabilities::Standing,
    trust::{audit::Caller, failures::Failure},
};
