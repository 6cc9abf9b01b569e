//! What a script or a thread may call. Authority only narrows.

use std::sync::Arc;

use wildmatch::WildMatch;

use crate::{Call, Code, Error, Permissions, Result};

/// The `calls` of each script or thread above a call. It must be allowed by every one of them.
#[derive(Clone, Default)]
pub(crate) struct Authority(Vec<Arc<(String, Vec<WildMatch>)>>);

impl Authority {
    fn narrowed(&self, holder: &str, permissions: &Permissions) -> Self {
        let patterns = permissions.calls.iter().map(|pattern| WildMatch::new(pattern)).collect();
        Self(self.0.iter().cloned().chain([Arc::new((holder.into(), patterns))]).collect())
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    /// Whoever does not allow the call.
    fn objector(&self, call: &str) -> Option<&str> {
        self.0.iter().find(|limit| !limit.1.iter().any(|pattern| pattern.matches(call))).map(|limit| limit.0.as_str())
    }

    /// `id` is the one that the caller's words resolved to.
    pub(crate) fn check(&self, tool: &str, kind: &str, id: &str) -> Result<()> {
        let call = format!("{tool}:{kind}:{id}");
        self.objector(&call).map_or(Ok(()), |holder| {
            let message = format!("`{holder}` does not declare the call {call}.");
            Err(Error::new(Code::Denied, message, "Use only what its permissions allow, or have its author add this."))
        })
    }
}

impl Call {
    /// This call, able to make only those calls of the five tools that `permissions` name, of the
    /// ones that it could make before. Errors name `holder`.
    pub fn narrowed(&self, holder: &str, permissions: &Permissions) -> Self {
        let mut call = self.clone();
        call.authority = self.authority.narrowed(holder, permissions);
        call
    }

    /// This call, with the authority that `other` has. It grants nothing that its caller did not hold.
    pub fn with_authority_of(&self, other: &Self) -> Self {
        let mut call = self.clone();
        call.authority = other.authority.clone();
        call
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::subsequence};
    use serde_json::json;

    use super::*;

    const PATTERNS: [&str; 6] =
        ["*:*:*", "execute:*:*", "execute:tool:a/*", "execute:tool:a/b", "load:*:a*", "*:tool:c"];
    const CALLS: [&str; 5] =
        ["execute:tool:a/b", "execute:tool:a/c", "execute:directive:a/b", "load:tool:a/b", "sign:tool:c"];

    proptest! {
        #[test]
        fn no_chain_of_narrowings_allows_more_than_each_of_its_links(chain in prop::collection::vec(subsequence(&PATTERNS[..], 0..4), 1..6)) {
            let links: Vec<_> = chain.iter().map(|calls| Permissions::parse(&json!({"calls": calls})).unwrap()).collect();
            let authority = links.iter().fold(Authority::default(), |above, link| above.narrowed("x", link));
            for call in CALLS {
                let wanted = Permissions::parse(&json!({"calls": call})).unwrap();
                prop_assert_eq!(authority.objector(call).is_none(), links.iter().all(|link| link.covers(&wanted)));
            }
        }
    }
}
