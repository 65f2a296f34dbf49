CREATE TEMP TABLE forgotten_turns (session, start_ns, root_id, end_ns);
CREATE TEMP TABLE forgotten_usage (
  session, own_session, task, model,
  calls, prompt_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens
);
CREATE TEMP TABLE purges (session, root_id, keeps_sums, until_ns);
