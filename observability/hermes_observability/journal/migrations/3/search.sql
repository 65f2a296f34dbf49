
-- Format 3 splits text into other words, so every turn is indexed again. An older version may not take one off the queue.
INSERT OR IGNORE INTO unindexed (turn) SELECT id FROM turns;
CREATE TRIGGER keep_unindexed BEFORE DELETE ON unindexed
WHEN NOT EXISTS (SELECT 1 FROM rewriting WHERE format >= 3) AND EXISTS (SELECT 1 FROM turns WHERE id = old.turn) BEGIN
  SELECT RAISE(IGNORE);
END;

-- A byte for each of the turn's words, in their order. It replaces `pairs`, which now rules nothing out.
ALTER TABLE indexed_turns ADD COLUMN word_order BLOB;
