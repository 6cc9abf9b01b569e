//! The rules, on a real SQLite file. `suites/` tests them from outside, on PostgreSQL too.

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::SigningKey;
use rye_format::{
    api::{KeyState, Upload, Visibility},
    archive::Files,
    kinds,
    release::{Name, Release},
    requirements::{self, Requirement},
    signature,
};

use crate::{
    accounts,
    database::{Database, Db, sql},
    device::{self, Standing},
    items::{self, Item},
    now,
    refusal::Result,
    search::Query,
    tokens::{self, BROWSER, DAY, Holder, NEVER},
};

fn with_db(test: impl FnOnce(&mut Db)) {
    let folder = tempfile::tempdir().unwrap();
    test(&mut Database::open(folder.path().join("r.db").to_str().unwrap()).unwrap().connect().unwrap());
}

fn key_of(owner: &str) -> SigningKey {
    SigningKey::from_bytes(&[owner.as_bytes()[0]; 32])
}

fn name(full: &str) -> Name {
    let (owner, id) = full.split_once('/').unwrap();
    Name::new(owner, "tool", id).unwrap()
}

/// `what` is `OWNER/ID VERSION VISIBILITY`, and a description.
fn publish(what: &str, requires: &[Requirement], db: &mut Db) -> Result<Requirement> {
    let [full, version, visibility, description] = Vec::from_iter(what.splitn(4, ' '))[..] else { panic!("{what}") };
    let (name, types) = (name(full), items::types());
    let (key, file, text) =
        (key_of(&name.owner), format!("{}.sh", name.id.rsplit('/').next().unwrap()), format!("# {description}\n"));
    accounts::add_key(&name.owner, &signature::spell_key(key.verifying_key().as_bytes()), db)?;
    let id = lilux_core::ItemId::new(&name.id).unwrap();
    let listed =
        lilux_core::Listed { kind: "tool", id, space: lilux_core::Space::User, path: "tools".into(), is_folder: false };
    let item = listed.compose([(file.clone(), text.clone().into())].into(), &kinds::layout("tool", types)).unwrap();
    let archive = requirements::pack(
        &Files::from([(file, signature::sign(&item, &text, &key, types).unwrap().into())]),
        requires,
    );
    let Release { digest, key, signature, .. } = Release::sign(name.clone(), &version.parse().unwrap(), &archive, &key);
    let upload = Upload {
        archive: BASE64_STANDARD.encode(archive),
        digest,
        key,
        signature,
        visibility: visibility.parse().ok(),
    };
    items::publish(name, version, upload, db).map(|Release { name, version, digest, .. }| Requirement {
        name,
        version,
        digest,
    })
}

fn status<T>(outcome: Result<T>) -> u16 {
    outcome.map_or_else(|refusal| refusal.status.as_u16(), |_| 200)
}

fn found(q: &str, viewer: Option<&str>, db: &mut Db) -> Vec<String> {
    Query { q: q.into(), ..Query::default() }
        .run(viewer, db)
        .unwrap()
        .results
        .iter()
        .map(|hit| hit.name.to_string())
        .collect()
}

fn holder(scopes: &str, expires: i64, db: &mut Db) -> (String, Holder) {
    let token = tokens::issue("ada", scopes, "mine", expires, db).unwrap();
    let holder = Holder::of(&token, db).unwrap().unwrap();
    (token, holder)
}

fn is_good(token: &str, db: &mut Db) -> bool {
    Holder::of(token, db).unwrap().is_some()
}

#[test]
fn each_audience_sees_its_own_items_and_only_the_owner_changes_one() {
    with_db(|db| {
        for visibility in ["private", "internal", "public"] {
            publish(&format!("ada/{visibility} 1.0.0 {visibility} Count"), &[], db).unwrap();
        }
        for (viewer, seen) in [(None, [404, 404, 200]), (Some("bob"), [404, 200, 200]), (Some("ada"), [200; 3])] {
            assert_eq!(
                ["ada/private", "ada/internal", "ada/public"].map(|id| status(Item::find(name(id), viewer, db))),
                seen
            );
            assert_eq!(found("count", viewer, db).len(), seen.iter().filter(|status| **status == 200).count());
        }
        assert_eq!(
            ["ada/public", "ada/private", "ada/absent"].map(|id| status(Item::find_own(name(id), "bob", db))),
            [403; 3]
        );
    });
}

