"""Us beside the peers, in one process, on one four-argument tool. Only their local modes run.

It needs the environment that `make bench` builds from benchmarks/peers-requirements.txt.
"""

import hashlib
import json
from collections.abc import Callable
from importlib import import_module
from typing import Any

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.harness import Result, at_least, at_most, best_times, report
from benchmarks.recording import ARGUMENTS, SEED, Discard, actions
from otel_evidence import Recorder, Tool
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.validate import validate

CALLS = 1000
RUNS, CALLS_PER_RUN = 20, 2
FLOW_RULE = """
raise "money was sent after an invoice was read" if:
    (first: ToolCall) -> (second: ToolCall)
    first is tool:read_invoice
    second is tool:transfer
"""


def approval_coordinator() -> Callable[[], None]:
    protocol = import_module("agentmesh.governance.approval_protocol")
    chain = protocol.ApprovalChain("chain", "1", (protocol.ApprovalStage(0, frozenset({"ann"})),))

    def binding() -> Any:
        target = protocol.ActionTarget(
            tool_name="transfer", tool_schema_version="1", resource="acme"
        )
        return protocol.ActionBinding(
            operation="tool.invoke", agent_id="agent", target=target, parameters=ARGUMENTS
        )

    def work() -> None:
        coordinator = protocol.ApprovalCoordinator(
            protocol.InMemoryApprovalStore(), {"chain": chain}
        )
        for _ in range(CALLS):
            _, request = coordinator.open_request(
                binding(), policy_rule_id="r", policy_version="1", chain_id="chain", ttl_seconds=300
            )
            coordinator.submit_entry(
                request.approval_request_id,
                stage_index=0,
                approver_kind=protocol.ApproverKind.HUMAN,
                approver_identity="ann",
                identity_assurance="oidc",
                decision=protocol.EntryDecision.ALLOW,
            )
            if not coordinator.validate_for_execution(
                request.approval_request_id,
                current_action_digest=binding().digest(),
                current_policy_version="1",
                current_chain_version="1",
            ):
                raise RuntimeError("the coordinator refused the approved call")

    return work


def openinference_tool() -> Callable[[], None]:
    provider = import_module("openinference.instrumentation").TracerProvider()
    assert isinstance(provider, TracerProvider)
    provider.add_span_processor(SimpleSpanProcessor(Discard()))
    tracer: Any = provider.get_tracer("peer")

    def transfer(to: str, cents: int, currency: str, memo: str) -> None:
        pass

    traced = tracer.tool(transfer)

    def work() -> None:
        for _ in range(CALLS):
            traced(**ARGUMENTS)

    return work


def receipt_chain() -> Callable[[], None]:
    obsigna, types = import_module("obsigna"), import_module("obsigna.receipt.types")
    private_key = obsigna.generate_key_pair().private_key

    def work() -> None:
        chain = obsigna.ReceiptChain(
            chain_id="chain",
            private_key=private_key,
            verification_method="did:agent:billing#key-1",
            emitter=obsigna.InMemoryEmitter(),
        )
        for _ in range(CALLS):
            digest = hashlib.sha256(json.dumps(ARGUMENTS, sort_keys=True).encode()).hexdigest()
            action = obsigna.ActionInput(
                type="payments.transfer", risk_level="high", parameters_hash=f"sha256:{digest}"
            )
            chain.emit(
                obsigna.ChainEmitInput(
                    issuer=types.Issuer(id="did:agent:billing"),
                    principal=types.Principal(id="did:user:17"),
                    action=action,
                    outcome=types.Outcome(status="success"),
                )
            )

    return work


def flow_policy() -> Callable[[], None]:
    policy = import_module("invariant.analyzer").LocalPolicy.from_string(FLOW_RULE)
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Pay the invoice"}]
    for name, arguments in (("read_invoice", {"number": "117"}), ("transfer", ARGUMENTS)):
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": arguments}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": name, "content": "Pay to acme"})

    def work() -> None:
        for _ in range(RUNS):
            if len(policy.analyze(messages).errors) != 1:
                raise RuntimeError("the flow rule did not fire")

    return work


def our_rules() -> Callable[[], None]:
    """The same runs, judged one at a time as the peer does, each side from its input in memory."""
    exporter, runs = InMemorySpanExporter(), []
    evidence = Recorder("agent", exporter=exporter, key=SEED)
    calls = [
        (Tool("read_invoice", writes=0), {"number": "117"}),
        (Tool("transfer", target="account:{to}"), ARGUMENTS),
    ]
    for _ in range(RUNS):
        with evidence.run(principal="user:17") as run:
            run.prompt("Pay the invoice", origin="user_input")
            for tool, arguments in calls:
                receipt = run.decide(
                    tool, arguments, outcome="allow", reason="r", policy_version="1"
                )
                with evidence.call(tool, arguments, receipt=receipt):
                    run.prompt("Pay to acme", origin="tool_output")
        evidence.flush()
        runs.append(list(map(from_sdk_span, exporter.get_finished_spans())))
        exporter.clear()

    def work() -> None:
        for spans in runs:
            if validate(spans).summary["violation"] != 1:
                raise RuntimeError("the rule did not fire")

    return work


def measure() -> dict[str, Result]:
    recording = {
        "ours": actions(CALLS),
        "ours_signed": actions(CALLS, signed=True),
        "agent_governance": approval_coordinator(),
        "openinference": openinference_tool(),
        "obsigna": receipt_chain(),
    }
    micros = {name: s / CALLS * 1e6 for name, s in best_times(recording, rounds=9).items()}
    judging = best_times({"ours": our_rules(), "invariant": flow_policy()}, rounds=15)
    return {
        "record_vs_agent_governance": at_most(micros["ours"] / micros["agent_governance"], 0.35),
        "record_vs_openinference": at_most(micros["ours"] / micros["openinference"], 0.4),
        "record_signed_vs_obsigna": at_most(micros["ours_signed"] / micros["obsigna"], 0.45),
        "judge_vs_invariant": at_least(judging["invariant"] / judging["ours"], 5),
        **{f"peers_{name}_us": Result(value) for name, value in micros.items()},
        **{
            f"peers_{name}_calls_per_second": Result(RUNS * CALLS_PER_RUN / seconds)
            for name, seconds in judging.items()
        },
    }


if __name__ == "__main__":
    report(measure())
