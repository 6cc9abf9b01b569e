//! The one path that every execution takes:
//! resolve, read once, verify, check parameters, authorize, run, record.
//!
//! Types hold the order. A primitive accepts only a [`Run`], which only this module can make, and
//! only from a [`Verified`] chain that the policy has authorized.

mod authority;
mod call;
mod chain;
mod context;
mod exit;
mod kind;
pub(crate) mod output;
mod parameters;
mod part;
mod policy;
mod primitive;
mod recent;

use std::{sync::Arc, time::Instant};

use serde_json::{Value, json};

pub(crate) use self::{
    call::cancelled,
    chain::End,
    exit::{Delivery, Served},
    parameters::summary,
    primitive::MCP,
};
pub use self::{
    call::{Answer, Call, Client, Question},
    chain::{Chain, Link},
    context::Context,
    kind::Kind,
    part::Part,
    policy::{Policy, Record, Request, Signed},
    primitive::Primitive,
};
use crate::{Code, Error, Item, Library, Listed, Object, Permissions, Result, Signature, Space};

/// What a chain would really be able to do on this system: what it declares, what it implies, and
/// what cannot be kept from it here.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Needs {
    /// Everything beyond the confined default, with paths resolved.
    pub permissions: Permissions,
    /// Whether it can read the project.
    pub reads_project: bool,
    /// Whether it names a path relative to the project.
    pub names_project_path: bool,
    /// What a person must be told besides, such as a limit that cannot be enforced.
    pub caveats: Vec<String>,
    /// Digests of values outside the chain, such as a secret address, that an approval must bind.
    pub bindings: Vec<String>,
    /// What else it does that only a person can allow, such as installing packages. Each entry
    /// completes "It will be able to".
    pub extras: Vec<String>,
}

impl Needs {
    /// Whether it stays within the confined default.
    pub fn is_default(&self) -> bool {
        self.permissions.is_empty() && self.extras.is_empty()
    }
}

/// A verified, authorized snapshot with checked parameters.
pub struct Run<'a> {
    chain: &'a Chain,
    needs: Needs,
    parameters: Object,
    resume: Option<String>,
}

impl Run<'_> {
    /// The token with which an earlier run is to go on. The parameters are then not checked.
    pub fn resume(&self) -> Option<&str> {
        self.resume.as_deref()
    }

    /// What runs.
    pub fn chain(&self) -> &Chain {
        self.chain
    }

    /// What it was authorized to do.
    pub fn needs(&self) -> &Needs {
        &self.needs
    }

    /// The parameters, with defaults filled.
    pub fn parameters(&self) -> &Object {
        &self.parameters
    }
}

/// A chain in which every link is bundled, or signed and unchanged, or of a draft that is valid.
struct Verified(Arc<Chain>);

impl Verified {
    fn new(item: &Item, call: &Call) -> Result<Self> {
        call.policy("execute")?;
        let (library, admit) = (&call.library, |link: &Item| verify(link, item, &call.library));
        if library.is_draft(item) {
            Chain::validate(item, library, &admit)
        } else {
            Chain::resolve(item, library, &admit)
        }
        .map(Arc::new)
        .map(Self)
    }

    /// The same, from what was parsed last time if `known` has that.
    fn again(item: &Item, known: Option<Arc<Chain>>, call: &Call) -> Result<Self> {
        let library = &call.library;
        match known {
            Some(chain) => verify(item, item, library).map(|()| Self(chain)),
            None if library.is_preview() => Self::new(item, call),
            None => Self::new(item, call).inspect(|Self(chain)| library.extensions().recent.keep(chain, library)),
        }
    }

    fn authorize(&self, parameters: Object, resume: Option<&str>, call: &Call) -> Result<Run<'_>> {
        let (chain, needs) = (&*self.0, self.0.needs(call)?);
        call.policy("execute")?.authorize(Request::Run { chain, needs: &needs, parameters: &parameters }, call)?;
        call.check_cancelled()?;
        Ok(Run { chain, needs, parameters, resume: resume.map(String::from) })
    }
}

impl Call {
    /// Verifies an item and works out what it would need, without asking or running anything.
    pub fn examine(&self, item: &Item) -> Result<(Chain, Needs)> {
        let Verified(chain) = Verified::new(item, self)?;
        let needs = chain.needs(self)?;
        Ok((Arc::unwrap_or_clone(chain), needs))
    }
}

fn verify(link: &Item, head: &Item, library: &Library) -> Result<()> {
    let (code, state) = match library.signature(link) {
        _ if library.is_draft(link) => return Ok(()),
        Signature::Valid | Signature::Bundled => return Ok(()),
        Signature::Unsigned => (Code::Unsigned, "is not signed"),
        Signature::Legacy => (Code::Unsigned, "has a signature in an earlier format, which proves nothing"),
        Signature::Modified => (Code::Modified, "has been changed or moved since it was signed"),
        Signature::Untrusted => (Code::Untrusted, "is signed by a key that is not trusted on this machine"),
    };
    let role = if link.path() == head.path() { String::new() } else { format!(", which runs `{}`,", head.id()) };
    let sign =
        library.spell_call("sign", json!({"item_type": link.kind(), "item_id": link.id(), "source": link.space()}));
    let hint = format!("Review it with `load`. If it is as it should be: {sign}");
    Err(Error::new(code, format!("The {} `{}` ({}){role} {state}.", link.kind(), link.id(), link.space()), hint))
}

