# Keeps ordinary spans and each class of run for its own time, for two tenants: see
# docs/retention.md. Each of the eight stores is a Jaeger (backends/jaeger.yaml), or a tenant of one
# Tempo (backends/tempo-overrides.yaml). Tenant `a` gets all that is not tenant `b`'s.
#
# A class mark that a sender puts on an ordinary span is routed as given, so that span lives as long
# as the class.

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
    # Keep this above a run's longest pause, so that a run that rises late is stored whole.
    retain: ${env:EVIDENCE_RETAIN:-1h}
    storage: file_storage
    # The exporter's queue is on disk, so a verdict that it has taken is safe.
    keep_verdicts: 0s
    classes: true
    tenant_attribute: service.namespace
    retention:
      strip_content: true
  # Badger refuses a value of over 65,000 bytes with an error that is retried for ever, which would
  # block the queue. An event that loses part of a value is made malformed, so that it cannot pass.
  transform/fit:
    trace_statements:
      - conditions: [Len(String(span.attributes)) > 60000]
        statements:
          - flatten(span.attributes)
          - set(span.cache["bytes"], Len(String(span.attributes)))
          - truncate_all(span.attributes, 60000)
          - delete_matching_keys(span.attributes, "(?s)^.{1000}")
          - >-
            set(span.attributes["evidence.time"], "cut")
            where span.attributes["evidence.stage"] != nil and Len(String(span.attributes)) < span.cache["bytes"]
      - conditions: [Len(String(spanevent.attributes)) > 60000]
        statements: [flatten(spanevent.attributes), "truncate_all(spanevent.attributes, 60000)"]
      - conditions: [Len(String(resource.attributes)) > 60000]
        statements: [flatten(resource.attributes), "truncate_all(resource.attributes, 60000)"]
      - statements:
          - set(span.name, "cut") where Len(span.name) > 60000
          - set(span.status.message, "cut") where Len(span.status.message) > 60000

  # A filter drops the spans that meet its condition.
  filter/a:
    trace_conditions:
      - resource.attributes["service.namespace"] == "${env:TENANT_B:-b}"
  filter/b:
    trace_conditions:
      - resource.attributes["service.namespace"] != "${env:TENANT_B:-b}"
  # A span whose mark names no class counts as ordinary, or no store would get it.
  filter/ordinary:
    trace_conditions:
      - >-
        span.attributes["otel_evidence.class"] != nil and
        (span.attributes["otel_evidence.class"] == "routine" or
        span.attributes["otel_evidence.class"] == "privileged" or
        span.attributes["otel_evidence.class"] == "violation")
  filter/evidence:
    trace_conditions: ['span.attributes["otel_evidence.class"] == nil']
  filter/routine:
    trace_conditions: ['span.attributes["otel_evidence.class"] != "routine"']
  filter/privileged:
    trace_conditions: ['span.attributes["otel_evidence.class"] != "privileged"']
  filter/violation:
    trace_conditions: ['span.attributes["otel_evidence.class"] != "violation"']

connectors:
  # Counts the processor's verdicts for alerts.yaml.
  evidence:
    judge: false
  forward/all:
  forward/evidence:

exporters:
  nop:
  otlp_http/a_ordinary:
    endpoint: ${env:ORDINARY_A_URL:-http://jaeger-a-ordinary:4318}
    headers: {X-Scope-OrgID: a-ordinary}
    sending_queue: &durable
      storage: file_storage
      batch: {sizer: bytes, min_size: 1000000, max_size: 3000000, flush_timeout: 200ms}
    retry_on_failure: &patient
      max_elapsed_time: 0
  otlp_http/a_routine:
    endpoint: ${env:ROUTINE_A_URL:-http://jaeger-a-routine:4318}
    headers: {X-Scope-OrgID: a-routine}
    sending_queue: *durable
    retry_on_failure: *patient
  otlp_http/a_privileged:
    endpoint: ${env:PRIVILEGED_A_URL:-http://jaeger-a-privileged:4318}
    headers: {X-Scope-OrgID: a-privileged}
    sending_queue: *durable
    retry_on_failure: *patient
  otlp_http/a_violation:
    endpoint: ${env:VIOLATION_A_URL:-http://jaeger-a-violation:4318}
    headers: {X-Scope-OrgID: a-violation}
    sending_queue: *durable
    retry_on_failure: *patient
  otlp_http/b_ordinary:
    endpoint: ${env:ORDINARY_B_URL:-http://jaeger-b-ordinary:4318}
    headers: {X-Scope-OrgID: b-ordinary}
    sending_queue: *durable
    retry_on_failure: *patient
  otlp_http/b_routine:
    endpoint: ${env:ROUTINE_B_URL:-http://jaeger-b-routine:4318}
    headers: {X-Scope-OrgID: b-routine}
    sending_queue: *durable
    retry_on_failure: *patient
  otlp_http/b_privileged:
    endpoint: ${env:PRIVILEGED_B_URL:-http://jaeger-b-privileged:4318}
    headers: {X-Scope-OrgID: b-privileged}
    sending_queue: *durable
    retry_on_failure: *patient
  otlp_http/b_violation:
    endpoint: ${env:VIOLATION_B_URL:-http://jaeger-b-violation:4318}
    headers: {X-Scope-OrgID: b-violation}
    sending_queue: *durable
    retry_on_failure: *patient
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
      processors: [memory_limiter, evidence, transform/fit]
      exporters: [forward/all, evidence]
    # Coding agents' decisions go from here into `traces`. Put your log backend in place of `nop`.
    logs:
      receivers: [otlp]
      processors: [memory_limiter, evidence]
      exporters: [nop]
    traces/evidence:
      receivers: [forward/all]
      processors: [filter/evidence]
      exporters: [forward/evidence]
    traces/a_ordinary:
      receivers: [forward/all]
      processors: [filter/a, filter/ordinary]
      exporters: [otlp_http/a_ordinary]
    traces/a_routine:
      receivers: [forward/evidence]
      processors: [filter/a, filter/routine]
      exporters: [otlp_http/a_routine]
    traces/a_privileged:
      receivers: [forward/evidence]
      processors: [filter/a, filter/privileged]
      exporters: [otlp_http/a_privileged]
    traces/a_violation:
      receivers: [forward/evidence]
      processors: [filter/a, filter/violation]
      exporters: [otlp_http/a_violation]
    traces/b_ordinary:
      receivers: [forward/all]
      processors: [filter/b, filter/ordinary]
      exporters: [otlp_http/b_ordinary]
    traces/b_routine:
      receivers: [forward/evidence]
      processors: [filter/b, filter/routine]
      exporters: [otlp_http/b_routine]
    traces/b_privileged:
      receivers: [forward/evidence]
      processors: [filter/b, filter/privileged]
      exporters: [otlp_http/b_privileged]
    traces/b_violation:
      receivers: [forward/evidence]
      processors: [filter/b, filter/violation]
      exporters: [otlp_http/b_violation]
    metrics:
      receivers: [evidence]
      exporters: [prometheus]
