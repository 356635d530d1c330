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
  # Removes prompts, arguments and results. It is written for Collector v0.165.0. It is slower than
  # our processor, and differs where OTTL cannot do the same:
  # - It cannot see a link's attributes. So it drops the links of an AI's span, and leaves all others.
  # - From a span's name it removes only URIs. It leaves an error that an ordinary span repeats.
  # - It removes the SDK's digests too.
  transform/content:
    # `make generate` writes all of this from semconv/content.yaml.
    error_mode: ignore
    trace_statements:
      - &resource
        context: resource
        statements:
          - 'set(resource.cache["count"], Len(resource.attributes))'
          - 'set(resource.cache["kept"], resource.attributes)'
          - 'keep_matching_keys(resource.cache["kept"], "(?s)^(?:gen_ai[.](?:system|provider[.]name|output[.]type|agent[.](?:id|name|version|call[.]id)|tool[.](?:type|call[.](?:decision[.]outcome|id)|name)|data_source[.]id|prompt[.](?:name|.*[.]role)|token[.]type|embeddings[.]dimension[.]count|workflow[.](?:name|nodes|edges)|request[.](?:model|max_tokens|temperature|top_p|top_k|seed|stream|frequency_penalty|presence_penalty|choice[.]count|encoding_formats)|response[.](?:id|model|finish_reasons|time_to_first_chunk)|usage[.](?:.*tokens|cost)|aggregated_usage[.].*tokens|client[.]operation[.]duration|execute_tool[.]duration|evaluation[.](?:name|score[.](?:value|label))|task[.](?:id|name|parent[.]id|status)|completion[.].*[.](?:role|finish_reason)|conversation[.]id|operation[.]name)|openai[.](?:api[.]type|request[.]service_tier|response[.](?:service_tier|system_fingerprint))|exception[.](?:type|escaped)|graphql[.]operation[.](?:type|name)|messaging[.]kafka[.]message[.]offset|aws[.]s3[.]bucket|file[.]size|elasticsearch[.]method|mcp[.](?:protocol[.]version|session[.]id|request[.]id|method[.]name)|fastmcp[.](?:server[.]name|component[.]type|provider[.]type|span[.]seam|delegate[.]original_name)|acs[.](?:capability|source[.]type|memory_store[.]name|session[.](?:reason|id)|content[.]types|results[.]count|provenance[.]origin|evaluator|evaluator_version|model_id|confidence|cited_provenance_ids|failure[.](?:class|error_code|posture|reported_by)|subagent[.](?:parent_session_id|intent_derivation|session_id)|request_id|request_id_ref|agent[.]id|user[.]id|exit_status|trigger[.]type|decision|reason_codes|chain_hash|policy[.](?:ids|versions|rule_ids))|openinference[.](?:project[.]name|span[.]kind)|input[.]mime_type|output[.]mime_type|llm[.](?:model_name|provider|system|finish_reason|token_count[.].*|cost[.].*|.*_messages[.].*[.](?:message[.](?:role|tool_call_id)|tool_call[.](?:id|function[.]name))|prompt_template[.]version|request[.]type|is_streaming|usage[.]total_tokens)|tool_call[.](?:function[.]name|id)|embedding[.]model_name|reranker[.](?:model_name|top_k)|retrieval[.]documents[.].*[.]document[.]score|agent[.](?:name|id)|traceloop[.](?:workflow[.]name|entity[.](?:path|version|name)|association[.]properties[.](?:langgraph_node|langgraph_step|lc_tool_call_id)|span[.]kind)|ai[.](?:model[.](?:id|provider)|response[.](?:id|model|timestamp|finishReason|msToFirstChunk|msToFinish)|settings[.]maxRetries|telemetry[.]functionId|usage[.].*okens|operationId|toolCall[.](?:name|id))|langfuse[.](?:environment|release|version|internal[.]is_app_root|observation[.](?:level|model[.]name|usage_details|cost_details|type))|langsmith[.](?:trace[.](?:session_name|name)|span[.]kind)|mlflow[.](?:traceRequestId|spanFunctionName|spanLogLevel|spanType)|logfire[.](?:span_type|level_num|tags|pending_parent_id|msg_template)|monocle_apptrace[.]version|entity[.](?:.*[.]type|count|1[.]name)|gcp[.]vertex[.]agent[.](?:event_id|invocation_id|session_id)|agent_name|model_name|agent_trace_id|model|slug|attempt|status_code|auth_mode|cost_usd|duration_ms|ttft_ms|prompt[.]id|prompt_length|request_id|error_type|decision_type|decision_source|input_tokens|output_tokens|cache_read_tokens|cache_creation_tokens|input_token_count|output_token_count|cached_token_count|reasoning_token_count|tool_result_size_bytes|tenant|tenant_id|environment|event[.]name|tool_name|tool_use_id|call_id|decision|source|success|session[.]id|conversation[.]id|error[.]type|pydantic_ai[.]tool[.](?:deferral[.]name|failure_stage)|span[.]type|tool[.](?:name|id)|evidence[.].*|otel_evidence[.].*|service[.]name)$")'
          - 'delete_matching_keys(resource.attributes, "(?s)^(?:gen_ai[.].*|mcp[.].*|fastmcp[.].*|acs[.].*|openinference[.].*|llm[.].*|input[.].*|output[.].*|tool[.].*|tool_call[.].*|retrieval[.].*|reranker[.].*|embedding[.].*|prompt[.].*|traceloop[.].*|db[.](?:query[.](?:result[.].*|embeddings.*)|search[.].*)|langfuse[.].*|langsmith[.].*|mlflow[.].*|logfire[.].*|monocle_apptrace[.].*|braintrust[.].*|lmnr[.].*|openlit[.].*|agentops[.].*|weave[.].*|ai[.].*|gcp[.]vertex[.]agent[.].*|pydantic_ai[.].*|all_messages_events|final_result|tool_arguments|tool_response|model_request_parameters|langchain[.].*|langgraph[.].*|llama_index[.].*|crewai[.].*|autogen[.].*|haystack[.].*|agno[.].*|smolagents[.].*|mastra[.].*|genkit:.*|spring[.]ai[.].*|litellm[.].*|openai[.].*|anthropic[.].*|claude_code[.].*|codex[.].*|gemini_cli[.].*)$")'
          - 'merge_maps(resource.attributes, resource.cache["kept"], "upsert")'
          - 'set(resource.attributes["otel_evidence.stripped"], "content") where Len(resource.attributes) < resource.cache["count"]'
      - &scope
        context: scope
        statements:
          - 'set(scope.cache["count"], Len(scope.attributes))'
          - 'set(scope.cache["kept"], scope.attributes)'
          - 'keep_matching_keys(scope.cache["kept"], "(?s)^(?:gen_ai[.](?:system|provider[.]name|output[.]type|agent[.](?:id|name|version|call[.]id)|tool[.](?:type|call[.](?:decision[.]outcome|id)|name)|data_source[.]id|prompt[.](?:name|.*[.]role)|token[.]type|embeddings[.]dimension[.]count|workflow[.](?:name|nodes|edges)|request[.](?:model|max_tokens|temperature|top_p|top_k|seed|stream|frequency_penalty|presence_penalty|choice[.]count|encoding_formats)|response[.](?:id|model|finish_reasons|time_to_first_chunk)|usage[.](?:.*tokens|cost)|aggregated_usage[.].*tokens|client[.]operation[.]duration|execute_tool[.]duration|evaluation[.](?:name|score[.](?:value|label))|task[.](?:id|name|parent[.]id|status)|completion[.].*[.](?:role|finish_reason)|conversation[.]id|operation[.]name)|openai[.](?:api[.]type|request[.]service_tier|response[.](?:service_tier|system_fingerprint))|exception[.](?:type|escaped)|graphql[.]operation[.](?:type|name)|messaging[.]kafka[.]message[.]offset|aws[.]s3[.]bucket|file[.]size|elasticsearch[.]method|mcp[.](?:protocol[.]version|session[.]id|request[.]id|method[.]name)|fastmcp[.](?:server[.]name|component[.]type|provider[.]type|span[.]seam|delegate[.]original_name)|acs[.](?:capability|source[.]type|memory_store[.]name|session[.](?:reason|id)|content[.]types|results[.]count|provenance[.]origin|evaluator|evaluator_version|model_id|confidence|cited_provenance_ids|failure[.](?:class|error_code|posture|reported_by)|subagent[.](?:parent_session_id|intent_derivation|session_id)|request_id|request_id_ref|agent[.]id|user[.]id|exit_status|trigger[.]type|decision|reason_codes|chain_hash|policy[.](?:ids|versions|rule_ids))|openinference[.](?:project[.]name|span[.]kind)|input[.]mime_type|output[.]mime_type|llm[.](?:model_name|provider|system|finish_reason|token_count[.].*|cost[.].*|.*_messages[.].*[.](?:message[.](?:role|tool_call_id)|tool_call[.](?:id|function[.]name))|prompt_template[.]version|request[.]type|is_streaming|usage[.]total_tokens)|tool_call[.](?:function[.]name|id)|embedding[.]model_name|reranker[.](?:model_name|top_k)|retrieval[.]documents[.].*[.]document[.]score|agent[.](?:name|id)|traceloop[.](?:workflow[.]name|entity[.](?:path|version|name)|association[.]properties[.](?:langgraph_node|langgraph_step|lc_tool_call_id)|span[.]kind)|ai[.](?:model[.](?:id|provider)|response[.](?:id|model|timestamp|finishReason|msToFirstChunk|msToFinish)|settings[.]maxRetries|telemetry[.]functionId|usage[.].*okens|operationId|toolCall[.](?:name|id))|langfuse[.](?:environment|release|version|internal[.]is_app_root|observation[.](?:level|model[.]name|usage_details|cost_details|type))|langsmith[.](?:trace[.](?:session_name|name)|span[.]kind)|mlflow[.](?:traceRequestId|spanFunctionName|spanLogLevel|spanType)|logfire[.](?:span_type|level_num|tags|pending_parent_id|msg_template)|monocle_apptrace[.]version|entity[.](?:.*[.]type|count|1[.]name)|gcp[.]vertex[.]agent[.](?:event_id|invocation_id|session_id)|agent_name|model_name|agent_trace_id|model|slug|attempt|status_code|auth_mode|cost_usd|duration_ms|ttft_ms|prompt[.]id|prompt_length|request_id|error_type|decision_type|decision_source|input_tokens|output_tokens|cache_read_tokens|cache_creation_tokens|input_token_count|output_token_count|cached_token_count|reasoning_token_count|tool_result_size_bytes|tenant|tenant_id|environment|event[.]name|tool_name|tool_use_id|call_id|decision|source|success|session[.]id|conversation[.]id|error[.]type|pydantic_ai[.]tool[.](?:deferral[.]name|failure_stage)|span[.]type|tool[.](?:name|id)|evidence[.].*|otel_evidence[.].*|service[.]name)$")'
          - 'delete_matching_keys(scope.attributes, "(?s)^(?:gen_ai[.].*|mcp[.].*|fastmcp[.].*|acs[.].*|openinference[.].*|llm[.].*|input[.].*|output[.].*|tool[.].*|tool_call[.].*|retrieval[.].*|reranker[.].*|embedding[.].*|prompt[.].*|traceloop[.].*|db[.](?:query[.](?:result[.].*|embeddings.*)|search[.].*)|langfuse[.].*|langsmith[.].*|mlflow[.].*|logfire[.].*|monocle_apptrace[.].*|braintrust[.].*|lmnr[.].*|openlit[.].*|agentops[.].*|weave[.].*|ai[.].*|gcp[.]vertex[.]agent[.].*|pydantic_ai[.].*|all_messages_events|final_result|tool_arguments|tool_response|model_request_parameters|langchain[.].*|langgraph[.].*|llama_index[.].*|crewai[.].*|autogen[.].*|haystack[.].*|agno[.].*|smolagents[.].*|mastra[.].*|genkit:.*|spring[.]ai[.].*|litellm[.].*|openai[.].*|anthropic[.].*|claude_code[.].*|codex[.].*|gemini_cli[.].*)$")'
          - 'merge_maps(scope.attributes, scope.cache["kept"], "upsert")'
          - 'set(scope.attributes["otel_evidence.stripped"], "content") where Len(scope.attributes) < scope.cache["count"]'
      - context: span
        conditions:
          - 'IsMatch(Concat([span.name, Concat(Keys(span.attributes), "\n")], "\n"), "(?m)^(?:gen_ai[.].*|mcp[.].*|fastmcp[.].*|acs[.].*|openinference[.].*|llm[.].*|input[.].*|output[.].*|tool[.].*|tool_call[.].*|retrieval[.].*|reranker[.].*|embedding[.].*|prompt[.].*|traceloop[.].*|db[.](?:query[.](?:result[.].*|embeddings.*)|search[.].*)|langfuse[.].*|langsmith[.].*|mlflow[.].*|logfire[.].*|monocle_apptrace[.].*|braintrust[.].*|lmnr[.].*|openlit[.].*|agentops[.].*|weave[.].*|ai[.].*|gcp[.]vertex[.]agent[.].*|pydantic_ai[.].*|all_messages_events|final_result|tool_arguments|tool_response|model_request_parameters|langchain[.].*|langgraph[.].*|llama_index[.].*|crewai[.].*|autogen[.].*|haystack[.].*|agno[.].*|smolagents[.].*|mastra[.].*|genkit:.*|spring[.]ai[.].*|litellm[.].*|openai[.].*|anthropic[.].*|claude_code[.].*|codex[.].*|gemini_cli[.].*|evidence[.]action[.]id)$")'
          - 'IsMatch(scope.name, "^(?:com[.]anthropic[.].*|codex.*|openinference.*|pydantic-ai.*|pydantic_ai.*|gcp[.]vertex[.]agent.*|google_adk.*|google_genai.*|langfuse.*|langsmith.*|langchain.*|langgraph.*|llama_index.*|crewai.*|autogen.*|mlflow.*|monocle.*|traceloop.*|openai.*|anthropic.*|litellm.*|LiteLLM.*|fastmcp.*|mcp|mcp[.].*|ai|logfire[.](?:openai.*|anthropic.*)|opentelemetry[.](?:instrumentation[.](?:openai.*|anthropic.*|langchain.*|mcp.*|genai.*)|util[.]genai.*))$")'
          - 'span.attributes["gen_ai.operation.name"] == "execute_tool"'
          - 'span.attributes["mcp.method.name"] == "tools/call"'
          - 'span.attributes["openinference.span.kind"] == "TOOL" or span.attributes["openinference.span.kind"] == "tool"'
          - 'span.attributes["ai.operationId"] == "ai.toolCall"'
          - 'span.attributes["traceloop.span.kind"] == "tool"'
          - 'span.attributes["langfuse.observation.type"] == "tool"'
          - 'span.attributes["langsmith.span.kind"] == "tool"'
          - 'span.attributes["mlflow.spanType"] == "\"TOOL\"" or span.attributes["mlflow.spanType"] == "TOOL"'
          - 'span.attributes["logfire.msg_template"] == "Function: {name}"'
          - 'span.attributes["span.type"] == "agentic.tool.invocation"'
          - 'span.attributes["span.type"] == "tool" or span.attributes["span.type"] == "claude_code.tool"'
        statements:
          - 'set(span.attributes["otel_evidence.is_ai"], true)'
      - context: spanevent
        conditions:
          - 'IsMatch(Concat([spanevent.name, Concat(Keys(spanevent.attributes), "\n")], "\n"), "(?m)^(?:gen_ai[.].*|mcp[.].*|fastmcp[.].*|acs[.].*|openinference[.].*|llm[.].*|input[.].*|output[.].*|tool[.].*|tool_call[.].*|retrieval[.].*|reranker[.].*|embedding[.].*|prompt[.].*|traceloop[.].*|db[.](?:query[.](?:result[.].*|embeddings.*)|search[.].*)|langfuse[.].*|langsmith[.].*|mlflow[.].*|logfire[.].*|monocle_apptrace[.].*|braintrust[.].*|lmnr[.].*|openlit[.].*|agentops[.].*|weave[.].*|ai[.].*|gcp[.]vertex[.]agent[.].*|pydantic_ai[.].*|all_messages_events|final_result|tool_arguments|tool_response|model_request_parameters|langchain[.].*|langgraph[.].*|llama_index[.].*|crewai[.].*|autogen[.].*|haystack[.].*|agno[.].*|smolagents[.].*|mastra[.].*|genkit:.*|spring[.]ai[.].*|litellm[.].*|openai[.].*|anthropic[.].*|claude_code[.].*|codex[.].*|gemini_cli[.].*|evidence[.]action[.]id)$")'
        statements:
          - 'set(span.attributes["otel_evidence.is_ai"], true)'
      - context: span
        conditions:
          - 'span.attributes["otel_evidence.is_ai"] == true'
        statements:
          - 'set(span.cache["result"], true) where (span.attributes["gen_ai.operation.name"] == "execute_tool") and span.attributes["gen_ai.tool.call.result"] != nil and span.attributes["gen_ai.tool.call.result"] != "" and span.attributes["gen_ai.tool.call.result"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["gen_ai.operation.name"] == "execute_tool") and span.attributes["tool_response"] != nil and span.attributes["tool_response"] != "" and span.attributes["tool_response"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["mcp.method.name"] == "tools/call") and span.attributes["gen_ai.tool.call.result"] != nil and span.attributes["gen_ai.tool.call.result"] != "" and span.attributes["gen_ai.tool.call.result"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["openinference.span.kind"] == "TOOL" or span.attributes["openinference.span.kind"] == "tool") and span.attributes["gen_ai.tool.call.result"] != nil and span.attributes["gen_ai.tool.call.result"] != "" and span.attributes["gen_ai.tool.call.result"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["openinference.span.kind"] == "TOOL" or span.attributes["openinference.span.kind"] == "tool") and span.attributes["output.value"] != nil and span.attributes["output.value"] != "" and span.attributes["output.value"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["ai.operationId"] == "ai.toolCall") and span.attributes["gen_ai.tool.call.result"] != nil and span.attributes["gen_ai.tool.call.result"] != "" and span.attributes["gen_ai.tool.call.result"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["ai.operationId"] == "ai.toolCall") and span.attributes["ai.toolCall.result"] != nil and span.attributes["ai.toolCall.result"] != "" and span.attributes["ai.toolCall.result"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["traceloop.span.kind"] == "tool") and span.attributes["gen_ai.tool.call.result"] != nil and span.attributes["gen_ai.tool.call.result"] != "" and span.attributes["gen_ai.tool.call.result"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["traceloop.span.kind"] == "tool") and span.attributes["traceloop.entity.output"] != nil and span.attributes["traceloop.entity.output"] != "" and span.attributes["traceloop.entity.output"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["langfuse.observation.type"] == "tool") and span.attributes["gen_ai.tool.call.result"] != nil and span.attributes["gen_ai.tool.call.result"] != "" and span.attributes["gen_ai.tool.call.result"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["langfuse.observation.type"] == "tool") and span.attributes["langfuse.observation.output"] != nil and span.attributes["langfuse.observation.output"] != "" and span.attributes["langfuse.observation.output"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["langsmith.span.kind"] == "tool") and span.attributes["gen_ai.tool.call.result"] != nil and span.attributes["gen_ai.tool.call.result"] != "" and span.attributes["gen_ai.tool.call.result"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["langsmith.span.kind"] == "tool") and span.attributes["gen_ai.completion"] != nil and span.attributes["gen_ai.completion"] != "" and span.attributes["gen_ai.completion"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["mlflow.spanType"] == "\"TOOL\"" or span.attributes["mlflow.spanType"] == "TOOL") and span.attributes["gen_ai.tool.call.result"] != nil and span.attributes["gen_ai.tool.call.result"] != "" and span.attributes["gen_ai.tool.call.result"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["mlflow.spanType"] == "\"TOOL\"" or span.attributes["mlflow.spanType"] == "TOOL") and span.attributes["mlflow.spanOutputs"] != nil and span.attributes["mlflow.spanOutputs"] != "" and span.attributes["mlflow.spanOutputs"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["logfire.msg_template"] == "Function: {name}") and span.attributes["gen_ai.tool.call.result"] != nil and span.attributes["gen_ai.tool.call.result"] != "" and span.attributes["gen_ai.tool.call.result"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["logfire.msg_template"] == "Function: {name}") and span.attributes["output"] != nil and span.attributes["output"] != "" and span.attributes["output"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["span.type"] == "agentic.tool.invocation") and span.attributes["gen_ai.tool.call.result"] != nil and span.attributes["gen_ai.tool.call.result"] != "" and span.attributes["gen_ai.tool.call.result"] != "null"'
          - 'set(span.cache["result"], true) where (span.attributes["span.type"] == "tool" or span.attributes["span.type"] == "claude_code.tool") and span.attributes["gen_ai.tool.call.result"] != nil and span.attributes["gen_ai.tool.call.result"] != "" and span.attributes["gen_ai.tool.call.result"] != "null"'
          - 'set(span.attributes["evidence.span.outcome"], "result") where span.cache["result"] == true and (span.attributes["evidence.span.outcome"] == nil or span.attributes["evidence.span.outcome"] == "") and (span.attributes["error.type"] == nil or span.attributes["error.type"] == "") and (span.attributes["pydantic_ai.tool.deferral.name"] == nil or span.attributes["pydantic_ai.tool.deferral.name"] == "") and (span.attributes["pydantic_ai.tool.failure_stage"] == nil or span.attributes["pydantic_ai.tool.failure_stage"] == "")'
      - context: spanevent
        conditions:
          - 'span.attributes["otel_evidence.is_ai"] == true'
        statements:
          - 'set(spanevent.cache["count"], Len(spanevent.attributes))'
          - 'set(spanevent.cache["kept"], spanevent.attributes)'
          - 'keep_matching_keys(spanevent.cache["kept"], "(?s)^(?:gen_ai[.](?:system|provider[.]name|output[.]type|agent[.](?:id|name|version|call[.]id)|tool[.](?:type|call[.](?:decision[.]outcome|id)|name)|data_source[.]id|prompt[.](?:name|.*[.]role)|token[.]type|embeddings[.]dimension[.]count|workflow[.](?:name|nodes|edges)|request[.](?:model|max_tokens|temperature|top_p|top_k|seed|stream|frequency_penalty|presence_penalty|choice[.]count|encoding_formats)|response[.](?:id|model|finish_reasons|time_to_first_chunk)|usage[.](?:.*tokens|cost)|aggregated_usage[.].*tokens|client[.]operation[.]duration|execute_tool[.]duration|evaluation[.](?:name|score[.](?:value|label))|task[.](?:id|name|parent[.]id|status)|completion[.].*[.](?:role|finish_reason)|conversation[.]id|operation[.]name)|openai[.](?:api[.]type|request[.]service_tier|response[.](?:service_tier|system_fingerprint))|exception[.](?:type|escaped)|graphql[.]operation[.](?:type|name)|messaging[.]kafka[.]message[.]offset|aws[.]s3[.]bucket|file[.]size|elasticsearch[.]method|mcp[.](?:protocol[.]version|session[.]id|request[.]id|method[.]name)|fastmcp[.](?:server[.]name|component[.]type|provider[.]type|span[.]seam|delegate[.]original_name)|acs[.](?:capability|source[.]type|memory_store[.]name|session[.](?:reason|id)|content[.]types|results[.]count|provenance[.]origin|evaluator|evaluator_version|model_id|confidence|cited_provenance_ids|failure[.](?:class|error_code|posture|reported_by)|subagent[.](?:parent_session_id|intent_derivation|session_id)|request_id|request_id_ref|agent[.]id|user[.]id|exit_status|trigger[.]type|decision|reason_codes|chain_hash|policy[.](?:ids|versions|rule_ids))|openinference[.](?:project[.]name|span[.]kind)|input[.]mime_type|output[.]mime_type|llm[.](?:model_name|provider|system|finish_reason|token_count[.].*|cost[.].*|.*_messages[.].*[.](?:message[.](?:role|tool_call_id)|tool_call[.](?:id|function[.]name))|prompt_template[.]version|request[.]type|is_streaming|usage[.]total_tokens)|tool_call[.](?:function[.]name|id)|embedding[.]model_name|reranker[.](?:model_name|top_k)|retrieval[.]documents[.].*[.]document[.]score|agent[.](?:name|id)|traceloop[.](?:workflow[.]name|entity[.](?:path|version|name)|association[.]properties[.](?:langgraph_node|langgraph_step|lc_tool_call_id)|span[.]kind)|ai[.](?:model[.](?:id|provider)|response[.](?:id|model|timestamp|finishReason|msToFirstChunk|msToFinish)|settings[.]maxRetries|telemetry[.]functionId|usage[.].*okens|operationId|toolCall[.](?:name|id))|langfuse[.](?:environment|release|version|internal[.]is_app_root|observation[.](?:level|model[.]name|usage_details|cost_details|type))|langsmith[.](?:trace[.](?:session_name|name)|span[.]kind)|mlflow[.](?:traceRequestId|spanFunctionName|spanLogLevel|spanType)|logfire[.](?:span_type|level_num|tags|pending_parent_id|msg_template)|monocle_apptrace[.]version|entity[.](?:.*[.]type|count|1[.]name)|gcp[.]vertex[.]agent[.](?:event_id|invocation_id|session_id)|agent_name|model_name|agent_trace_id|model|slug|attempt|status_code|auth_mode|cost_usd|duration_ms|ttft_ms|prompt[.]id|prompt_length|request_id|error_type|decision_type|decision_source|input_tokens|output_tokens|cache_read_tokens|cache_creation_tokens|input_token_count|output_token_count|cached_token_count|reasoning_token_count|tool_result_size_bytes|tenant|tenant_id|environment|event[.]name|tool_name|tool_use_id|call_id|decision|source|success|session[.]id|conversation[.]id|error[.]type|pydantic_ai[.]tool[.](?:deferral[.]name|failure_stage)|span[.]type|tool[.](?:name|id)|evidence[.].*|otel_evidence[.].*|service[.]name)$")'
          - 'delete_matching_keys(spanevent.attributes, "(?s)^(?:[^.]*|(?:gen_ai[.].*|mcp[.].*|fastmcp[.].*|acs[.].*|openinference[.].*|llm[.].*|input[.].*|output[.].*|tool[.].*|tool_call[.].*|retrieval[.].*|reranker[.].*|embedding[.].*|prompt[.].*|traceloop[.].*|db[.](?:query[.](?:result[.].*|embeddings.*|text|parameter[.].*)|search[.].*|statement|operation[.]parameter[.].*|statement[.].*|elasticsearch[.]path_parts[.].*)|langfuse[.].*|langsmith[.].*|mlflow[.].*|logfire[.].*|monocle_apptrace[.].*|braintrust[.].*|lmnr[.].*|openlit[.].*|agentops[.].*|weave[.].*|ai[.].*|gcp[.]vertex[.]agent[.].*|pydantic_ai[.].*|all_messages_events|final_result|tool_arguments|tool_response|model_request_parameters|langchain[.].*|langgraph[.].*|llama_index[.].*|crewai[.].*|autogen[.].*|haystack[.].*|agno[.].*|smolagents[.].*|mastra[.].*|genkit:.*|spring[.]ai[.].*|litellm[.].*|openai[.].*|anthropic[.].*|claude_code[.].*|codex[.].*|gemini_cli[.].*|exception[.].*|error[.].*|message[.].*|messages[.].*|tool_calls[.].*|content[.].*|document[.].*|entity[.].*|metadata[.].*|arguments[.].*|agent[.].*|task[.].*|data[.].*|event[.]body|log[.]record[.]original|code[.]arguments.*|url[.](?:full|path|query|fragment|original)|http[.](?:url|target|.*[.](?:body|body[.](?:content|text)))|elasticsearch[.].*|graphql[.].*|messaging[.](?:message[.]body|kafka[.]message.*)|aws[.]s3[.].*|file[.].*|process[.](?:command_args|command_line)))$")'
          - 'merge_maps(spanevent.attributes, spanevent.cache["kept"], "upsert")'
          - 'set(span.attributes["otel_evidence.stripped"], "content") where Len(spanevent.attributes) < spanevent.cache["count"]'
          - 'set(spanevent.name, "stripped") where not IsMatch(spanevent.name, "^[A-Za-z0-9_.-]{0,128}$")'
      - context: span
        conditions:
          - 'span.attributes["otel_evidence.is_ai"] == true'
        statements:
          - 'set(span.cache["tool"]["name"], span.attributes["name"]) where (span.attributes["logfire.msg_template"] == "Function: {name}") and span.attributes["name"] != nil'
          - 'set(span.cache["count"], Len(span.attributes))'
          - 'set(span.cache["kept"], span.attributes)'
          - 'keep_matching_keys(span.cache["kept"], "(?s)^(?:gen_ai[.](?:system|provider[.]name|output[.]type|agent[.](?:id|name|version|call[.]id)|tool[.](?:type|call[.](?:decision[.]outcome|id)|name)|data_source[.]id|prompt[.](?:name|.*[.]role)|token[.]type|embeddings[.]dimension[.]count|workflow[.](?:name|nodes|edges)|request[.](?:model|max_tokens|temperature|top_p|top_k|seed|stream|frequency_penalty|presence_penalty|choice[.]count|encoding_formats)|response[.](?:id|model|finish_reasons|time_to_first_chunk)|usage[.](?:.*tokens|cost)|aggregated_usage[.].*tokens|client[.]operation[.]duration|execute_tool[.]duration|evaluation[.](?:name|score[.](?:value|label))|task[.](?:id|name|parent[.]id|status)|completion[.].*[.](?:role|finish_reason)|conversation[.]id|operation[.]name)|openai[.](?:api[.]type|request[.]service_tier|response[.](?:service_tier|system_fingerprint))|exception[.](?:type|escaped)|graphql[.]operation[.](?:type|name)|messaging[.]kafka[.]message[.]offset|aws[.]s3[.]bucket|file[.]size|elasticsearch[.]method|mcp[.](?:protocol[.]version|session[.]id|request[.]id|method[.]name)|fastmcp[.](?:server[.]name|component[.]type|provider[.]type|span[.]seam|delegate[.]original_name)|acs[.](?:capability|source[.]type|memory_store[.]name|session[.](?:reason|id)|content[.]types|results[.]count|provenance[.]origin|evaluator|evaluator_version|model_id|confidence|cited_provenance_ids|failure[.](?:class|error_code|posture|reported_by)|subagent[.](?:parent_session_id|intent_derivation|session_id)|request_id|request_id_ref|agent[.]id|user[.]id|exit_status|trigger[.]type|decision|reason_codes|chain_hash|policy[.](?:ids|versions|rule_ids))|openinference[.](?:project[.]name|span[.]kind)|input[.]mime_type|output[.]mime_type|llm[.](?:model_name|provider|system|finish_reason|token_count[.].*|cost[.].*|.*_messages[.].*[.](?:message[.](?:role|tool_call_id)|tool_call[.](?:id|function[.]name))|prompt_template[.]version|request[.]type|is_streaming|usage[.]total_tokens)|tool_call[.](?:function[.]name|id)|embedding[.]model_name|reranker[.](?:model_name|top_k)|retrieval[.]documents[.].*[.]document[.]score|agent[.](?:name|id)|traceloop[.](?:workflow[.]name|entity[.](?:path|version|name)|association[.]properties[.](?:langgraph_node|langgraph_step|lc_tool_call_id)|span[.]kind)|ai[.](?:model[.](?:id|provider)|response[.](?:id|model|timestamp|finishReason|msToFirstChunk|msToFinish)|settings[.]maxRetries|telemetry[.]functionId|usage[.].*okens|operationId|toolCall[.](?:name|id))|langfuse[.](?:environment|release|version|internal[.]is_app_root|observation[.](?:level|model[.]name|usage_details|cost_details|type))|langsmith[.](?:trace[.](?:session_name|name)|span[.]kind)|mlflow[.](?:traceRequestId|spanFunctionName|spanLogLevel|spanType)|logfire[.](?:span_type|level_num|tags|pending_parent_id|msg_template)|monocle_apptrace[.]version|entity[.](?:.*[.]type|count|1[.]name)|gcp[.]vertex[.]agent[.](?:event_id|invocation_id|session_id)|agent_name|model_name|agent_trace_id|model|slug|attempt|status_code|auth_mode|cost_usd|duration_ms|ttft_ms|prompt[.]id|prompt_length|request_id|error_type|decision_type|decision_source|input_tokens|output_tokens|cache_read_tokens|cache_creation_tokens|input_token_count|output_token_count|cached_token_count|reasoning_token_count|tool_result_size_bytes|tenant|tenant_id|environment|event[.]name|tool_name|tool_use_id|call_id|decision|source|success|session[.]id|conversation[.]id|error[.]type|pydantic_ai[.]tool[.](?:deferral[.]name|failure_stage)|span[.]type|tool[.](?:name|id)|evidence[.].*|otel_evidence[.].*|service[.]name)$")'
          - 'delete_matching_keys(span.attributes, "(?s)^(?:[^.]*|(?:gen_ai[.].*|mcp[.].*|fastmcp[.].*|acs[.].*|openinference[.].*|llm[.].*|input[.].*|output[.].*|tool[.].*|tool_call[.].*|retrieval[.].*|reranker[.].*|embedding[.].*|prompt[.].*|traceloop[.].*|db[.](?:query[.](?:result[.].*|embeddings.*|text|parameter[.].*)|search[.].*|statement|operation[.]parameter[.].*|statement[.].*|elasticsearch[.]path_parts[.].*)|langfuse[.].*|langsmith[.].*|mlflow[.].*|logfire[.].*|monocle_apptrace[.].*|braintrust[.].*|lmnr[.].*|openlit[.].*|agentops[.].*|weave[.].*|ai[.].*|gcp[.]vertex[.]agent[.].*|pydantic_ai[.].*|all_messages_events|final_result|tool_arguments|tool_response|model_request_parameters|langchain[.].*|langgraph[.].*|llama_index[.].*|crewai[.].*|autogen[.].*|haystack[.].*|agno[.].*|smolagents[.].*|mastra[.].*|genkit:.*|spring[.]ai[.].*|litellm[.].*|openai[.].*|anthropic[.].*|claude_code[.].*|codex[.].*|gemini_cli[.].*|exception[.].*|error[.].*|message[.].*|messages[.].*|tool_calls[.].*|content[.].*|document[.].*|entity[.].*|metadata[.].*|arguments[.].*|agent[.].*|task[.].*|data[.].*|event[.]body|log[.]record[.]original|code[.]arguments.*|url[.](?:full|path|query|fragment|original)|http[.](?:url|target|.*[.](?:body|body[.](?:content|text)))|elasticsearch[.].*|graphql[.].*|messaging[.](?:message[.]body|kafka[.]message.*)|aws[.]s3[.].*|file[.].*|process[.](?:command_args|command_line)))$")'
          - 'merge_maps(span.attributes, span.cache["kept"], "upsert")'
          - 'set(span.attributes["otel_evidence.stripped"], "content") where Len(span.attributes) < span.cache["count"]'
          - 'merge_maps(span.attributes, span.cache["tool"], "upsert") where span.cache["tool"] != nil'
          - 'set(span.attributes["otel_evidence.stripped"], "content") where span.status.message != "" and span.attributes["evidence.verdict.result"] == nil'
          - 'set(span.status.message, "") where span.attributes["evidence.verdict.result"] == nil'
          - 'replace_pattern(span.name, "[^ ]*://[^ ]*", "stripped")'
      - context: span
        conditions:
          - 'span.attributes["otel_evidence.is_ai"] == true'
        statements:
          - 'set(span.links, nil) where span.attributes["evidence.stage"] == nil and span.attributes["evidence.verdict.result"] == nil'
          - 'delete_key(span.attributes, "otel_evidence.is_ai")'
    log_statements:
      - *resource
      - *scope
      - context: log
        conditions:
          - 'IsMatch(Concat([log.event_name, Concat(Keys(log.attributes), "\n")], "\n"), "(?m)^(?:gen_ai[.].*|mcp[.].*|fastmcp[.].*|acs[.].*|openinference[.].*|llm[.].*|input[.].*|output[.].*|tool[.].*|tool_call[.].*|retrieval[.].*|reranker[.].*|embedding[.].*|prompt[.].*|traceloop[.].*|db[.](?:query[.](?:result[.].*|embeddings.*)|search[.].*)|langfuse[.].*|langsmith[.].*|mlflow[.].*|logfire[.].*|monocle_apptrace[.].*|braintrust[.].*|lmnr[.].*|openlit[.].*|agentops[.].*|weave[.].*|ai[.].*|gcp[.]vertex[.]agent[.].*|pydantic_ai[.].*|all_messages_events|final_result|tool_arguments|tool_response|model_request_parameters|langchain[.].*|langgraph[.].*|llama_index[.].*|crewai[.].*|autogen[.].*|haystack[.].*|agno[.].*|smolagents[.].*|mastra[.].*|genkit:.*|spring[.]ai[.].*|litellm[.].*|openai[.].*|anthropic[.].*|claude_code[.].*|codex[.].*|gemini_cli[.].*|evidence[.]action[.]id)$")'
          - 'IsMatch(log.attributes["event.name"], "(?s)^(?:gen_ai[.].*|mcp[.].*|fastmcp[.].*|acs[.].*|openinference[.].*|llm[.].*|input[.].*|output[.].*|tool[.].*|tool_call[.].*|retrieval[.].*|reranker[.].*|embedding[.].*|prompt[.].*|traceloop[.].*|db[.](?:query[.](?:result[.].*|embeddings.*)|search[.].*)|langfuse[.].*|langsmith[.].*|mlflow[.].*|logfire[.].*|monocle_apptrace[.].*|braintrust[.].*|lmnr[.].*|openlit[.].*|agentops[.].*|weave[.].*|ai[.].*|gcp[.]vertex[.]agent[.].*|pydantic_ai[.].*|all_messages_events|final_result|tool_arguments|tool_response|model_request_parameters|langchain[.].*|langgraph[.].*|llama_index[.].*|crewai[.].*|autogen[.].*|haystack[.].*|agno[.].*|smolagents[.].*|mastra[.].*|genkit:.*|spring[.]ai[.].*|litellm[.].*|openai[.].*|anthropic[.].*|claude_code[.].*|codex[.].*|gemini_cli[.].*)$")'
          - '(IsString(log.body) and IsMatch(log.body, "^[A-Za-z0-9_.-]{0,128}$") and IsMatch(log.body, "(?s)^(?:gen_ai[.].*|mcp[.].*|fastmcp[.].*|acs[.].*|openinference[.].*|llm[.].*|input[.].*|output[.].*|tool[.].*|tool_call[.].*|retrieval[.].*|reranker[.].*|embedding[.].*|prompt[.].*|traceloop[.].*|db[.](?:query[.](?:result[.].*|embeddings.*)|search[.].*)|langfuse[.].*|langsmith[.].*|mlflow[.].*|logfire[.].*|monocle_apptrace[.].*|braintrust[.].*|lmnr[.].*|openlit[.].*|agentops[.].*|weave[.].*|ai[.].*|gcp[.]vertex[.]agent[.].*|pydantic_ai[.].*|all_messages_events|final_result|tool_arguments|tool_response|model_request_parameters|langchain[.].*|langgraph[.].*|llama_index[.].*|crewai[.].*|autogen[.].*|haystack[.].*|agno[.].*|smolagents[.].*|mastra[.].*|genkit:.*|spring[.]ai[.].*|litellm[.].*|openai[.].*|anthropic[.].*|claude_code[.].*|codex[.].*|gemini_cli[.].*)$"))'
          - 'IsMatch(scope.name, "^(?:com[.]anthropic[.].*|codex.*|openinference.*|pydantic-ai.*|pydantic_ai.*|gcp[.]vertex[.]agent.*|google_adk.*|google_genai.*|langfuse.*|langsmith.*|langchain.*|langgraph.*|llama_index.*|crewai.*|autogen.*|mlflow.*|monocle.*|traceloop.*|openai.*|anthropic.*|litellm.*|LiteLLM.*|fastmcp.*|mcp|mcp[.].*|ai|logfire[.](?:openai.*|anthropic.*)|opentelemetry[.](?:instrumentation[.](?:openai.*|anthropic.*|langchain.*|mcp.*|genai.*)|util[.]genai.*))$")'
        statements:
          - 'set(log.cache["count"], Len(log.attributes))'
          - 'set(log.cache["kept"], log.attributes)'
          - 'keep_matching_keys(log.cache["kept"], "(?s)^(?:gen_ai[.](?:system|provider[.]name|output[.]type|agent[.](?:id|name|version|call[.]id)|tool[.](?:type|call[.](?:decision[.]outcome|id)|name)|data_source[.]id|prompt[.](?:name|.*[.]role)|token[.]type|embeddings[.]dimension[.]count|workflow[.](?:name|nodes|edges)|request[.](?:model|max_tokens|temperature|top_p|top_k|seed|stream|frequency_penalty|presence_penalty|choice[.]count|encoding_formats)|response[.](?:id|model|finish_reasons|time_to_first_chunk)|usage[.](?:.*tokens|cost)|aggregated_usage[.].*tokens|client[.]operation[.]duration|execute_tool[.]duration|evaluation[.](?:name|score[.](?:value|label))|task[.](?:id|name|parent[.]id|status)|completion[.].*[.](?:role|finish_reason)|conversation[.]id|operation[.]name)|openai[.](?:api[.]type|request[.]service_tier|response[.](?:service_tier|system_fingerprint))|exception[.](?:type|escaped)|graphql[.]operation[.](?:type|name)|messaging[.]kafka[.]message[.]offset|aws[.]s3[.]bucket|file[.]size|elasticsearch[.]method|mcp[.](?:protocol[.]version|session[.]id|request[.]id|method[.]name)|fastmcp[.](?:server[.]name|component[.]type|provider[.]type|span[.]seam|delegate[.]original_name)|acs[.](?:capability|source[.]type|memory_store[.]name|session[.](?:reason|id)|content[.]types|results[.]count|provenance[.]origin|evaluator|evaluator_version|model_id|confidence|cited_provenance_ids|failure[.](?:class|error_code|posture|reported_by)|subagent[.](?:parent_session_id|intent_derivation|session_id)|request_id|request_id_ref|agent[.]id|user[.]id|exit_status|trigger[.]type|decision|reason_codes|chain_hash|policy[.](?:ids|versions|rule_ids))|openinference[.](?:project[.]name|span[.]kind)|input[.]mime_type|output[.]mime_type|llm[.](?:model_name|provider|system|finish_reason|token_count[.].*|cost[.].*|.*_messages[.].*[.](?:message[.](?:role|tool_call_id)|tool_call[.](?:id|function[.]name))|prompt_template[.]version|request[.]type|is_streaming|usage[.]total_tokens)|tool_call[.](?:function[.]name|id)|embedding[.]model_name|reranker[.](?:model_name|top_k)|retrieval[.]documents[.].*[.]document[.]score|agent[.](?:name|id)|traceloop[.](?:workflow[.]name|entity[.](?:path|version|name)|association[.]properties[.](?:langgraph_node|langgraph_step|lc_tool_call_id)|span[.]kind)|ai[.](?:model[.](?:id|provider)|response[.](?:id|model|timestamp|finishReason|msToFirstChunk|msToFinish)|settings[.]maxRetries|telemetry[.]functionId|usage[.].*okens|operationId|toolCall[.](?:name|id))|langfuse[.](?:environment|release|version|internal[.]is_app_root|observation[.](?:level|model[.]name|usage_details|cost_details|type))|langsmith[.](?:trace[.](?:session_name|name)|span[.]kind)|mlflow[.](?:traceRequestId|spanFunctionName|spanLogLevel|spanType)|logfire[.](?:span_type|level_num|tags|pending_parent_id|msg_template)|monocle_apptrace[.]version|entity[.](?:.*[.]type|count|1[.]name)|gcp[.]vertex[.]agent[.](?:event_id|invocation_id|session_id)|agent_name|model_name|agent_trace_id|model|slug|attempt|status_code|auth_mode|cost_usd|duration_ms|ttft_ms|prompt[.]id|prompt_length|request_id|error_type|decision_type|decision_source|input_tokens|output_tokens|cache_read_tokens|cache_creation_tokens|input_token_count|output_token_count|cached_token_count|reasoning_token_count|tool_result_size_bytes|tenant|tenant_id|environment|event[.]name|tool_name|tool_use_id|call_id|decision|source|success|session[.]id|conversation[.]id|error[.]type|pydantic_ai[.]tool[.](?:deferral[.]name|failure_stage)|span[.]type|tool[.](?:name|id)|evidence[.].*|otel_evidence[.].*|service[.]name)$")'
          - 'delete_matching_keys(log.attributes, "(?s)^(?:[^.]*|(?:gen_ai[.].*|mcp[.].*|fastmcp[.].*|acs[.].*|openinference[.].*|llm[.].*|input[.].*|output[.].*|tool[.].*|tool_call[.].*|retrieval[.].*|reranker[.].*|embedding[.].*|prompt[.].*|traceloop[.].*|db[.](?:query[.](?:result[.].*|embeddings.*|text|parameter[.].*)|search[.].*|statement|operation[.]parameter[.].*|statement[.].*|elasticsearch[.]path_parts[.].*)|langfuse[.].*|langsmith[.].*|mlflow[.].*|logfire[.].*|monocle_apptrace[.].*|braintrust[.].*|lmnr[.].*|openlit[.].*|agentops[.].*|weave[.].*|ai[.].*|gcp[.]vertex[.]agent[.].*|pydantic_ai[.].*|all_messages_events|final_result|tool_arguments|tool_response|model_request_parameters|langchain[.].*|langgraph[.].*|llama_index[.].*|crewai[.].*|autogen[.].*|haystack[.].*|agno[.].*|smolagents[.].*|mastra[.].*|genkit:.*|spring[.]ai[.].*|litellm[.].*|openai[.].*|anthropic[.].*|claude_code[.].*|codex[.].*|gemini_cli[.].*|exception[.].*|error[.].*|message[.].*|messages[.].*|tool_calls[.].*|content[.].*|document[.].*|entity[.].*|metadata[.].*|arguments[.].*|agent[.].*|task[.].*|data[.].*|event[.]body|log[.]record[.]original|code[.]arguments.*|url[.](?:full|path|query|fragment|original)|http[.](?:url|target|.*[.](?:body|body[.](?:content|text)))|elasticsearch[.].*|graphql[.].*|messaging[.](?:message[.]body|kafka[.]message.*)|aws[.]s3[.].*|file[.].*|process[.](?:command_args|command_line)))$")'
          - 'merge_maps(log.attributes, log.cache["kept"], "upsert")'
          - 'set(log.attributes["otel_evidence.stripped"], "content") where Len(log.attributes) < log.cache["count"]'
          - 'set(log.cache["goes"], true) where log.body != nil and not (IsString(log.body) and IsMatch(log.body, "^[A-Za-z0-9_.-]{0,128}$") and IsMatch(log.body, "(?s)^(?:gen_ai[.].*|mcp[.].*|fastmcp[.].*|acs[.].*|openinference[.].*|llm[.].*|input[.].*|output[.].*|tool[.].*|tool_call[.].*|retrieval[.].*|reranker[.].*|embedding[.].*|prompt[.].*|traceloop[.].*|db[.](?:query[.](?:result[.].*|embeddings.*)|search[.].*)|langfuse[.].*|langsmith[.].*|mlflow[.].*|logfire[.].*|monocle_apptrace[.].*|braintrust[.].*|lmnr[.].*|openlit[.].*|agentops[.].*|weave[.].*|ai[.].*|gcp[.]vertex[.]agent[.].*|pydantic_ai[.].*|all_messages_events|final_result|tool_arguments|tool_response|model_request_parameters|langchain[.].*|langgraph[.].*|llama_index[.].*|crewai[.].*|autogen[.].*|haystack[.].*|agno[.].*|smolagents[.].*|mastra[.].*|genkit:.*|spring[.]ai[.].*|litellm[.].*|openai[.].*|anthropic[.].*|claude_code[.].*|codex[.].*|gemini_cli[.].*)$")) and log.attributes["evidence.verdict.result"] == nil'
          - 'set(log.body, "") where log.cache["goes"] == true'
          - 'set(log.attributes["otel_evidence.stripped"], "content") where log.cache["goes"] == true'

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
      processors: [memory_limiter, transform/content, transform/fit]
      exporters: [otlp_http/jaeger]
    # A sampler belongs in the pipeline above, never in this one.
    traces/serve:
      receivers: [otlp]
      processors: [memory_limiter, filter/drop_ordinary, transform/content]
      exporters: [otlp_http/serve]
    # `serve` keeps only coding agents' decisions and results.
    logs/serve:
      receivers: [otlp]
      processors: [memory_limiter, transform/content]
      exporters: [otlp_http/serve]
    metrics:
      receivers: [otlp]
      exporters: [prometheus]
    # Each verdict is a log record too. Put your log backend in place of `nop`.
    logs:
      receivers: [otlp]
      processors: [memory_limiter, transform/content]
      exporters: [nop]