/// What `execute` was asked to do.
pub(crate) struct Order<'a> {
    pub(crate) kind: Option<&'a str>,
    pub(crate) id: &'a str,
    pub(crate) parameters: Object,
    pub(crate) dry_run: bool,
    pub(crate) resume: Option<&'a str>,
}

/// `on_success` is told of an installed item that really ran.
pub(crate) fn execute(mut order: Order<'_>, call: &Call, on_success: impl FnOnce(&Listed)) -> Result<Value> {
    let (started, library) = (Instant::now(), &call.library);
    let found = library.resolve(&library.kinds_named(order.kind)?, order.id, &Space::ALL)?;
    let read = library.open(&found.listed);
    let known = read
        .as_ref()
        .ok()
        .filter(|_| !library.is_preview())
        .and_then(|item| library.extensions().recent.get(item, library));
    let item = known.as_ref().map_or(read.as_ref(), |chain| Ok(&chain.head().item));
    // A draft's items are reached only through the tool that previews them, which was allowed.
    let is_draft = item.is_ok_and(|item| library.is_draft(item));
    let allowed =
        if is_draft { Ok(()) } else { call.authority.check("execute", found.listed.kind, found.listed.id.as_str()) };
    let verified = allowed.and(item.map_err(Error::clone)).and_then(|item| Verified::again(item, known.clone(), call));
    let result = verified.and_then(|verified| perform(&verified, &mut order, call));
    let record = Record {
        action: if order.dry_run { "dry_run" } else { "execute" },
        asked: order.id,
        item: item.ok(),
        failure: result.as_ref().err().map(Error::code),
        duration: started.elapsed(),
    };
    call.policy("execute")?.record(&record, call);

    let mut fields = Object::from_iter([("status".into(), Value::Null)]);
    fields.extend(found.identity());
    fields.extend(result?);
    if fields["status"] == "success" {
        fields.insert("metadata".into(), json!({"duration_ms": record.duration.as_millis() as u64}));
    }
    if !order.dry_run && !library.is_preview() {
        on_success(&found.listed);
    }
    Ok(fields.into())
}

fn perform(verified: &Verified, order: &mut Order<'_>, call: &Call) -> Result<Object> {
    let (chain, item) = (&verified.0, &verified.0.head().item);
    let mut parameters = std::mem::take(&mut order.parameters);
    order.dry_run |= parameters::take_dry_run(chain, &mut parameters)?;
    let (kind, is_presented) = (call.library.handler(item), matches!(chain.end, End::Presented));
    let parameters = match order.resume {
        None => parameters::check(chain, parameters, &call.library)?,
        Some(_) if is_presented && kind.inherits() => parameters,
        Some(_) => {
            let message = "No run is waiting on this `resume` token.";
            return Err(Error::new(Code::NotFound, message, "Call again without `resume`."));
        }
    };
    let fields = |status: &str, rest: Object| [("status".into(), status.into())].into_iter().chain(rest).collect();
    // A directive checks what each of its steps is given, and may hand such text to a model.
    if !is_presented && chain.config().get("takes_redacted_text").is_none_or(|takes| takes != true) {
        parameters.values().try_for_each(|value| call.refuse_markers(value))?;
    }
    if order.dry_run {
        let links: Vec<_> = chain.links().iter().map(|link| link.item.id()).collect();
        let permissions = chain.needs(call)?.permissions;
        let more = if is_presented { kind.plan(chain, &parameters, &call.library) } else { Object::new() };
        let plan = [("chain", json!(links)), ("parameters", parameters.into()), ("permissions", json!(permissions))];
        return Ok(fields(
            "validation_passed",
            plan.into_iter().map(|(key, value)| (key.into(), value)).chain(more).collect(),
        ));
    }
    let run = verified.authorize(parameters, order.resume, call)?;
    call.note_given(&run.needs.permissions.secrets);
    let mut call = call.clone();
    call.exit.beside = Arc::default();
    let data = |data| fields("success", Object::from_iter([("data".into(), data)]));
    let mut result: Object = match &chain.end {
        End::Native(native) => {
            // What a native tool's own calls printed is no part of its result.
            return native(&run.parameters, &call).map(data);
        }
        End::Primitive(primitive) => data(primitive.run(&run, &call)?),
        End::Presented => fields("ready", kind.present(&run, &call)?),
    };
    result.append(&mut call.exit.beside.lock());
    Ok(result)
}
