//! Items and their versions. Every read goes through [`Item::find`], which holds the rule on who sees what.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use rye_format::{
    FileTypes,
    api::{Details, Published, Upload, Visibility},
    release::{Contents, MAX_ARCHIVE, Name, Release},
};
use semver::Version;

use crate::{
    database::{Db, Param, Row, sql},
    now,
    refusal::{Refusal, Result},
    search,
    search::{audience, audiences},
    spell_time,
};

const MAX_VERSIONS: usize = 1000;
const DESCRIPTION_KEPT: usize = 500;
const VERSIONS: &str = "rye_versions v JOIN rye_keys k ON k.account = $2 AND k.key = v.key WHERE v.item = $1";
const FIELDS: &str = "version, digest, v.key, signature, published, yanked, state";

pub(crate) struct Item {
    number: i64,
    pub(crate) name: Name,
    pub(crate) visibility: Visibility,
    /// Empty if no version is on offer.
    pub(crate) latest: String,
    pub(crate) description: String,
}

/// A registry knows the bundled types of file alone.
pub(crate) fn types() -> &'static FileTypes {
    static TYPES: LazyLock<FileTypes> = LazyLock::new(FileTypes::bundled);
    &TYPES
}

/// Decided before any item is looked for, so that the answer says nothing of what exists.
pub(crate) fn own(name: Name, account: &str) -> Result<Name> {
    let foreign = || Refusal::new(403, "That is another account's namespace.", format!("Yours is `{account}`."));
    (name.owner == account).then_some(name).ok_or_else(foreign)
}

pub(crate) fn count_of(account: &str, db: &mut Db) -> Result<usize> {
    Ok(sql!(db, "SELECT count(*) FROM rye_items WHERE owner = $1", account)?[0].number(0)? as usize)
}

/// A part of an account's items, on offer or not, each with the number of its yanked versions.
pub(crate) fn all_of(account: &str, range: std::ops::Range<usize>, db: &mut Db) -> Result<Vec<(Item, i64)>> {
    let all = "SELECT item, visibility, latest, description, kind, name,
        (SELECT count(*) FROM rye_versions v WHERE v.item = i.item AND yanked <> 0)
        FROM (SELECT * FROM rye_items WHERE owner = $1 ORDER BY kind, name LIMIT $2 OFFSET $3) AS i ORDER BY kind, name";
    let item = |row: &Row| {
        let name = Name { owner: account.into(), kind: row.text(4)?.into(), id: row.text(5)?.into() };
        Ok((Item::of(name, row)?, row.number(6)?))
    };
    sql!(db, all, account, range.len() as i64, range.start as i64)?.iter().map(item).collect()
}

/// Checks a release.
pub(crate) fn open(release: &Release, archive: &[u8]) -> Result<Contents> {
    let hint = "Mend it, sign it, and publish with `core/registry`.";
    release.open(archive, types()).map_err(|error| Refusal::new(422, error.to_string(), hint))
}

/// A row that starts with [`FIELDS`].
fn describe(row: &Row) -> Result<Published> {
    let [version, digest, key, signature] = [row.text(0)?, row.text(1)?, row.text(2)?, row.text(3)?].map(String::from);
    let (published, yanked) = (spell_time(row.number(4)?), row.number(5)? != 0);
    Ok(Published { version, digest, key, signature, published, yanked, key_state: row.parsed(6)? })
}

fn version_in(row: &Row) -> Result<Version> {
    Version::parse(row.text(0)?).map_err(Refusal::fault)
}

impl Item {
    pub(crate) fn find(name: Name, viewer: Option<&str>, db: &mut Db) -> Result<Self> {
        let find =
            "SELECT item, visibility, latest, description FROM rye_items WHERE owner = $1 AND kind = $2 AND name = $3";
        let row = sql!(db, find, &name.owner, &name.kind, &name.id)?.pop().ok_or_else(|| Refusal::absent("item"))?;
        let item = Self::of(name, &row)?;
        audiences(viewer)
            .contains(&audience(item.visibility, &item.name.owner))
            .then_some(item)
            .ok_or_else(|| Refusal::absent("item"))
    }

    pub(crate) fn find_own(name: Name, account: &str, db: &mut Db) -> Result<Self> {
        Self::find(own(name, account)?, Some(account), db)
    }

    fn of(name: Name, row: &Row) -> Result<Self> {
        Ok(Self {
            number: row.number(0)?,
            name,
            visibility: row.parsed(1)?,
            latest: row.text(2)?.into(),
            description: row.text(3)?.into(),
        })
    }

    /// The ids of some of its owner's items whose version on offer needs it. Other accounts' may be private.
    pub(crate) fn dependents(&self, db: &mut Db) -> Result<Vec<String>> {
        let all = "SELECT name FROM rye_requirements r JOIN rye_items i ON i.item = r.item AND i.latest = r.version
            WHERE needs = $1 AND owner = $2 ORDER BY name LIMIT 10";
        sql!(db, all, self.number, &self.name.owner)?.iter().map(|row| row.text(0).map(String::from)).collect()
    }

    /// An archive names what it needs, so it goes only to those who may see all of that.
    pub(crate) fn check_requirements(&self, version: &str, viewer: Option<&str>, db: &mut Db) -> Result<()> {
        let all = "SELECT owner, visibility FROM rye_requirements r JOIN rye_items i ON i.item = r.needs WHERE r.item = $1 AND r.version = $2";
        for row in sql!(db, all, self.number, version)? {
            if !audiences(viewer).contains(&audience(row.parsed(1)?, row.text(0)?)) {
                return Err(Refusal::new(
                    403,
                    "It needs an item that you may not see.",
                    if viewer.is_some() {
                        "Ask its author to share that too."
                    } else {
                        "Log in, or ask its author to share that too."
                    },
                ));
            }
        }
        Ok(())
    }

