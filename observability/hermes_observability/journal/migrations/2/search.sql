
-- The turns that have changed or gone since the search index took them in. Triggers keep it, so it also covers what
-- an older process writes. search_index.py makes the FTS5 table itself, so that recording does not depend on FTS5.
-- `emptied` marks a turn that is gone or has lost content, whose words must leave the index at once.
CREATE TABLE unindexed (
  turn INTEGER PRIMARY KEY, changes INTEGER NOT NULL DEFAULT 0, emptied INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX emptied_turns ON unindexed (turn) WHERE emptied;
INSERT INTO unindexed (turn) SELECT id FROM turns;

-- `words` is the turn's distinct words as a zlib blob: FTS5 needs them again to delete it.
-- `pairs` is a Bloom filter of its adjacent words.
CREATE TABLE indexed_turns (turn INTEGER PRIMARY KEY, pairs BLOB NOT NULL, words BLOB NOT NULL);

CREATE TRIGGER unindex_new_span AFTER INSERT ON spans BEGIN
  INSERT INTO unindexed (turn) VALUES (new.turn) ON CONFLICT (turn) DO UPDATE SET changes = changes + 1;
END;
CREATE TRIGGER unindex_changed_span AFTER UPDATE OF content ON spans BEGIN
  INSERT INTO unindexed (turn, emptied) VALUES (new.turn, new.content IS NULL AND old.content IS NOT NULL)
    ON CONFLICT (turn) DO UPDATE SET changes = changes + 1, emptied = emptied OR excluded.emptied;
END;
CREATE TRIGGER unindex_deleted_turn AFTER DELETE ON turns BEGIN
  INSERT INTO unindexed (turn, emptied) VALUES (old.id, 1)
    ON CONFLICT (turn) DO UPDATE SET changes = changes + 1, emptied = 1;
END;