#[test]
fn the_version_on_offer_is_the_newest_stable_one_that_is_neither_yanked_nor_revoked() {
    with_db(|db| {
        for version in ["1.2.0", "1.10.0", "2.0.0-beta"] {
            publish(&format!("ada/a {version} public A"), &[], db).unwrap();
        }
        assert_eq!(status(publish("ada/a 1.2.0 public Other", &[], db)), 409);
        for (version, is_yanked, latest) in
            [("1.10.0", true, "1.2.0"), ("1.2.0", true, "2.0.0-beta"), ("1.10.0", false, "1.10.0")]
        {
            Item::find_own(name("ada/a"), "ada", db).unwrap().yank(version, is_yanked, db).unwrap();
            assert_eq!(Item::find(name("ada/a"), None, db).unwrap().latest, latest);
        }
        let key = accounts::keys("ada", db).unwrap().remove(0).id;
        for (state, offered) in [(KeyState::Retired, 1), (KeyState::Revoked, 0), (KeyState::Retired, 0)] {
            accounts::end_key("ada", &key, state, db).unwrap();
            assert_eq!((status(publish("ada/a 3.0.0 public A", &[], db)), found("", None, db).len()), (403, offered));
        }
        let (item, yanked) = items::all_of("ada", 0..9, db).unwrap().remove(0);
        assert_eq!((item.latest.as_str(), yanked), ("", 1));
    });
}

#[test]
fn a_release_needs_only_what_its_author_can_get_and_goes_only_to_those_who_can_too() {
    with_db(|db| {
        let needed = publish("ada/low 1.0.0 private Low", &[], db).unwrap();
        let altered = Requirement { digest: "0".into(), ..needed.clone() };
        assert_eq!(
            [("ada", &altered), ("bob", &needed), ("ada", &needed)].map(|(owner, needed)| status(publish(
                &format!("{owner}/top 1.0.0 public Top"),
                std::slice::from_ref(needed),
                db
            ))),
            [422, 422, 200]
        );
        let top = Item::find(name("ada/top"), None, db).unwrap();
        assert_eq!(
            [None, Some("bob"), Some("ada")].map(|viewer| status(top.check_requirements("1.0.0", viewer, db))),
            [403, 403, 200]
        );
        Item::find_own(name("ada/low"), "ada", db).unwrap().set_visibility(Visibility::Internal, db).unwrap();
        assert_eq!([None, Some("bob")].map(|viewer| status(top.check_requirements("1.0.0", viewer, db))), [403, 200]);
    });
}

#[test]
fn search_takes_a_sentence_an_author_a_start_a_slip_and_any_accents() {
    with_db(|db| {
        for item in [
            "ada/db/migrate 1.0.0 public Change the configuration of a database",
            "grace-h/cv 1.0.0 public Écrire un résumé für die Straße in Łódź",
            "ada/con 1.0.0 public A con",
            "bob/secret 1.0.0 private Zeppelin",
        ] {
            publish(item, &[], db).unwrap();
        }
        let sentence = format!(
            "{} and then look after our database",
            String::from_iter(
                (0..90)
                    .map(|n| format!("filler{} ", char::from(b'a' + n % 26).to_string().repeat(1 + n as usize / 26)))
            )
        );
        let slips = ["databse", "datbaase", "xatabase", "databasex", "configuraton", "confgiuration", "migrte"];
        for query in [&sentence, "configura", "dat", "ada migrate"].into_iter().chain(slips) {
            assert_eq!(found(query, None, db)[0], "ada/db/migrate", "{query}");
        }
        for query in ["grace-h", "@Grace", "resume", "RÉSUMÉ", "re\u{301}sume\u{301}", "strasse", "lodz", "écri"] {
            assert_eq!(found(query, None, db), ["grace-h/cv"], "{query}");
        }
        assert_eq!(found("con", None, db), ["ada/con", "ada/db/migrate"]);
        for query in ["zeppelin", "zepp", "zepelin", "bob"] {
            assert_eq!((found(query, Some("ada"), db).len(), found(query, Some("bob"), db).len()), (0, 1), "{query}");
        }
    });
}

