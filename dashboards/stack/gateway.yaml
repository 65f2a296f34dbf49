# Lay this over collector.yaml where hosts send across a network. It adds TLS and a token to both ports:
#   otelcol-contrib --config=collector.yaml --config=gateway.yaml
extensions:
  bearertokenauth: {filename: "${env:GATEWAY_TOKEN_FILE}"}

receivers:
  otlp:
    protocols:
      grpc: &guarded
        auth: {authenticator: bearertokenauth}
        tls: {cert_file: "${env:GATEWAY_CERT_FILE}", key_file: "${env:GATEWAY_KEY_FILE}"}
      http: *guarded

service:
  extensions: [bearertokenauth]
