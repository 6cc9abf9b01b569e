//! Tokens: those of the API, and the browsers' sessions.

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::{
    database::{Db, Row, sql},
    now,
    refusal::{Refusal, Result},
    spell_time,
};

pub(crate) const SCOPES: [&str; 3] = ["read", "publish", "account"];
/// A browser's cookie has this one alone, and no API token has it.
pub(crate) const BROWSER: &str = "browser";
pub(crate) const DAY: i64 = 86_400;
pub(crate) const NEVER: i64 = i64::MAX;
const MAX_TOKENS: usize = 1000;
pub(crate) const MAX_LABEL: usize = 100;
const MAX_DAYS: i64 = 3650;
/// The last use is written no more often than this, so that reading stays free of writes.
const USE_SECONDS: i64 = 60;
/// For this long an expired token is still listed, so that its owner can tell why a job fails.
const LISTED_SECONDS: i64 = 30 * DAY;

/// Whoever holds a good token.
#[derive(Clone)]
pub(crate) struct Holder {
    pub(crate) account: String,
    pub(crate) scopes: String,
    expires: i64,
    hash: String,
    /// Only who has the token can know it: the database does not.
    secret: String,
}

/// A token as it is listed, without its value.
#[derive(Serialize)]
pub(crate) struct Listed {
    pub(crate) id: String,
    pub(crate) scopes: Vec<String>,
    pub(crate) label: String,
    pub(crate) created: String,
    pub(crate) last_used: Option<String>,
    pub(crate) expires: Option<String>,
    pub(crate) is_expired: bool,
}

/// A new token. Its value is told this once.
#[derive(Serialize)]
pub(crate) struct Issued {
    id: String,
    pub(crate) token: String,
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides randomness");
    bytes
}

/// A token has 256 random bits, so a fast hash will do.
pub(crate) fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

pub(crate) fn scopes(asked: &[impl AsRef<str>]) -> Result<String> {
    if asked.is_empty() || !asked.iter().all(|scope| SCOPES.contains(&scope.as_ref())) {
        return Err(Refusal::new(400, "That is not a list of scopes.", "Choose among read, publish and account."));
    }
    Ok(Vec::from_iter(SCOPES.into_iter().filter(|scope| asked.iter().any(|it| it.as_ref() == *scope))).join(" "))
}

pub(crate) fn label(typed: &str) -> Result<&str> {
    let too_long = || Refusal::new(400, format!("A label has at most {MAX_LABEL} characters."), "Shorten it.");
    Some(typed.trim()).filter(|label| label.chars().count() <= MAX_LABEL).ok_or_else(too_long)
}

/// When a token ends that lasts so many days, or for ever.
pub(crate) fn end_after(days: Option<i64>) -> Result<i64> {
    match days {
        None => Ok(NEVER),
        Some(days @ 1..=MAX_DAYS) => Ok(now() + days * DAY),
        Some(_) => {
            Err(Refusal::new(400, format!("A token lasts 1 to {MAX_DAYS} days."), "Leave the days out for no end."))
        }
    }
}

pub(crate) fn issue(account: &str, scopes: &str, label: &str, expires: i64, db: &mut Db) -> Result<String> {
    store(&hex::encode(random::<32>()), account, (scopes, label, expires), db)
}

fn store(secret: &str, account: &str, (scopes, label, expires): (&str, &str, i64), db: &mut Db) -> Result<String> {
    // A revoked one outlasts every session, so that a form which is sent again cannot bring it back.
    let tidy = "DELETE FROM rye_tokens WHERE account = $1 AND (expires < $2 OR (scopes IN ('', $3) AND expires < $4))";
    sql!(db, tidy, account, now() - LISTED_SECONDS, BROWSER, now() - DAY)?;
    let (token, insert) =
        (format!("rye_{secret}"), "INSERT INTO rye_tokens VALUES ($1, $2, $3, $4, $5, $6, 0) ON CONFLICT DO NOTHING");
    sql!(db, insert, &hash(&token), account, scopes, label, now(), expires).map(|_| token)
}