#[test]
fn a_token_ends_when_it_is_revoked_expires_or_the_password_is_replaced() {
    with_db(|db| {
        let [(revoked, own), (expired, _), (kept, _)] =
            [NEVER, now() + 9, NEVER].map(|expires| holder("read account", expires, db));
        own.revoke(own.id(), db).unwrap();
        sql!(db, "UPDATE rye_tokens SET expires = $1 WHERE hash = $2", now(), &tokens::hash(&expired)).unwrap();
        accounts::set_password("ada", "the first one", db).unwrap();
        assert_eq!([&revoked, &expired, &kept].map(|token| is_good(token, db)), [false, false, true]);
        let listed = own.tokens(db).unwrap();
        assert!(
            listed.len() == 2
                && listed.iter().all(|token| token.last_used.is_some() && token.is_expired == token.expires.is_some())
        );
        let login = device::start("read", "laptop", "", db).unwrap();
        device::decide(&login.user_code, "ada", Some("laptop"), db).unwrap();
        accounts::set_password("ada", "the second one", db).unwrap();
        assert!(!is_good(&kept, db) && device::redeem(&login.device_code, db).unwrap().is_err());
    });
}

#[test]
fn a_token_makes_none_that_does_more_or_lasts_longer_and_a_form_makes_one_only() {
    with_db(|db| {
        let ((_, device), (_, browser)) = (holder("read account", now() + DAY, db), holder(BROWSER, now() + 9, db));
        let (read, publish) = (["read".to_owned()], ["publish".to_owned()]);
        assert_eq!(
            [
                status(device.delegate(&publish, ("", None), None, db)),
                status(device.delegate(&read, ("", Some(0)), None, db))
            ],
            [403, 400]
        );
        device.delegate(&read, ("child", None), None, db).unwrap();
        assert!(device.tokens(db).unwrap().iter().all(|token| token.expires.is_some()));

        let send = |db: &mut Db| browser.delegate(&publish, ("ci", None), Some("form"), db).unwrap().token;
        let token = send(db);
        assert_eq!((&send(db), browser.tokens(db).unwrap().len()), (&token, 4));
        browser.revoke(&tokens::hash(&token)[..16], db).unwrap();
        assert!(!is_good(&send(db), db));
    });
}

#[test]
fn a_login_is_decided_once_gives_one_token_and_is_known_only_to_who_decided() {
    with_db(|db| {
        let login = device::start("read", "laptop", "", db).unwrap();
        let code = login.user_code.to_lowercase().replace('-', " ");
        for label in [Some("mine"), None] {
            device::decide(&code, "ada", label, db).unwrap();
        }
        let token = device::redeem(&login.device_code, db).unwrap().unwrap();
        let listed = Holder::of(&token.access_token, db).unwrap().unwrap().tokens(db).unwrap();
        assert!(listed[0].label == "mine" && listed[0].expires.is_some());
        assert_eq!(device::redeem(&login.device_code, db).unwrap().unwrap_err(), "invalid_grant");
        assert_eq!(device::standing(&code, "ada", db).unwrap(), Standing::Decided { is_approved: true });
        let guesses = Vec::from_iter((0..11).map(|_| status(device::standing(&code, "bob", db))));
        assert_eq!(guesses, [&[404; 10][..], &[429]].concat());
    });
}
