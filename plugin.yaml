# No `manifest_version`: Hermes up to 0.20 refuses version 2, and later ones read these keys without it.
# No `requires_hermes`: a Hermes too old for us ignores it, and a new one can take its own version for 0.0.0.
name: hermes-observability
version: "0.1.0"
kind: standalone
description: >-
  Traces, costs and metrics for Hermes Agent, kept in a local journal. Nothing leaves the machine until you
  name a destination: Langfuse, an OTLP backend or NVIDIA NeMo Relay. It records and sends in a background
  process, which starts at the first turn and ends when idle, or within a minute after Hermes.
license: MIT
tags: [observability, tracing, langfuse, opentelemetry, prometheus]

provides_hooks:
  - on_session_start
  - pre_llm_call
  - post_llm_call
  - post_api_request
  - api_request_error
  - post_tool_call
  - pre_approval_request
  - post_approval_response
  - subagent_start
  - subagent_stop
  - on_session_end
  - on_session_finalize
  - on_session_reset
  - pre_gateway_dispatch
  # Only with `requests: hook`, or where Hermes has no middleware.
  - pre_api_request
  # Only where Hermes has them.
  - pre_auxiliary_call
  - post_auxiliary_call
  - on_human_input_request
  - on_human_input_resolved
  - on_skill_lifecycle
  - gateway_platform_event

provides_middleware:
  - llm_execution
  - tool_execution

# Only with `agent_tool: true`.
provides_tools:
  - own_traces

# It also adds the command `hermes trace`, the slash command /trace and the skill `traces`.

# For sending and for prices. Recording, `list` and `show` need none. Hermes 0.19 and earlier ignore this key, and Hermes's package
# manager reads pyproject.toml instead.
python_dependencies:
  - opentelemetry-proto>=1.39,<2
  - grpcio>=1.63,<2
  - googleapis-common-protos>=1.57,<2
  - langfuse>=4,<6
  - prometheus-client>=0.20,<1
  - genai-prices>=0.4,<1
