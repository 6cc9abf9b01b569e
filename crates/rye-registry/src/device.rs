//! The device authorization grant (RFC 8628).

use rye_format::api::{Login, Token};

use crate::{
    accounts::{self, hash, random},
    database::{Db, sql},
    now,
    refusal::{Refusal, Result},
};

pub(crate) const GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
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

pub(crate) fn start(scopes: &str, site: &str, db: &mut Db) -> Result<Login> {
    let letter = || char::from(LETTERS[(u64::from_le_bytes(random()) % 20) as usize]);
    let (device_code, user_code) = (hex::encode(random::<32>()), tidy(&String::from_iter([(); 8].map(|()| letter()))));
    sql!(db, "DELETE FROM rye_devices WHERE expires < $1", now() - LIFE_SECONDS)?;
    let insert = "INSERT INTO rye_devices VALUES ($1, $2, $3, 'pending', '', 0, $4)";
    sql!(db, insert, &hash(&device_code), &user_code, scopes, now() + LIFE_SECONDS)?;
    Ok(Login {
        verification_uri: format!("{site}/device"),
        verification_uri_complete: format!("{site}/device?user_code={user_code}"),
        device_code,
        user_code,
        expires_in: LIFE_SECONDS.unsigned_abs(),
        interval: Some(INTERVAL_SECONDS.unsigned_abs()),
    })
}

/// The code as it is shown, and the scopes that it asks for.
pub(crate) fn pending(typed: &str, account: &str, db: &mut Db) -> Result<(String, String)> {
    let (code, subject) = (tidy(typed), format!("code {account}"));
    accounts::attempt(&subject, db)?;
    let find = "SELECT scopes FROM rye_devices WHERE user_code = $1 AND state = 'pending' AND expires > $2";
    let unknown = || Refusal::new(404, "That code is unknown, used or expired.", "Check it, or start the login again.");
    let scopes = sql!(db, find, &code, now())?.first().ok_or_else(unknown)?.text(0)?.to_owned();
    accounts::refund_attempt(&subject, db).map(|()| (code, scopes))
}

pub(crate) fn decide(typed: &str, account: &str, approves: bool, db: &mut Db) -> Result<()> {
    let ((code, _), state) = (pending(typed, account, db)?, if approves { "approved" } else { "denied" });
    let decide = "UPDATE rye_devices SET state = $2, account = $3 WHERE user_code = $1 AND state = 'pending'";
    sql!(db, decide, &code, state, account).map(drop)
}

/// The token response, or OAuth's name for why there is none.
pub(crate) fn redeem(device_code: &str, db: &mut Db) -> Result<std::result::Result<Token, &'static str>> {
    let hash = &hash(device_code);
    let take =
        "DELETE FROM rye_devices WHERE hash = $1 AND state = 'approved' AND expires > $2 RETURNING account, scopes";
    if let Some(row) = sql!(db, take, hash, now())?.first() {
        let token = accounts::issue(row.text(0)?, row.text(1)?, "device login", None, db)?;
        return Ok(Ok(Token { access_token: token, token_type: "Bearer".into(), scope: row.text(1)?.into() }));
    }
    let rows = sql!(db, "SELECT state, polled, expires FROM rye_devices WHERE hash = $1", hash)?;
    sql!(db, "UPDATE rye_devices SET polled = $2 WHERE hash = $1", hash, now())?;
    Ok(Err(match rows.first() {
        None => "invalid_grant",
        Some(row) if row.number(2)? <= now() => "expired_token",
        Some(row) if row.text(0)? == "denied" => "access_denied",
        Some(row) if now() - row.number(1)? < INTERVAL_SECONDS => "slow_down",
        Some(_) => "authorization_pending",
    }))
}
