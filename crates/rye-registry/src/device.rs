//! The device authorization grant (RFC 8628).

use rye_format::api::{Login, Token};

use crate::{
    accounts,
    database::{Db, sql},
    now,
    refusal::{Refusal, Result},
    tokens::{self, DAY, hash, random},
};

pub(crate) const GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
pub(crate) const TOKEN_DAYS: i64 = 90;
const LIFE_SECONDS: i64 = 600;
const INTERVAL_SECONDS: i64 = 2;
/// The RFC's, with no vowel so that no word is spelt.
const LETTERS: &[u8; 20] = b"BCDFGHJKLMNPQRSTVWXZ";

/// In any case, and with or without the dash.
fn tidy(typed: &str) -> String {
    let letters: String = typed.chars().filter(char::is_ascii_alphabetic).take(9).collect();
    let (first, second) = letters.split_at(letters.len().min(4));
    format!("{first}-{second}").to_uppercase()
}

pub(crate) fn start(scopes: &str, label: &str, site: &str, db: &mut Db) -> Result<Login> {
    let letter = || char::from(LETTERS[(u64::from_le_bytes(random()) % 20) as usize]);
    let (device_code, user_code) = (hex::encode(random::<32>()), tidy(&String::from_iter([(); 8].map(|()| letter()))));
    sql!(db, "DELETE FROM rye_devices WHERE expires < $1", now() - DAY)?;
    let insert = "INSERT INTO rye_devices VALUES ($1, $2, $3, 'pending', '', 0, $4, $5)";
    sql!(
        db,
        insert,
        &hash(&device_code),
        &user_code,
        scopes,
        now() + LIFE_SECONDS,
        &String::from_iter(label.chars().take(tokens::MAX_LABEL))
    )?;
    Ok(Login {
        verification_uri: format!("{site}/device"),
        verification_uri_complete: format!("{site}/device?user_code={user_code}"),
        device_code,
        user_code,
        expires_in: LIFE_SECONDS.unsigned_abs(),
        interval: Some(INTERVAL_SECONDS.unsigned_abs()),
    })
}

/// How a login stands, to the account that looks at its code.
#[derive(Debug, PartialEq)]
pub(crate) enum Standing {
    Pending {
        code: String,
        scopes: String,
        label: String,
    },
    /// By this account.
    Decided {
        is_approved: bool,
    },
}

pub(crate) fn standing(typed: &str, account: &str, db: &mut Db) -> Result<Standing> {
    let (code, subject) = (tidy(typed), format!("code {account}"));
    accounts::attempt(&subject, db)?;
    let find = "SELECT state, scopes, label, expires FROM rye_devices WHERE user_code = $1 AND account IN ('', $2)";
    let unusable = |why: &str| Refusal::new(404, why, "Check it, or have your client log in again for a new one.");
    let row = sql!(db, find, &code, account)?.pop().ok_or_else(|| unusable("That code is unknown, or too old."))?;
    accounts::refund_attempt(&subject, db)?;
    match row.text(0)? {
        "pending" | "approved" if row.number(3)? <= now() => Err(unusable("That code has expired.")),
        "pending" => Ok(Standing::Pending { code, scopes: row.text(1)?.into(), label: row.text(2)?.into() }),
        state => Ok(Standing::Decided { is_approved: state != "denied" }),
    }
}

/// With a label for its token it is approved, and without one denied. Only the first decision counts.
pub(crate) fn decide(typed: &str, account: &str, label: Option<&str>, db: &mut Db) -> Result<()> {
    let Standing::Pending { code, .. } = standing(typed, account, db)? else { return Ok(()) };
    let decide =
        "UPDATE rye_devices SET state = $2, account = $3, label = $4 WHERE user_code = $1 AND state = 'pending'";
    sql!(
        db,
        decide,
        &code,
        if label.is_some() { "approved" } else { "denied" },
        account,
        tokens::label(label.unwrap_or_default())?
    )
    .map(drop)
}

/// The token response, or OAuth's name for why there is none.
pub(crate) fn redeem(device_code: &str, db: &mut Db) -> Result<std::result::Result<Token, &'static str>> {
    let hash = &hash(device_code);
    let take = "UPDATE rye_devices SET state = 'fetched' WHERE hash = $1 AND state = 'approved' AND expires > $2
        RETURNING account, scopes, label";
    let issued = db.atomically(|db| {
        let Some(row) = sql!(db, take, hash, now())?.pop() else { return Ok(None) };
        let (scope, life) = (row.text(1)?.to_owned(), TOKEN_DAYS * DAY);
        let access_token = tokens::issue(row.text(0)?, &scope, row.text(2)?, now() + life, db)?;
        Ok(Some(Token { access_token, token_type: "Bearer".into(), scope, expires_in: life.unsigned_abs() }))
    })?;
    if let Some(token) = issued {
        return Ok(Ok(token));
    }
    let rows = sql!(db, "SELECT state, polled, expires FROM rye_devices WHERE hash = $1 AND state <> 'fetched'", hash)?;
    sql!(db, "UPDATE rye_devices SET polled = $2 WHERE hash = $1", hash, now())?;
    Ok(Err(match rows.first() {
        None => "invalid_grant",
        Some(row) if row.number(2)? <= now() => "expired_token",
        Some(row) if row.text(0)? == "denied" => "access_denied",
        Some(row) if now() - row.number(1)? < INTERVAL_SECONDS => "slow_down",
        Some(_) => "authorization_pending",
    }))
}
