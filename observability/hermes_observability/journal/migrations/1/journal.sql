
-- `sweeps` counts deletions of content, which make writers forget what they believe is stored.
CREATE TABLE format (needs INTEGER NOT NULL, sweeps INTEGER NOT NULL);
INSERT INTO format VALUES (1, 0);

CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE processes (
  id TEXT PRIMARY KEY, host TEXT NOT NULL, pid INTEGER NOT NULL, started_ns INTEGER NOT NULL, seen_ns INTEGER NOT NULL,
  directory TEXT NOT NULL, resource TEXT NOT NULL, details TEXT NOT NULL
) WITHOUT ROWID;

-- `routes` maps an outbox's id to 0 (left out by sampling), 1 (without content) or 2 (with it).
-- The counts add up all its finished spans, late ones too.
CREATE TABLE turns (
  id INTEGER PRIMARY KEY AUTOINCREMENT, root_id TEXT NOT NULL UNIQUE, trace_id TEXT NOT NULL, session_id TEXT NOT NULL,
  start_ns INTEGER NOT NULL, end_ns INTEGER, outcome TEXT,
  kind TEXT, platform TEXT, user_id TEXT, cron_job TEXT, conversation TEXT, model TEXT,
  model_calls INTEGER NOT NULL DEFAULT 0, tool_calls INTEGER NOT NULL DEFAULT 0, failures INTEGER NOT NULL DEFAULT 0,
  unpriced_calls INTEGER NOT NULL DEFAULT 0, tokens INTEGER, cost_usd REAL,
  process TEXT, routes TEXT NOT NULL, shared TEXT NOT NULL
);
CREATE INDEX turns_by_time ON turns (start_ns);
CREATE INDEX turns_by_session ON turns (session_id, start_ns);
CREATE INDEX turns_by_trace ON turns (trace_id);
CREATE INDEX turns_by_conversation ON turns (conversation, start_ns) WHERE conversation IS NOT NULL;

-- The start of each prompt and answer, for lists and search.
CREATE TABLE turn_texts (turn INTEGER PRIMARY KEY, prompt TEXT, answer TEXT);

-- `owner` is the process that holds the span open. A finished span never changes, except to lose its content.
-- `attributes` leaves out `turns.shared`. In `content`, a field is [value], or a key of the table `content`.
CREATE TABLE spans (
  id INTEGER PRIMARY KEY AUTOINCREMENT, turn INTEGER NOT NULL, span_id TEXT NOT NULL, parent_id TEXT,
  kind TEXT NOT NULL, name TEXT NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER, outcome TEXT, owner TEXT,
  attributes TEXT NOT NULL, content TEXT, UNIQUE (turn, span_id)
);
CREATE INDEX open_spans ON spans (turn, owner) WHERE owner IS NOT NULL;

-- JSON, stored once for each session: as text, or as a zlib blob. A message points to the one before it in its
-- request (`previous`) and to its text (`body`), so a request costs only what is new in it.
CREATE TABLE content (
  session INTEGER NOT NULL, key INTEGER NOT NULL, previous INTEGER, body INTEGER, data NOT NULL, UNIQUE (session, key)
);

-- Model calls added up by turn and quarter of an hour, which is as fine as time zones get. '' stands for none.
CREATE TABLE spend (
  turn INTEGER NOT NULL, start_s INTEGER NOT NULL, model TEXT NOT NULL, provider TEXT NOT NULL,
  subagent TEXT NOT NULL, side_task TEXT NOT NULL, cost_status TEXT NOT NULL,
  calls INTEGER NOT NULL, failed_calls INTEGER NOT NULL, calls_without_usage INTEGER NOT NULL,
  prompt_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cache_read_tokens INTEGER NOT NULL,
  cache_write_tokens INTEGER NOT NULL, reasoning_tokens INTEGER NOT NULL,
  cost_usd REAL NOT NULL, cache_savings_usd REAL NOT NULL,
  PRIMARY KEY (turn, start_s, model, provider, subagent, side_task, cost_status)
) WITHOUT ROWID;

CREATE TABLE tool_use (
  turn INTEGER NOT NULL, tool TEXT NOT NULL, calls INTEGER NOT NULL, failures INTEGER NOT NULL, ns INTEGER NOT NULL,
  PRIMARY KEY (turn, tool)
) WITHOUT ROWID;

-- The viewer's overview reads these in place of the tables.
-- `calls > 0` is always true: it keeps SQLite from choosing that index for reports that it does not cover.
CREATE INDEX turns_at_a_glance ON turns (start_ns, end_ns, outcome, cost_usd);
CREATE INDEX spend_by_model
  ON spend (model, start_s, calls, prompt_tokens, cache_read_tokens, cost_usd, cache_savings_usd) WHERE calls > 0;
