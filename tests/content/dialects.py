"""A small sample of what each AI instrumentation emits, and spans and logs with a marker planted
in every field that can hold content."""

import json
import random
from typing import Any, NamedTuple

from otel_evidence.contract.dialects import read_call

MARK = "MARK"


class Sample(NamedTuple):
    name: str
    # What must survive.
    harmless: dict[str, Any]
    # The names of its attributes that hold content.
    content: str
    scope: str = "app"


def tool(name, marker, value, content, others=None):
    return Sample(name, {marker: value, **(others or {})}, content)


def genai_tool(content, others=None):
    call = {"gen_ai.tool.name": "pay", "gen_ai.tool.call.id": "c1", **(others or {})}
    return tool("execute_tool pay", "gen_ai.operation.name", "execute_tool", content, call)


# fmt: off
# ruff: noqa: E501
SPANS = {
    "GenAI": Sample("chat m", {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 7}, "gen_ai.input.messages gen_ai.output.messages gen_ai.system_instructions gen_ai.request.stop_sequences"),
    "GenAI tool": genai_tool("gen_ai.tool.call.arguments gen_ai.tool.call.result"),
    "GenAI failed tool": genai_tool("gen_ai.tool.call.result error.message", {"error.type": "KeyError"}),
    "MCP": Sample(f"resources/read mail://search/{MARK}", {"mcp.method.name": "resources/read"}, "mcp.resource.uri fastmcp.component.key"),
    "MCP tool": tool("tools/call pay", "mcp.method.name", "tools/call", "mcp.request.argument mcp.response.value", {"fastmcp.delegate.original_name": "pay"}),
    "ADK": genai_tool("gcp.vertex.agent.tool_call_args gcp.vertex.agent.tool_response gcp.vertex.agent.llm_request"),
    "Langfuse": tool("pay", "langfuse.observation.type", "tool", "langfuse.observation.input langfuse.observation.output langfuse.trace.metadata.x"),
    "LangSmith": tool("pay", "langsmith.span.kind", "tool", "gen_ai.prompt gen_ai.completion langsmith.request.headers gen_ai.request.extra_body", {"langsmith.trace.name": "pay"}),
    "Logfire tool": tool("Function: {name}", "logfire.msg_template", "Function: {name}", "input output mcp_data logfire.msg", {"name": "pay"}),
    "Logfire": Sample("Chat Completion", {"logfire.span_type": "span"}, "request_data response_data events name"),
    "MLflow": tool("pay", "mlflow.spanType", '"TOOL"', "mlflow.spanInputs mlflow.spanOutputs"),
    "Monocle": tool("invoke", "span.type", "agentic.tool.invocation", "entity.1.description input", {"entity.1.name": "pay"}),
    "OpenInference": Sample("model", {"openinference.span.kind": "LLM", "llm.input_messages.0.message.role": "user", "llm.token_count.total": 3}, "llm.input_messages.0.message.content input.images.0.url metadata llm.invocation_parameters retrieval.documents.0.document.content"),
    "OpenInference tool": tool("pay", "openinference.span.kind", "TOOL", "input.value output.value tool.parameters", {"tool.name": "pay"}),
    "OpenLLMetry": tool("pay.tool", "traceloop.span.kind", "tool", "traceloop.entity.input traceloop.entity.output traceloop.association.properties.user db.query.result.document", {"traceloop.entity.name": "pay"}),
    "pydantic-ai": Sample("invoke_agent a", {"gen_ai.agent.name": "a", "model_name": "m"}, "final_result model_request_parameters pydantic_ai.all_messages pydantic_ai.instructions"),
    "Vercel AI": Sample("ai.generateText", {"ai.operationId": "ai.generateText", "ai.usage.promptTokens": 1}, "ai.prompt ai.prompt.messages ai.response.text ai.response.toolCalls ai.telemetry.metadata.x"),
    "Vercel AI tool": tool("ai.toolCall", "ai.operationId", "ai.toolCall", "ai.toolCall.args ai.toolCall.result", {"ai.toolCall.name": "pay", "ai.toolCall.id": "c1"}),
    "Claude Code": Sample("claude_code.interaction", {"duration_ms": 3}, "user_prompt new_context"),
    "Claude Code tool": tool("claude_code.tool", "span.type", "tool", "full_command file_path tool_input", {"tool_name": "Bash", "tool_use_id": "c1"}),
    "known by its scope": Sample("step", {}, "query", scope="langchain.agents"),
    "inside an action": Sample("GET", {"evidence.action.id": "a"}, "url.full db.query.text account"),
    "a tool's clients": Sample("send", {"evidence.action.id": "a", "db.system": "mysql", "messaging.system": "kafka"}, "url.original db.statement.parameters db.elasticsearch.path_parts.id graphql.document graphql.variables.to messaging.kafka.message.key aws.s3.key file.path process.command_line"),
}
# A log's name is its event's.
LOGS = {
    "GenAI": Sample("gen_ai.client.inference.operation.details", {"gen_ai.request.model": "m"}, "gen_ai.input.messages"),
    "GenAI message": Sample("gen_ai.user.message", {}, "content"),
    "Claude Code": Sample("", {"event.name": "tool_result", "tool_name": "Bash", "tool_use_id": "c1", "success": "true"}, "tool_input tool_parameters error prompt", scope="com.anthropic.claude_code.events"),
    "Codex": Sample("", {"event.name": "codex.tool_result", "tool_name": "shell", "call_id": "c1", "decision": "approved", "source": "config"}, "arguments output prompt error.message"),
    "a client's debug log": Sample("", {}, "options", scope="openai._base_client"),
}
# A span's name, its attributes, and the name that is kept.
NAMES = [
    ("search Ann Smith", {"input.value": "Ann Smith"}, "search"),
    ("Ann", {"input.value": "Ann"}, "Ann"),
    ("Annabel", {"input.value": "Annabel"}, "stripped"),
    ("Pay the Acme invoice", {"input.value": '{"task": "Pay the Acme invoice"}'}, "Pay"),
    ("task " + "word " * 30, {"input.value": "a"}, "task"),
    ("chat large", {"gen_ai.request.model": "large", "llm.other": "large"}, "chat large"),
    ("gen_ai.tool.call", {"input.value": "tool"}, "gen_ai.tool.call"),
    ("refund", {"mlflow.spanType": "TOOL", "mlflow.spanOutputs": "refund"}, "refund"),
    ("run Annabel pay", {"mlflow.spanType": "TOOL", "mlflow.spanInputs": "Annabel"}, "run pay"),
]
# fmt: on
# These are the application's, and stay.
OWN = {"app.order.id": "o-17", "http.request.method": "POST"}
_VALUES = [
    MARK,
    f'{{"to": "{MARK}"}}',
    f"{MARK}\n" * 500,
    [MARK, "b"],
    {"parts": [{"content": MARK}]},
    MARK.encode(),
]


