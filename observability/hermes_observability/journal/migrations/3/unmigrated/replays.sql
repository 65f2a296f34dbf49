CREATE TEMP TABLE replay_calls (
  turn, replay, span_id, baseline, planned_ns, trial, workload, notes, result,
  start_ns, end_ns, attributes, content, cached_usd
);
CREATE TEMP TABLE replay_spend (
  turn, start_s, model, provider, cost_status, calls, failed_calls, calls_without_usage, prompt_tokens, output_tokens,
  cache_read_tokens, cache_write_tokens, reasoning_tokens, cost_usd, cache_savings_usd, listed_calls, list_usd
);
