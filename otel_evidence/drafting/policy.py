"""Drafts the policy.

It relaxes only the `missing_` rule of a stage that leaves no trace at all in the sample, and only
for the sample's tools. Where a stage shows up anywhere, its absence is evidence lost or withheld.
"""

from collections import defaultdict
from collections.abc import Iterator, Set

from otel_evidence.drafting.sample import Sample
from otel_evidence.drafting.toml_text import comment, review, setting
from otel_evidence.validate import Policy

_MEANWHILE = {
    "prompt": "No prompt is recorded, so an injected instruction passes.",
    "decision": "No decision is recorded, so A CALL PASSES THOUGH NOBODY APPROVED IT.",
    "tool": "No call is recorded, so nothing shows that it ran as approved.",
    "effect": "No witness sees its writes, so a write elsewhere or twice passes.",
}
_UNWITNESSED = (
    "Other tools' writes were seen, but never this one's. That is also how a tool looks that "
    "reports success and does nothing. Uncomment this if you know that no witness covers it yet."
)
_UNBOUND = (
    "These agents log that a call was allowed, and not with which arguments. So an allowed call "
    "passes whatever it did. `otel-evidence proxy` binds the calls to an MCP server."
)
_SETTINGS = {
    "clock_skew_seconds": "How far two hosts' clocks may differ.",
    "privileged_capabilities": "What makes a receipt privileged, besides a write.",
    "require_verified": "Bindings that must have been compared for an action to pass.",
    "trusted_sources": "Patterns over source.id, for sources that may instruct the agent.",
    "shared_memory_owners": "Patterns over memory.owner, for memory that any principal may use.",
}


def unbound_agents(sample: Sample) -> Iterator[str]:
    """Names the agents of the sample whose own log was all the evidence of an allowed call."""
    agents = {
        event.component
        for action in sample.report.actions
        if all(event.logged for event in action.events)
        for event in action.events
        if event.component and event.decision_outcome == "allow"
    }
    if agents:
        yield from ("", *review(_UNBOUND), setting("unbound_agents", sorted(agents)))


def settings() -> Iterator[str]:
    for key, meaning in _SETTINGS.items():
        yield from ("", f"# {meaning}", f"# {setting(key, getattr(Policy, key))}")


def levels(sample: Sample, covered: Set[str], has_witnesses: bool) -> Iterator[str]:
    """`covered` has the tools that the draft declares to read, or gives a witness."""
    missing: dict[str, set[str]] = defaultdict(set)
    witnessed = set(covered)
    for action in sample.report.actions:
        if any(event.logged for event in action.events):
            continue  # This agent logs its decisions, so one that is absent is no stage to excuse.
        # A pattern cannot quote a star, so such a name would relax other tools too.
        if (name := action.operation) and "*" not in name and name.isprintable():
            missing[name].update(finding.rule for finding in action.findings)
            if any(event.stage == "effect" for event in action.events):
                witnessed.add(name)
    seen = sample.instrumented | ({"effect"} if has_witnesses else set())
    for name, rules in sorted(missing.items()):
        stages = [stage for stage in _MEANWHILE if f"missing_{stage}" in rules]
        stages = [stage for stage in stages if stage != "effect" or name not in witnessed]
        if relaxed := [stage for stage in stages if stage not in seen]:
            why = " ".join(_MEANWHILE[stage] for stage in relaxed)
            yield from ("", *review(f"{why} Remove this once that is mended."))
            yield from _entry(name, relaxed)
        elif "effect" in stages:
            yield from ("", *comment(_UNWITNESSED))
            yield from (f"# {line}" for line in _entry(name, ["effect"]))
    yield from ("", "[levels]", '# A rule can be a "violation", a "quarantine" or a "note".')


def _entry(name: str, stages: list[str]) -> list[str]:
    relaxed = {f"missing_{stage}": "note" for stage in stages}
    lines = ["[[operations]]", setting("match", name), setting("levels", relaxed)]
    if "effect" in stages:
        lines.append(f"{setting('until_witnessed', True)}  # Not for a live validator.")
    return lines
