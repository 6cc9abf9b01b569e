-- Times are seconds since 1970. Tokens and codes are kept as their SHA-256.
CREATE TABLE rye_accounts (name TEXT PRIMARY KEY, password TEXT NOT NULL, created BIGINT NOT NULL);
CREATE TABLE rye_tokens (
    hash TEXT PRIMARY KEY, account TEXT NOT NULL, scopes TEXT NOT NULL, label TEXT NOT NULL,
    created BIGINT NOT NULL, expires BIGINT NOT NULL
);
CREATE INDEX rye_tokens_of_account ON rye_tokens (account);
CREATE TABLE rye_keys (
    account TEXT NOT NULL, id TEXT NOT NULL, key TEXT NOT NULL, state TEXT NOT NULL, created BIGINT NOT NULL,
    PRIMARY KEY (account, key)
);
CREATE TABLE rye_devices (
    hash TEXT PRIMARY KEY, user_code TEXT NOT NULL UNIQUE, scopes TEXT NOT NULL, state TEXT NOT NULL,
    account TEXT NOT NULL, polled BIGINT NOT NULL, expires BIGINT NOT NULL
);
CREATE TABLE rye_attempts (subject TEXT PRIMARY KEY, count BIGINT NOT NULL, expires BIGINT NOT NULL);
-- latest, description and words are those of the newest version on offer. audience is empty if there is none.
CREATE TABLE rye_items (
    item INTEGER PRIMARY KEY, owner TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, visibility TEXT NOT NULL,
    audience TEXT NOT NULL, latest TEXT NOT NULL, description TEXT NOT NULL, words TEXT NOT NULL,
    UNIQUE (owner, kind, name)
);
CREATE INDEX rye_items_by_audience ON rye_items (audience, item);
CREATE TABLE rye_versions (
    item BIGINT NOT NULL, version TEXT NOT NULL, digest TEXT NOT NULL, key TEXT NOT NULL, signature TEXT NOT NULL,
    published BIGINT NOT NULL, yanked BIGINT NOT NULL, description TEXT NOT NULL, words TEXT NOT NULL,
    archive BLOB NOT NULL, PRIMARY KEY (item, version)
);
-- A list is an audience and a term. In the order of its key, its best items come first.
CREATE TABLE rye_postings (
    list BIGINT NOT NULL, rank BIGINT NOT NULL, item BIGINT NOT NULL, PRIMARY KEY (list, rank, item)
) WITHOUT ROWID;
CREATE INDEX rye_postings_of_item ON rye_postings (item);
