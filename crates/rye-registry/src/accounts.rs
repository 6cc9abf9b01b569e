//! Accounts, with their passwords and public keys.

use std::sync::LazyLock;

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use rye_format::{
    api::{Key, KeyState},
    signature,
};

use crate::{
    database::{Db, Row, sql},
    items, now,
    refusal::{Refusal, Result},
    spell_time,
    tokens::{self, hash, random},
};

const MAX_KEYS: usize = 100;
const ATTEMPTS: i64 = 10;
const ATTEMPT_SECONDS: i64 = 900;

/// Returns its name, which is in lower case.
pub(crate) fn create(name: &str, db: &mut Db) -> Result<String> {
    let (name, is_plain) = (name.to_lowercase(), |c: char| c.is_ascii_alphanumeric());
    if name.len() > 39 || !name.starts_with(is_plain) || !name.chars().all(|c| is_plain(c) || "_-".contains(c)) {
        let hint = "Use up to 39 letters, digits, _ and -, starting with a letter or a digit.";
        return Err(Refusal::new(400, format!("{name:?} cannot name an account."), hint));
    }
    sql!(db, "INSERT INTO rye_accounts VALUES ($1, '', $2) ON CONFLICT DO NOTHING", &name, now()).map(|_| name)
}

fn hash_password(password: &str) -> String {
    Argon2::default().hash_password(password.as_bytes()).expect("the default parameters are valid").to_string()
}

pub(crate) fn set_password(name: &str, password: &str, db: &mut Db) -> Result<String> {
    if !(8..=1000).contains(&password.chars().count()) {
        return Err(Refusal::new(400, "A password has 8 to 1,000 characters.", "Give it on standard input."));
    }
    let name = create(name, db)?;
    let stored = hash_password(password);
    db.atomically(|db| {
        let had_one = !sql!(db, "SELECT name FROM rye_accounts WHERE name = $1 AND password <> ''", &name)?.is_empty();
        sql!(db, "UPDATE rye_accounts SET password = $2 WHERE name = $1", &name, &stored)?;
        // Whoever knew the old password could have made any of its tokens.
        if had_one { tokens::end_all(&name, db) } else { Ok(()) }
    })?;
    forget_attempts(&format!("password {name}"), db).map(|()| name)
}

pub(crate) fn lock(name: &str, db: &mut Db) -> Result<()> {
    let name = &name.to_lowercase();
    let found = sql!(db, "UPDATE rye_accounts SET password = '' WHERE name = $1 RETURNING name", name)?;
    tokens::end_all(name, db)?;
    found.first().map(drop).ok_or_else(|| Refusal::new(404, "There is no such account.", "Check its name."))
}

/// Counts a guess before it is judged, in the database, so that neither haste nor other copies give more.
pub(crate) fn attempt(subject: &str, db: &mut Db) -> Result<()> {
    sql!(db, "DELETE FROM rye_attempts WHERE expires < $1", now())?;
    let count = "INSERT INTO rye_attempts VALUES ($1, 1, $2)
        ON CONFLICT (subject) DO UPDATE SET count = rye_attempts.count + 1 RETURNING count, expires";
    match &sql!(db, count, &hash(subject), now() + ATTEMPT_SECONDS)?[..] {
        [row] if row.number(0)? <= ATTEMPTS => Ok(()),
        rows => {
            let left = rows.first().map(|row| row.number(1)).transpose()?.map_or(ATTEMPT_SECONDS, |end| end - now());
            Err(Refusal::too_often("There have been too many attempts.", left.max(1).unsigned_abs()))
        }
    }
}

/// Takes back one that was right.
pub(crate) fn refund_attempt(subject: &str, db: &mut Db) -> Result<()> {
    sql!(db, "UPDATE rye_attempts SET count = count - 1 WHERE subject = $1", &hash(subject)).map(drop)
}

fn forget_attempts(subject: &str, db: &mut Db) -> Result<()> {
    sql!(db, "DELETE FROM rye_attempts WHERE subject = $1", &hash(subject)).map(drop)
}

/// Returns the account. An unknown name takes as long, and is told the same.
pub(crate) fn sign_in(name: &str, password: &str, db: &mut Db) -> Result<String> {
    static DECOY: LazyLock<String> = LazyLock::new(|| hash_password(&hex::encode(random::<16>())));
    let name = name.trim().to_lowercase();
    attempt(&format!("password {name}"), db)?;
    let rows = sql!(db, "SELECT password FROM rye_accounts WHERE name = $1 AND password <> ''", &name)?;
    let stored = PasswordHash::new(rows.first().map_or(Ok(&**DECOY), |row| row.text(0))?).map_err(Refusal::fault)?;
    match Argon2::default().verify_password(password.as_bytes(), &stored) {
        Ok(()) => refund_attempt(&format!("password {name}"), db).map(|()| name),
        Err(_) => Err(Refusal::new(401, "The name or the password is wrong.", "The operator can set a new password.")),
    }
}

pub(crate) fn keys(account: &str, db: &mut Db) -> Result<Vec<Key>> {
    let rows =
        sql!(db, "SELECT id, key, state, created FROM rye_keys WHERE account = $1 ORDER BY created, id", account)?;
    let describe = |row: &Row| {
        Ok(Key {
            id: row.text(0)?.into(),
            key: row.text(1)?.into(),
            state: row.parsed(2)?,
            created: spell_time(row.number(3)?),
        })
    };
    rows.iter().map(describe).collect()
}

/// A key that was retired or revoked stays so.
pub(crate) fn add_key(account: &str, key: &str, db: &mut Db) -> Result<()> {
    let bytes = signature::parse_key(key).ok_or_else(|| {
        Refusal::new(400, "A key is the base64 of 32 bytes.", "`rye-lilux trust` prints that of a machine.")
    })?;
    if keys(account, db)?.len() >= MAX_KEYS {
        return Err(Refusal::new(409, format!("The account has {MAX_KEYS} keys."), "Use one of them."));
    }
    let id = &signature::key_id(&bytes);
    sql!(db, "INSERT INTO rye_keys VALUES ($1, $2, $3, 'active', $4) ON CONFLICT DO NOTHING", account, id, key, now())
        .map(drop)
}

pub(crate) fn end_key(account: &str, id: &str, state: KeyState, db: &mut Db) -> Result<()> {
    if state == KeyState::Active {
        return Err(Refusal::wrong("`state` is retired or revoked."));
    }
    let state = &state.to_string();
    db.atomically(|db| {
        let end = "UPDATE rye_keys SET state = CASE state WHEN 'revoked' THEN state ELSE $3 END
            WHERE account = $1 AND id = $2 RETURNING key";
        let rows = sql!(db, end, account, id, state)?;
        let key = rows.first().ok_or_else(|| Refusal::absent("key"))?.text(0)?;
        let signed = "SELECT DISTINCT item FROM rye_items JOIN rye_versions USING (item)
            WHERE owner = $1 AND key = $2 AND $3 = 'revoked' ORDER BY item";
        sql!(db, signed, account, key, state)?.iter().try_for_each(|row| items::refresh(row.number(0)?, db))
    })
}