/// Ends every token and session of an account, and each login that it has approved and nobody has fetched.
pub(crate) fn end_all(account: &str, db: &mut Db) -> Result<()> {
    sql!(db, "DELETE FROM rye_devices WHERE account = $1", account)?;
    sql!(db, "DELETE FROM rye_tokens WHERE account = $1", account).map(drop)
}

impl Holder {
    pub(crate) fn of(token: &str, db: &mut Db) -> Result<Option<Self>> {
        let (hash, secret) = (hash(token), hash(&format!("secret {token}")));
        let find =
            "SELECT account, scopes, expires, used FROM rye_tokens WHERE hash = $1 AND expires > $2 AND scopes <> ''";
        let Some(row) = sql!(db, find, &hash, now())?.pop() else { return Ok(None) };
        if now() - row.number(3)? >= USE_SECONDS {
            sql!(db, "UPDATE rye_tokens SET used = $2 WHERE hash = $1", &hash, now())?;
        }
        Ok(Some(Self {
            account: row.text(0)?.into(),
            scopes: row.text(1)?.into(),
            expires: row.number(2)?,
            hash,
            secret,
        }))
    }

    pub(crate) fn has(&self, scope: &str) -> bool {
        self.scopes.split(' ').any(|held| held == scope)
    }

    /// What a form must send back, which another site cannot know.
    pub(crate) fn form_secret(&self) -> String {
        hash(&format!("form {}", self.secret))
    }

    pub(crate) fn id(&self) -> &str {
        &self.hash[..16]
    }

    /// The account's, oldest first.
    pub(crate) fn tokens(&self, db: &mut Db) -> Result<Vec<Listed>> {
        let all = "SELECT hash, scopes, label, created, used, expires FROM rye_tokens
            WHERE account = $1 AND scopes <> '' AND expires > CASE scopes WHEN $2 THEN $3 ELSE $4 END ORDER BY created, hash";
        let describe = |row: &Row| {
            let (used, expires) = (row.number(4)?, row.number(5)?);
            Ok(Listed {
                id: row.text(0)?.chars().take(16).collect(),
                scopes: row.text(1)?.split(' ').map(String::from).collect(),
                label: row.text(2)?.into(),
                created: spell_time(row.number(3)?),
                last_used: (used > 0).then(|| spell_time(used)),
                expires: (expires != NEVER).then(|| spell_time(expires)),
                is_expired: expires <= now(),
            })
        };
        sql!(db, all, &self.account, BROWSER, now(), now() - LISTED_SECONDS)?.iter().map(describe).collect()
    }

    /// A token's own can do no more than it, and lasts no longer. The same `form` of a browser's gives the same token.
    pub(crate) fn delegate(
        &self,
        asked: &[String],
        (label, days): (&str, Option<i64>),
        form: Option<&str>,
        db: &mut Db,
    ) -> Result<Issued> {
        let (scopes, is_person) = (scopes(asked)?, self.has(BROWSER));
        if !is_person && !asked.iter().all(|scope| self.has(scope)) {
            return Err(Refusal::new(403, "A token cannot make one with more scopes.", "Ask for fewer."));
        } else if self.tokens(db)?.len() >= MAX_TOKENS {
            return Err(Refusal::new(409, format!("The account has {MAX_TOKENS} tokens."), "Revoke some."));
        }
        let expires = end_after(days)?.min(if is_person { NEVER } else { self.expires });
        let secret = form.map_or_else(
            || hex::encode(random::<32>()),
            |form| hash(&format!("token {} {form} {scopes} {days:?} {label}", self.secret)),
        );
        let token = store(&secret, &self.account, (&scopes, self::label(label)?, expires), db)?;
        Ok(Issued { id: hash(&token)[..16].into(), token })
    }

    pub(crate) fn revoke(&self, id: &str, db: &mut Db) -> Result<()> {
        let revoke = "UPDATE rye_tokens SET scopes = '', expires = $3 WHERE account = $1 AND substr(hash, 1, 16) = $2 RETURNING hash";
        sql!(db, revoke, &self.account, id, now())?.first().map(drop).ok_or_else(|| Refusal::absent("token"))
    }
}
