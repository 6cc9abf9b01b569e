//! Items and their versions. Every read goes through [`Item::find`], which holds the rule on who sees what.

use base64::{Engine, prelude::BASE64_STANDARD};
use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    database::{Db, Param, Row, sql},
    now,
    refusal::{Refusal, Result},
    search,
    search::{audience, audiences},
    spell_time,
};

const MAX_ARCHIVE: usize = 16 << 20;
const MAX_VERSIONS: usize = 1000;
const DESCRIPTION_KEPT: usize = 500;
const VERSIONS: &str = "rye_versions v JOIN rye_keys k ON k.account = $2 AND k.key = v.key WHERE v.item = $1";
const FIELDS: &str = "version, digest, v.key, signature, published, yanked, state";

pub(crate) struct Name {
    pub(crate) owner: String,
    pub(crate) kind: String,
    pub(crate) id: String,
}

impl Name {
    /// An id cannot hold `:`, so in a route that stands for `/`.
    pub(crate) fn new(owner: &str, kind: &str, id: &str) -> Self {
        Self { owner: owner.to_lowercase(), kind: kind.into(), id: id.replace(':', "/") }
    }
}

pub(crate) struct Item {
    number: i64,
    pub(crate) name: Name,
    pub(crate) visibility: String,
    latest: String,
    description: String,
}

fn check_visibility(visibility: &str) -> Result<()> {
    let is_known = ["private", "internal", "public"].contains(&visibility);
    is_known.then_some(()).ok_or_else(|| Refusal::wrong("`visibility` is private, internal or public."))
}

fn describe(row: &Row) -> Result<Value> {
    Ok(json!({
        "version": row.text(0)?,
        "digest": row.text(1)?,
        "key": row.text(2)?,
        "signature": row.text(3)?,
        "published": spell_time(row.number(4)?),
        "yanked": row.number(5)? != 0,
        "key_state": row.text(6)?,
    }))
}

fn version_in(row: &Row) -> Result<Version> {
    Version::parse(row.text(0)?).map_err(Refusal::fault)
}

impl Item {
    pub(crate) fn find(name: Name, viewer: Option<&str>, db: &mut Db) -> Result<Self> {
        let find =
            "SELECT item, visibility, latest, description FROM rye_items WHERE owner = $1 AND kind = $2 AND name = $3";
        let row = sql!(db, find, &name.owner, &name.kind, &name.id)?.pop().ok_or_else(|| Refusal::absent("item"))?;
        let [visibility, latest, description] = [row.text(1)?, row.text(2)?, row.text(3)?].map(String::from);
        if !audiences(viewer).contains(&audience(&visibility, &name.owner)) {
            return Err(Refusal::absent("item"));
        }
        Ok(Self { number: row.number(0)?, name, visibility, latest, description })
    }

    fn named(&self, mut fields: Value) -> Value {
        let Name { owner, kind, id } = &self.name;
        (fields["owner"], fields["type"], fields["id"]) = (json!(owner), json!(kind), json!(id));
        fields
    }

    /// With its versions, newest first.
    pub(crate) fn details(&self, db: &mut Db) -> Result<Value> {
        let rows = sql!(db, &format!("SELECT {FIELDS} FROM {VERSIONS}"), self.number, &self.name.owner)?;
        let mut versions = rows.iter().map(|row| Ok((version_in(row)?, describe(row)?))).collect::<Result<Vec<_>>>()?;
        versions.sort_by(|a, b| b.0.cmp(&a.0));
        let versions = Vec::from_iter(versions.into_iter().map(|(_, fields)| fields));
        let latest = Some(&self.latest).filter(|version| !version.is_empty());
        Ok(self.named(json!({"description": self.description, "visibility": self.visibility, "latest": latest, "versions": versions})))
    }

    /// A version's fields, and its archive.
    pub(crate) fn release(&self, version: &str, db: &mut Db) -> Result<(Value, Vec<u8>)> {
        let version = match version {
            "latest" if self.latest.is_empty() => {
                return Err(Refusal::new(404, "Every version is yanked, or has a revoked key.", "Ask its author."));
            }
            "latest" => &self.latest,
            other => other,
        };
        let find = format!("SELECT {FIELDS}, archive FROM {VERSIONS} AND version = $3");
        let row =
            sql!(db, &find, self.number, &self.name.owner, version)?.pop().ok_or_else(|| Refusal::absent("version"))?;
        Ok((self.named(describe(&row)?), row.bytes(7)?.into()))
    }

    pub(crate) fn set_visibility(&self, visibility: &str, db: &mut Db) -> Result<()> {
        check_visibility(visibility)?;
        db.atomically(|db| {
            sql!(db, "UPDATE rye_items SET visibility = $2 WHERE item = $1", self.number, visibility)?;
            refresh(self.number, db)
        })
    }

    pub(crate) fn yank(&self, version: &str, is_yanked: bool, db: &mut Db) -> Result<()> {
        db.atomically(|db| {
            let yank = "UPDATE rye_versions SET yanked = $3 WHERE item = $1 AND version = $2 RETURNING item";
            sql!(db, yank, self.number, version, i64::from(is_yanked))?
                .pop()
                .ok_or_else(|| Refusal::absent("version"))?;
            refresh(self.number, db)
        })
    }
}

