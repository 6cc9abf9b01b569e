-- The items whose words were split by the rules of version 1. A server indexes each anew before it listens.
CREATE TABLE rye_unindexed (item BIGINT PRIMARY KEY);
INSERT INTO rye_unindexed SELECT item FROM rye_items;
