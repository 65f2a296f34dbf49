-- In a copy of a journal: the part of `spend_history` that the original has too.
CREATE TABLE copied_history (
  start_s INTEGER NOT NULL, model TEXT NOT NULL, provider TEXT NOT NULL, cost_status TEXT NOT NULL,
  calls INTEGER NOT NULL, failed_calls INTEGER NOT NULL, calls_without_usage INTEGER NOT NULL,
  prompt_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cache_read_tokens INTEGER NOT NULL,
  cache_write_tokens INTEGER NOT NULL, reasoning_tokens INTEGER NOT NULL,
  cost_usd REAL NOT NULL, cache_savings_usd REAL NOT NULL, listed_calls INTEGER NOT NULL, list_usd REAL NOT NULL,
  PRIMARY KEY (start_s, model, provider, cost_status)
) WITHOUT ROWID;

-- `copied` in `state` has the last turn that came with the copy.
CREATE TRIGGER copied_spend_removed AFTER DELETE ON spend
WHEN old.calls > 0 AND old.turn <= (SELECT json_extract(value, '$.last_turn') FROM state WHERE key = 'copied') BEGIN
  INSERT INTO copied_history VALUES (
    old.start_s, old.model, old.provider, old.cost_status, old.calls, old.failed_calls,
    iif(old.prompt_tokens = 0, old.calls - old.failed_calls, old.calls_without_usage),
    old.prompt_tokens, old.output_tokens, old.cache_read_tokens, old.cache_write_tokens, old.reasoning_tokens,
    old.cost_usd, old.cache_savings_usd, old.listed_calls, old.list_usd
  ) ON CONFLICT DO UPDATE SET
    calls = calls + excluded.calls, failed_calls = failed_calls + excluded.failed_calls,
    calls_without_usage = calls_without_usage + excluded.calls_without_usage,
    prompt_tokens = prompt_tokens + excluded.prompt_tokens, output_tokens = output_tokens + excluded.output_tokens,
    cache_read_tokens = cache_read_tokens + excluded.cache_read_tokens,
    cache_write_tokens = cache_write_tokens + excluded.cache_write_tokens,
    reasoning_tokens = reasoning_tokens + excluded.reasoning_tokens,
    cost_usd = cost_usd + excluded.cost_usd, cache_savings_usd = cache_savings_usd + excluded.cache_savings_usd,
    listed_calls = listed_calls + excluded.listed_calls, list_usd = list_usd + excluded.list_usd;
END;
