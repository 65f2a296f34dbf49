-- What the calls under a subscription would have cost at list price, and how many of them have one.
ALTER TABLE spend ADD COLUMN listed_calls INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spend ADD COLUMN list_usd REAL NOT NULL DEFAULT 0;

-- Finds the models that have usage and no price, without reading the rest.
CREATE INDEX unpriced_spend ON spend (model, provider) WHERE cost_status = 'unknown' AND prompt_tokens > 0;

-- The sums of the turns that retention or a purge has removed. It names no turn, session or user.
CREATE TABLE spend_history (
  start_s INTEGER NOT NULL, model TEXT NOT NULL, provider TEXT NOT NULL, cost_status TEXT NOT NULL,
  calls INTEGER NOT NULL, failed_calls INTEGER NOT NULL, calls_without_usage INTEGER NOT NULL,
  prompt_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cache_read_tokens INTEGER NOT NULL,
  cache_write_tokens INTEGER NOT NULL, reasoning_tokens INTEGER NOT NULL,
  cost_usd REAL NOT NULL, cache_savings_usd REAL NOT NULL, listed_calls INTEGER NOT NULL, list_usd REAL NOT NULL,
  PRIMARY KEY (start_s, model, provider, cost_status)
) WITHOUT ROWID;

-- A trigger, so that the sums are also kept when an older version prunes the file. Set `calls` to 0 to avoid it.
CREATE TRIGGER spend_removed AFTER DELETE ON spend WHEN old.calls > 0 BEGIN
  INSERT INTO spend_history VALUES (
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

-- Format 1's triggers add the rest of the row, before or after these.
CREATE VIEW listed_call (turn, start_ns, attributes) AS SELECT NULL, NULL, NULL WHERE 0;
CREATE TRIGGER listed_call_added INSTEAD OF INSERT ON listed_call BEGIN
  INSERT INTO spend VALUES (
    new.turn, new.start_ns / 900000000000 * 900,
    ifnull(json_extract(new.attributes, '$."gen_ai.request.model"'), ''),
    ifnull(json_extract(new.attributes, '$."gen_ai.provider.name"'), ''),
    ifnull(json_extract(new.attributes, '$."hermes.subagent.role"'), ''),
    ifnull(json_extract(new.attributes, '$."hermes.side_task"'), ''),
    'included', 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    ifnull(json_extract(new.attributes, '$."hermes.call.count"'), 1),
    json_extract(new.attributes, '$."hermes.cost.list_usd"')
  ) ON CONFLICT DO UPDATE SET listed_calls = listed_calls + excluded.listed_calls, list_usd = list_usd + excluded.list_usd;
END;
CREATE TRIGGER listed_at_once AFTER INSERT ON spans
WHEN new.kind = 'model' AND new.end_ns IS NOT NULL AND instr(new.attributes, '"hermes.cost.list_usd":') BEGIN
  INSERT INTO listed_call VALUES (new.turn, new.start_ns, new.attributes);
END;
CREATE TRIGGER listed_later AFTER UPDATE OF end_ns ON spans
WHEN new.kind = 'model' AND old.end_ns IS NULL AND new.end_ns IS NOT NULL
  AND instr(new.attributes, '"hermes.cost.list_usd":') BEGIN
  INSERT INTO listed_call VALUES (new.turn, new.start_ns, new.attributes);
END;
