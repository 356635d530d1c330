# How other libraries mark the span of a tool call. `make generate` writes this table into both
# validators, and into the filters in collector-config/. Weaver has no place for such a table, so it
# is the annotation of the attribute that stores keep in place of a result.
file_format: definition/2
attributes:
  - key: evidence.span.outcome
    type: string
    brief: >-
      On another library's tool span whose content was removed: `result`, `error` or `pause`, if
      the span showed that the call ended so.
    stability: stable
    examples: [result]
    annotations:
      evidence:
        form: string
        personal: false
        rules: [missing_decision]
        # A span is in a dialect if its attribute `marker` has one of the `values`. The other
        # columns list the attributes that may hold the tool's name, the call's id, its arguments
        # and its result. Those of `every_dialect` are read first.
        every_dialect:
          tool: [gen_ai.tool.name, tool.name]
          call_id: [gen_ai.tool.call.id, tool.id, tool_call.id]
          arguments: [gen_ai.tool.call.arguments]
          result: [gen_ai.tool.call.result]
        dialects:
          # Google ADK's `tool_response` is no result: a call that waits for approval has one too.
          - name: OpenTelemetry GenAI
            marker: gen_ai.operation.name
            values: [execute_tool]
            arguments: [tool_arguments]
            result: [tool_response]
          - name: MCP
            marker: mcp.method.name
            values: [tools/call]
          - name: OpenInference
            marker: openinference.span.kind
            values: [TOOL, tool]
            arguments: [input.value]
            result: [output.value]
          - name: Vercel AI SDK
            marker: ai.operationId
            values: [ai.toolCall]
            tool: [ai.toolCall.name]
            call_id: [ai.toolCall.id]
            arguments: [ai.toolCall.args]
            result: [ai.toolCall.result]
          - name: OpenLLMetry
            marker: traceloop.span.kind
            values: [tool]
            tool: [traceloop.entity.name]
            call_id: [traceloop.association.properties.lc_tool_call_id]
            result: [traceloop.entity.output]
          - name: Langfuse
            marker: langfuse.observation.type
            values: [tool]
            result: [langfuse.observation.output]
          - name: LangSmith
            marker: langsmith.span.kind
            values: [tool]
            tool: [langsmith.trace.name]
            result: [gen_ai.completion]
          # MLflow writes each value as JSON, and some exporters decode it.
          - name: MLflow
            marker: mlflow.spanType
            values: ['"TOOL"', TOOL]
            result: [mlflow.spanOutputs]
          - name: Logfire's OpenAI Agents
            marker: logfire.msg_template
            values: ["Function: {name}"]
            tool: [name]
            result: [output]
          - name: Monocle
            marker: span.type
            values: [agentic.tool.invocation]
            tool: [entity.1.name]
          - name: Claude Code
            marker: span.type
            values: [tool, claude_code.tool]
            tool: [tool_name]
            call_id: [tool_use_id]
        # Google ADK adds a span of this name to the spans of calls that ran in parallel.
        not_tools: [(merged tools)]
        # Frameworks pause a call for approval by raising one of these.
        pauses: [GraphInterrupt, ApprovalRequired, CallDeferred]
        # pydantic-ai gives a call with invalid arguments a result, which is its message to the model.
        error_types: [error.type, pydantic_ai.tool.deferral.name, pydantic_ai.tool.failure_stage]
