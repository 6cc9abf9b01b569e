//! The operator's commands. The server is tested from outside, in `suites/`.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::process::Command;

#[test]
fn a_token_is_stored_as_a_hash_and_bad_input_is_explained() {
    let folder = tempfile::tempdir().unwrap();
    let run = |line: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rye-registry"));
        let output = command.args(line.split(' ')).current_dir(&folder).output().unwrap();
        let [printed, complaint] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(printed) } else { Err(complaint) }
    };
    let token = run("token Team --database sqlite://r.db").unwrap();
    let database = rusqlite::Connection::open(folder.path().join("r.db")).unwrap();
    let stored =
        || database.query_row("SELECT account || ' ' || hash FROM rye_tokens", [], |row| row.get::<_, String>(0));
    assert!(stored().unwrap().starts_with("team ") && !stored().unwrap().contains(&token.trim()[4..]));
    run("lock team --database r.db").unwrap();
    assert!(stored().is_err());

    assert!(run("token a/b").unwrap_err().contains("cannot name an account"));
    assert!(run("token a --scopes root").unwrap_err().contains("read, publish and account"));
    assert!(run("token a --database mysql://host/x").unwrap_err().contains("postgres://"));
    database.execute("INSERT INTO rye_schema VALUES (99)", []).unwrap();
    assert!(run("token a --database r.db").unwrap_err().contains("newer format"));
}
