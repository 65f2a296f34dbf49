# Prometheus alert rules for Hermes Agent. The first rule is the daily budget in dollars.
groups:
- name: hermes-agent
  interval: 1m
  rules:
  - record: hermes:daily_budget:usd
    expr: vector(20)
  - alert: HermesDailyBudgetExceeded
    expr: sum(sum by (journal, model) (sum by (journal, model) (clamp_min(max by (journal, model, provider, platform,
      cron_job, subagent, side_task, cost_status) (last_over_time(hermes_cost_usd_total[1d])) - (max by (journal, model,
      provider, platform, cron_job, subagent, side_task, cost_status) (last_over_time(hermes_cost_usd_total[30d] offset
      1d)) or min by (journal, model, provider, platform, cron_job, subagent, side_task, cost_status) (min_over_time(hermes_cost_usd_total[1d]))
      and max by (journal, model, provider, platform, cron_job, subagent, side_task, cost_status) (count_over_time(hermes_cost_usd_total[1d]))
      >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1d])) and
      on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1d]) < time() - 86400 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1d))), 0) or max by (journal, model, provider,
      platform, cron_job, subagent, side_task, cost_status) (last_over_time(hermes_cost_usd_total[1d]))) or label_replace(-sum
      by (journal, model) (clamp_min(max by (journal, model, provider, platform, cron_job, subagent, side_task, cost_status)
      (last_over_time(hermes_cost_lowered_usd_total[1d])) - (max by (journal, model, provider, platform, cron_job, subagent,
      side_task, cost_status) (last_over_time(hermes_cost_lowered_usd_total[30d] offset 1d)) or min by (journal, model,
      provider, platform, cron_job, subagent, side_task, cost_status) (min_over_time(hermes_cost_lowered_usd_total[1d]))
      and max by (journal, model, provider, platform, cron_job, subagent, side_task, cost_status) (count_over_time(hermes_cost_lowered_usd_total[1d]))
      >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1d])) and
      on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1d]) < time() - 86400 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1d))), 0) or max by (journal, model, provider,
      platform, cron_job, subagent, side_task, cost_status) (last_over_time(hermes_cost_lowered_usd_total[1d]))), "credit",
      "1", "", "")) > 0) > on () hermes:daily_budget:usd
    labels:
      severity: warning
    annotations:
      summary: The agents spent ${{ printf "%.2f" $value }} in 24 hours.
      description: Find the model, job or host on the Cost dashboard, then run `hermes trace costs` there. The budget
        is the rule hermes:daily_budget:usd.
  - alert: HermesTurnsFailing
    expr: (sum by (journal) (clamp_min(max by (journal, platform, turn_kind, cron_job, outcome) (last_over_time(hermes_turns_total{outcome=~"error|timeout|incomplete"}[30m]))
      - (max by (journal, platform, turn_kind, cron_job, outcome) (last_over_time(hermes_turns_total{outcome=~"error|timeout|incomplete"}[30d]
      offset 30m)) or min by (journal, platform, turn_kind, cron_job, outcome) (min_over_time(hermes_turns_total{outcome=~"error|timeout|incomplete"}[30m]))
      and max by (journal, platform, turn_kind, cron_job, outcome) (count_over_time(hermes_turns_total{outcome=~"error|timeout|incomplete"}[30m]))
      >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[30m])) and
      on (journal) last_over_time(hermes_journal_start_timestamp_seconds[30m]) < time() - 1800 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 30m))), 0) or max by (journal, platform, turn_kind,
      cron_job, outcome) (last_over_time(hermes_turns_total{outcome=~"error|timeout|incomplete"}[30m]))) >= 3 and sum
      by (journal) (clamp_min(max by (journal, platform, turn_kind, cron_job, outcome) (last_over_time(hermes_turns_total{outcome=~"error|timeout|incomplete"}[30m]))
      - (max by (journal, platform, turn_kind, cron_job, outcome) (last_over_time(hermes_turns_total{outcome=~"error|timeout|incomplete"}[30d]
      offset 30m)) or min by (journal, platform, turn_kind, cron_job, outcome) (min_over_time(hermes_turns_total{outcome=~"error|timeout|incomplete"}[30m]))
      and max by (journal, platform, turn_kind, cron_job, outcome) (count_over_time(hermes_turns_total{outcome=~"error|timeout|incomplete"}[30m]))
      >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[30m])) and
      on (journal) last_over_time(hermes_journal_start_timestamp_seconds[30m]) < time() - 1800 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 30m))), 0) or max by (journal, platform, turn_kind,
      cron_job, outcome) (last_over_time(hermes_turns_total{outcome=~"error|timeout|incomplete"}[30m]))) > 0.25 * sum
      by (journal) (clamp_min(max by (journal, platform, turn_kind, cron_job, outcome) (last_over_time(hermes_turns_total[30m]))
      - (max by (journal, platform, turn_kind, cron_job, outcome) (last_over_time(hermes_turns_total[30d] offset 30m))
      or min by (journal, platform, turn_kind, cron_job, outcome) (min_over_time(hermes_turns_total[30m])) and max by
      (journal, platform, turn_kind, cron_job, outcome) (count_over_time(hermes_turns_total[30m])) >= on (journal) group_left
      () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[30m])) and on (journal) last_over_time(hermes_journal_start_timestamp_seconds[30m])
      < time() - 1800 - 3600 unless on (journal) last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 30m))),
      0) or max by (journal, platform, turn_kind, cron_job, outcome) (last_over_time(hermes_turns_total[30m])))) * on
      (journal) group_left (host, profile) (topk by (journal) (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[30m])))
      * 0 + 1)
    labels:
      severity: critical
    annotations:
      summary: '{{ $value }} turns failed in 30 minutes on {{ $labels.host }} ({{ $labels.profile }}).'
      description: Run `hermes trace list` there, then `hermes trace explain` on a failed turn.
  - alert: HermesRetryStorm
    expr: (sum by (journal, model) (clamp_min(max by (journal, model, reason, outcome) (last_over_time(hermes_retries_total[10m]))
      - (max by (journal, model, reason, outcome) (last_over_time(hermes_retries_total[30d] offset 10m)) or min by (journal,
      model, reason, outcome) (min_over_time(hermes_retries_total[10m])) and max by (journal, model, reason, outcome)
      (count_over_time(hermes_retries_total[10m])) >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[10m]))
      and on (journal) last_over_time(hermes_journal_start_timestamp_seconds[10m]) < time() - 600 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 10m))), 0) or max by (journal, model, reason,
      outcome) (last_over_time(hermes_retries_total[10m]))) >= 20) * on (journal) group_left (host, profile) (topk by
      (journal) (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[10m]))) * 0 + 1)
    labels:
      severity: warning
    annotations:
      summary: Calls to {{ $labels.model }} were retried {{ $value }} times in 10 minutes on {{ $labels.host }} ({{ $labels.profile
        }}).
      description: See the reason on the Latency and tools dashboard. Check the provider's status and your quota, or give
        Hermes a fallback model.
  - alert: HermesSecretSeen
    expr: (sum by (journal, secret_kind) (clamp_min(max by (journal, secret_kind) (last_over_time(hermes_secrets_masked_total[1h]))
      - (max by (journal, secret_kind) (last_over_time(hermes_secrets_masked_total[30d] offset 1h)) or min by (journal,
      secret_kind) (min_over_time(hermes_secrets_masked_total[1h])) and max by (journal, secret_kind) (count_over_time(hermes_secrets_masked_total[1h]))
      >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1h])) and
      on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1h]) < time() - 3600 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1h))), 0) or max by (journal, secret_kind) (last_over_time(hermes_secrets_masked_total[1h])))
      > 0) * on (journal) group_left (host, profile) (topk by (journal) (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[1h])))
      * 0 + 1)
    labels:
      severity: warning
    annotations:
      summary: A secret ({{ $labels.secret_kind }}) passed through the agent on {{ $labels.host }} ({{ $labels.profile
        }}).
      description: It is masked in traces, but the model's provider may have had it. Run `hermes trace secrets` there
        to see where, and rotate it.
  - alert: HermesAnswerUndelivered
    expr: (sum by (journal, platform) (clamp_min(max by (journal, flag, platform, cron_job) (last_over_time(hermes_flags_total{flag="undelivered"}[1h]))
      - (max by (journal, flag, platform, cron_job) (last_over_time(hermes_flags_total{flag="undelivered"}[30d] offset
      1h)) or min by (journal, flag, platform, cron_job) (min_over_time(hermes_flags_total{flag="undelivered"}[1h])) and
      max by (journal, flag, platform, cron_job) (count_over_time(hermes_flags_total{flag="undelivered"}[1h])) >= on (journal)
      group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1h])) and on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1h])
      < time() - 3600 - 3600 unless on (journal) last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1h))),
      0) or max by (journal, flag, platform, cron_job) (last_over_time(hermes_flags_total{flag="undelivered"}[1h]))) >=
      1) * on (journal) group_left (host, profile) (topk by (journal) (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[1h])))
      * 0 + 1)
    labels:
      severity: warning
    annotations:
      summary: 'Answers not delivered on {{ $labels.platform }} in an hour on {{ $labels.host }} ({{ $labels.profile }}):
        {{ $value }}.'
      description: Find them with `hermes trace list --flagged` there, and see why with `hermes trace explain`.
  - alert: HermesFallbackAnswered
    expr: (sum by (journal, flag) (clamp_min(max by (journal, flag, platform, cron_job) (last_over_time(hermes_flags_total{flag="fallback"}[1h]))
      - (max by (journal, flag, platform, cron_job) (last_over_time(hermes_flags_total{flag="fallback"}[30d] offset 1h))
      or min by (journal, flag, platform, cron_job) (min_over_time(hermes_flags_total{flag="fallback"}[1h])) and max by
      (journal, flag, platform, cron_job) (count_over_time(hermes_flags_total{flag="fallback"}[1h])) >= on (journal) group_left
      () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1h])) and on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1h])
      < time() - 3600 - 3600 unless on (journal) last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1h))),
      0) or max by (journal, flag, platform, cron_job) (last_over_time(hermes_flags_total{flag="fallback"}[1h]))) >= 1)
      * on (journal) group_left (host, profile) (topk by (journal) (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[1h])))
      * 0 + 1)
    labels:
      severity: info
    annotations:
      summary: 'Turns that a fallback model answered in an hour on {{ $labels.host }} ({{ $labels.profile }}): {{ $value
        }}.'
      description: The chosen model is failing, and the other may cost more or do worse. Find them with `hermes trace
        list --flagged` there, and see why with `hermes trace explain`.
  - alert: HermesTurnsFlagged
    expr: (sum by (journal, flag) (clamp_min(max by (journal, flag, platform, cron_job) (last_over_time(hermes_flags_total{flag!~"undelivered|fallback"}[1h]))
      - (max by (journal, flag, platform, cron_job) (last_over_time(hermes_flags_total{flag!~"undelivered|fallback"}[30d]
      offset 1h)) or min by (journal, flag, platform, cron_job) (min_over_time(hermes_flags_total{flag!~"undelivered|fallback"}[1h]))
      and max by (journal, flag, platform, cron_job) (count_over_time(hermes_flags_total{flag!~"undelivered|fallback"}[1h]))
      >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1h])) and
      on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1h]) < time() - 3600 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1h))), 0) or max by (journal, flag, platform,
      cron_job) (last_over_time(hermes_flags_total{flag!~"undelivered|fallback"}[1h]))) >= 3) * on (journal) group_left
      (host, profile) (topk by (journal) (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[1h])))
      * 0 + 1)
    labels:
      severity: warning
    annotations:
      summary: '{{ $value }} turns were flagged {{ $labels.flag }} in an hour on {{ $labels.host }} ({{ $labels.profile
        }}).'
      description: Find them with `hermes trace list --flagged` there, and see why with `hermes trace explain`.
  - alert: HermesCallsUnpriced
    expr: (sum by (journal, model) (clamp_min(max by (journal, model, provider) (last_over_time(hermes_unpriced_calls_total[1d]))
      - (max by (journal, model, provider) (last_over_time(hermes_unpriced_calls_total[30d] offset 1d)) or min by (journal,
      model, provider) (min_over_time(hermes_unpriced_calls_total[1d])) and max by (journal, model, provider) (count_over_time(hermes_unpriced_calls_total[1d]))
      >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1d])) and
      on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1d]) < time() - 86400 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1d))), 0) or max by (journal, model, provider)
      (last_over_time(hermes_unpriced_calls_total[1d]))) >= 10) * on (journal) group_left (host, profile) (topk by (journal)
      (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[1d]))) * 0 + 1)
    labels:
      severity: warning
    annotations:
      summary: '{{ $value }} calls to {{ $labels.model }} had no price in 24 hours on {{ $labels.host }} ({{ $labels.profile
        }}).'
      description: Every total and the budget leave them out. Give the model a price in the `prices` setting there.
  - alert: HermesPromptOverheadHigh
    expr: ((sum by (journal) (clamp_min(max by (journal, platform, cron_job, model) (last_over_time(hermes_prompt_fixed_tokens_total[1d]))
      - (max by (journal, platform, cron_job, model) (last_over_time(hermes_prompt_fixed_tokens_total[30d] offset 1d))
      or min by (journal, platform, cron_job, model) (min_over_time(hermes_prompt_fixed_tokens_total[1d])) and max by
      (journal, platform, cron_job, model) (count_over_time(hermes_prompt_fixed_tokens_total[1d])) >= on (journal) group_left
      () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1d])) and on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1d])
      < time() - 86400 - 3600 unless on (journal) last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1d))),
      0) or max by (journal, platform, cron_job, model) (last_over_time(hermes_prompt_fixed_tokens_total[1d]))) >= 5000000)
      / sum by (journal) (clamp_min(max by (journal, model, provider, type) (last_over_time(hermes_tokens_total{type=~"input|cache_read|cache_write"}[1d]))
      - (max by (journal, model, provider, type) (last_over_time(hermes_tokens_total{type=~"input|cache_read|cache_write"}[30d]
      offset 1d)) or min by (journal, model, provider, type) (min_over_time(hermes_tokens_total{type=~"input|cache_read|cache_write"}[1d]))
      and max by (journal, model, provider, type) (count_over_time(hermes_tokens_total{type=~"input|cache_read|cache_write"}[1d]))
      >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1d])) and
      on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1d]) < time() - 86400 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1d))), 0) or max by (journal, model, provider,
      type) (last_over_time(hermes_tokens_total{type=~"input|cache_read|cache_write"}[1d]))) > 0.75) * on (journal) group_left
      (host, profile) (topk by (journal) (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[1d])))
      * 0 + 1)
    labels:
      severity: info
    annotations:
      summary: The system prompt and tool schemas were {{ humanizePercentage $value }} of all prompts on {{ $labels.host
        }} ({{ $labels.profile }}).
      description: Run `hermes trace context` there to see which toolsets to turn off, and what that saves.
  - alert: HermesErrorsRecurring
    expr: (sum by (journal, tool) (clamp_min(max by (journal, tool, outcome) (last_over_time(hermes_tool_calls_total{outcome=~"error|timeout|incomplete"}[1h]))
      - (max by (journal, tool, outcome) (last_over_time(hermes_tool_calls_total{outcome=~"error|timeout|incomplete"}[30d]
      offset 1h)) or min by (journal, tool, outcome) (min_over_time(hermes_tool_calls_total{outcome=~"error|timeout|incomplete"}[1h]))
      and max by (journal, tool, outcome) (count_over_time(hermes_tool_calls_total{outcome=~"error|timeout|incomplete"}[1h]))
      >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1h])) and
      on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1h]) < time() - 3600 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1h))), 0) or max by (journal, tool, outcome) (last_over_time(hermes_tool_calls_total{outcome=~"error|timeout|incomplete"}[1h])))
      >= 10 and sum by (journal, tool) (clamp_min(max by (journal, tool, outcome) (last_over_time(hermes_tool_calls_total{outcome=~"error|timeout|incomplete"}[1h]))
      - (max by (journal, tool, outcome) (last_over_time(hermes_tool_calls_total{outcome=~"error|timeout|incomplete"}[30d]
      offset 1h)) or min by (journal, tool, outcome) (min_over_time(hermes_tool_calls_total{outcome=~"error|timeout|incomplete"}[1h]))
      and max by (journal, tool, outcome) (count_over_time(hermes_tool_calls_total{outcome=~"error|timeout|incomplete"}[1h]))
      >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1h])) and
      on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1h]) < time() - 3600 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1h))), 0) or max by (journal, tool, outcome) (last_over_time(hermes_tool_calls_total{outcome=~"error|timeout|incomplete"}[1h])))
      > 0.5 * sum by (journal, tool) (clamp_min(max by (journal, tool, outcome) (last_over_time(hermes_tool_calls_total[1h]))
      - (max by (journal, tool, outcome) (last_over_time(hermes_tool_calls_total[30d] offset 1h)) or min by (journal,
      tool, outcome) (min_over_time(hermes_tool_calls_total[1h])) and max by (journal, tool, outcome) (count_over_time(hermes_tool_calls_total[1h]))
      >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1h])) and
      on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1h]) < time() - 3600 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1h))), 0) or max by (journal, tool, outcome) (last_over_time(hermes_tool_calls_total[1h]))))
      * on (journal) group_left (host, profile) (topk by (journal) (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[1h])))
      * 0 + 1)
    labels:
      severity: warning
    annotations:
      summary: The tool {{ $labels.tool }} failed {{ $value }} times in an hour on {{ $labels.host }} ({{ $labels.profile
        }}).
      description: Run `hermes trace errors --since 1h` there for the message, what it wasted and an example.
