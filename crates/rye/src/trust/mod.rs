//! The policy: signatures record, people grant, and the sandbox enforces.

mod absent_tools;
pub(crate) mod approvals;
mod asking;
pub(crate) mod audit;
pub mod batch;
mod changes;
pub(crate) mod extension_approval;
pub(crate) mod failures;
pub(crate) mod grants;
mod lockfile;
pub mod operator;
mod questions;
mod review;
pub(crate) mod telemetry;
pub(crate) mod waiting;

use std::sync::Arc;

use lilux::{
    Call, Chain, Code, Error, Item, Library, Needs, Object, Permissions, Policy, Record, Request, Result, Signature,
    Signed, Space,
};
use rye_format::signature::{PublicKey, spell_key};
use serde::Deserialize;
use serde_json::json;

use self::{approvals::Approval, asking::require};
use crate::{
    bundle::Installed,
    question::{Question, Review, Topic},
    signature::{self, keys},
};

/// RYE's policy. Install it with [`lilux::Builder::policy`].
#[derive(Default)]
#[non_exhaustive]
pub struct Trust {}

/// The `approvals` section of the user's settings.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// Never ask through the client's dialog.
    terminal_only: bool,
    /// Ask before `sign`, and before `core/save`, which signs.
    sign: bool,
    /// Ask before an item is written.
    save: bool,
}

impl Settings {
    fn read(library: &Library) -> Result<Self> {
        library.settings().section("approvals")
    }
}

pub(crate) fn register(context: &mut lilux::Context) {
    context.settings("approvals", |library| Settings::read(library).map(drop));
}

/// Whether a person must agree before an item is written to `space`.
pub(crate) fn asks_before_storing(space: Space, is_replacement: bool, library: &Library) -> Result<bool> {
    // The user space serves every project, and no repository keeps its history.
    let reaches_out = is_replacement && space == Space::User && library.serves_project();
    Settings::read(library).map(|settings| reaches_out || settings.save || settings.sign)
}

/// Passes if the model may take `item` from its place. `action` completes "May the model". A move is also asked
/// about as a write, wherever the settings want writes asked about.
pub(crate) fn removal(item: &Item, action: &str, is_move: bool, call: &Call) -> Result<()> {
    let (library, settings) = (call.library(), Settings::read(call.library())?);
    // The user space serves every project, and no repository keeps its history.
    let reaches_out = item.space() == Space::User && library.serves_project();
    match reaches_out || (!is_move && (settings.save || settings.sign)) {
        true => call.request_consent(item.id().as_str(), action, &signature::unsigned_text(item, library)),
        false => Ok(()),
    }
}

impl Policy for Trust {
    fn signature(&self, item: &Item, library: &Library) -> Signature {
        signature::status(item, library)
    }

    fn refusal_of_untrusted(&self, item: &Item, library: &Library) -> Option<lilux::Error> {
        crate::origin::refuse_signing(item, library).err()
    }

    fn sign(&self, chain: &Chain, call: &Call) -> Result<Signed> {
        let text = signature::sign(&chain.head().item, call.library())?;
        absent_tools::warn(chain, call);
        Ok(Signed { companions: Vec::from_iter(lockfile::update(chain, text.is_some(), call.library())?), text })
    }