CREATE INDEX failing_tools ON tool_use (tool, turn, failures) WHERE failures > 0;

-- The spans in which a secret was masked.
CREATE TABLE maskings (span INTEGER PRIMARY KEY);

-- `attempt_ns` is set while an attempt is unanswered. `hold_ns` is the end of the backend's Retry-After.
-- `unflushed` is 1 while the destination may have put off work, and 2 once it has failed to finish that.
CREATE TABLE outboxes (
  id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, type TEXT NOT NULL, address TEXT NOT NULL,
  project TEXT NOT NULL, link TEXT NOT NULL, process TEXT,
  recorded INTEGER NOT NULL DEFAULT 0, delivered INTEGER NOT NULL DEFAULT 0, sampled_out INTEGER NOT NULL DEFAULT 0,
  delivered_ns INTEGER, attempt_ns INTEGER, hold_ns INTEGER, failing_since_ns INTEGER,
  unflushed INTEGER NOT NULL DEFAULT 0,
  error_ns INTEGER, error_verdict TEXT, error_cause TEXT, error_fix TEXT,
  UNIQUE (type, address, project)
);

-- `sent_ns` is set before a span is sent. One that still has it afterwards is in doubt.
CREATE TABLE waiting (
  outbox INTEGER NOT NULL, span INTEGER NOT NULL, with_content INTEGER NOT NULL, sent_ns INTEGER,
  PRIMARY KEY (outbox, span)
) WITHOUT ROWID;
CREATE INDEX in_doubt ON waiting (outbox, sent_ns) WHERE sent_ns IS NOT NULL;

-- Outbox 0 is the journal itself.
CREATE TABLE losses (
  outbox INTEGER NOT NULL, reason TEXT NOT NULL, count INTEGER NOT NULL, last_ns INTEGER NOT NULL,
  PRIMARY KEY (outbox, reason)
) WITHOUT ROWID;

-- The metrics: a row for each series and histogram bucket. None is ever deleted. totals.py has the special rows.
CREATE TABLE totals (
  id INTEGER PRIMARY KEY, metric TEXT NOT NULL, labels TEXT NOT NULL, bucket INTEGER NOT NULL,
  count REAL NOT NULL, sum REAL NOT NULL, UNIQUE (metric, labels, bucket)
);
INSERT INTO state VALUES (
  'totals', json_object('id', lower(hex(randomblob(6))), 'start_s', CAST(strftime('%s', 'now') AS INTEGER))
);

-- How far Hermes's ledger has been read for each of its sessions, and the turn that new side calls go under.
CREATE TABLE ledger_marks (
  session TEXT PRIMARY KEY, root_id TEXT NOT NULL, seen_ns INTEGER NOT NULL, marks TEXT NOT NULL
);

