receivers:
  otlp:
    protocols:
      grpc: {endpoint: "collector:4317"}
      http: {endpoint: "collector:4318"}

processors:
  memory_limiter: {check_interval: 1s, limit_mib: 400}

# No batching, queue or retry. A failure then reaches Hermes, whose journal keeps the spans on disk and sends them
# again; a queue here would say "delivered" and lose them at a restart.
exporters:
  otlp_grpc/tempo:
    endpoint: tempo:4317
    tls: {insecure: true}
    sending_queue: {enabled: false}
    retry_on_failure: {enabled: false}
  otlp_http/prometheus:
    endpoint: http://prometheus:9090/api/v1/otlp
    sending_queue: {enabled: false}
    retry_on_failure: {enabled: false}

service:
  pipelines:
    traces: {receivers: [otlp], processors: [memory_limiter], exporters: [otlp_grpc/tempo]}
    metrics: {receivers: [otlp], processors: [memory_limiter], exporters: [otlp_http/prometheus]}