- name: hermes-cron
  interval: 1m
  rules:
  - alert: HermesCronJobFailing
    expr: (max by (journal, cron_job) (last_over_time(hermes_cron_state_timestamp_seconds{state=~"failing"}[3d]) >= on
      (journal) group_left () max by (journal) (max_over_time(hermes_metrics_timestamp_seconds[3d])))) * on (journal)
      group_left (host, profile) (topk by (journal) (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[3d])))
      * 0 + 1)
    labels:
      severity: warning
    annotations:
      summary: Cron job {{ $labels.cron_job }} on {{ $labels.host }} ({{ $labels.profile }}) is failing.
      description: Its last run failed, left a failure unresolved, missed an expectation or was not delivered. Run `hermes
        trace jobs` there to see which.
  - alert: HermesCronRunsFailing
    expr: (sum by (journal, cron_job) (clamp_min(max by (journal, platform, turn_kind, cron_job, outcome) (last_over_time(hermes_turns_total{turn_kind="cron",
      outcome=~"error|timeout|incomplete"}[1d])) - (max by (journal, platform, turn_kind, cron_job, outcome) (last_over_time(hermes_turns_total{turn_kind="cron",
      outcome=~"error|timeout|incomplete"}[30d] offset 1d)) or min by (journal, platform, turn_kind, cron_job, outcome)
      (min_over_time(hermes_turns_total{turn_kind="cron", outcome=~"error|timeout|incomplete"}[1d])) and max by (journal,
      platform, turn_kind, cron_job, outcome) (count_over_time(hermes_turns_total{turn_kind="cron", outcome=~"error|timeout|incomplete"}[1d]))
      >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1d])) and
      on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1d]) < time() - 86400 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1d))), 0) or max by (journal, platform, turn_kind,
      cron_job, outcome) (last_over_time(hermes_turns_total{turn_kind="cron", outcome=~"error|timeout|incomplete"}[1d])))
      >= 3) * on (journal) group_left (host, profile) (topk by (journal) (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[1d])))
      * 0 + 1)
    labels:
      severity: warning
    annotations:
      summary: Cron job {{ $labels.cron_job }} on {{ $labels.host }} ({{ $labels.profile }}) failed {{ $value }} times
        in 24 hours.
      description: Its last run may have succeeded. Run `hermes trace errors --since 1d` there to see what the others
        share.
  - alert: HermesCronJobSilent
    expr: (max by (journal, cron_job) (last_over_time(hermes_cron_state_timestamp_seconds{state=~"overdue"}[3d]) >= on
      (journal) group_left () max by (journal) (max_over_time(hermes_metrics_timestamp_seconds[3d]))) or (time() - max
      by (journal, cron_job) (max_over_time(hermes_cron_next_run_timestamp_seconds[30d])) > 1800 and max by (journal,
      cron_job) (max_over_time(hermes_cron_next_run_timestamp_seconds[30d])) + 1800 > on (journal) group_left () max by
      (journal) (max_over_time(hermes_metrics_timestamp_seconds[30d])) and max by (journal, cron_job) (last_over_time(hermes_cron_state_timestamp_seconds{state=~"ok|new"}[30d])
      >= on (journal) group_left () max by (journal) (max_over_time(hermes_metrics_timestamp_seconds[30d]))) unless max
      by (journal, cron_job) (max_over_time(hermes_cron_last_run_timestamp_seconds[30d])) >= max by (journal, cron_job)
      (max_over_time(hermes_cron_next_run_timestamp_seconds[30d]))) < 259200) * on (journal) group_left (host, profile)
      (topk by (journal) (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[30d])))
      * 0 + 1)
    labels:
      severity: warning
    annotations:
      summary: Cron job {{ $labels.cron_job }} on {{ $labels.host }} ({{ $labels.profile }}) is overdue.
      description: 'Run `hermes trace jobs` and `hermes cron status` there: jobs run only while the gateway does.'
