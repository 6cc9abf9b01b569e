//! A model that runs here: in a folder, or downloaded once from Hugging Face.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use lilux_embed::{POOLING_FILE, REQUIRED_FILES};

use crate::{
    Call, Code, Digest, Error, Library, Places, Result, Unused, UnusedKind, http_client, places::expand_home, stamp,
};

pub(super) const DEFAULT_MODEL: &str = "Xenova/all-MiniLM-L6-v2";
pub(super) const MULTILINGUAL_MODEL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

/// A model whose files are known. All of these pool by the mean, so they need no other file.
struct Pinned {
    name: &'static str,
    /// SHA-256 of its [`REQUIRED_FILES`].
    hashes: [&'static str; 3],
    /// The path and hash of an 8-bit export, if the weights are made from that.
    onnx: Option<(&'static str, &'static str)>,
}

static PINNED: [Pinned; 3] = [
    Pinned {
        name: DEFAULT_MODEL,
        hashes: [
            "7135149f7cffa1a573466c6e4d8423ed73b62fd2332c575bf738a0d033f70df7",
            "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
            "7806eb00befe62023d0b559389a3a6c99e0e9b409e107173418a39522534c66c",
        ],
        onnx: Some(("onnx/model_quantized.onnx", "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1")),
    },
    Pinned {
        name: MULTILINGUAL_MODEL,
        hashes: [
            "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e",
            "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
            "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
        ],
        onnx: None,
    },
    Pinned {
        name: "sentence-transformers/all-MiniLM-L6-v2",
        hashes: [
            "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
            "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
            "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
        ],
        onnx: None,
    },
];

const MAX_DOWNLOAD: usize = 2 << 30;
const UNUSED_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);
const STALL: Duration = Duration::from_secs(30);

/// Embedding a library must not slow a search, or the person's other work.
static BULK: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(2).max(cores.get() / 2));
    let yield_to_others = |_| {
        // Only on Linux does this apply to the calling thread alone.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(10);
    };
    rayon::ThreadPoolBuilder::new().num_threads(threads).start_handler(yield_to_others).build().ok()
});

pub(super) struct Local {
    pub(super) model: lilux_embed::Model,
    /// A digest of its files, so that the same model has the same name on every machine.
    pub(super) name: String,
}

