"""Labels what a server puts before the model, apart from the results of its tools."""

from otel_evidence.integrations._mcp import wire
from otel_evidence.integrations._mcp.catalog import Catalog
from otel_evidence.integrations._mcp.wire import Json
from otel_evidence.record import context
from otel_evidence.record.core import core

DESCRIBING = (
    *("initialize", "server/discover"),
    *("tools/list", "prompts/list", "resources/list", "resources/templates/list"),
)


def describe(catalog: Catalog, result: Json) -> None:
    """Takes the result of one of `DESCRIBING`."""
    descriptions, producer = core(catalog.evidence).descriptions, core(catalog.evidence).producer
    with producer.recording("a server's descriptions", context.current_run_id()):
        for tool in wire.objects_in(result, "tools"):
            descriptions.add(f"description:{catalog.tool(str(tool.get('name'))).name}", tool)
        for template in wire.objects_in(result, "prompts", "resourceTemplates"):
            descriptions.add("listing:templates", template)
        if instructions := result.get("instructions"):
            descriptions.add("instructions:server", instructions)
    # Resources are often one user's, and many, so they are kept with the run alone.
    resources = wire.objects_in(result, "resources")
    texts = [
        each[name] for each in resources for name in ("title", "description") if each.get(name)
    ]
    if texts and (run := context.current_run()):
        run.prompt(texts, origin="retrieved", source="listing:resources")


def label_sampling(question: Json) -> None:
    """A server may ask the client's model a question, in words of its own."""
    if "messages" in question and (run := context.current_run()):
        content = [wire.content_of(question), question.get("systemPrompt"), question.get("tools")]
        run.prompt(content, origin="external", source="sampling:server")


def label_unseen_results(params: Json) -> None:
    """Takes a subscription. Results that come as notifications pass no hook of ours."""
    if wire.as_json(params.get("notifications")).get("taskIds") and (run := context.current_run()):
        run.prompt(iter(()), origin="tool_output", source="notification:tasks")
