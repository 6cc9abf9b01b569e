//! The one path that every execution takes:
//! resolve, read once, verify, check parameters, authorize, run, settle writes, record.
//!
//! Types hold the order. A primitive accepts only a [`Run`], which only this module can make, and
//! only from a [`Verified`] chain that the policy has authorized.

pub(crate) mod asking;
mod authority;
mod call;
mod chain;
mod client;
mod context;
mod exit;
mod granting;
mod holding;
mod kind;
pub(crate) mod output;
mod parameters;

mod policy;
mod primitive;
mod recent;
mod span;

use std::{
    sync::Arc,
    time::{Instant, SystemTime},
};

use serde::Serialize;
use serde_json::Value;

pub use self::parameters::summary;
pub use self::{
    call::Call,
    client::{Answer, Client, Filled, Form, Progress, Prompt, Wants},
    context::{Area, Context},
    exit::{Exit, List, Page},
    granting::Missing,
    kind::Kind,
    policy::{Policy, Record, Request, Signed},
    primitive::Primitive,
    span::Span,
};
pub(crate) use self::{
    call::cancelled,
    chain::validate,
    context::Dispatch,
    exit::{Delivery, Served},
};
use crate::{
    Chain, Code, End, Error, Item, ItemId, Library, Listed, Needs, Object, Part, Permissions, Result, Signature, Space,
    reply::{Executed, Status},
    request::{Execute, Sign, to_object},
};

/// A verified, authorized snapshot with checked parameters.
pub struct Run<'a> {
    chain: &'a Chain,
    /// The chain that this is a part of, or else the same. Grants and kept caches belong to it.
    pub(crate) owner: &'a Chain,
    needs: Needs,
    parameters: Object,
    resume: Option<String>,
    pub(crate) started: SystemTime,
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

    /// Runs `part`, and returns its `data`. Its [needs](Call::needs_of) must be among this run's.
    pub fn part(&self, part: Part, call: &Call) -> Result<Value> {
        call.library.rules()?.check_primitive(part.primitive)?;
        let chain = self.chain.of_part(&part);
        let (needs, mut all) = (chain::needs(&chain, call)?, self.needs.clone());
        all.add(&needs);
        let facts = |of: &Needs| (of.permissions.clone(), of.reads_project, of.abilities.len(), of.bindings.len());
        if facts(&all) != facts(&self.needs) {
            return Err(Error::new(Code::Denied, "This would need more than was authorized.", "Call again."));
        }
        Run {
            chain: &chain,
            owner: self.owner,
            needs,
            parameters: part.parameters,
            resume: None,
            started: SystemTime::now(),
        }
        .by_primitive(part.primitive, call)
    }
}

/// A chain in which every link is bundled, or signed and unchanged, or of a draft that is valid.
struct Verified(Arc<Chain>);

impl Verified {
    fn new(item: &Item, call: &Call) -> Result<Self> {
        call.policy("execute")?;
        let (library, admit) = (&call.library, |link: &Item| verify(link, item, &call.library));
        if library.is_draft(item) {
            chain::validate(item, library, &admit)
        } else {
            chain::resolve(item, library, &admit)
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
        let (chain, needs) = (&*self.0, chain::needs(&self.0, call)?);
        // What is only read, as knowledge is, does nothing that a person could be asked about.
        let does_nothing = *chain.end() == End::Presented && !call.library.handler(&chain.head().item).inherits();
        // A server's prompt is fetched by a tool of its own, which needs no second question.
        let id = chain.head().item.id();
        let was_asked = id.name() == lilux_core::chain::SERVER_TOOL
            && call.inherited::<Asked>().is_some_and(|asked| asked.0.folder() == id.folder());
        let must_ask = !does_nothing && !was_asked && call.library.rules()?.asks(chain, &needs.primitives);
        call.policy("execute")?
            .authorize(Request::Run { chain, needs: &needs, parameters: &parameters, must_ask }, call)?;
        call.check_cancelled()?;
        Ok(Run { chain, owner: chain, needs, parameters, resume: resume.map(String::from), started: SystemTime::now() })
    }
}

impl Call {
    /// Verifies an item and works out what it would need, without asking or running anything.
    pub fn examine(&self, item: &Item) -> Result<(Chain, Needs)> {
        let Verified(chain) = Verified::new(item, self)?;
        let needs = chain::needs(&chain, self)?;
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
        Signature::Untrusted => {
            let refusal = library.extensions().policy.as_ref().and_then(|it| it.refusal_of_untrusted(link, library));
            refusal.map_or(Ok((Code::Untrusted, "is signed by a key that is not trusted on this machine")), Err)?
        }
    };
    let role = if link.path() == head.path() { String::new() } else { format!(", which runs `{}`,", head.id()) };
    let sign = library.spell_call(Sign { source: Some(link.space().to_string()), ..Sign::of(link) });
    let hint = format!("Review it with `load`. If it is as it should be: {sign}");
    Err(Error::new(code, format!("The {} `{}` ({}){role} {state}.", link.kind(), link.id(), link.space()), hint))
}

/// `on_success` is told of an installed item that really ran.
pub(crate) fn execute(mut order: Execute, call: &Call, on_success: impl FnOnce(&Listed)) -> Result<Executed> {
    let (started, library) = (Instant::now(), &call.library);
    let found = library.resolve(&library.kinds_named(order.item_type.as_deref())?, &order.item_id, &Space::ALL)?;
    let (call, read) = (&call.in_span(found.listed.id.as_str()), library.open(&found.listed));
    let known = read
        .as_ref()
        .ok()
        .filter(|_| !library.is_preview())
        .and_then(|item| library.extensions().recent.get(item, library));
    let item = known.as_ref().map_or(read.as_ref(), |chain| Ok(&chain.head().item));
    // A draft's items are reached only through the tool that previews them, which was allowed.
    let is_draft = item.is_ok_and(|item| library.is_draft(item));
    let Listed { kind, id, .. } = &found.listed;
    let allowed = match is_draft {
        true => Ok(()),
        false => library
            .rules()
            .and_then(|rules| rules.check_id(id))
            .and_then(|()| call.authority.check("execute", kind, id.as_str())),
    };
    let verified = allowed.and(item.map_err(Error::clone)).and_then(|item| Verified::again(item, known.clone(), call));
    let result = verified.and_then(|verified| perform(&verified, &mut order, call));
    let record = Record {
        action: if order.dry_run { "dry_run" } else { "execute" },
        asked: &order.item_id,
        item: item.ok(),
        failure: result.as_ref().err(),
        duration: started.elapsed(),
    };
    call.policy("execute")?.record(&record, call);
    let duration = record.duration;

    let (status, fields) = result?;
    if !order.dry_run && !library.is_preview() {
        on_success(&found.listed);
    }
    Ok(Executed { status, identity: found.identity(), fields, duration })
}

/// An item above this call, about which the rules had the person asked.
struct Asked(ItemId);

/// What a dry run tells.
#[derive(Serialize)]
struct Plan<'a> {
    chain: Vec<&'a ItemId>,
    parameters: &'a Object,
    permissions: Permissions,
    #[serde(flatten)]
    more: Object,
}