    fn authorize(&self, request: Request<'_>, call: &Call) -> Result<()> {
        let library = call.library();
        let settings = || Settings::read(library);
        match request {
            Request::Run { chain, needs, parameters, must_ask, .. } => {
                let item = &chain.head().item;
                let may_write = if library.is_draft(item) {
                    trial(chain, needs, call).map(|()| false)
                } else {
                    run(chain, needs, call)
                }?;
                // Two questions that each hold once could never both be answered at a terminal, so there is one at most.
                match (must_ask, may_write) {
                    (true, _) => once(Topic::Ruled(item.into()), item, parameters, call),
                    (_, true) => once(Topic::Write(item.into()), item, parameters, call),
                    _ => Ok(()),
                }
            }
            Request::Grant { chain, permissions, .. } => {
                let (wanted, needs) = grants::Grantee::of(chain, library).grant(permissions, library);
                require(&wanted, || questions::grant(&wanted, &needs, true), call).map(drop)
            }
            Request::Apply { held, .. } => asking::about_changes(held, call),
            Request::Access { permissions, .. } if permissions.is_empty() => Ok(()),
            Request::Access { tool, permissions, .. } => {
                require(&Approval::access(tool, permissions), || questions::access(tool, permissions), call).map(drop)
            }
            Request::Consent { id, action, details, .. } => {
                let wanted = Approval::once(&json!([action, details]).to_string(), id, &[], library);
                require(
                    &wanted,
                    || Question::new(Topic::Consent(action.into()), [Review::Details(details.into())]),
                    call,
                )
                .map(drop)
            }
            Request::EnterProject { tool, .. } => enter_project(tool, call),
            Request::Sign { pattern, items, .. } => {
                let changed =
                    || items.iter().copied().filter(|item| library.signature(item) != Signature::Valid).collect();
                let changed: Vec<_> = if settings()?.sign { changed() } else { Vec::new() };
                if changed.is_empty() {
                    return Ok(());
                }
                require(
                    &Approval::once("sign", pattern, &changed, library),
                    || questions::sign(&changed, library),
                    call,
                )
                .map(drop)
            }
            Request::Store { item, replaces, is_replacement, .. } => {
                let keep_copy = || {
                    replaces
                        .filter(|old| old.space() == Space::User)
                        .map_or(Ok(()), |old| crate::replaced::keep_copy_of(old, library))
                };
                if !asks_before_storing(item.space(), is_replacement, library)? {
                    return keep_copy();
                }
                let approval =
                    Approval::once(&format!("store in {}", item.space()), item.id().as_str(), &[item], library);
                require(&approval, || questions::store(item, replaces, library), call).and_then(|_| keep_copy())
            }
            _ => {
                Err(Error::new(Code::Denied, "This policy does not know the request.", "Upgrade RYE along with Lilux."))
            }
        }
    }

    fn is_approved(&self, chain: &Chain, needs: &Needs, call: &Call) -> bool {
        needs.is_default() || matches!(approval_of(chain, needs, call.library()), Ok(Some(_)))
    }

    fn granted(&self, chain: &Chain, call: &Call) -> Result<Permissions> {
        grants::of(chain, call.library())
    }

    fn record(&self, record: &Record<'_>, call: &Call) {
        audit::attempt(record, call);
        telemetry::count(record, call.library())
            .unwrap_or_else(|error| call.warn(format!("Telemetry missed this call. {error}")));
        // A store that cannot be written has been reported for the audit log already.
        let _ = failures::note(record, call);
        let changed = record.item.filter(|_| record.failure.map(Error::code) == Some(Code::ChangedUpstream));
        if let Some(extension) = changed.and_then(|item| Installed::of_item(item, call.library())) {
            extension.mark_outdated(true, call.library()).unwrap_or_else(|error| call.warn(error));
        }
    }
}

/// Asks about one call, with these very parameters.
fn once(topic: Topic, item: &Item, parameters: &Object, call: &Call) -> Result<()> {
    let wanted = Approval::once(&format!("write {}", json!(parameters)), item.id().as_str(), &[item], call.library());
    require(&wanted, || Question::new(topic, [Review::Parameters(parameters.clone())]), call).map(drop)
}

/// Passes if the person lets this wrapped server ask a model. `budget` is a day's dollars and tokens.
pub(crate) fn sampling(server: &str, space: Space, budget: (f64, u64), asked: &str, call: &Call) -> Result<()> {
    let question = || Question::new(Topic::Sample { server: server.into(), budget }, [Review::Details(asked.into())]);
    require(&Approval::sampling(server, space, call.library()), question, call).map(drop)
}

/// The approval under which the chain would run: its extension's or its own.
pub(crate) fn approval_of(chain: &Chain, needs: &Needs, library: &Library) -> Result<Option<Arc<Approval>>> {
    let within = |needs: &Needs, library: &Library| match extension_approval::covering(chain, needs, library)? {
        None => Approval::run(chain, needs, library).granted(library),
        covering => Ok(covering),
    };
    // A linked work tree is the same repository, so what was approved in the main one holds.
    match within(needs, library)? {
        None if let Some(main) = library.in_main_work_tree() => {
            within(&Needs { permissions: grants::moved(&needs.permissions, library, &main), ..needs.clone() }, &main)
        }
        found => Ok(found),
    }
}