#[derive(Deserialize)]
pub(crate) struct Upload {
    archive: String,
    digest: String,
    key: String,
    signature: String,
    visibility: Option<String>,
}

pub(crate) fn publish(name: &Name, version: &str, upload: &Upload, call: &lilux::Call, db: &mut Db) -> Result<Value> {
    let (Name { owner, kind, id }, Upload { digest, key, signature, visibility, .. }) = (name, upload);
    visibility.iter().try_for_each(|visibility| check_visibility(visibility))?;
    if version.len() > 64 || !Version::parse(version).is_ok_and(|version| version.build.is_empty()) {
        return Err(Refusal::wrong("The version must be like 1.2.0 or 2.0.0-beta.1."));
    }
    let archive = BASE64_STANDARD.decode(&upload.archive).map_err(|_| Refusal::wrong("`archive` is not base64."))?;
    if archive.len() > MAX_ARCHIVE {
        return Err(Refusal::new(413, format!("The archive is larger than {} MiB.", MAX_ARCHIVE >> 20), "Split it."));
    }
    let release = json!({"owner": owner, "type": kind, "id": id, "version": version, "digest": digest, "key": key, "signature": signature});
    let contents = rye::registry::inspect(&release, &archive, call).map_err(|error| {
        let own_folder = format!("{}/", call.library().places().user.display());
        Refusal::new(
            422,
            error.to_string().replace(&own_folder, ""),
            "Mend it, sign it, and publish with `core/registry`.",
        )
    })?;
    let description: String =
        contents["description"].as_str().unwrap_or_default().chars().take(DESCRIPTION_KEPT).collect();
    let words = search::words_of(id, &description, &contents["items"]);
    db.atomically(|db| {
        // The lock on the key's row orders this publish and a revocation of the key, so that one sees the other.
        let find =
            "SELECT state FROM rye_keys WHERE account = $1 AND key = $2".to_owned() + db.either("", " FOR SHARE");
        if sql!(db, &find, owner, key)?.first().map(|row| row.text(0)).transpose()? != Some("active") {
            return Err(Refusal::new(
                403,
                "The release is not signed by an active key of the account.",
                "Add the key, or sign with a new one.",
            ));
        }
        let upsert = "INSERT INTO rye_items (owner, kind, name, visibility, audience, latest, description, words)
            VALUES ($1, $2, $3, $4, '', '', '', '') ON CONFLICT (owner, kind, name)
            DO UPDATE SET visibility = CASE $5 WHEN '' THEN rye_items.visibility ELSE $5 END RETURNING item";
        let [first, later] = ["private", ""].map(|otherwise| visibility.as_deref().unwrap_or(otherwise));
        let item = sql!(db, upsert, owner, kind, id, first, later)?[0].number(0)?;
        let taken = sql!(db, "SELECT version FROM rye_versions WHERE item = $1", item)?;
        if taken.iter().map(|row| row.text(0)).collect::<Result<Vec<_>>>()?.contains(&version) {
            return Err(Refusal::new(
                409,
                format!("Version {version} is published already, and never changes."),
                "Raise the version.",
            ));
        } else if taken.len() >= MAX_VERSIONS {
            return Err(Refusal::new(409, format!("The item has {MAX_VERSIONS} versions."), "Use another id."));
        }
        let insert = "INSERT INTO rye_versions VALUES ($1, $2, $3, $4, $5, $6, 0, $7, $8, $9)";
        sql!(db, insert, item, version, digest, key, signature, now(), &description, &words, Param::Bytes(&archive))?;
        refresh(item, db).map(|()| release)
    })
}

/// Works out which version is on offer, and to whom, and indexes that one. Needs a transaction.
pub(crate) fn refresh(item: i64, db: &mut Db) -> Result<()> {
    // This is an update rather than a select, so that it locks the row.
    let own =
        sql!(db, "UPDATE rye_items SET audience = '', latest = '' WHERE item = $1 RETURNING owner, visibility", item)?;
    let (owner, audience) = (own[0].text(0)?, &audience(own[0].text(1)?, own[0].text(0)?));
    sql!(db, "DELETE FROM rye_postings WHERE item = $1", item)?;
    let offered =
        sql!(db, &format!("SELECT version FROM {VERSIONS} AND yanked = 0 AND state <> 'revoked'"), item, owner)?;
    let versions = offered.iter().map(version_in).collect::<Result<Vec<_>>>()?.into_iter();
    let Some(latest) = versions.max_by_key(|version| (version.pre.is_empty(), version.clone())) else { return Ok(()) };
    let offer = "UPDATE rye_items SET audience = $3, latest = $2,
        (description, words) = (SELECT description, words FROM rye_versions WHERE item = $1 AND version = $2)
        WHERE item = $1 RETURNING words";
    let words = sql!(db, offer, item, &latest.to_string(), audience)?;
    search::index(item, audience, words[0].text(0)?, db)
}
