//! Requests to the one registry that the person has set, and the token for it.

use std::{collections::BTreeMap, io::Read, path::PathBuf, sync::LazyLock, time::Duration};

use lilux::{Call, Code, Error, Library, Overwrite, Result};
use reqwest::{
    Method, StatusCode,
    blocking::{Client, RequestBuilder},
};
use rye_format::api::{Me, Refused};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::json;
use url::Url;

use super::{Name, clip, spell};

const KEYRING_ENTRY: &str = "registry-token";
const FORMAT_VERSION: u32 = 1;
const MAX_REPLY: u64 = 32 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

/// It follows no redirect, so that the token and what is published reach no other address.
static CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| {
    let builder = Client::builder().redirect(reqwest::redirect::Policy::none());
    builder.user_agent(concat!("rye/", env!("CARGO_PKG_VERSION"))).build()
});

/// Each token, by the address of the registry that issued it.
#[derive(Default, Serialize, Deserialize)]
struct Tokens {
    version: u32,
    tokens: BTreeMap<String, String>,
}

impl Tokens {
    /// For a machine with no keyring.
    fn file(library: &Library) -> PathBuf {
        library.places().state.join("registry-token.json")
    }

    fn read(library: &Library) -> Self {
        let texts = [library.secrets().in_keyring(KEYRING_ENTRY), std::fs::read_to_string(Self::file(library)).ok()];
        let all = texts.into_iter().flatten().filter_map(|text| serde_json::from_str::<Self>(&text).ok());
        Self { version: FORMAT_VERSION, tokens: all.flat_map(|stored| stored.tokens).collect() }
    }
}

/// The address that a person's command has named.
pub(super) struct Named(pub(super) String);

pub(super) struct Registry<'a> {
    base: Url,
    /// Its address, without a final `/`.
    pub(super) url: String,
    token: Option<String>,
    /// Whether the token is that of RYE_REGISTRY_TOKEN.
    pub(super) has_variable: bool,
    pub(super) call: &'a Call,
}

impl<'a> Registry<'a> {
    pub(super) fn open(call: &'a Call) -> Result<Self> {
        let library = call.library();
        let hint = format!(
            "Ask the person to put RYE_REGISTRY_URL=https://… in {}, or in the server's environment. To run a \
             registry: `rye-registry serve`, which is then at http://127.0.0.1:8750.",
            library.places().user.join(".env").display()
        );
        let set = library.secrets().variable("RYE_REGISTRY_URL");
        let given = call.inherited::<Named>().map(|named| named.0.clone()).or(set.clone());
        let given = given.ok_or_else(|| Error::new(Code::Failed, "No registry is set.", &hint))?;
        let is_plain = |url: &Url| {
            ["http", "https"].contains(&url.scheme())
                && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
        };
        let base = Url::parse(given.trim()).ok().filter(is_plain);
        let wrong = "RYE_REGISTRY_URL must start with http:// or https://, and have no password or query.";
        let base = base.ok_or_else(|| Error::new(Code::Failed, wrong, hint))?;
        let url = base.as_str().trim_end_matches('/').to_owned();
        // The variable's token is for the registry that is set, and must reach no other.
        let is_set =
            set.is_some_and(|set| Url::parse(set.trim()).is_ok_and(|set| set.as_str().trim_end_matches('/') == url));
        let variable = ["RYE_REGISTRY_TOKEN", "REGISTRY_TOKEN"]
            .iter()
            .find_map(|name| library.secrets().variable(name))
            .filter(|_| is_set);
        let has_variable = variable.is_some();
        let token = variable.or_else(|| Tokens::read(library).tokens.remove(&url));
        token.iter().for_each(|token| library.secrets().conceal("RYE_REGISTRY_TOKEN", token));
        Ok(Self { base, url, token, has_variable, call })
    }