/// Returns whether its approval wants the person asked about each call.
fn run(chain: &Chain, needs: &Needs, call: &Call) -> Result<bool> {
    let (library, item) = (call.library(), &chain.head().item);
    if needs.reads_project {
        enter_project(item.id().as_str(), call)?;
    }
    if needs.is_default() {
        return lockfile::check(chain, library).map(|()| false);
    } else if let Some(grant) = extension_approval::covering(chain, needs, library)? {
        return Ok(extension_approval::asks_each_time(&grant, chain));
    }
    let wanted = Approval::run(chain, needs, library);
    // A linked work tree is the same repository, so what was approved in the main one holds.
    if let Some(main) = library.in_main_work_tree() {
        let there = Needs { permissions: grants::moved(&needs.permissions, library, &main), ..needs.clone() };
        if let Some(grant) = extension_approval::covering(chain, &there, &main)? {
            return Ok(extension_approval::asks_each_time(&grant, chain));
        } else if let Some(granted) = Approval::run(chain, &there, &main).granted(&main)? {
            return if granted.chain == wanted.chain {
                Ok(false)
            } else {
                lockfile::check(chain, library).map(|()| false)
            };
        }
    }
    if let Some(extension) = wanted.granted(library)?.is_none().then(|| Installed::of_item(item, library)).flatten() {
        let (whole, question) = extension_approval::for_installed(&extension, call)?;
        require(&whole, || question, call)?;
        if let Some(grant) = extension_approval::covering(chain, needs, library)? {
            return Ok(extension_approval::asks_each_time(&grant, chain));
        }
    }
    let granted = require(&wanted, || questions::run(chain, needs, &wanted, library), call)?;
    // A person has approved these very digests, which outranks what a repository pins.
    if granted.chain == wanted.chain { Ok(false) } else { lockfile::check(chain, library).map(|()| false) }
}

/// A draft runs unsigned, so a person who approves each signing approves each trial too.
fn trial(chain: &Chain, needs: &Needs, call: &Call) -> Result<()> {
    let (library, mut needs) = (call.library(), needs.clone());
    // An unchanged copy of an approved item can do nothing that this caller could not have the item do.
    let approved =
        (!call.is_narrowed() && library.is_scratch()).then(|| extension_approval::covering(chain, &needs, library));
    if approved.transpose()?.flatten().is_some_and(|grant| !extension_approval::asks_each_time(&grant, chain)) {
        return Ok(());
    }
    if let Some(scratch) = library.project().filter(|_| library.is_scratch()) {
        for paths in [&mut needs.permissions.read, &mut needs.permissions.write] {
            paths.retain(|path| !std::path::Path::new(path).starts_with(scratch));
        }
        needs.reads_project = false;
    } else if needs.reads_project {
        enter_project(chain.head().item.id().as_str(), call)?;
    }
    if needs.is_default() && !Settings::read(library)?.sign {
        return Ok(());
    }
    let wanted = Approval::trial(chain, &needs, library);
    require(&wanted, || questions::run(chain, &needs, &wanted, library), call).map(drop)
}

fn enter_project(tool: &str, call: &Call) -> Result<()> {
    match call.library().project().filter(|_| call.library().is_foreign()) {
        Some(folder) => {
            require(&Approval::folder(folder, tool), || questions::folder(folder, Some(tool)), call).map(drop)
        }
        None => Ok(()),
    }
}

/// For a key that a person has agreed to. Returns its file.
pub(crate) fn trust_key(key: &PublicKey, call: &Call) -> Result<std::path::PathBuf> {
    let path = keys::trusted_file(key, call.library());
    call.library().disk().write(&path, &trusted_line(key), lilux::Overwrite::Yes)?;
    record_trust(key, call);
    Ok(path)
}

pub(crate) fn trusted_line(key: &PublicKey) -> Vec<u8> {
    format!("ed25519 {}\n", spell_key(key)).into()
}

pub(crate) fn record_trust(key: &PublicKey, call: &Call) {
    audit::append(
        audit::Event { action: "trust", id: &spell_key(key), outcome: "approved", ..Default::default() },
        call,
    );
}
