server:
  http_listen_port: 3200
  # Above max_bytes_per_trace, or a large trace is stored but cannot be opened.
  grpc_server_max_recv_msg_size: 64000000
  grpc_server_max_send_msg_size: 64000000

querier:
  frontend_worker:
    grpc_client_config: {max_send_msg_size: 64000000}

distributor:
  max_attribute_bytes: 0  # the default would cut prompts and results at 2 kB
  retry_after_on_resource_exhausted: 5s  # else a rate limit is a final refusal
  receivers:
    otlp:
      protocols:
        grpc: {endpoint: "tempo:4317"}  # its own name in Compose's network

compactor:
  compaction:
    block_retention: 720h

query_frontend:
  search:
    max_duration: 2160h  # a search over a longer range is an error; metrics are kept this long

storage:
  trace:
    backend: local
    local: {path: /var/tempo/blocks}
    wal:
      path: /var/tempo/wal
      ingestion_time_range_slack: 24h  # so that a long turn, or a backlog sent late, is found by its own time

overrides:
  defaults:
    global:
      max_bytes_per_trace: 50000000  # each model call of a turn repeats its history

usage_report:
  reporting_enabled: false