    pub(super) fn library(&self) -> &'a Library {
        self.call.library()
    }

    /// The address of an item's page.
    pub(super) fn page(&self, name: &Name) -> String {
        format!("{}/{}", self.url, name.route(None).join("/"))
    }

    pub(super) fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// Keeps or forgets this registry's token. Returns where tokens are now.
    pub(super) fn keep_token(&self, token: Option<&str>) -> Result<String> {
        let (library, _held) = (self.library(), self.library().disk().lock("registry-token")?);
        let (mut all, file) = (Tokens::read(library), Tokens::file(library));
        all.tokens.remove(&self.url);
        all.tokens.extend(token.map(|token| (self.url.clone(), token.into())));
        let text = json!(all).to_string();
        if library.secrets().put_in_keyring(KEYRING_ENTRY, (!all.tokens.is_empty()).then_some(&text)) {
            library.disk().remove(&file)?;
            return Ok("the OS keyring".into());
        }
        library.disk().write(&file, text.as_bytes(), Overwrite::Yes).map(|()| file.display().to_string())
    }

    pub(super) fn request(&self, method: Method, path: &[impl AsRef<str>]) -> Result<RequestBuilder> {
        let mut url = self.base.clone();
        url.path_segments_mut().into_iter().for_each(|mut segments| {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        });
        Ok(CLIENT.as_ref().map_err(|error| self.unreachable(error))?.request(method, url).timeout(PATIENCE))
    }

    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let cause = std::iter::successors(Some(error), |cause| cause.source()).last().unwrap_or(error);
        let message = format!("The registry at {} gave no answer: {cause}.", self.url);
        Error::new(Code::Failed, message, "Check RYE_REGISTRY_URL and that the registry runs, then call again.")
    }

    /// With no token. The inner error is the registry's refusal, with its status.
    pub(super) fn exchange<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<Result<T, (StatusCode, Refused)>> {
        self.call.check_cancelled()?;
        let (response, mut body) = (request.send().map_err(|error| self.unreachable(&error))?, Vec::new());
        let status = response.status();
        response.take(MAX_REPLY).read_to_end(&mut body).map_err(|error| self.unreachable(&error))?;
        let reply = match status.is_success() {
            true => serde_json::from_slice(&body).map(Ok),
            false => serde_json::from_slice(&body).map(|refused| Err((status, refused))),
        };
        reply.map_err(|error| {
            let message = format!("{} answered {status}, and not as a registry does.", self.url);
            Error::new(Code::Failed, message, "Check RYE_REGISTRY_URL. A redirect is not followed.").caused_by(error)
        })
    }

    pub(super) fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let request = self.token.iter().fold(request, |request, token| request.bearer_auth(token.trim()));
        self.exchange(request)?.map_err(|refusal| self.refusal(refusal))
    }

    pub(super) fn refusal(&self, (status, reply): (StatusCode, Refused)) -> Error {
        let code = match status.as_u16() {
            400 => Code::InvalidParameters,
            401 | 403 | 409 => Code::Denied,
            404 => Code::NotFound,
            413 => Code::TooLarge,
            422 => Code::InvalidItem,
            429 => Code::Limit,
            _ => Code::Failed,
        };
        let hint = match status {
            StatusCode::UNAUTHORIZED if self.has_variable => "Ask the person to replace RYE_REGISTRY_TOKEN.".into(),
            StatusCode::UNAUTHORIZED => format!("Log in: {}", spell(json!({"action": "login"}), self.call)),
            _ => format!("The registry advises: {}", clip(&reply.hint, 300)),
        };
        Error::new(code, format!("The registry says: {}", clip(&reply.error, 1500)), hint)
    }

    pub(super) fn get<T: DeserializeOwned>(&self, path: &[impl AsRef<str>]) -> Result<T> {
        self.send(self.request(Method::GET, path)?)
    }

    pub(super) fn write(&self, method: Method, path: &[impl AsRef<str>], body: &impl Serialize) -> Result<()> {
        self.send(self.request(method, path)?.json(body)).map(|IgnoredAny| ())
    }

    /// The name of the account that the token belongs to.
    pub(super) fn account(&self) -> Result<String> {
        Ok(clip(&self.get::<Me>(&["me"])?.account, 64))
    }
}