    /// With its versions, newest first.
    pub(crate) fn details(&self, db: &mut Db) -> Result<Details> {
        let rows = sql!(db, &format!("SELECT {FIELDS} FROM {VERSIONS}"), self.number, &self.name.owner)?;
        let mut versions = rows.iter().map(|row| Ok((version_in(row)?, describe(row)?))).collect::<Result<Vec<_>>>()?;
        versions.sort_by(|a, b| b.0.cmp(&a.0));
        let versions = Vec::from_iter(versions.into_iter().map(|(_, fields)| fields));
        let (name, latest) = (self.name.clone(), Some(self.latest.clone()).filter(|version| !version.is_empty()));
        Ok(Details { description: self.description.clone(), visibility: self.visibility, latest, versions, name })
    }

    /// A version's fields, and its archive.
    pub(crate) fn release(&self, version: &str, db: &mut Db) -> Result<(Published, Vec<u8>)> {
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
        Ok((describe(&row)?, row.bytes(7)?.into()))
    }

    pub(crate) fn set_visibility(&self, visibility: Visibility, db: &mut Db) -> Result<()> {
        db.atomically(|db| {
            sql!(db, "UPDATE rye_items SET visibility = $2 WHERE item = $1", self.number, &visibility.to_string())?;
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

pub(crate) fn publish(name: Name, version: &str, upload: Upload, db: &mut Db) -> Result<Release> {
    if version.len() > 64 || !Version::parse(version).is_ok_and(|version| version.build.is_empty()) {
        return Err(Refusal::wrong("The version must be like 1.2.0 or 2.0.0-beta.1."));
    }
    let archive = BASE64_STANDARD.decode(&upload.archive).map_err(|_| Refusal::wrong("`archive` is not base64."))?;
    if archive.len() > MAX_ARCHIVE {
        return Err(Refusal::new(413, format!("The archive is larger than {} MiB.", MAX_ARCHIVE >> 20), "Split it."));
    }
    let Upload { digest, key, signature, visibility, .. } = upload;
    let visibility = visibility.map(|visibility| visibility.to_string());
    let release = Release { name, version: version.into(), digest, key, signature };
    let (Release { name: Name { owner, kind, id }, digest, key, signature, .. }, contents) =
        (&release, open(&release, &archive)?);
    let description: String = contents.description.chars().take(DESCRIPTION_KEPT).collect();
    let words = search::words_of(&release.name, &description, Some(&contents));
    for required in &contents.requires {
        let find = "SELECT item FROM rye_versions WHERE item = $1 AND version = $2 AND digest = $3";
        let found = Item::find(required.name.clone(), Some(owner), db)
            .and_then(|item| sql!(db, find, item.number, &required.version, &required.digest));
        if found.or_else(|refusal| if refusal.cause.is_none() { Ok(Vec::new()) } else { Err(refusal) })?.is_empty() {
            return Err(Refusal::new(
                422,
                format!("It needs `{}` {}, which is not here.", required.name, required.version),
                "Publish that first.",
            ));
        }
    }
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
        note_requirements(item, version, &contents, db)?;
        refresh(item, db)
    })?;
    Ok(release)
}

fn note_requirements(item: i64, version: &str, contents: &Contents, db: &mut Db) -> Result<()> {
    let insert = "INSERT INTO rye_requirements SELECT $1, $2, item FROM rye_items WHERE owner = $3 AND kind = $4 AND name = $5 ON CONFLICT DO NOTHING";
    contents
        .requires
        .iter()
        .map(|required| &required.name)
        .try_for_each(|name| sql!(db, insert, item, version, &name.owner, &name.kind, &name.id).map(drop))
}

/// Splits the words of the items that a migration has marked by today's rules. Each item is one transaction, so a
/// kill loses nothing, and several copies of the server can share the work.
pub(crate) fn index_anew(db: &mut Db) -> Result<()> {
    while let Some(row) =
        sql!(db, "SELECT item, owner, kind, name FROM rye_unindexed JOIN rye_items USING (item) LIMIT 1")?.pop()
    {
        let (item, name) =
            (row.number(0)?, Name { owner: row.text(1)?.into(), kind: row.text(2)?.into(), id: row.text(3)?.into() });
        db.atomically(|db| {
            if sql!(db, "DELETE FROM rye_unindexed WHERE item = $1 RETURNING item", item)?.is_empty() {
                return Ok(());
            }
            // Archives are read one at a time, since an item can have a thousand large ones.
            for row in sql!(db, &format!("SELECT {FIELDS}, v.description FROM {VERSIONS}"), item, &name.owner)? {
                let (release, this) = (describe(&row)?.release(&name), "WHERE item = $1 AND version = $2");
                let archive = sql!(db, &format!("SELECT archive FROM rye_versions {this}"), item, &release.version)?;
                let contents = open(&release, archive[0].bytes(0)?).ok();
                contents.iter().try_for_each(|contents| note_requirements(item, &release.version, contents, db))?;
                let words = search::words_of(&name, row.text(7)?, contents.as_ref());
                sql!(db, &format!("UPDATE rye_versions SET words = $3 {this}"), item, &release.version, &words)?;
            }
            refresh(item, db)
        })?;
    }
    Ok(())
}

/// Works out which version is on offer, and to whom, and indexes that one. Needs a transaction.
pub(crate) fn refresh(item: i64, db: &mut Db) -> Result<()> {
    // This is an update rather than a select, so that it locks the row.
    let own =
        sql!(db, "UPDATE rye_items SET audience = '', latest = '' WHERE item = $1 RETURNING owner, visibility", item)?;
    let (owner, audience) = (own[0].text(0)?, &audience(own[0].parsed(1)?, own[0].text(0)?));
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
