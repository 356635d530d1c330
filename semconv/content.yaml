# What counts as content. `make generate` writes this table into the SDK, the Collector and the
# configurations for a stock Collector. `*` stands for any characters.
#
# Beside the attributes below, a span or a log record that is an AI's loses these:
# - Its status message, and an exception's message and stack trace. The exception's type stays. Once
#   such a span has failed, the other spans of its trace lose their errors too, since they repeat it.
# - A log's body, unless it is an event's name. An event's name, unless it is one word.
# - All of a span's name but its first word and its tool's name, if the name has a URI, has over 128
#   bytes, or quotes an attribute that was removed or the path in one.
#
# Weaver has no place for such a table, so it is the annotation of the attribute that a digest adds.
file_format: definition/2
attributes:
  - key: evidence.digested
    type: string
    brief: >-
      On the application's own span or log record: the id of the key under which its content was
      replaced with digests.
    stability: stable
    annotations:
      evidence:
        form: id
        personal: false
        rules: []
        content:
          # An attribute in one of these is content wherever it stands, unless it is listed below as
          # harmless or read. A span or a log record is an AI's if it has such an attribute, if it or
          # one of its events has such a name, or if it is a tool's span or lies inside an action.
          namespaces: [
            # OpenTelemetry, MCP and ACS
            gen_ai.*, mcp.*, fastmcp.*, acs.*,
            # OpenInference
            openinference.*, llm.*, input.*, output.*, tool.*, tool_call.*, retrieval.*, reranker.*,
            embedding.*, prompt.*,
            # Tracing libraries
            traceloop.*, db.query.result.*, db.query.embeddings*, db.search.*, langfuse.*, langsmith.*,
            mlflow.*, logfire.*, monocle_apptrace.*, braintrust.*, lmnr.*, openlit.*, agentops.*, weave.*,
            # Frameworks and models' clients
            ai.*, gcp.vertex.agent.*, pydantic_ai.*, all_messages_events, final_result, tool_arguments,
            tool_response, model_request_parameters, langchain.*, langgraph.*, llama_index.*, crewai.*,
            autogen.*, haystack.*, agno.*, smolagents.*, mastra.*, "genkit:*", spring.ai.*, litellm.*,
            openai.*, anthropic.*,
            # Coding agents
            claude_code.*, codex.*, gemini_cli.*,
          ]
          # All that these instrumentation scopes and loggers emit is an AI's too.
          scopes: [
            com.anthropic.*, codex*, openinference*, pydantic-ai*, pydantic_ai*, gcp.vertex.agent*,
            google_adk*, google_genai*, langfuse*, langsmith*, langchain*, langgraph*, llama_index*,
            crewai*, autogen*, mlflow*, monocle*, traceloop*, openai*, anthropic*, litellm*, LiteLLM*,
            fastmcp*, mcp, mcp.*, ai, logfire.openai*, logfire.anthropic*,
            opentelemetry.instrumentation.openai*, opentelemetry.instrumentation.anthropic*,
            opentelemetry.instrumentation.langchain*, opentelemetry.instrumentation.mcp*,
            opentelemetry.instrumentation.genai*, opentelemetry.util.genai*,
          ]
          # On an AI's span or record these are content too, as is any name that has no dot.
          beside_ai: [
            exception.*, error.*, message.*, messages.*, tool_calls.*, content.*, document.*, entity.*,
            metadata.*, arguments.*, agent.*, task.*, data.*, event.body, log.record.original,
            code.arguments*, db.statement, db.query.text, db.query.parameter.*, db.operation.parameter.*,
            url.full, url.path, url.query, url.fragment, http.url, http.target, "http.*.body",
            "http.*.body.content", "http.*.body.text", url.original, db.statement.*,
            db.elasticsearch.path_parts.*, elasticsearch.*, graphql.*, messaging.message.body,
            messaging.kafka.message*, aws.s3.*, file.*, process.command_args, process.command_line,
          ]
          harmless: [
            # OpenTelemetry
            gen_ai.system, gen_ai.provider.name, gen_ai.output.type,
            gen_ai.agent.id, gen_ai.agent.name, gen_ai.agent.version, gen_ai.agent.call.id,
            gen_ai.tool.type, gen_ai.data_source.id,
            gen_ai.prompt.name, gen_ai.token.type, gen_ai.embeddings.dimension.count,
            gen_ai.workflow.name, gen_ai.workflow.nodes, gen_ai.workflow.edges,
            gen_ai.request.model, gen_ai.request.max_tokens, gen_ai.request.temperature,
            gen_ai.request.top_p, gen_ai.request.top_k, gen_ai.request.seed, gen_ai.request.stream,
            gen_ai.request.frequency_penalty, gen_ai.request.presence_penalty,
            gen_ai.request.choice.count, gen_ai.request.encoding_formats,
            gen_ai.response.id, gen_ai.response.model, gen_ai.response.finish_reasons,
            gen_ai.response.time_to_first_chunk, "gen_ai.usage.*tokens", gen_ai.usage.cost,
            "gen_ai.aggregated_usage.*tokens", gen_ai.client.operation.duration,
            gen_ai.execute_tool.duration, gen_ai.evaluation.name, gen_ai.evaluation.score.value,
            gen_ai.evaluation.score.label, openai.api.type, openai.request.service_tier,
            openai.response.service_tier, openai.response.system_fingerprint,
            exception.type, exception.escaped, graphql.operation.type, graphql.operation.name,
            messaging.kafka.message.offset, aws.s3.bucket, file.size, elasticsearch.method,
            # MCP and ACS
            mcp.protocol.version, mcp.session.id, mcp.request.id, fastmcp.server.name,
            fastmcp.component.type, fastmcp.provider.type, fastmcp.span.seam, acs.capability,
            acs.source.type, acs.memory_store.name, acs.session.reason, acs.content.types,
            acs.results.count, acs.provenance.origin, acs.evaluator, acs.evaluator_version,
            acs.model_id, acs.confidence, acs.cited_provenance_ids, acs.failure.class,
            acs.failure.error_code, acs.subagent.parent_session_id, acs.subagent.intent_derivation,
            # OpenInference
            openinference.project.name, input.mime_type, output.mime_type, llm.model_name,
            llm.provider, llm.system, llm.finish_reason, llm.token_count.*, llm.cost.*,
            "llm.*_messages.*.message.role", "llm.*_messages.*.message.tool_call_id",
            "llm.*_messages.*.tool_call.id", "llm.*_messages.*.tool_call.function.name",
            llm.prompt_template.version, tool_call.function.name, embedding.model_name,
            reranker.model_name, reranker.top_k, "retrieval.documents.*.document.score", agent.name,
            agent.id,
            # OpenLLMetry
            traceloop.workflow.name, traceloop.entity.path, traceloop.entity.version,
            traceloop.association.properties.langgraph_node,
            traceloop.association.properties.langgraph_step, gen_ai.task.id, gen_ai.task.name,
            gen_ai.task.parent.id, gen_ai.task.status, "gen_ai.prompt.*.role",
            "gen_ai.completion.*.role", "gen_ai.completion.*.finish_reason", llm.request.type,
            llm.is_streaming, llm.usage.total_tokens,
            # Vercel AI SDK
            ai.model.id, ai.model.provider, ai.response.id, ai.response.model, ai.response.timestamp,
            ai.response.finishReason, ai.response.msToFirstChunk, ai.response.msToFinish,
            ai.settings.maxRetries, ai.telemetry.functionId, "ai.usage.*okens",
            # Langfuse, LangSmith, MLflow, Logfire and Monocle
            langfuse.environment, langfuse.release, langfuse.version, langfuse.internal.is_app_root,
            langfuse.observation.level, langfuse.observation.model.name,
            langfuse.observation.usage_details, langfuse.observation.cost_details,
            langsmith.trace.session_name, mlflow.traceRequestId, mlflow.spanFunctionName,
            mlflow.spanLogLevel, logfire.span_type, logfire.level_num, logfire.tags,
            logfire.pending_parent_id, monocle_apptrace.version, "entity.*.type", entity.count,
            # Google ADK and pydantic-ai
            gcp.vertex.agent.event_id, gcp.vertex.agent.invocation_id, gcp.vertex.agent.session_id,
            agent_name, model_name, agent_trace_id,
            # Claude Code and Codex
            model, slug, attempt, status_code, auth_mode, cost_usd, duration_ms, ttft_ms, prompt.id,
            prompt_length, request_id, error_type, decision_type, decision_source, input_tokens,
            output_tokens, cache_read_tokens, cache_creation_tokens, input_token_count,
            output_token_count, cached_token_count, reasoning_token_count, tool_result_size_bytes,
            # Pipelines route by these.
            tenant, tenant_id, environment,
          ]
          # What validators read of an AI's span or record, so that no setting removes it. The
          # attributes in tool_spans.yaml are added, but for arguments and results.
          read: [
            fastmcp.delegate.original_name,
            acs.session.id, acs.request_id, acs.request_id_ref, acs.agent.id, acs.user.id,
            acs.exit_status, acs.trigger.type, acs.subagent.session_id, acs.decision, acs.reason_codes,
            acs.chain_hash, acs.policy.ids, acs.policy.versions, acs.policy.rule_ids,
            acs.failure.posture, acs.failure.reported_by,
            event.name, tool_name, tool_use_id, call_id, decision, source, success,
            gen_ai.tool.call.decision.outcome, session.id, conversation.id, gen_ai.conversation.id,
          ]
          # No setting removes these from anything.
          ours: [evidence.*, otel_evidence.*, service.name]
          # `strip_personal` removes these from everything.
          personal: [
            user.*, enduser.*, client.address, http.client_ip, geo.*, device.id, process.owner,
            "process.*user.id", "process.*user.name",
          ]
