//! The one guard on the execution path.

use std::time::Duration;

use crate::{Call, Chain, Error, Item, Library, Needs, Object, Permissions, Result, Signature, held::Held};

/// Verifies, authorizes and records. The program installs one; no extension can.
pub trait Policy: Send + Sync {
    /// The standing of an item outside the bundle.
    fn signature(&self, item: &Item, library: &Library) -> Signature;

    /// The refusal of an item with an unknown key's signature, if signing it is not the way on.
    fn refusal_of_untrusted(&self, _item: &Item, _library: &Library) -> Option<Error> {
        None
    }

    /// Signs the chain's first item, which has been validated. The kernel writes the result.
    fn sign(&self, chain: &Chain, call: &Call) -> Result<Signed>;

    /// Allows or refuses, asking the person if need be.
    fn authorize(&self, request: Request<'_>, call: &Call) -> Result<()>;

    /// Whether the chain has the approval that it needs. Nobody is asked, and nothing is recorded.
    fn is_approved(&self, _chain: &Chain, needs: &Needs, _call: &Call) -> bool {
        needs.is_default()
    }

    /// What a person has granted the chain besides what it declares, with paths resolved.
    fn granted(&self, _chain: &Chain, _call: &Call) -> Result<Permissions> {
        Ok(Permissions::default())
    }

    /// Notes what became of an execution or a signing.
    fn record(&self, record: &Record<'_>, call: &Call);
}

/// What signing an item changes. All of it is written, or none.
#[derive(Debug, Default)]
pub struct Signed {
    /// The entry file's new text, or `None` to leave the file alone.
    pub text: Option<String>,
    /// Other files of its space that must agree with it, such as a lockfile.
    pub companions: Vec<(std::path::PathBuf, Vec<u8>)>,
}

/// Something that needs the policy's leave.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Request<'a> {
    /// Run a verified chain.
    #[non_exhaustive]
    Run {
        /// What would run.
        chain: &'a Chain,
        /// What it could do.
        needs: &'a Needs,
        /// What it was called with.
        parameters: &'a Object,
        /// Whether the person's rules want them asked about each call of it.
        must_ask: bool,
    },
    /// Give a chain, from now on, what the sandbox has just denied it.
    #[non_exhaustive]
    Grant {
        /// What ran.
        chain: &'a Chain,
        /// What it lacked, with paths resolved.
        permissions: &'a Permissions,
    },
    /// Make held changes in the project. The policy applies or discards them, or leaves them to wait.
    #[non_exhaustive]
    Apply {
        /// The changes.
        held: &'a Held,
    },
    /// Let a bundled tool reach beyond the confined default by itself.
    #[non_exhaustive]
    Access {
        /// The tool's id.
        tool: &'a str,
        /// What it would do, with paths resolved.
        permissions: &'a Permissions,
    },
    /// Let a bundled tool work in the call's project.
    #[non_exhaustive]
    EnterProject {
        /// The tool's id.
        tool: &'a str,
    },
    /// Let a bundled tool do one thing that only a person can allow.
    #[non_exhaustive]
    Consent {
        /// The name under which a person answers at a terminal.
        id: &'a str,
        /// Completes "May the model".
        action: &'a str,
        /// What the person reviews.
        details: &'a str,
    },
    /// Sign validated items.
    #[non_exhaustive]
    Sign {
        /// The id or pattern that the caller gave.
        pattern: &'a str,
        /// The items that it matched.
        items: &'a [&'a Item],
    },
    /// Write an item into a space.
    #[non_exhaustive]
    Store {
        /// The item as it would be.
        item: &'a Item,
        /// The item that it would overwrite or shadow in the same or a later space.
        replaces: Option<&'a Item>,
        /// Whether it would overwrite or shadow anything, readable or not.
        is_replacement: bool,
        /// Whether the caller works in a project, or the server was started in one.
        from_project: bool,
    },
}

/// What became of one attempt.
#[derive(Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    /// `execute`, `dry_run`, `sign`, `save`, `move` or `delete`.
    pub action: &'static str,
    /// The id as the caller gave it.
    pub asked: &'a str,
    /// The item, if one could be read.
    pub item: Option<&'a Item>,
    /// Why it failed or was refused, if it was. Its words may quote parameters, and are not redacted yet.
    pub failure: Option<&'a Error>,
    /// How long it took.
    pub duration: Duration,
}
