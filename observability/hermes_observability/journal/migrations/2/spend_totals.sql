
-- `spend` added up over the turns, so that a report by time, model or provider reads few rows.
-- Triggers keep it, so it is right whichever version writes.
CREATE TABLE spend_totals (
  start_s INTEGER NOT NULL, model TEXT NOT NULL, provider TEXT NOT NULL, cost_status TEXT NOT NULL,
  calls INTEGER NOT NULL, failed_calls INTEGER NOT NULL, calls_without_usage INTEGER NOT NULL,
  prompt_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cache_read_tokens INTEGER NOT NULL,
  cache_write_tokens INTEGER NOT NULL, reasoning_tokens INTEGER NOT NULL,
  cost_usd REAL NOT NULL, cache_savings_usd REAL NOT NULL, listed_calls INTEGER NOT NULL, list_usd REAL NOT NULL,
  PRIMARY KEY (start_s, model, provider, cost_status)
) WITHOUT ROWID;

-- Inserting a row of `spend` here adds it to the totals, or with the sign -1 takes it out.
CREATE VIEW spend_change AS SELECT 1 AS sign, * FROM spend_totals WHERE 0;
CREATE TRIGGER spend_changed INSTEAD OF INSERT ON spend_change BEGIN
  INSERT INTO spend_totals VALUES (
    new.start_s, new.model, new.provider, new.cost_status, new.sign * new.calls, new.sign * new.failed_calls,
    new.sign * iif(new.prompt_tokens = 0, new.calls - new.failed_calls, new.calls_without_usage),
    new.sign * new.prompt_tokens, new.sign * new.output_tokens, new.sign * new.cache_read_tokens,
    new.sign * new.cache_write_tokens, new.sign * new.reasoning_tokens,
    new.sign * new.cost_usd, new.sign * new.cache_savings_usd, new.sign * new.listed_calls, new.sign * new.list_usd
  ) ON CONFLICT DO UPDATE SET
    calls = calls + excluded.calls, failed_calls = failed_calls + excluded.failed_calls,
    calls_without_usage = calls_without_usage + excluded.calls_without_usage,
    prompt_tokens = prompt_tokens + excluded.prompt_tokens, output_tokens = output_tokens + excluded.output_tokens,
    cache_read_tokens = cache_read_tokens + excluded.cache_read_tokens,
    cache_write_tokens = cache_write_tokens + excluded.cache_write_tokens,
    reasoning_tokens = reasoning_tokens + excluded.reasoning_tokens,
    cost_usd = cost_usd + excluded.cost_usd,
    cache_savings_usd = cache_savings_usd + excluded.cache_savings_usd,
    listed_calls = listed_calls + excluded.listed_calls, list_usd = list_usd + excluded.list_usd;
END;

INSERT INTO spend_change SELECT
    1, start_s, model, provider, cost_status, calls, failed_calls,
    calls_without_usage, prompt_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
    reasoning_tokens, cost_usd, cache_savings_usd, listed_calls, list_usd FROM spend;

CREATE TRIGGER spend_inserted AFTER INSERT ON spend BEGIN
  INSERT INTO spend_change VALUES (
    1, new.start_s, new.model, new.provider, new.cost_status, new.calls, new.failed_calls,
    new.calls_without_usage, new.prompt_tokens, new.output_tokens, new.cache_read_tokens, new.cache_write_tokens,
    new.reasoning_tokens, new.cost_usd, new.cache_savings_usd, new.listed_calls, new.list_usd);
END;
CREATE TRIGGER spend_updated AFTER UPDATE ON spend BEGIN
  INSERT INTO spend_change VALUES (
    -1, old.start_s, old.model, old.provider, old.cost_status, old.calls, old.failed_calls,
    old.calls_without_usage, old.prompt_tokens, old.output_tokens, old.cache_read_tokens, old.cache_write_tokens,
    old.reasoning_tokens, old.cost_usd, old.cache_savings_usd, old.listed_calls, old.list_usd);
  INSERT INTO spend_change VALUES (
    1, new.start_s, new.model, new.provider, new.cost_status, new.calls, new.failed_calls,
    new.calls_without_usage, new.prompt_tokens, new.output_tokens, new.cache_read_tokens, new.cache_write_tokens,
    new.reasoning_tokens, new.cost_usd, new.cache_savings_usd, new.listed_calls, new.list_usd);
END;
CREATE TRIGGER spend_deleted AFTER DELETE ON spend BEGIN
  INSERT INTO spend_change VALUES (
    -1, old.start_s, old.model, old.provider, old.cost_status, old.calls, old.failed_calls,
    old.calls_without_usage, old.prompt_tokens, old.output_tokens, old.cache_read_tokens, old.cache_write_tokens,
    old.reasoning_tokens, old.cost_usd, old.cache_savings_usd, old.listed_calls, old.list_usd);
  DELETE FROM spend_totals WHERE calls = 0 AND listed_calls = 0
    AND (start_s, model, provider, cost_status) = (old.start_s, old.model, old.provider, old.cost_status);
END;
