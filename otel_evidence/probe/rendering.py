"""A diagnosis for people, and for programs."""

from collections.abc import Iterator, Sequence
from typing import Any

from otel_evidence.contract import names
from otel_evidence.probe.diagnosis import TOOL_SPAN, Diagnosis, Edit
from otel_evidence.report.terminal import Line
from otel_evidence.report.text import counted

_CONCLUSIONS = {
    "intact": Line("The pipeline keeps all that the rules need.", "pass"),
    "broken": Line("The pipeline breaks evidence.", "violation"),
    "unknown": Line("Reading may have missed some of what was stored.", "quarantine"),
}


def as_document(diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        "result": diagnosis.result,
        **diagnosis._asdict(),
        "losses": [loss._asdict() for loss in diagnosis.losses],
        "edits": [edit._asdict() for edit in diagnosis.edits],
        "content": diagnosis.content._asdict(),
        "blind": [blindness._asdict() for blindness in diagnosis.blind],
    }


def as_lines(diagnosis: Diagnosis) -> Iterator[Line]:
    stored = diagnosis.spans - sum(loss.lost for loss in diagnosis.losses)
    yield Line(
        f"Sent {diagnosis.canaries} canaries: {diagnosis.spans:,} spans in "
        f"{diagnosis.traces} traces. Found {counted(stored, 'span')} of them."
        if diagnosis.canaries
        else "Sent ordinary spans for this store, and canaries that it must not get."
    )
    for heading, rows in _sections(diagnosis).items():
        if rows:
            yield Line()
            yield Line(heading, "bold")
            width = max(len(name) for name, _ in rows)
            yield from (Line(f"  {name:<{width}}  {text}") for name, text in rows)
    yield Line()
    yield from (Line(f"Damage: {damage}") for damage in diagnosis.damage)
    if diagnosis.is_unreached and not diagnosis.misplaced:
        yield Line("Nothing came. Is this where the pipeline ends, and is --wait long enough?")
    if diagnosis.is_mark_broken:
        yield Line(f"Without {names.CANARY}, validators will take these canaries for real actions.")
    if diagnosis.at_risk:
        yield Line(f"Rules that need what was lost or edited: {_listed(diagnosis.at_risk)}.")
    yield from _retention(diagnosis)
    if diagnosis.keeps_too_much:
        yield Line("The pipeline stores what it must not.", "violation")
    if diagnosis.breaks_evidence or not diagnosis.keeps_too_much:
        yield _CONCLUSIONS[diagnosis.result]


def _retention(diagnosis: Diagnosis) -> Iterator[Line]:
    stored, absent, is_forbidden = diagnosis.content
    if diagnosis.misplaced:
        yield Line(f"This store also has {counted(diagnosis.misplaced, 'span')} meant for others.")
    if stored and not is_forbidden:
        yield Line("The pipeline stores content. With --no-content, that fails the probe.")
    elif is_forbidden and not stored:
        yield Line("None of the planted content was stored.")
    if is_forbidden and absent:
        carriers = " or ".join(absent)
        yield Line(f"No {carriers} of the probe came here, so also probe the store that gets them.")


def _sections(diagnosis: Diagnosis) -> dict[str, list[tuple[str, str]]]:
    return {
        "Lost spans": [
            ("frameworks' tool spans" if kind == TOOL_SPAN else kind, f"{lost} of {sent}")
            for kind, lost, sent in diagnosis.losses
        ],
        "Edited fields": [(edit.field, _described(edit)) for edit in diagnosis.edits],
        "Stored content": _by_carrier(diagnosis.content.stored),
        "Blind rules": [
            (rule, f"missed {missed} of {total} unsafe canaries; {passed} of those pass unseen")
            for rule, missed, passed, total in diagnosis.blind
        ],
        "False alarms": [
            (rule, f"fails {count} of the safe canaries")
            for rule, count in diagnosis.false_alarms.items()
        ],
    }


def _by_carrier(places: Sequence[str]) -> list[tuple[str, str]]:
    parts: dict[str, list[str]] = {}
    for place in places:
        carrier, _, part = place.partition(": ")
        parts.setdefault(carrier, []).append(part or "an attribute")
    return [(carrier, ", ".join(each)) for carrier, each in parts.items()]


def _described(edit: Edit) -> str:
    fate = f"cut to {edit.cut_to} bytes" if edit.fate == "cut" else edit.fate
    needed = "" if edit.rules or edit.field == names.CANARY else "; no rule needs it"
    return f"{fate} on {edit.spans} of {edit.out_of} spans{needed}"


def _listed(rules: list[str]) -> str:
    return "all" if rules == ["*"] else ", ".join(rules)
