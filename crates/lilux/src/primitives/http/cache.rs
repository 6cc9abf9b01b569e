//! A private HTTP cache, after RFC 9111.
//!
//! The answer to a request with credentials may echo them, so it is kept in memory only.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, Method};
use http_cache_semantics::{AfterResponse, BeforeRequest, CacheOptions, CachePolicy};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Reply, request::Prepared};
use crate::{Digest, Library, Overwrite, Result, execution::output::sweep};

const FORMAT_VERSION: u32 = 1;
const MAX_BODY: usize = 4 << 20;
const MAX_IN_MEMORY: usize = 16 << 20;
const MAX_ON_DISK: u64 = 128 << 20;
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

static IN_MEMORY: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::new(BTreeMap::new());

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    /// A digest of the request's headers. Two callers never share an answer.
    asked_with: String,
    policy: CachePolicy,
    body: String,
}

/// The one place for a URL.
struct Slot<'a> {
    key: String,
    is_private: bool,
    library: &'a Library,
}

impl Slot<'_> {
    fn path(&self) -> std::path::PathBuf {
        self.library.places().cache.join("http").join(&self.key)
    }

    fn get(&self) -> Option<Entry> {
        let bytes =
            if self.is_private { IN_MEMORY.lock().get(&self.key).cloned() } else { std::fs::read(self.path()).ok() };
        serde_json::from_slice(&bytes?).ok().filter(|entry: &Entry| entry.version == FORMAT_VERSION)
    }

    /// A cache that cannot be written is only a slower one.
    fn put(&self, entry: &Entry) {
        let Ok(bytes) = serde_json::to_vec(entry) else { return };
        if self.is_private {
            let mut entries = IN_MEMORY.lock();
            if entries.values().map(Vec::len).sum::<usize>() > MAX_IN_MEMORY {
                entries.clear();
            }
            entries.insert(self.key.clone(), bytes);
        } else {
            // Old entries are removed on one write in sixteen, which keeps the others cheap.
            if self.key.starts_with('0') {
                sweep(&self.library.places().cache.join("http"), MAX_AGE, MAX_ON_DISK);
            }
            let _ = self.library.disk().write(&self.path(), &bytes, Overwrite::Yes);
        }
    }

    fn clear(&self) {
        IN_MEMORY.lock().remove(&self.key);
        let _ = std::fs::remove_file(self.path());
    }
}

/// Answers from the cache where the server allowed it, and calls `send` with the headers otherwise.
pub(super) async fn through(
    request: &Prepared,
    library: &Library,
    send: impl AsyncFn(HeaderMap) -> Result<Reply>,
) -> Result<Reply> {
    let slot = Slot { key: Digest::of([request.url.as_str()]).to_string(), is_private: request.is_private, library };
    let is_plain_get = request.method == Method::GET && request.body.is_none();
    let Some(mut asked) = http::Request::get(request.url.as_str()).body(()).ok().filter(|_| is_plain_get) else {
        let reply = send(request.headers.clone()).await;
        if !request.method.is_safe() {
            slot.clear();
        }
        return reply;
    };
    *asked.headers_mut() = request.headers.clone();
    let fields = request.headers.iter().flat_map(|(name, value)| [name.as_str().as_bytes(), value.as_bytes()]);
    let asked_with = Digest::of(fields).to_string();
    let known = slot.get().filter(|entry| entry.asked_with == asked_with);
    let known = known.and_then(|entry| Some((BASE64_STANDARD.decode(&entry.body).ok()?, entry)));

    let mut headers = request.headers.clone();
    if let Some((body, entry)) = &known {
        match entry.policy.before_request(&asked, SystemTime::now()) {
            BeforeRequest::Fresh(parts) => {
                return Ok(Reply { status: parts.status, headers: parts.headers, body: body.clone() });
            }
            BeforeRequest::Stale { request, .. } => headers = request.headers,
        }
    }
    let reply = send(headers).await?;
    let mut answered = http::Response::new(());
    (*answered.status_mut(), *answered.headers_mut()) = (reply.status, reply.headers.clone());
    if let Some((body, entry)) = known.filter(|_| reply.status == http::StatusCode::NOT_MODIFIED) {
        if let AfterResponse::NotModified(policy, parts) =
            entry.policy.after_response(&asked, &answered, SystemTime::now())
        {
            slot.put(&Entry { policy, ..entry });
            return Ok(Reply { status: parts.status, headers: parts.headers, body });
        }
        slot.clear();
        return send(request.headers.clone()).await;
    }
    // No guessing: an answer is fresh only for as long as the server said.
    let options = CacheOptions { shared: false, cache_heuristic: 0.0, ..CacheOptions::default() };
    let policy = CachePolicy::new_options(&asked, &answered, SystemTime::now(), options);
    let can_revalidate =
        [http::header::ETAG, http::header::LAST_MODIFIED].iter().any(|name| reply.headers.contains_key(name));
    if policy.is_storable() && reply.body.len() <= MAX_BODY && (can_revalidate || !policy.is_stale(SystemTime::now())) {
        slot.put(&Entry { version: FORMAT_VERSION, asked_with, policy, body: BASE64_STANDARD.encode(&reply.body) });
    } else {
        slot.clear();
    }
    Ok(reply)
}

pub(in crate::primitives) fn expired(library: &Library) -> impl Iterator<Item = crate::Unused> {
    crate::Unused::older_than(MAX_AGE, crate::UnusedKind::Expired, &library.places().cache.join("http"))
}
