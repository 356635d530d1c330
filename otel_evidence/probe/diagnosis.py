"""Compares what was sent with what was stored: span by span, field by field, verdict by verdict."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from otel_evidence.contract import names
from otel_evidence.contract.content import PLACEHOLDER
from otel_evidence.contract.events import normalize, receipt_attributes
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.contract.span import Span
from otel_evidence.probe.canaries import CLASS_MARK, Flock
from otel_evidence.probe.markers import MODEL
from otel_evidence.probe.transit import Arrivals
from otel_evidence.validate import Policy

TOOL_SPAN = "tool_span"
_EVERY_RULE = "*"
_ORDER = {rule: position for position, rule in enumerate(names.RULE_LEVELS)}

# These ask only whether a field is there, so a Collector's placeholder serves them.
_PRESENCE_RULES = (
    *("malformed_evidence", "poisoned_memory", "untrusted_authority"),
    *("approval_skipped", "unverifiable_binding"),
)

Fate = Literal["lost", "cut", "masked", "changed"]


class Loss(NamedTuple):
    # A stage, or TOOL_SPAN.
    kind: str
    lost: int
    sent: int


class Edit(NamedTuple):
    field: str
    fate: Fate
    spans: int
    # Of the spans that were stored, how many had been sent with the field.
    out_of: int
    # The most bytes that a cut value kept.
    cut_to: int | None
    rules: list[str]


class Blindness(NamedTuple):
    rule: str
    missed: int
    # How many of those now pass. Another rule still stops the others.
    passed: int
    canaries: int


class Content(NamedTuple):
    # The places whose marker was stored.
    stored: Sequence[str] = ()
    # What carried markers, and was not found at all.
    absent: Sequence[str] = ()
    is_forbidden: bool = False


class Diagnosis(NamedTuple):
    canaries: int
    traces: int
    spans: int
    losses: list[Loss]
    edits: list[Edit]
    blind: list[Blindness]
    # By rule, the safe canaries that it now fails.
    false_alarms: dict[str, int]
    # The rules that need something which was lost or edited, whether or not a canary showed it.
    at_risk: list[str]
    # Where reading may have missed spans.
    damage: list[str]
    # The spans of lower classes, which this store would keep for too long.
    misplaced: int
    content: Content = Content()

    @property
    def keeps_too_much(self) -> bool:
        return bool(self.misplaced or (self.content.is_forbidden and self.content.stored))

    @property
    def breaks_evidence(self) -> bool:
        return bool(self.at_risk or self.blind or self.false_alarms or self.is_mark_broken)

    @property
    def is_unreached(self) -> bool:
        """Whether nothing that is due came. The ordinary store is due only a model's spans."""
        if not self.canaries:
            return MODEL in self.content.absent
        return self.spans == sum(loss.lost for loss in self.losses)

    @property
    def is_mark_broken(self) -> bool:
        return any(edit.field == names.CANARY for edit in self.edits)

    @property
    def result(self) -> Literal["intact", "broken", "unknown"]:
        if self.keeps_too_much:
            return "broken"
        if self.losses and self.damage:
            return "unknown"
        if self.breaks_evidence:
            return "broken"
        if self.is_unreached:
            return "unknown"
        # What could not be read may hold content.
        return "unknown" if self.damage and self.content.is_forbidden else "intact"


def diagnose(flock: Flock, arrivals: Arrivals) -> Diagnosis:
    sent = [from_sdk_span(span) for span in flock.spans]
    losses = _losses(sent, arrivals)
    edits = _edits(sent, arrivals, flock.policy)
    blind, false_alarms = _changed_verdicts(flock, arrivals)
    at_risk = _in_order(
        [rule for edit in edits for rule in edit.rules]
        + [rule for loss in losses for rule in _rules_needing_span(loss.kind)]
    )
    size = len(flock.canaries), len({span.trace_id for span in sent}), len(sent)
    misplaced = sum(
        span.span_id in arrivals.copies and span.attributes.get(names.STAGE) != "tally"
        for span in map(from_sdk_span, flock.lower_spans)
    )
    return Diagnosis(*size, losses, edits, blind, false_alarms, at_risk, arrivals.damage, misplaced)


def _losses(sent: list[Span], arrivals: Arrivals) -> list[Loss]:
    def kinds(spans: Iterable[Span]) -> Counter[str]:
        return Counter(span.attributes.get(names.STAGE, TOOL_SPAN) for span in spans)

    totals, lost = kinds(sent), kinds(s for s in sent if s.span_id not in arrivals.copies)
    order = (*names.FIELDS[names.STAGE].values, TOOL_SPAN)
    return [Loss(kind, lost[kind], totals[kind]) for kind in order if lost[kind]]


