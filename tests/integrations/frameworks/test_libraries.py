"""What a user is told when a framework is absent, or is of the wrong version."""

import importlib
import re
import sys
import tomllib
from importlib import metadata

import agents
import fastmcp
import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_evidence import MissingDependencyError, Recorder
from otel_evidence.integrations._libraries import require
from tests.services.tools import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
NEEDS = [
    (extra, requirement)
    for extra in ("pydantic-ai", "langgraph", "openai-agents")
    for requirement in EXTRAS[extra]
]


def import_with(monkeypatch, extra, distribution, version):
    real = metadata.version

    def installed(name):
        if name == distribution and version is None:
            raise metadata.PackageNotFoundError(name)
        return version if name == distribution else real(name)

    module = f"otel_evidence.integrations.{extra.replace('-', '_')}"
    monkeypatch.setattr(metadata, "version", installed)
    monkeypatch.delitem(sys.modules, module, raising=False)
    importlib.import_module(module)


@pytest.mark.parametrize(("extra", "requirement"), NEEDS)
def test_an_absent_library_names_the_extra(monkeypatch, extra, requirement):
    with pytest.raises(MissingDependencyError, match=re.escape(f'"otel-evidence[{extra}]"')):
        import_with(monkeypatch, extra, requirement.partition(">=")[0], None)


@pytest.mark.parametrize("version", ["0.1", "99.0.0"])
@pytest.mark.parametrize(("extra", "requirement"), NEEDS)
def test_another_version_names_the_extras_range(monkeypatch, extra, requirement, version):
    expected = f"{version} is not supported: this release needs {requirement};"
    with pytest.raises(ImportError, match=re.escape(expected)):
        import_with(monkeypatch, extra, requirement.partition(">=")[0], version)


@pytest.mark.parametrize("version", ["1.9", "1.10.0rc1", "1.100.2+local", "1.9.dev3"])
def test_versions_are_compared_as_numbers(monkeypatch, version):
    monkeypatch.setattr(metadata, "version", lambda name: version)
    assert require("library", extra="x", at_least="1.9", below="2")[0] == 1


def set_up(library):
    module = importlib.import_module(f"otel_evidence.integrations.{library}")
    evidence = Recorder("agent", exporter=InMemorySpanExporter(), key=b"k" * 32)
    match library:
        case "openai_agents":
            module.instrument_agent(agents.Agent(name="clerk"), evidence, policy_version="1")
        case "langgraph":
            module.GraphEvidence(evidence, policy_version="1")
        case "pydantic_ai":
            module.EvidenceCapability(evidence, policy_version="1")
        case "fastmcp":
            module.instrument_server(server := fastmcp.FastMCP("bank"), evidence)
            module.instrument_client(fastmcp.Client(server), evidence)


@pytest.mark.parametrize(
    ("library", "owner", "member"),
    [
        ("openai_agents", "agents.tool:_FailureHandlingFunctionToolInvoker", "_on_handled_error"),
        ("openai_agents", "agents:FunctionTool", "_agent_instance"),
        ("openai_agents", "agents:Handoff", "_agent_ref"),
        ("openai_agents", "agents.mcp:MCPServerStreamableHttp", "_call_tool_with_session"),
        ("pydantic_ai", "pydantic_ai:RunContext", "_answered_by"),
        ("langgraph", "langgraph.prebuilt:ToolNode", "_messages_key"),
        (
            "fastmcp",
            "fastmcp.server.providers.fastmcp_provider:FastMCPProviderTool",
            "_original_name",
        ),
        ("fastmcp", "mcp:ClientSession", "_elicitation_callback"),
    ],
)
def test_a_release_without_a_private_member_is_refused(monkeypatch, library, owner, member):
    set_up(library)
    monkeypatch.setattr(owner.replace(":", "."), type("OfALaterRelease", (), {}))
    with pytest.raises(MissingDependencyError, match=f"has no `{member}`"):
        set_up(library)