CREATE TRIGGER finished_at_once AFTER INSERT ON spans WHEN new.end_ns IS NOT NULL BEGIN 
  INSERT INTO waiting (outbox, span, with_content)
    SELECT CAST(key AS INTEGER), new.id, value = 2 FROM json_each((SELECT routes FROM turns WHERE id = new.turn)) WHERE value > 0;
  UPDATE outboxes SET recorded = recorded + 1,
    sampled_out = sampled_out + (id IN (SELECT CAST(key AS INTEGER) FROM json_each((SELECT routes FROM turns WHERE id = new.turn)) WHERE value = 0))
    WHERE id IN (SELECT CAST(key AS INTEGER) FROM json_each((SELECT routes FROM turns WHERE id = new.turn)));
  UPDATE turns SET start_ns = new.start_ns, end_ns = new.end_ns, outcome = new.outcome,
    model = ifnull(json_extract(new.attributes, '$."gen_ai.request.model"'), model) WHERE new.kind = 'turn' AND id = new.turn;
  UPDATE turns SET model_calls = model_calls + ifnull(json_extract(new.attributes, '$."hermes.call.count"'), 1), failures = failures + (new.outcome IN ('error', 'timeout', 'incomplete')),
    unpriced_calls = unpriced_calls + ifnull(json_extract(new.attributes, '$."hermes.call.count"'), 1) * (ifnull(json_extract(new.attributes, '$."hermes.cost.status"'), '') = 'unknown'),
    tokens = coalesce(tokens + ifnull(json_extract(new.attributes, '$."gen_ai.usage.input_tokens"'), NULL) + ifnull(json_extract(new.attributes, '$."gen_ai.usage.output_tokens"'), NULL), tokens, ifnull(json_extract(new.attributes, '$."gen_ai.usage.input_tokens"'), NULL) + ifnull(json_extract(new.attributes, '$."gen_ai.usage.output_tokens"'), NULL)), cost_usd = coalesce(cost_usd + ifnull(json_extract(new.attributes, '$."hermes.cost.total_usd"'), NULL), cost_usd, ifnull(json_extract(new.attributes, '$."hermes.cost.total_usd"'), NULL))
    WHERE new.kind = 'model' AND id = new.turn;
  INSERT INTO spend (turn, start_s, model, provider, subagent, side_task, cost_status, calls, failed_calls, calls_without_usage, prompt_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens, cost_usd, cache_savings_usd)
    SELECT new.turn, new.start_ns / 900000000000 * 900, ifnull(json_extract(new.attributes, '$."gen_ai.request.model"'), ''), ifnull(json_extract(new.attributes, '$."gen_ai.provider.name"'), ''), ifnull(json_extract(new.attributes, '$."hermes.subagent.role"'), ''), ifnull(json_extract(new.attributes, '$."hermes.side_task"'), ''), ifnull(json_extract(new.attributes, '$."hermes.cost.status"'), ''), ifnull(json_extract(new.attributes, '$."hermes.call.count"'), 1), new.outcome IN ('error', 'timeout', 'incomplete'), new.outcome = 'ok' AND ifnull(json_extract(new.attributes, '$."gen_ai.usage.input_tokens"'), NULL) IS NULL, ifnull(json_extract(new.attributes, '$."gen_ai.usage.input_tokens"'), 0), ifnull(json_extract(new.attributes, '$."gen_ai.usage.output_tokens"'), 0), ifnull(json_extract(new.attributes, '$."gen_ai.usage.cache_read.input_tokens"'), 0), ifnull(json_extract(new.attributes, '$."gen_ai.usage.cache_creation.input_tokens"'), 0), ifnull(json_extract(new.attributes, '$."gen_ai.usage.reasoning.output_tokens"'), 0), ifnull(json_extract(new.attributes, '$."hermes.cost.total_usd"'), 0), ifnull(json_extract(new.attributes, '$."hermes.cost.cache_savings_usd"'), 0)
    WHERE new.kind = 'model' ON CONFLICT (turn, start_s, model, provider, subagent, side_task, cost_status)
    DO UPDATE SET calls = calls + excluded.calls, failed_calls = failed_calls + excluded.failed_calls, calls_without_usage = calls_without_usage + excluded.calls_without_usage, prompt_tokens = prompt_tokens + excluded.prompt_tokens, output_tokens = output_tokens + excluded.output_tokens, cache_read_tokens = cache_read_tokens + excluded.cache_read_tokens, cache_write_tokens = cache_write_tokens + excluded.cache_write_tokens, reasoning_tokens = reasoning_tokens + excluded.reasoning_tokens, cost_usd = cost_usd + excluded.cost_usd, cache_savings_usd = cache_savings_usd + excluded.cache_savings_usd;
  UPDATE turns SET tool_calls = tool_calls + 1, failures = failures + (new.outcome IN ('error', 'timeout', 'incomplete'))
    WHERE new.kind = 'tool' AND id = new.turn;
  INSERT INTO tool_use (turn, tool, calls, failures, ns)
    SELECT new.turn, ifnull(json_extract(new.attributes, '$."gen_ai.tool.name"'), ''), 1, new.outcome IN ('error', 'timeout', 'incomplete'), new.end_ns - new.start_ns WHERE new.kind = 'tool'
    ON CONFLICT (turn, tool)
    DO UPDATE SET calls = calls + 1, failures = failures + excluded.failures, ns = ns + excluded.ns;
  INSERT INTO maskings SELECT new.id WHERE ifnull(json_extract(new.attributes, '$."hermes.masked"'), NULL) IS NOT NULL;
 END;
