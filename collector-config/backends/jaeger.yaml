# Jaeger 2 on Badger, which deletes a span after SPAN_LIFETIME. For two-lifetimes.yaml, run one with
# 9600h for the evidence, and one with the default for the rest. For classes.yaml, run one for each
# class and tenant. Jaegers on one host each need their own LISTEN_* addresses and STORAGE_DIRECTORY,
# and `--set=service.telemetry.metrics.level=none`, since Jaeger's own metrics have a fixed port.
# Set OTEL_TRACES_SAMPLER=always_off, or Jaeger traces each query to a Collector at localhost:4317.

receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:LISTEN_HTTP:-localhost:4318}

exporters:
  jaeger_storage_exporter:
    trace_storage: main

extensions:
  jaeger_storage:
    backends:
      main:
        badger:
          ephemeral: false
          # The Collector deletes its copy once Jaeger acknowledges, so Badger must sync first.
          consistency: ${env:SYNC_WRITES:-true}
          directories:
            keys: ${env:STORAGE_DIRECTORY:-/var/lib/jaeger}
            values: ${env:STORAGE_DIRECTORY:-/var/lib/jaeger}
          ttl:
            spans: ${env:SPAN_LIFETIME:-72h}
  jaeger_query:
    storage:
      traces: main
    http:
      endpoint: ${env:LISTEN_QUERY_HTTP:-localhost:16686}
    grpc:
      endpoint: ${env:LISTEN_QUERY_GRPC:-localhost:16685}

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
