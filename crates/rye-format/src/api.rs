//! The bodies of a registry's API, for its server and its client. Its `openapi.yaml` describes each field.
#![allow(missing_docs, reason = "the API's own description has the fields")]

use serde::{
    Deserialize, Serialize,
    de::value::{Error, StrDeserializer},
};

use crate::release::{Name, Release};

/// Who can see an item, from the narrowest audience to the widest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    #[default]
    Private,
    Internal,
    Public,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyState {
    #[default]
    Active,
    /// It signs nothing more, and its releases stay good.
    Retired,
    /// Its releases are refused.
    Revoked,
}

/// These are stored and shown as the API spells them.
macro_rules! as_text {
    ($($name:ident),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(formatter)
            }
        }

        impl std::str::FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                Self::deserialize(StrDeserializer::new(text))
            }
        }
    )*};
}

as_text!(Visibility, KeyState);

/// One version of an item, and how it stands.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Published {
    pub version: String,
    pub digest: String,
    pub key: String,
    pub signature: String,
    pub published: String,
    pub yanked: bool,
    pub key_state: KeyState,
}

/// An item, with its versions from the newest.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub description: String,
    pub visibility: Visibility,
    pub latest: Option<String>,
    pub versions: Vec<Published>,
    #[serde(flatten)]
    pub name: Name,
}

/// One version, with its archive in base64.
#[derive(Debug, Serialize, Deserialize)]
pub struct Download {
    #[serde(flatten)]
    pub published: Published,
    #[serde(flatten)]
    pub name: Name,
    pub archive: String,
}

impl Published {
    /// What its author signed.
    pub fn release(&self, name: &Name) -> Release {
        let Self { version, digest, key, signature, .. } = self.clone();
        Release { name: name.clone(), version, digest, key, signature }
    }
}

/// A new version. Its name and number are in the route.
#[derive(Debug, Serialize, Deserialize)]
pub struct Upload {
    pub archive: String,
    pub digest: String,
    pub key: String,
    pub signature: String,
    pub visibility: Option<Visibility>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SetVisibility {
    pub visibility: Visibility,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SetYanked {
    pub yanked: bool,
}

/// A page of a search.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Found {
    pub results: Vec<Hit>,
    pub total: usize,
    pub is_partial: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<usize>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hit {
    #[serde(flatten)]
    pub name: Name,
    pub version: String,
    pub description: String,
    pub visibility: Visibility,
    pub score: f64,
}

/// Whose a token is.
#[derive(Debug, Serialize, Deserialize)]
pub struct Me {
    pub account: String,
    pub scopes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Keys {
    pub keys: Vec<Key>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Key {
    pub id: String,
    pub key: String,
    pub state: KeyState,
    pub created: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AddKey {
    pub key: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EndKey {
    pub state: KeyState,
}

/// The start of a device login (RFC 8628).
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Login {
    pub device_code: String,
    pub user_code: String,
    pub verification_uri: String,
    pub verification_uri_complete: String,
    pub expires_in: u64,
    pub interval: Option<u64>,
}

/// Its end.
#[derive(Debug, Serialize, Deserialize)]
pub struct Token {
    pub access_token: String,
    #[serde(default)]
    pub token_type: String,
    #[serde(default)]
    pub scope: String,
    #[serde(default)]
    pub expires_in: u64,
}

/// Why a request failed. During a login, `error` is OAuth's name for the cause.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Refused {
    pub error: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub hint: String,
}
