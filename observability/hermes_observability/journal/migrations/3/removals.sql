-- What an import must know of the turns that are gone. Each `session` is a hash of the session's id.
-- These two take the place of `removed_turns`, which keeps what older versions removed.

-- An imported turn is known by its id. One that was traced has '' there, and is known by its time.
CREATE TABLE forgotten_turns (
  session INTEGER NOT NULL, start_ns INTEGER NOT NULL, root_id TEXT NOT NULL, end_ns INTEGER NOT NULL,
  PRIMARY KEY (session, start_ns, root_id)
) WITHOUT ROWID;

-- Their part of Hermes's ledger, which must not be shared out again. `own_session` is the id that the ledger has.
CREATE TABLE forgotten_usage (
  session INTEGER NOT NULL, own_session INTEGER NOT NULL, task TEXT NOT NULL, model TEXT NOT NULL,
  calls INTEGER NOT NULL, prompt_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,
  cache_read_tokens INTEGER NOT NULL, cache_write_tokens INTEGER NOT NULL, reasoning_tokens INTEGER NOT NULL,
  PRIMARY KEY (session, own_session, task, model)
) WITHOUT ROWID;

-- What purges covered, imported or not. Session 0 is every session, and the id '' every turn that began before.
CREATE TABLE purges (
  session INTEGER NOT NULL, root_id TEXT NOT NULL, keeps_sums INTEGER NOT NULL, until_ns INTEGER NOT NULL,
  PRIMARY KEY (session, root_id, keeps_sums)
) WITHOUT ROWID;
