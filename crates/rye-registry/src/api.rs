//! The JSON API, as `openapi.yaml` describes it.

use std::collections::HashMap;

use axum::{http::StatusCode, response::Response, routing::MethodFilter};
use base64::{Engine, prelude::BASE64_STANDARD};
use rye_format::api::{AddKey, Download, EndKey, Keys, Me, Refused, SetVisibility, SetYanked};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    accounts,
    database::{Db, sql},
    device,
    items::{self, Item},
    refusal::{Refusal, Result},
    request::{Handler, Request, reply, require},
    search::Query,
    tokens,
};

const ITEM: &str = "/api/v1/items/{owner}/{type}/{id}";
const VERSION: &str = "/api/v1/items/{owner}/{type}/{id}/{version}";

pub(crate) const ROUTES: [(MethodFilter, &str, Handler); 18] = [
    (MethodFilter::GET, "/health", health),
    (MethodFilter::GET, "/openapi.json", description),
    (MethodFilter::GET, "/.well-known/oauth-authorization-server", oauth_metadata),
    (MethodFilter::GET, "/api/v1/search", search),
    (MethodFilter::GET, ITEM, details),
    (MethodFilter::PATCH, ITEM, set_visibility),
    (MethodFilter::GET, VERSION, release),
    (MethodFilter::PUT, VERSION, publish),
    (MethodFilter::PATCH, VERSION, yank),
    (MethodFilter::GET, "/api/v1/me", me),
    (MethodFilter::GET, "/api/v1/accounts/{owner}/keys", keys),
    (MethodFilter::POST, "/api/v1/keys", add_key),
    (MethodFilter::PATCH, "/api/v1/keys/{key}", end_key),
    (MethodFilter::GET, "/api/v1/tokens", tokens),
    (MethodFilter::POST, "/api/v1/tokens", add_token),
    (MethodFilter::DELETE, "/api/v1/tokens/{token}", revoke_token),
    (MethodFilter::POST, "/api/v1/oauth/device_authorization", start_login),
    (MethodFilter::POST, "/api/v1/oauth/token", finish_login),
];

fn ok(body: impl Serialize) -> Result<Response> {
    Ok(reply(StatusCode::OK, &body))
}

fn health(_: &Request<'_>, db: &mut Db) -> Result<Response> {
    let schema = sql!(db, "SELECT version FROM rye_schema")?.len();
    ok(json!({"status": "ok", "version": env!("CARGO_PKG_VERSION"), "schema": schema}))
}

fn description(request: &Request<'_>, _: &mut Db) -> Result<Response> {
    let mut document: Value = serde_saphyr::from_str(include_str!("openapi.yaml")).map_err(Refusal::fault)?;
    document["servers"] = json!([{"url": request.address()}]);
    ok(document)
}

fn search(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    ok(request.query::<Query>()?.run(request.viewer(), db)?)
}

fn details(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    ok(Item::find(request.name(), request.viewer(), db)?.details(db)?)
}

fn release(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let item = Item::find(request.name(), request.viewer(), db)?;
    let (published, archive) = item.release(request.segment("version"), db)?;
    item.check_requirements(&published.version, request.viewer(), db)?;
    ok(Download { published, name: item.name, archive: BASE64_STANDARD.encode(archive) })
}

fn own_item(request: &Request<'_>, db: &mut Db) -> Result<Item> {
    Item::find_own(request.name(), &request.with("publish")?.account, db)
}

fn publish(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let (name, version) = (items::own(request.name(), &request.with("publish")?.account)?, request.segment("version"));
    Ok(reply(StatusCode::CREATED, &items::publish(name, version, request.json()?, db)?))
}

fn set_visibility(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    own_item(request, db)?.set_visibility(request.json::<SetVisibility>()?.visibility, db)?;
    ok(own_item(request, db)?.details(db)?)
}

fn yank(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    own_item(request, db)?.yank(request.segment("version"), request.json::<SetYanked>()?.yanked, db)?;
    ok(own_item(request, db)?.details(db)?)
}

fn me(request: &Request<'_>, _: &mut Db) -> Result<Response> {
    let holder = require(request.holder.as_ref(), None)?;
    ok(Me { account: holder.account.clone(), scopes: holder.scopes.split(' ').map(String::from).collect() })
}

fn keys_of(account: &str, db: &mut Db) -> Result<Response> {
    ok(Keys { keys: accounts::keys(account, db)? })
}

fn keys(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    require(request.holder.as_ref(), None)?;
    keys_of(&request.name().owner, db)
}

fn add_key(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let account = &request.with("account")?.account;
    accounts::add_key(account, &request.json::<AddKey>()?.key, db).and_then(|()| keys_of(account, db))
}

fn end_key(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let account = &request.with("account")?.account;
    accounts::end_key(account, request.segment("key"), request.json::<EndKey>()?.state, db)?;
    keys_of(account, db)
}

fn tokens(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    ok(json!({"tokens": request.with("account")?.tokens(db)?}))
}

fn add_token(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    #[derive(Deserialize)]
    struct Wanted {
        scopes: Vec<String>,
        #[serde(default)]
        label: String,
        days: Option<i64>,
    }
    let (holder, Wanted { scopes, label, days }) = (request.with("account")?, request.json()?);
    Ok(reply(StatusCode::CREATED, &holder.delegate(&scopes, (&label, days), None, db)?))
}

fn revoke_token(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let other = Some(request.segment("token")).filter(|id| *id != "current");
    let holder = require(request.holder.as_ref(), other.map(|_| "account"))?;
    holder.revoke(other.unwrap_or(holder.id()), db)?;
    ok(json!({"revoked": true}))
}

fn oauth_metadata(request: &Request<'_>, _: &mut Db) -> Result<Response> {
    let site = request.address();
    ok(json!({
        "issuer": site,
        "device_authorization_endpoint": format!("{site}/api/v1/oauth/device_authorization"),
        "token_endpoint": format!("{site}/api/v1/oauth/token"),
        "grant_types_supported": [device::GRANT],
        "response_types_supported": [],
        "token_endpoint_auth_methods_supported": ["none"],
        "scopes_supported": crate::tokens::SCOPES,
    }))
}

fn oauth_error(name: &str) -> Result<Response> {
    Ok(reply(StatusCode::BAD_REQUEST, &Refused { error: name.into(), hint: String::new() }))
}

fn start_login(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let form: HashMap<String, String> = request.form()?;
    let asked = form.get("scope").filter(|scope| !scope.is_empty()).map_or("read publish account", String::as_str);
    match tokens::scopes(&Vec::from_iter(asked.split(' '))) {
        _ if !form.contains_key("client_id") => oauth_error("invalid_request"),
        Ok(scopes) => {
            ok(device::start(&scopes, form.get("label").unwrap_or(&form["client_id"]), &request.address(), db)?)
        }
        Err(_) => oauth_error("invalid_scope"),
    }
}

fn finish_login(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let form: HashMap<String, String> = request.form()?;
    match (form.get("grant_type"), form.get("device_code")) {
        (Some(grant), _) if grant != device::GRANT => oauth_error("unsupported_grant_type"),
        (Some(_), Some(code)) => device::redeem(code, db)?.map_or_else(oauth_error, ok),
        _ => oauth_error("invalid_request"),
    }
}
