# Adds a health check, and asks each sender for a token. Give it as a second `--config`, after a
# configuration that receives OTLP and has `file_storage`.

receivers:
  otlp:
    protocols:
      grpc:
        auth: {authenticator: bearertokenauth}
      http:
        auth: {authenticator: bearertokenauth}

extensions:
  # It answers 200 while the pipelines run, and does not ask the backend.
  health_check:
    endpoint: ${env:LISTEN_HEALTH:-localhost:13133}
  bearertokenauth:
    # One token on each line, so that an old and a new one can overlap. It is read again when it changes.
    filename: ${env:TOKEN_FILE:-/etc/otelcol-tokens/tokens}

service:
  extensions: [file_storage, health_check, bearertokenauth]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                # Where the Collector serves its own metrics.
                host: ${env:OWN_METRICS_HOST:-localhost}
                port: 8888
