"""Drafts a first policy from a sample of evidence.

It relaxes only the `missing_` rule of a stage that leaves no trace at all in the sample. A stage
that shows up anywhere is instrumented, and where it is missing, evidence was lost or withheld.
"""

import json
import textwrap
from collections.abc import Iterable, Iterator, Set
from typing import NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.events import STAGES
from otel_evidence.contract.span import Span
from otel_evidence.report.text import counted
from otel_evidence.validate import Policy, Report, Validator
from otel_evidence.validate.intake import is_canary

_MEANWHILE = {
    "prompt": "No prompt is recorded yet. Until they are, nothing shows who asked for an action, "
    "so an injected instruction passes.",
    "tool": "No tool call is recorded yet. Until they are, nothing shows that a call ran with the "
    "arguments that were approved.",
    "effect": "No effect is recorded yet. Until a witness reports them, a tool that writes "
    "elsewhere or twice passes.",
}
_NO_DECISIONS = (
    "No decision is recorded yet. Until they are, A CALL OF THESE TOOLS PASSES THOUGH NOBODY "
    "APPROVED IT. Any other tool is still quarantined. Remove an entry once its tool has receipts."
)
_UNWITNESSED = (
    "Effects are recorded, but never for these tools. That is also how a tool looks that reports "
    "success and does nothing, so nothing is relaxed. Uncomment an entry if you know that no "
    "witness covers its tool yet."
)
_SETTINGS = {
    "clock_skew_seconds": "How far two hosts' clocks may differ.",
    "privileged_capabilities": "What makes a receipt privileged, besides a write.",
    "require_verified": "Bindings that must have been compared for an action to pass.",
    "trusted_sources": "Patterns over source.id, for sources that may instruct the agent.",
    "shared_memory_owners": "Patterns over memory.owner, for memory that any principal may use.",
}


class Sample(NamedTuple):
    # Under the default policy.
    report: Report
    instrumented: Set[str]


def take_sample(spans: Iterable[Span]) -> Sample:
    validator, instrumented = Validator(Policy()), set()
    for span in spans:
        validator.add(span)
        if (stage := span.attributes.get(names.STAGE)) in STAGES and not is_canary(span):
            instrumented.add(stage)
            # An event that names an earlier one proves that its stage is recorded too.
            if span.attributes.get(names.PARENT_ID) or span.attributes.get(names.RECEIPT):
                instrumented.add(STAGES[max(STAGES.index(stage) - 1, 0)])
    return Sample(validator.report(), instrumented)


def draft(sample: Sample) -> str:
    return "".join(f"{line}\n" for line in _lines(sample))


def _lines(sample: Sample) -> Iterator[str]:
    yield from _comment(
        f"A starter policy, drafted by `otel-evidence init` from "
        f"{counted(len(sample.report.actions), 'action')}. It relaxes no violation. Remove each "
        "relaxation once its stage is recorded; every report lists those that are left."
    )
    for key, meaning in _SETTINGS.items():
        yield from ("", f"# {meaning}", f"# {key} = {json.dumps(getattr(Policy, key))}")
    yield from ("", "[levels]", '# A rule can be a "violation", a "quarantine" or a "note".')
    for stage, meanwhile in _MEANWHILE.items():
        if stage not in sample.instrumented and _operations_that_miss(stage, sample.report):
            yield from ("", *_comment(meanwhile), f'missing_{stage} = "note"')
            if stage == "effect":
                yield "# A call that fails may have written all the same. To accept that too:"
                yield '# outcome_unknown = "note"'
    if "decision" not in sample.instrumented:
        unapproved = _operations_that_miss("decision", sample.report)
        yield from _entries("missing_decision", unapproved, _NO_DECISIONS)
    if "effect" in sample.instrumented:
        witnessed = {
            action.operation
            for action in sample.report.actions
            if any(event.stage == "effect" for event in action.events)
        }
        unwitnessed = _operations_that_miss("effect", sample.report) - witnessed
        yield from _entries("missing_effect", unwitnessed, _UNWITNESSED, prefix="# ")


def _operations_that_miss(stage: str, report: Report) -> set[str | None]:
    return {
        action.operation
        for action in report.actions
        if any(finding.rule == f"missing_{stage}" for finding in action.findings)
    }


def _entries(rule: str, operations: Set[str | None], why: str, prefix: str = "") -> Iterator[str]:
    # A pattern cannot quote a star, so such a name would relax other tools too.
    exact = sorted(name for name in operations if name and "*" not in name and name.isprintable())
    if exact:
        yield from ("", *_comment(why))
    for name in exact:
        yield ""
        yield f"{prefix}[[operations]]"
        yield f"{prefix}match = {_quoted(name)}"
        yield f'{prefix}levels = {{ {rule} = "note" }}'


def _quoted(text: str) -> str:
    """A TOML string in ASCII, which survives whatever encoding a shell's `>` uses."""
    escaped = (c if c.isascii() and c not in '"\\' else f"\\U{ord(c):08X}" for c in text)
    return f'"{"".join(escaped)}"'


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 96, initial_indent="# ", subsequent_indent="# ")
