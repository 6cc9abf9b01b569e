//! What a chain of executors ends in.

use serde_json::Value;

use crate::{Call, Chain, Library, Needs, Problem, Result, Run};

/// Its chains start a server, which outlives the call.
pub(crate) const MCP: &str = "primitives/mcp";

/// Does the work at the end of a chain.
pub trait Primitive: Send + Sync {
    /// What is wrong with the chain's configuration. It must not run or fetch anything.
    fn check(&self, _chain: &Chain) -> Vec<Problem> {
        Vec::new()
    }

    /// Adds what the configuration implies on any machine. It must not look up a path or a secret.
    fn request(&self, _chain: &Chain, _needs: &mut Needs, _library: &Library) -> Result<()> {
        Ok(())
    }

    /// Adds to the declared permissions what the configuration implies, and what this system
    /// cannot withhold. The policy sees the result before anything runs.
    fn imply(&self, _chain: &Chain, _needs: &mut Needs, _call: &Call) -> Result<()> {
        Ok(())
    }

    /// Runs, and returns the result's `data`.
    fn run(&self, run: &Run<'_>, call: &Call) -> Result<Value>;
}
