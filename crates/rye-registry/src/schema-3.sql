-- used is 0 until a token's first use. A revoked token keeps its row for a while, with no scope.
ALTER TABLE rye_tokens ADD COLUMN used BIGINT NOT NULL DEFAULT 0;
UPDATE rye_tokens SET expires = {in 90 days} WHERE label = 'device login';
ALTER TABLE rye_devices ADD COLUMN label TEXT NOT NULL DEFAULT 'device login';
-- The items that a version was published with.
CREATE TABLE rye_requirements (
    item BIGINT NOT NULL, version TEXT NOT NULL, needs BIGINT NOT NULL, PRIMARY KEY (item, version, needs)
) WITHOUT ROWID;
-- Each word that an audience has been offered, for finding one by its start or by its end.
CREATE TABLE rye_words (
    audience TEXT NOT NULL, word TEXT COLLATE "C" NOT NULL, backwards TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (audience, word)
) WITHOUT ROWID;
CREATE INDEX rye_words_backwards ON rye_words (audience, backwards);
INSERT INTO rye_unindexed SELECT item FROM rye_items WHERE true ON CONFLICT DO NOTHING;
CREATE INDEX rye_requirements_by_need ON rye_requirements (needs);
