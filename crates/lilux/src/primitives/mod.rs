//! What executor chains end in.

mod http;
mod mcp;
mod scope;
mod subprocess;
mod template;

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::http::{client as http_client, retry};
pub use self::subprocess::{Worker, npm_registries};
use crate::{Call, Chain, Context, Error, Library, Needs, Problem, Result, Run};

pub(crate) const MCP: &str = "primitives/mcp";

/// The longest time limit that an item may set.
const MAX_SECONDS: f64 = 24.0 * 3600.0;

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

pub(crate) fn register(context: &mut Context) {
    context.primitive("primitives/subprocess", subprocess::Subprocess);
    context.primitive("primitives/http_client", http::Http);
    context.primitive(MCP, mcp::Mcp::default());
}

/// Makes `text` one segment of a path, or one value of a query.
pub(crate) fn percent_encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

fn config_problem(chain: &Chain, key: &str, cause: impl std::fmt::Display) -> Problem {
    let remedy = r#"Mend `config`; help {"topic":"primitives"} lists its keys."#;
    Problem::new(chain.head().item.line_of(key), format!("`config.{key}` {cause}"), remedy)
}

/// One key of the merged configuration.
fn setting<T: DeserializeOwned>(chain: &Chain, key: &str) -> Result<Option<T>, Problem> {
    let value = chain.config().get(key).unwrap_or(&Value::Null);
    serde::Deserialize::deserialize(value)
        .map_err(|error| config_problem(chain, key, format_args!("is wrong: {error}")))
}

fn time_limit(chain: &Chain, key: &str, default_seconds: f64) -> Result<Duration, Problem> {
    match setting(chain, key)?.unwrap_or(default_seconds) {
        seconds if seconds > 0.0 && seconds <= MAX_SECONDS => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(config_problem(chain, key, format_args!("must be between 0 and {MAX_SECONDS} seconds"))),
    }
}

fn invalid(chain: &Chain, problem: Problem) -> Error {
    Error::invalid(chain.head().item.path(), &[problem])
}