CREATE TRIGGER finished_later AFTER UPDATE OF end_ns ON spans WHEN old.end_ns IS NULL AND new.end_ns IS NOT NULL
BEGIN 
  INSERT INTO waiting (outbox, span, with_content)
    SELECT CAST(key AS INTEGER), new.id, value = 2 FROM json_each((SELECT routes FROM turns WHERE id = new.turn)) WHERE value > 0;
  UPDATE outboxes SET recorded = recorded + 1,
    sampled_out = sampled_out + (id IN (SELECT CAST(key AS INTEGER) FROM json_each((SELECT routes FROM turns WHERE id = new.turn)) WHERE value = 0))
    WHERE id IN (SELECT CAST(key AS INTEGER) FROM json_each((SELECT routes FROM turns WHERE id = new.turn)));
  UPDATE turns SET start_ns = new.start_ns, end_ns = new.end_ns, outcome = new.outcome,
    model = ifnull(json_extract(new.attributes, '$."gen_ai.request.model"'), model) WHERE new.kind = 'turn' AND id = new.turn;
  UPDATE turns SET model_calls = model_calls + ifnull(json_extract(new.attributes, '$."hermes.call.count"'), 1), failures = failures + (new.outcome IN ('error', 'timeout', 'incomplete')),
    unpriced_calls = unpriced_calls + ifnull(json_extract(new.attributes, '$."hermes.call.count"'), 1) * (ifnull(json_extract(new.attributes, '$."hermes.cost.status"'), '') = 'unknown'),
    tokens = coalesce(tokens + ifnull(json_extract(new.attributes, '$."gen_ai.usage.input_tokens"'), NULL) + ifnull(json_extract(new.attributes, '$."gen_ai.usage.output_tokens"'), NULL), tokens, ifnull(json_extract(new.attributes, '$."gen_ai.usage.input_tokens"'), NULL) + ifnull(json_extract(new.attributes, '$."gen_ai.usage.output_tokens"'), NULL)), cost_usd = coalesce(cost_usd + ifnull(json_extract(new.attributes, '$."hermes.cost.total_usd"'), NULL), cost_usd, ifnull(json_extract(new.attributes, '$."hermes.cost.total_usd"'), NULL))
    WHERE new.kind = 'model' AND id = new.turn;
  INSERT INTO spend (turn, start_s, model, provider, subagent, side_task, cost_status, calls, failed_calls, calls_without_usage, prompt_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens, cost_usd, cache_savings_usd)
    SELECT new.turn, new.start_ns / 900000000000 * 900, ifnull(json_extract(new.attributes, '$."gen_ai.request.model"'), ''), ifnull(json_extract(new.attributes, '$."gen_ai.provider.name"'), ''), ifnull(json_extract(new.attributes, '$."hermes.subagent.role"'), ''), ifnull(json_extract(new.attributes, '$."hermes.side_task"'), ''), ifnull(json_extract(new.attributes, '$."hermes.cost.status"'), ''), ifnull(json_extract(new.attributes, '$."hermes.call.count"'), 1), new.outcome IN ('error', 'timeout', 'incomplete'), new.outcome = 'ok' AND ifnull(json_extract(new.attributes, '$."gen_ai.usage.input_tokens"'), NULL) IS NULL, ifnull(json_extract(new.attributes, '$."gen_ai.usage.input_tokens"'), 0), ifnull(json_extract(new.attributes, '$."gen_ai.usage.output_tokens"'), 0), ifnull(json_extract(new.attributes, '$."gen_ai.usage.cache_read.input_tokens"'), 0), ifnull(json_extract(new.attributes, '$."gen_ai.usage.cache_creation.input_tokens"'), 0), ifnull(json_extract(new.attributes, '$."gen_ai.usage.reasoning.output_tokens"'), 0), ifnull(json_extract(new.attributes, '$."hermes.cost.total_usd"'), 0), ifnull(json_extract(new.attributes, '$."hermes.cost.cache_savings_usd"'), 0)
    WHERE new.kind = 'model' ON CONFLICT (turn, start_s, model, provider, subagent, side_task, cost_status)
    DO UPDATE SET calls = calls + excluded.calls, failed_calls = failed_calls + excluded.failed_calls, calls_without_usage = calls_without_usage + excluded.calls_without_usage, prompt_tokens = prompt_tokens + excluded.prompt_tokens, output_tokens = output_tokens + excluded.output_tokens, cache_read_tokens = cache_read_tokens + excluded.cache_read_tokens, cache_write_tokens = cache_write_tokens + excluded.cache_write_tokens, reasoning_tokens = reasoning_tokens + excluded.reasoning_tokens, cost_usd = cost_usd + excluded.cost_usd, cache_savings_usd = cache_savings_usd + excluded.cache_savings_usd;
  UPDATE turns SET tool_calls = tool_calls + 1, failures = failures + (new.outcome IN ('error', 'timeout', 'incomplete'))
    WHERE new.kind = 'tool' AND id = new.turn;
  INSERT INTO tool_use (turn, tool, calls, failures, ns)
    SELECT new.turn, ifnull(json_extract(new.attributes, '$."gen_ai.tool.name"'), ''), 1, new.outcome IN ('error', 'timeout', 'incomplete'), new.end_ns - new.start_ns WHERE new.kind = 'tool'
    ON CONFLICT (turn, tool)
    DO UPDATE SET calls = calls + 1, failures = failures + excluded.failures, ns = ns + excluded.ns;
  INSERT INTO maskings SELECT new.id WHERE ifnull(json_extract(new.attributes, '$."hermes.masked"'), NULL) IS NOT NULL;
 END;
