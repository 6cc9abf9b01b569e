//! The built-in primitives: a program, an HTTP request, and a tool of another MCP server.

mod http;
mod mcp;
mod scope;
mod subprocess;
mod template;

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::subprocess::{Worker, npm_registries};
use crate::{Chain, Context, Error, Primitive, Problem, Result, execution::MCP, http_client::percent_encode};

/// The longest time limit that an item may set.
const MAX_SECONDS: f64 = 24.0 * 3600.0;

pub(crate) fn register(context: &mut Context) {
    context.primitive("primitives/subprocess", subprocess::Subprocess);
    context.primitive("primitives/http_client", http::Http);
    context.primitive(MCP, mcp::Mcp::default());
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