fn perform(verified: &Verified, order: &mut Execute, call: &Call) -> Result<(Status, Object)> {
    let (chain, item) = (&verified.0, &verified.0.head().item);
    call.library.rules()?.check(chain)?;
    let mut parameters = std::mem::take(&mut order.parameters);
    order.dry_run |= parameters::take_dry_run(chain, &mut parameters)?;
    let (kind, is_presented) = (call.library.handler(item), *chain.end() == End::Presented);
    let parameters = match &order.resume {
        None => parameters::check(chain, parameters, &call.library)?,
        Some(_) if is_presented && kind.inherits() => parameters,
        Some(_) => {
            let message = "No run is waiting on this `resume` token.";
            return Err(Error::new(Code::NotFound, message, "Call again without `resume`."));
        }
    };

    // A directive checks what each of its steps is given, and may hand such text to a model.
    if !is_presented && chain.config().get("takes_redacted_text").is_none_or(|takes| takes != true) {
        parameters.values().try_for_each(|value| call.exit().refuse_markers(value))?;
    }
    if order.dry_run {
        let plan = Plan {
            chain: chain.links().iter().map(|link| link.item.id()).collect(),
            parameters: &parameters,
            permissions: chain::needs(chain, call)?.permissions,
            more: if is_presented { kind.plan(chain, &parameters, &call.library) } else { Object::new() },
        };
        return Ok((Status::ValidationPassed, to_object(plan)));
    }
    let run = verified.authorize(parameters, order.resume.as_deref(), call)?;
    call.exit().note_given(&run.needs.permissions.secrets);
    let (mut call, is_outermost) = (call.clone(), call.holding.is_none());
    if is_presented && call.library.rules()?.asks(chain, &run.needs.primitives) {
        call = call.with_inherited(Arc::new(Asked(item.id().clone())));
    }
    call.gathered.beside = Arc::default();
    call.holding.get_or_insert_with(|| holding::Holding::new(item.id().as_str()));
    let outcome = carry_out(run, &call);
    if is_outermost { call.settle_writes(outcome) } else { outcome }
}

fn carry_out(run: Run<'_>, call: &Call) -> Result<(Status, Object)> {
    let (chain, item, extensions) = (run.chain, &run.chain.head().item, call.library.extensions());
    let data = |data| (Status::Success, Object::from_iter([("data".into(), data)]));
    let (status, mut fields) = match chain.end() {
        // What a native tool's own calls printed is no part of its result.
        End::Native => return extensions.native(item).expect("the chain ends in it")(&run.parameters, call).map(data),
        End::Primitive(id) => data(run.by_primitive(id, call)?),
        End::Presented => {
            let fields = call.library.handler(item).present(&run, call)?;
            let is_over = fields.get("status").is_some_and(|status| status == "success");
            (if is_over { Status::Success } else { Status::Ready }, fields)
        }
    };
    fields.append(&mut call.gathered.beside.lock());
    Ok((status, fields))
}
