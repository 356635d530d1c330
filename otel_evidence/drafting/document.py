"""Puts the drafts of all parts together as one file."""

from collections.abc import Iterable, Iterator, Sequence

from opentelemetry.sdk.trace import ReadableSpan

from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.drafting import policy, routes, tools, trust
from otel_evidence.drafting.sample import Sample
from otel_evidence.drafting.toml_text import comment
from otel_evidence.drafting.witnesses import DraftedWitness
from otel_evidence.report.text import counted


def draft(spans: Iterable[ReadableSpan]) -> str:
    """Returns the text of a settings file, as `otel-evidence init` would draft it.

    Args:
        spans: What a `Recorder` with `sample=True` exported.
    """
    sample = Sample(map(from_sdk_span, spans))
    return written(sample, list(routes.witnesses(sample)))


def written(sample: Sample, witnesses: Sequence[DraftedWitness]) -> str:
    return "".join(f"{line}\n" for line in _lines(sample, witnesses))


def _lines(sample: Sample, witnesses: Sequence[DraftedWitness]) -> Iterator[str]:
    yield from comment(
        f"Drafted by `otel-evidence init` from {counted(len(sample.report.actions), 'action')}. "
        "The agent, its witnesses and the validators all read this file. It relaxes no violation, "
        "and says nothing of a tool that the sample lacked. Each guess is marked: check it."
    )
    yield from policy.settings()
    yield from policy.unbound_agents(sample)
    controlling, covered = {}, set()
    for name, tool in sorted(sample.tools.items()):
        effects = [effect for witness in witnesses for effect in witness.effects.get(name, ())]
        declaration = tools.declare(tool, effects)
        controlling[name] = declaration.controlling
        if any(name in witness.declares for witness in witnesses):
            covered.add(name)
        elif tool.declared is None:
            yield from tools.lines(name, declaration)
        if effects or (tool.declared is None and not declaration.writes):
            covered.add(name)
    yield from trust.lines(sample, controlling)
    for witness in witnesses:
        yield from witness.lines
    yield from policy.levels(
        sample, covered, any(each.effects or each.declares for each in witnesses)
    )
