"""Holds a set of evidence, and has it judged."""

from collections import Counter
from collections.abc import Iterable

from otel_evidence.contract import names
from otel_evidence.contract.events import Event, receipt_id
from otel_evidence.contract.span import Span
from otel_evidence.validate.graph import Graph
from otel_evidence.validate.intake import Item, Rejected, admit, admit_carried
from otel_evidence.validate.judgement import judge
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.results import Report
from otel_evidence.validate.tallies import Extent
from otel_evidence.validate.tool_spans import ToolSpan


def validate(
    spans: Iterable[Span], policy: Policy | None = None, extent: Extent | None = None
) -> Report:
    """Judges the spans as they stream by. Ordinary ones are counted, and not kept."""
    validator = Validator(policy, extent)
    for span in spans:
        validator.add(span)
    return validator._finish()


class Validator:
    """Takes spans in any order, and can report at any time on what it has. Not thread-safe."""

    def __init__(self, policy: Policy | None = None, extent: Extent | None = None) -> None:
        self._extent = extent or Extent()
        self.policy = policy or _DEFAULT_POLICY
        self._signed = bool(self.policy.producers)
        self._spans = 0
        self._saw_a_signature = False
        self._events: dict[str, Event] = {}
        # How often each copy arrived, for the ids that arrived more than once.
        self._repeated: dict[str, Counter[Event]] = {}
        self._seals: set[Event] = set()
        self._tallies: set[Event] = set()
        self._rejected: set[Rejected] = set()
        self._tool_spans: set[ToolSpan] = set()
        # Carried receipts are a large part of the evidence, so they are kept only while the
        # decision's own span is absent. Each is read when a report first needs it.
        self._receipts: dict[tuple[str, str | None], set[str]] = {}
        self._carried: dict[str, Event | None] = {}

    def add(self, span: Span) -> None:
        self._spans += 1
        if names.SIGNATURE in span.attributes:
            self._saw_a_signature = True
        item = admit(span, self.policy)
        if item is not None:
            self.take(item)

    def take(self, item: Item) -> None:
        """Adds what `intake.admit` made of a span under the same policy."""
        if isinstance(item, Event):
            if item.stage == "seal":
                self._seals.add(item)
            elif item.stage == "tally":
                self._tallies.add(item)
            else:
                self._take_event(item)
        elif isinstance(item, Rejected):
            self._rejected.add(item)
        else:
            self._tool_spans.add(item)

    def report(self) -> Report:
        """Takes time in step with what is held. No signature is checked twice."""
        return self._report(self._graph())

    def _finish(self) -> Report:
        """The last report, for which the events need not be indexed twice."""
        graph = self._graph()
        self._events.clear()
        return self._report(graph)

    def _graph(self) -> Graph:
        carried: list[Event] = []
        for alike in self._receipts.values():
            carried += filter(None, map(self._admit_carried, alike))
        return Graph(self._events, self._repeated, carried, self._signed)

    def _report(self, graph: Graph) -> Report:
        report = judge(
            graph,
            self._seals,
            self._tallies,
            self._rejected,
            self._tool_spans,
            self.policy,
            self._extent,
        )
        if self._signed or self._saw_a_signature:
            report = report._replace(signatures="verified" if self._signed else "unverified")
        return report._replace(spans=self._spans, relaxed=self.policy.relaxed())

    def _take_event(self, event: Event) -> None:
        if event.receipt is not None:
            self._take_receipt(event.receipt)
            event = event._replace(receipt=None)
        event_id = event.event_id
        if event_id not in self._events:
            self._events[event_id] = event
        elif event_id not in self._repeated:
            self._repeated[event_id] = Counter([self._events[event_id], event])
        else:
            self._repeated[event_id][event] += 1
        if self._receipts:
            self._receipts.pop((event_id, event.component if self._signed else None), None)

    def _take_receipt(self, receipt: str) -> None:
        event_id, component = receipt_id(receipt)
        if event_id in self._events:
            copies = self._repeated.get(event_id) or (self._events[event_id],)
            if not self._signed or component in [copy.component for copy in copies]:
                return
        key = event_id, component if self._signed else None
        self._receipts.setdefault(key, set()).add(receipt)

    def _admit_carried(self, receipt: str) -> Event | None:
        if receipt not in self._carried:
            self._carried[receipt] = admit_carried(receipt, self.policy)
        return self._carried[receipt]


_DEFAULT_POLICY = Policy()
