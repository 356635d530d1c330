"""One HTML page that needs nothing else.

The actions are data, and the page's script draws those in view, as text nodes and never as markup.
Its content security policy lets it load nothing, and run no script but its own.
"""

import base64
import hashlib
from collections import Counter
from collections.abc import Hashable, Iterator
from importlib import resources
from itertools import chain, islice

import jinja2

from otel_evidence.report.chain import (
    approvers,
    comparison,
    decided_at,
    finding_details,
    links,
    moment_of,
    moments,
    principals,
    ran_at,
)
from otel_evidence.report.json_report import dumps
from otel_evidence.report.outcome import Outcome
from otel_evidence.report.text import clipped, listed, plain
from otel_evidence.validate import Action

_MOST_COLUMNS = 8
_MOST_TRACES = 10
_MOST_SHARED = 50_000
_PART_SIZE = 500


class _Shared:
    """Most parts of an action repeat in others, so each is stored once and named by its number."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._count = 0
        self._unwritten: list[Hashable] = []

    def __call__(self, part: Hashable) -> int:
        if part not in self._numbers:
            self._numbers[part] = self._count
            self._count += 1
            self._unwritten.append(part)
        return self._numbers[part]

    def take_unwritten(self) -> list[Hashable]:
        """It also forgets once it knows too much, and so some parts are stored again."""
        if len(self._numbers) > _MOST_SHARED:
            self._numbers.clear()
        taken, self._unwritten = self._unwritten, []
        return taken


def render(outcome: Outcome) -> Iterator[str]:
    style, script = _asset("page.css"), _asset("page.js")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(plain=plain, number="{:,}".format)
    return environment.from_string(_asset("page.html")).generate(
        outcome=outcome,
        totals=_totals(outcome),
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
        # With no `<` in it, nothing can end the element that holds the data.
        data=(part.replace("<", "\\u003c") for part in _data(outcome)),
    )


def _data(outcome: Outcome) -> Iterator[str]:
    shared = _Shared()
    actions = chain(*map(outcome.actions_in, outcome.groups), outcome.passing())
    settings = {"traceUrl": outcome.trace_url, "isListing": outcome.is_listing}
    yield dumps(settings).removesuffix("}") + ',"parts":['
    separator = ""
    while rows := [_row(action, outcome, shared) for action in islice(actions, _PART_SIZE)]:
        yield separator + dumps({"actions": rows, "shared": shared.take_unwritten()})
        separator = ","
    yield "]}"


def _row(action: Action, outcome: Outcome, shared: _Shared) -> tuple[object, ...]:
    """`unpack` in page.js reads this back. Times are counted from the action's first."""
    ack, started = outcome.ack_of(action), action.first_time

    def offset(time: int | None) -> int | None:
        return None if time is None else time - (started or 0)

    kind = (
        _group_of(bool(ack), outcome.is_at_edge(action), action.verdict),
        action.verdict,
        action.rule or "",
        plain(clipped(action.operation or "")),
        tuple(tuple(map(plain, link)) for link in links(action)),
        plain(", ".join(action.compared)),
        plain(outcome.next_step(action)),
    )
    people = (
        listed(principals(action)),
        listed(list(dict.fromkeys(approvers(action)))),
        listed([event.decision_reason for event in action.events if event.decision_reason]),
        clipped(str(ack or ""), 1000),
    )
    findings = [
        (
            shared(
                (f.rule, f.level, f.stage, plain(clipped(f.message, 1000)), plain(f.field or ""))
            ),
            [shared((label, plain(value))) for label, value in finding_details(f, action)],
        )
        for f in action.findings
    ]
    timeline = [*map(moment_of, action.prompts), *moments(action)]
    left_out = max(len(action.events) - _MOST_COLUMNS, 0)
    return (
        shared(kind),
        plain(action.action_id),
        shared(plain(action.run_id or "")),
        started,
        shared(tuple(map(plain, people))),
        [shared(plain(trace_id)) for trace_id in action.trace_ids[:_MOST_TRACES]],
        findings,
        [shared(tuple(map(plain, row))) for row in comparison(action, _MOST_COLUMNS)],
        [(offset(time), shared((stage, plain(text)))) for time, stage, text in timeline],
        (offset(decided_at(action)), offset(ran_at(action)), left_out),
    )


def _totals(outcome: Outcome) -> Counter[str]:
    totals = Counter({"": outcome.summary["actions"], "pass": outcome.summary["pass"]})
    for group in outcome.groups:
        totals[_group_of(group.is_handled, group.at_edge, group.verdict)] += group.size
    return totals


def _group_of(is_handled: bool, is_at_edge: bool, verdict: str) -> str:
    """The button that shows an action."""
    return "handled" if is_handled else "edge" if is_at_edge else verdict


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