/// The model's folder, and whether it is ours to fill.
fn folder(model: &str, library: &Library) -> (PathBuf, bool) {
    let is_part = |part: &str| {
        part.starts_with(char::is_alphanumeric) && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    // A model's name is never taken for a relative folder, since the working folder may be anyone's repository.
    if model.split('/').count() <= 2 && model.split('/').all(is_part) {
        return (library.places().cache.join("models").join(hub_name(model).replace('/', "--")), true);
    }
    (expand_home(Path::new(model), &library.places().home), false)
}

/// Another client may have its server use another model, so one that was loaded lately stays.
pub(in crate::search) fn unused_models(library: &Library) -> Vec<Unused> {
    let chosen = library.secrets().variable("EMBEDDING_MODEL");
    let wanted = Vec::from_iter(
        chosen.as_deref().into_iter().chain([DEFAULT_MODEL, MULTILINGUAL_MODEL]).map(|model| folder(model, library).0),
    );
    let old = Unused::older_than(UNUSED_AFTER, UnusedKind::Model, &library.places().cache.join("models"));
    old.filter(|model| model.path.is_dir() && !wanted.contains(&model.path)).collect()
}

fn hub_name(model: &str) -> String {
    if model.contains('/') { model.into() } else { format!("sentence-transformers/{model}") }
}

pub(super) fn needs_download(model: &str, library: &Library) -> bool {
    let (folder, is_ours) = folder(model, library);
    is_ours && !REQUIRED_FILES.iter().all(|name| folder.join(name).is_file())
}

fn trouble(message: String) -> Error {
    Error::new(Code::Failed, message, "Check EMBEDDING_MODEL and the network; EMBEDDING_MODEL=none turns vectors off.")
}

impl Local {
    pub(super) fn load(model: &str, call: &Call) -> Result<Self> {
        let (folder, is_ours) = folder(model, &call.library);
        let pinned = PINNED.iter().find(|pinned| is_ours && hub_name(model) == pinned.name);
        if needs_download(model, &call.library) {
            download(&hub_name(model), pinned, &folder, call)?;
        }
        // The folder's date tells `clean` that the model is in use.
        let _ = is_ours.then(|| std::fs::File::open(&folder)?.set_modified(std::time::SystemTime::now()));
        let (loaded, hashes) = std::thread::scope(|scope| {
            let hashes =
                scope.spawn(|| REQUIRED_FILES.map(|name| stamp::hash_file(&folder.join(name)).unwrap_or_default()));
            (lilux_embed::Model::load(&folder), hashes.join().unwrap_or_default())
        });
        if pinned.is_some_and(|pinned| hashes != pinned.hashes) {
            let _ = std::fs::remove_dir_all(&folder);
            return Err(trouble(format!("The copy of {model} is damaged, and will be downloaded again.")));
        }
        let model = loaded.map_err(|error| trouble(format!("The model {model} cannot be loaded: {error}.")))?;
        let name = Digest::of(hashes.into_iter().chain([model.pools_by_first_token().to_string()])).to_string();
        Ok(Self { model, name: format!("int8:{}", &name[..16]) })
    }

    pub(super) fn embed(&self, texts: &[&str], is_urgent: bool) -> Result<Vec<Vec<f32>>> {
        let vectors = match is_urgent {
            false if let Some(pool) = &*BULK => pool.install(|| self.model.embed(texts)),
            _ => self.model.embed(texts),
        };
        vectors.map_err(|error| trouble(format!("The embedding model failed: {error}.")))
    }
}

/// The weights come last, so that a folder with them is whole.
fn download(model: &str, pinned: Option<&Pinned>, folder: &Path, call: &Call) -> Result<()> {
    let hub = call.library.secrets().variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    let task = format!("downloading the embedding model {model}, once, from {hub}");
    tracing::warn!("Search is {task}. EMBEDDING_MODEL=none turns this off.");
    call.client().progress(&task, 0, 1);
    let folder = Places::private_folder(folder.into())?;
    let failed = |error| Error::io("write in", &folder, &error);
    let turn = File::create(folder.join("download.lock")).map_err(failed)?;
    turn.lock().map_err(failed)?;

    let optional = [(POOLING_FILE, None)].into_iter().filter(|_| pinned.is_none());
    let required =
        REQUIRED_FILES.into_iter().enumerate().map(|(at, name)| (name, pinned.map(|pinned| pinned.hashes[at])));
    for (name, hash) in optional.chain(required).filter(|(name, _)| !folder.join(name).is_file()) {
        let (path, onnx) =
            (folder.join(name), pinned.and_then(|pinned| pinned.onnx).filter(|_| name == REQUIRED_FILES[2]));
        let (name, pinned) = onnx.map_or((name, hash), |(name, hash)| (name, Some(hash)));
        // The partial file has a fixed name, so that interrupted downloads leave one at most.
        let (url, partial) =
            (format!("{}/{model}/resolve/main/{name}", hub.trim_end_matches('/')), folder.join("partial"));
        let stated = match call.wait(fetch(&url, &partial, &task, call)) {
            Err(error) if error.code() == Code::NotFound && name == POOLING_FILE => continue,
            stated => stated.map_err(|error| trouble(format!("The model {model} cannot be downloaded. {error}.")))?,
        };
        if pinned.or(stated.as_deref()).is_some_and(|hash| stamp::hash_file(&partial).ok().as_deref() != Some(hash)) {
            let _ = std::fs::remove_file(&partial);
            return Err(trouble(format!("The downloaded {name} of {model} has the wrong hash, and was discarded.")));
        }
        if onnx.is_some() {
            let converted = folder.join("converted");
            lilux_embed::convert(&partial, &converted)
                .map_err(|error| trouble(format!("The model {model} cannot be stored: {error}.")))?;
            std::fs::rename(converted, &partial).map_err(failed)?;
        }
        std::fs::create_dir_all(path.parent().unwrap_or(&folder))
            .and_then(|()| std::fs::rename(&partial, &path))
            .map_err(failed)?;
    }
    Ok(())
}

/// Returns the SHA-256 that the hub states for a large file, which it does on the redirect.
async fn fetch(url: &str, into: &Path, task: &str, call: &Call) -> Result<Option<String>> {
    let failure = |code, message: String| Error::new(code, message, "");
    let stalled = |_| failure(Code::Timeout, "The hub does not answer".into());
    let mut url: url::Url =
        url.parse().map_err(|error| failure(Code::Failed, format!("HF_ENDPOINT is wrong: {error}")))?;
    let mut stated = None;
    for _ in 0..5 {
        let mut response = tokio::time::timeout(STALL, http_client::client()?.get(url.clone()).send())
            .await
            .map_err(stalled)?
            .map_err(http_client::unreachable)?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        stated = stated
            .or(header("x-linked-etag").map(|tag| tag.trim_matches('"').to_owned()).filter(|tag| tag.len() == 64));
        if let Some(next) =
            header("location").filter(|_| response.status().is_redirection()).and_then(|next| url.join(next).ok())
        {
            url = next;
            continue;
        } else if !response.status().is_success() {
            let code = if response.status().is_client_error() { Code::NotFound } else { Code::Failed };
            return Err(failure(code, format!("The hub answered {}", response.status())));
        }
        let failed = |error| Error::io("write", into, &error);
        let (mut file, mut done, total) =
            (File::create(into).map_err(failed)?, 0, response.content_length().unwrap_or(0) as usize);
        while let Some(chunk) =
            tokio::time::timeout(STALL, response.chunk()).await.map_err(stalled)?.map_err(http_client::unreachable)?
        {
            done += chunk.len();
            if done > MAX_DOWNLOAD {
                return Err(failure(Code::TooLarge, "A file is larger than 2 GiB".into()));
            }
            file.write_all(&chunk).map_err(failed)?;
            call.client().progress(&format!("{task}; MiB"), done >> 20, total.max(done) >> 20);
        }
        return Ok(stated);
    }
    Err(failure(Code::Failed, "The hub redirects too often".into()))
}
