//! What a chain of executors ends in.

use serde_json::Value;

use crate::{Call, Chain, Needs, Problem, Result, Run};

/// Does the work at the end of a chain.
pub trait Primitive: Send + Sync {
    /// What is wrong with the chain's configuration. It must not run or fetch anything.
    fn check(&self, _chain: &Chain) -> Vec<Problem> {
        Vec::new()
    }

    /// Adds to the declared permissions what the configuration implies, and what this system
    /// cannot withhold. The policy sees the result before anything runs.
    fn imply(&self, _chain: &Chain, _needs: &mut Needs, _call: &Call) -> Result<()> {
        Ok(())
    }

    /// Runs, and returns the result's `data`.
    fn run(&self, run: &Run<'_>, call: &Call) -> Result<Value>;
}
