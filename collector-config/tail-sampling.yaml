# Stores all evidence, and of the ordinary spans only failed traces and a tenth of the rest.
#
# Evidence goes round the sampler. A policy that kept it would not be enough: a late span gets the
# decision that its trace has already had, and a full sampler drops traces unjudged.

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
  # Evidence is: events, seals and tallies, verdicts, and the frameworks' own spans for tool calls.
  filter/drop_ordinary:
    trace_conditions:
      - >-
        span.attributes["evidence.stage"] == nil
        and span.attributes["evidence.verdict.result"] == nil
        and span.attributes["gen_ai.operation.name"] != "execute_tool"
        and span.attributes["mcp.method.name"] != "tools/call"
        and span.attributes["openinference.span.kind"] != "TOOL"
        and span.attributes["openinference.span.kind"] != "tool"
        and span.attributes["ai.operationId"] != "ai.toolCall"
        and span.attributes["traceloop.span.kind"] != "tool"
        and span.attributes["langfuse.observation.type"] != "tool"
        and span.attributes["langsmith.span.kind"] != "tool"
        and span.attributes["mlflow.spanType"] != "\"TOOL\""
        and span.attributes["mlflow.spanType"] != "TOOL"
        and span.attributes["logfire.msg_template"] != "Function: {name}"
        and span.attributes["span.type"] != "agentic.tool.invocation"
        and span.attributes["span.type"] != "tool"
        and span.attributes["span.type"] != "claude_code.tool"
  filter/drop_evidence:
    trace_conditions:
      - span.attributes["evidence.stage"] != nil
      - span.attributes["evidence.verdict.result"] != nil
      - span.attributes["gen_ai.operation.name"] == "execute_tool"
      - span.attributes["mcp.method.name"] == "tools/call"
      - span.attributes["openinference.span.kind"] == "TOOL"
      - span.attributes["openinference.span.kind"] == "tool"
      - span.attributes["ai.operationId"] == "ai.toolCall"
      - span.attributes["traceloop.span.kind"] == "tool"
      - span.attributes["langfuse.observation.type"] == "tool"
      - span.attributes["langsmith.span.kind"] == "tool"
      - span.attributes["mlflow.spanType"] == "\"TOOL\""
      - span.attributes["mlflow.spanType"] == "TOOL"
      - 'span.attributes["logfire.msg_template"] == "Function: {name}"'
      - span.attributes["span.type"] == "agentic.tool.invocation"
      - span.attributes["span.type"] == "tool"
      - span.attributes["span.type"] == "claude_code.tool"
  tail_sampling:
    decision_wait: ${env:SAMPLING_WAIT:-10s}
    policies:
      - name: failed
        type: status_code
        status_code: {status_codes: [ERROR]}
      - name: a-tenth
        type: probabilistic
        probabilistic: {sampling_percentage: 10}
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

connectors:
  # Counts the processor's verdicts for alerts.yaml.
  evidence:
    judge: false
  forward:

exporters:
  nop:
  otlp_http/jaeger:
    endpoint: ${env:JAEGER_URL:-http://jaeger:4318}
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
      processors: [memory_limiter, evidence, transform/fit]
      exporters: [forward, evidence]
    traces/evidence:
      receivers: [forward]
      processors: [filter/drop_ordinary]
      exporters: [otlp_http/jaeger]
    traces/ordinary:
      receivers: [forward]
      processors: [filter/drop_evidence, tail_sampling]
      exporters: [otlp_http/jaeger]
    # Coding agents' decisions go from here into `traces`. Put your log backend in place of `nop`.
    logs:
      receivers: [otlp]
      processors: [memory_limiter, evidence]
      exporters: [nop]
    metrics:
      receivers: [evidence]
      exporters: [prometheus]
