-- The calls of `hermes trace replay`. They are no spans and not in `spend`, so nothing that judges turns can see them.
-- A row is written before its call is sent. `span_id` is the recorded call's.
CREATE TABLE replay_calls (
  turn INTEGER NOT NULL, replay TEXT NOT NULL, span_id TEXT NOT NULL, baseline INTEGER NOT NULL,
  planned_ns INTEGER NOT NULL, trial TEXT NOT NULL, workload TEXT NOT NULL, notes TEXT NOT NULL, result TEXT NOT NULL,
  start_ns INTEGER, end_ns INTEGER, attributes TEXT, content TEXT, cached_usd REAL,
  PRIMARY KEY (turn, replay, span_id, baseline)
);
CREATE INDEX replay_calls_by_replay ON replay_calls (replay);

-- One row for each of those calls that may be billed, with the columns of `spend_history`. It outlasts its turn.
CREATE TABLE replay_spend (
  turn INTEGER, start_s INTEGER NOT NULL, model TEXT NOT NULL, provider TEXT NOT NULL, cost_status TEXT NOT NULL,
  calls INTEGER NOT NULL, failed_calls INTEGER NOT NULL, calls_without_usage INTEGER NOT NULL,
  prompt_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cache_read_tokens INTEGER NOT NULL,
  cache_write_tokens INTEGER NOT NULL, reasoning_tokens INTEGER NOT NULL,
  cost_usd REAL NOT NULL, cache_savings_usd REAL NOT NULL, listed_calls INTEGER NOT NULL, list_usd REAL NOT NULL
);
CREATE INDEX replay_spend_by_turn ON replay_spend (turn);

CREATE TRIGGER forget_replays AFTER DELETE ON turns BEGIN
  DELETE FROM replay_calls WHERE turn = old.id;
  UPDATE replay_spend SET turn = NULL WHERE turn = old.id;
END;
CREATE TRIGGER empty_replays AFTER UPDATE OF content ON spans WHEN old.content IS NOT NULL AND new.content IS NULL BEGIN
  UPDATE replay_calls SET content = NULL WHERE turn = old.turn AND span_id = old.span_id;
END;
