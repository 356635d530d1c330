# Stock components only. A copy of the evidence goes to `serve`, whose verdicts come back here:
#
#   otel-evidence serve --store evidence.db --verdicts http://localhost:4318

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
  # Validators need events, seals and tallies, and the frameworks' own spans for tool calls.
  filter/drop_ordinary:
    trace_conditions:
      - >-
        span.attributes["evidence.stage"] == nil
        and span.attributes["gen_ai.operation.name"] != "execute_tool"
        and span.attributes["mcp.method.name"] != "tools/call"
        and span.attributes["openinference.span.kind"] != "TOOL"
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

exporters:
  otlp_http/jaeger:
    endpoint: ${env:JAEGER_URL:-http://jaeger:4318}
    sending_queue: &durable
      storage: file_storage
      batch: {sizer: bytes, min_size: 1000000, max_size: 3000000, flush_timeout: 200ms}
    retry_on_failure: &patient
      max_elapsed_time: 0
  otlp_http/serve:
    endpoint: ${env:SERVE_URL:-http://127.0.0.1:4319}
    # With a token: headers: {Authorization: "Bearer TOKEN"}
    sending_queue: *durable
    retry_on_failure: *patient
  prometheus:
    endpoint: ${env:LISTEN_METRICS:-localhost:8889}
  nop:

extensions:
  file_storage:
    directory: ${env:STORAGE_DIRECTORY:-/var/lib/otelcol}
    create_directory: true
    # A sender deletes its copy once it is acknowledged.
    fsync: true

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, transform/fit]
      exporters: [otlp_http/jaeger]
    # A sampler belongs in the pipeline above, never in this one.
    traces/serve:
      receivers: [otlp]
      processors: [memory_limiter, filter/drop_ordinary]
      exporters: [otlp_http/serve]
    metrics:
      receivers: [otlp]
      exporters: [prometheus]
    # Each verdict is a log record too. Put your log backend in place of `nop`.
    logs:
      receivers: [otlp]
      exporters: [nop]