- name: hermes-telemetry
  interval: 1m
  rules:
  - alert: HermesExportStalled
    expr: (max by (host, profile, journal, destination, outbox) (last_over_time(hermes_export_lag_seconds[1h])) and on
      (journal, host, profile) topk by (journal) (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[1h]))))
      > 900
    labels:
      severity: warning
    annotations:
      summary: Spans for {{ $labels.destination }} have waited {{ humanizeDuration $value }} on {{ $labels.host }} ({{
        $labels.profile }}).
      description: They are safe in the journal until retention ends. Run `hermes trace doctor` there, fix what it names,
        then `hermes trace ship`.
  - alert: HermesSpansLost
    expr: (sum by (journal, destination, loss) (clamp_min(max by (journal, destination, outbox, loss) (last_over_time(hermes_losses_total[1h]))
      - (max by (journal, destination, outbox, loss) (last_over_time(hermes_losses_total[30d] offset 1h)) or min by (journal,
      destination, outbox, loss) (min_over_time(hermes_losses_total[1h])) and max by (journal, destination, outbox, loss)
      (count_over_time(hermes_losses_total[1h])) >= on (journal) group_left () (max by (journal) (count_over_time(hermes_journal_start_timestamp_seconds[1h]))
      and on (journal) last_over_time(hermes_journal_start_timestamp_seconds[1h]) < time() - 3600 - 3600 unless on (journal)
      last_over_time(hermes_journal_start_timestamp_seconds[30d] offset 1h))), 0) or max by (journal, destination, outbox,
      loss) (last_over_time(hermes_losses_total[1h]))) > 0) * on (journal) group_left (host, profile) (topk by (journal)
      (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[1h]))) * 0 + 1) or (max by
      (host, profile, journal) (last_over_time(hermes_pending_losses[1h])) and on (journal, host, profile) topk by (journal)
      (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[1h])))) > 0
    labels:
      severity: warning
    annotations:
      summary: '{{ $value }} spans, hook calls or pieces of content were dropped on {{ $labels.host }} ({{ $labels.profile
        }}).'
      description: Run `hermes trace status` there for the reason. Check the disk's free space and the `retention` setting.
  - alert: HermesMetricsSilent
    expr: time() - topk by (journal) (1, max by (journal, host, profile) (last_over_time(hermes_metrics_timestamp_seconds[1d])))
      > 900 and on (journal) max_over_time(count_over_time(count by (journal) (last_over_time(hermes_metrics_timestamp_seconds[10m]))[6h:10m])[1d:10m])
      >= 36
    labels:
      severity: info
    annotations:
      summary: '{{ $labels.host }} ({{ $labels.profile }}) reported for six hours on end, and has stopped.'
      description: No other alert can speak for it now. If Hermes should be running there, run `hermes trace doctor`.