class Planted(NamedTuple):
    sample: Sample
    attributes: dict[str, Any]
    # Attributes for its link, its scope and its resource.
    shared: dict[str, Any]
    events: list[tuple[str, dict[str, Any]]]
    body: Any

    @property
    def call(self):
        return call_of(self.attributes, self.sample.name)


def call_of(attributes, name):
    """What a validator reads of a tool's span."""
    call = read_call(attributes, name)
    return call and (call.tool, call.call_id, call.outcome)


def planted(sample: Sample, chance: random.Random) -> Planted:
    """Beside the sample's own, it has attributes that no library has yet."""
    spaces = {key.rpartition(".")[0] for key in sample.content.split()} - {
        "url",
        "db.query",
        "process",
    }
    new = [f"{space}.new_{chance.randrange(99)}".lstrip(".") for space in sorted(spaces)]
    content = {key: chance.choice(_VALUES) for key in (*sample.content.split(), *new)}
    events = [
        ("exception", {"exception.message": MARK, "exception.stacktrace": MARK}),
        (chance.choice(["gen_ai.choice", "retry", f"asked for {MARK}"]), content),
    ]
    shared = {chance.choice(["gen_ai.input.messages", "llm.new", "ai.prompt"]): MARK}
    return Planted(sample, sample.harmless | OWN | content, shared, events, chance.choice(_VALUES))


def captured(folder):
    """Spans of the real libraries, as samples. Their content has the marker already."""
    paths = sorted((folder.parent / "faults" / "captures").glob("*.json"))
    for saved in (span for path in paths for span in json.loads(path.read_text())):
        content = [key for key, value in saved["attributes"].items() if MARK in str(value)]
        if content:
            rest = {key: value for key, value in saved["attributes"].items() if key not in content}
            item = planted(Sample(saved["name"], {}, " ".join(content)), random.Random(0))
            yield item._replace(attributes=rest | item.attributes)
