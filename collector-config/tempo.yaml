# Judges all spans, and stores them in Tempo with their verdicts.
# backends/tempo-overrides.yaml has the limits that Tempo needs.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_GRPC:-localhost:4317}
      http:
        endpoint: ${env:LISTEN_HTTP:-localhost:4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: ${env:MEMORY_LIMIT_MIB:-1024}
  evidence:
    policy: ${env:EVIDENCE_POLICY:-}
    wait: ${env:EVIDENCE_WAIT:-30s}
    storage: file_storage
    # The exporter's queue is on disk, so a verdict that it has taken is safe.
    keep_verdicts: 0s
    retention:
      strip_content: true

connectors:
  # Counts the processor's verdicts for alerts.yaml.
  evidence:
    judge: false

exporters:
  nop:
  otlp_http/tempo:
    endpoint: ${env:TEMPO_URL:-http://tempo:4318}
    # Tempo ignores this unless it has several tenants.
    headers:
      X-Scope-OrgID: ${env:TEMPO_TENANT:-evidence}
    sending_queue:
      storage: file_storage
      batch: {sizer: bytes, min_size: 1000000, max_size: 3000000, flush_timeout: 200ms}
    retry_on_failure:
      max_elapsed_time: 0
  prometheus:
    endpoint: ${env:LISTEN_METRICS:-localhost:8889}

extensions:
  file_storage:
    directory: ${env:STORAGE_DIRECTORY:-/var/lib/otelcol}
    create_directory: true
    # A sender deletes its copy once it is acknowledged.
    fsync: true
    # A queue's file keeps the bytes of what it has sent until it is compacted.
    compaction:
      directory: ${env:STORAGE_DIRECTORY:-/var/lib/otelcol}
      on_rebound: true
      check_interval: ${env:COMPACTION_INTERVAL:-5m}
      rebound_needed_threshold_mib: 0
      rebound_trigger_threshold_mib: 16
      cleanup_on_start: true

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, evidence]
      exporters: [otlp_http/tempo, evidence]
    # Coding agents' decisions go from here into `traces`. Put your log backend in place of `nop`.
    logs:
      receivers: [otlp]
      processors: [memory_limiter, evidence]
      exporters: [nop]
    metrics:
      receivers: [evidence]
      exporters: [prometheus]
