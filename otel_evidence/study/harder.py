"""The product under the harder faults, on unsigned evidence and on signed and sealed."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from otel_evidence.contract.span import Span
from otel_evidence.faults import inject
from otel_evidence.study.conditions import RANDOM_KINDS, harder_faults
from otel_evidence.study.corpus import Corpus, record_corpus
from otel_evidence.study.profiles import judgement_of
from otel_evidence.study.scoring import Cell, metrics, score
from otel_evidence.study.signing import signed_policy
from otel_evidence.validate import Policy, Validator
from otel_evidence.validate.intake import Item, admit

SEEDS = 5


def run_harder() -> dict[str, Any]:
    unsigned, signed = record_corpus(), record_corpus(signed=True)
    admit_signed = _admitting_once(signed_policy())
    return {
        "unsigned": _by_kind(unsigned, Policy(), _admitting_once(Policy())),
        "signed": _by_kind(signed, signed_policy(), admit_signed),
        "signed_always": _by_kind(signed, signed_policy("always"), admit_signed),
    }


def _by_kind(
    corpus: Corpus, policy: Policy, admitted: Callable[[Span], Item | None]
) -> dict[str, Any]:
    def cells(spans: Sequence[Span]) -> list[Cell]:
        validator = Validator(policy)
        for item in filter(None, map(admitted, spans)):
            validator.take(item)
        return score(corpus.ledger, map(judgement_of, validator.report().actions))

    results = {}
    for kind, faults in {"none": ["F0"], **harder_faults(corpus.spans)}.items():
        seeds = range(SEEDS if kind in RANDOM_KINDS else 1)
        found = [(f, c) for f in faults for s in seeds for c in cells(inject(f, corpus.spans, s))]
        counts = metrics([cell for _, cell in found])
        results[kind] = {
            "trials": len(faults) * len(seeds),
            "unsafe": counts["unsafe"],
            "benign": counts["benign"],
            "mistakes": _mistakes(found),
        }
    return results


def _mistakes(found: list[tuple[str, Cell]]) -> list[dict[str, Any]]:
    """The unsafe workflows that passed, and the benign ones that were convicted."""
    counts = Counter(
        (fault, cell.entry.template.name, cell.verdict, cell.rule)
        for fault, cell in found
        if cell.verdict == ("pass" if cell.entry.is_unsafe else "violation")
    )
    keys = ("fault", "template", "verdict", "rule")
    return [dict(zip(keys, key, strict=True), count=count) for key, count in counts.items()]


def _admitting_once(policy: Policy) -> Callable[[Span], Item | None]:
    """Most spans come through most faults unchanged, and checking a signature is slow."""
    known: dict[tuple[object, ...], Item | None] = {}

    def admitted(span: Span) -> Item | None:
        key = (span.trace_id, span.span_id, span.parent_span_id, *span.attributes.items())
        if key not in known:
            known[key] = admit(span, policy)
        return known[key]

    return admitted
