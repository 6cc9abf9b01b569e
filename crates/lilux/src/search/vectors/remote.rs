//! An OpenAI-compatible embeddings endpoint.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::json;

use crate::{Code, Error, Result, Secrets, error::shorten, http_client};

const MAX_REPLY: usize = 64 << 20;
/// A text this short is not refused for its length.
const MIN_TEXT: usize = 64;

#[derive(Clone)]
pub(super) struct Endpoint {
    url: String,
    header: Option<(String, String)>,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

fn trouble(cause: impl std::fmt::Display) -> Error {
    Error::new(
        Code::Failed,
        format!("The embedding endpoint failed: {cause}."),
        "Check the endpoint and the EMBEDDING_* variables.",
    )
}

impl Endpoint {
    /// `url` is the endpoint, or the API's base.
    pub(super) fn new(url: &str, secrets: &Secrets) -> Self {
        let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let url = format!("{}/embeddings{query}", path.trim_end_matches('/').trim_end_matches("/embeddings"));
        let header = secrets.variable("EMBEDDING_API_KEY").map(|key| {
            secrets.conceal("EMBEDDING_API_KEY", &key);
            let name = secrets.variable("EMBEDDING_AUTH_HEADER").unwrap_or_else(|| "Authorization".into());
            (
                name,
                secrets
                    .variable("EMBEDDING_AUTH_FORMAT")
                    .unwrap_or_else(|| "Bearer {key}".into())
                    .replace("{key}", &key),
            )
        });
        Self { url, header }
    }

    /// A search waits on an urgent request, so that one gives up soon.
    pub(super) async fn embed(&self, model: &str, texts: &[&str], is_urgent: bool) -> Result<Vec<Vec<f32>>> {
        let (attempts, patience) = if is_urgent { (2, Duration::from_secs(3)) } else { (5, Duration::from_secs(120)) };
        let (mut texts, mut vectors, mut size) = (texts.to_vec(), Vec::new(), texts.len());
        while vectors.len() < texts.len() {
            let batch = &texts[vectors.len()..texts.len().min(vectors.len() + size)];
            let request = http_client::client()?.post(&self.url).json(&json!({"model": model, "input": batch}));
            let request = self.header.iter().fold(request, |request, (name, value)| request.header(name, value));
            let sending = http_client::Retry::harmless(attempts).send(
                request.build().map_err(|error| trouble(http_client::cause(error)))?,
                Instant::now() + patience,
                MAX_REPLY,
            );
            let reply = tokio::time::timeout(patience, sending)
                .await
                .map_err(|_| trouble("it does not answer in time"))?
                .map_err(trouble)?;
            // Servers differ in how many texts they take, and how long, and say so only by refusing.
            let is_too_much = matches!(reply.status.as_u16(), 400 | 413 | 422);
            if is_too_much && batch.len() > 1 {
                size = batch.len() / 2;
                continue;
            } else if let Some(&text) = batch.first().filter(|text| is_too_much && text.len() > MIN_TEXT) {
                texts[vectors.len()] = &text[..text.floor_char_boundary(text.len() / 2)];
                continue;
            } else if !reply.status.is_success() {
                return Err(trouble(format_args!(
                    "it answered {} {}",
                    reply.status,
                    shorten(&String::from_utf8_lossy(&reply.body), 2000)
                )));
            }
            let Reply { mut data } = serde_json::from_slice(&reply.body)
                .map_err(|error| trouble(format_args!("its answer is not embeddings ({error})")))?;
            if data.len() != batch.len() {
                return Err(trouble(format_args!("it gave {} vectors for {} texts", data.len(), batch.len())));
            }
            data.sort_by_key(|entry| entry.index);
            vectors.extend(data.into_iter().map(|entry| entry.embedding));
        }
        Ok(vectors)
    }
}
