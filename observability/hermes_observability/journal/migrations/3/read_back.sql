-- Spans that a backend has accepted into its queue, until it lists them. `accepted_ns` is NULL while one waits to be
-- sent again, and `asked_ns` is 0 until it has been looked for. It is `overdue` once it should long have been listed.
CREATE TABLE unverified (
  span INTEGER NOT NULL, outbox INTEGER NOT NULL, accepted_ns INTEGER, asked_ns INTEGER NOT NULL DEFAULT 0,
  overdue INTEGER NOT NULL DEFAULT 0, resends INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (span, outbox)
) WITHOUT ROWID;
CREATE TRIGGER unverified_removed AFTER DELETE ON spans BEGIN DELETE FROM unverified WHERE span = old.id; END;

-- `next_ns` is the time of the next question, whichever process asks it. The backend has listed a span that it
-- accepted at `listed_ns`, so its queue has got that far. `cause` says why the last question had no answer.
CREATE TABLE read_backs (
  outbox INTEGER PRIMARY KEY, next_ns INTEGER NOT NULL DEFAULT 0, listed_ns INTEGER NOT NULL DEFAULT 0,
  missed INTEGER NOT NULL DEFAULT 0, missed_ns INTEGER, cause TEXT
);
