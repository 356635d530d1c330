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
    retention:
      strip_content: true
  # Evidence is: events and seals, verdicts, and the frameworks' own spans for tool calls.
  filter/drop_ordinary:
    trace_conditions:
      - >-
        span.attributes["evidence.stage"] == nil
        and span.attributes["evidence.verdict.result"] == nil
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
  filter/drop_evidence:
    trace_conditions:
      - span.attributes["evidence.stage"] != nil
      - span.attributes["evidence.verdict.result"] != nil
      - span.attributes["gen_ai.operation.name"] == "execute_tool"
      - span.attributes["mcp.method.name"] == "tools/call"
      - span.attributes["openinference.span.kind"] == "TOOL"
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

connectors:
  # Counts the processor's verdicts for alerts.yaml.
  evidence:
    judge: false
  forward:

exporters:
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

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, evidence]
      exporters: [forward, evidence]
    traces/evidence:
      receivers: [forward]
      processors: [filter/drop_ordinary]
      exporters: [otlp_http/jaeger]
    traces/ordinary:
      receivers: [forward]
      processors: [filter/drop_evidence, tail_sampling]
      exporters: [otlp_http/jaeger]
    metrics:
      receivers: [evidence]
      exporters: [prometheus]