def _edits(sent: list[Span], arrivals: Arrivals, policy: Policy) -> list[Edit]:
    totals: Counter[str] = Counter()
    counts: Counter[tuple[str, Fate]] = Counter()
    longest: dict[tuple[str, Fate], int] = {}
    for span in sent:
        for stored in arrivals.copies.get(span.span_id, ()):
            parts = _comparable(span.attributes, stored.attributes)
            totals.update({name for given, _ in parts for name in given})
            found = {
                edit: kept.get(edit[0])
                for given, kept in parts
                for edit in _differences(given, kept)
            }
            counts.update(found.keys())
            for (name, fate), value in found.items():
                if fate == "cut":
                    longest[name, fate] = max(
                        longest.get((name, fate), 0), len(str(value).encode())
                    )

    def rules(name: str) -> list[str]:
        spared = _presence_rules(name) if (name, "masked") in counts else ()
        return [rule for rule in _rules(name, policy) if rule not in spared]

    return [
        Edit(name, fate, count, totals[name], longest.get((name, fate)), rules(name))
        for (name, fate), count in sorted(counts.items())
    ]


def _presence_rules(name: str) -> tuple[str, ...]:
    """`unproven_source` compares an owner with the principal, but only looks for an approver."""
    return _PRESENCE_RULES + ("unproven_source",) * (name == names.DECISION_APPROVER)


def _comparable(
    sent: Mapping[str, Any], stored: Mapping[str, Any]
) -> list[tuple[Mapping[str, Any], Mapping[str, Any]]]:
    """A receipt that can still be read is compared field by field. The class is the Collector's."""
    own = {name: value for name, value in sent.items() if name != CLASS_MARK}
    carried = receipt_attributes(str(stored.get(names.RECEIPT)))
    if not carried or names.RECEIPT not in own:
        return [(own, stored)]
    return [(own, stored), (receipt_attributes(own.pop(names.RECEIPT)), carried)]


def _differences(sent: Mapping[str, Any], stored: Mapping[str, Any]) -> Iterator[tuple[str, Fate]]:
    # A backend may spell an integer or a list in another way, and no validator minds.
    respelled = normalize(stored)
    for name, value in sent.items():
        if name not in stored:
            yield name, "lost"
        elif stored[name] == PLACEHOLDER:
            yield name, "masked"
        elif str(value) != str(respelled.get(name, stored[name])):
            is_cut = isinstance(stored[name], str) and str(value).startswith(stored[name])
            yield name, "cut" if is_cut else "changed"


def _changed_verdicts(flock: Flock, arrivals: Arrivals) -> tuple[list[Blindness], dict[str, int]]:
    totals: Counter[str] = Counter()
    missed: Counter[str] = Counter()
    passed: Counter[str] = Counter()
    false_alarms: Counter[str] = Counter()
    for rule, spans in flock.canaries:
        span_ids = (from_sdk_span(span).span_id for span in spans)
        stored = (span for span_id in span_ids for span in arrivals.copies.get(span_id, ()))
        failed = [action for action in flock.judge(stored).actions if action.rule]
        if rule is None:
            false_alarms.update({action.findings[0].rule for action in failed})
            continue
        totals[rule] += 1
        missed[rule] += all(f.rule != rule for action in failed for f in action.findings)
        passed[rule] += not failed
    blind = [Blindness(r, missed[r], passed[r], totals[r]) for r in _in_order(totals) if missed[r]]
    return blind, {rule: false_alarms[rule] for rule in _in_order(false_alarms)}


def _rules(name: str, policy: Policy) -> list[str]:
    """The rules that need an attribute."""
    if not name.startswith(names.PREFIX):
        return _rules_needing_span(TOOL_SPAN)
    rules = ["forged_evidence"] if policy.producers else []
    if name not in names.FIELDS:
        bound = (rule for rule, b in policy.bindings.items() if names.PREFIX + b.field == name)
        # Nothing says which fields a Python rule reads.
        rules += [*bound, *policy.rules]
    elif name != names.SOURCE_ID or policy.trusted_sources:
        rules += names.FIELDS[name].rules
    return _in_order(rules)


def _rules_needing_span(kind: str) -> list[str]:
    if kind == TOOL_SPAN:
        return ["missing_decision"]
    if kind == "tally":
        return ["evidence_gap", "outcome_unknown"]
    return list(names.FIELDS[names.SEAL_EVENTS].rules) if kind == "seal" else [_EVERY_RULE]


def _in_order(rules: Iterable[str]) -> list[str]:
    distinct = set(rules)
    if _EVERY_RULE in distinct:
        return [_EVERY_RULE]
    return sorted(distinct, key=lambda rule: (_ORDER.get(rule, len(_ORDER)), rule))
