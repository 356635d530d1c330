"""Makes marked spans of the workflows, as recorders and frameworks would send them."""

import os
import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext

from otel_evidence.contract import names
from otel_evidence.contract.events import STAGES
from otel_evidence.contract.seals import SealBook
from otel_evidence.contract.signatures import SigningKey
from otel_evidence.contract.span import Span
from otel_evidence.probe import draft
from otel_evidence.probe.workflows import Workflow, custom_fields, workflows
from otel_evidence.record.producer import Place, own_trace
from otel_evidence.record.receipt import without_prefix
from otel_evidence.record.values import MAX_VALUE_BYTES, Attributes, flat_json
from otel_evidence.sdk.event_spans import SAMPLED, EventSpans, event_span, own_span_id
from otel_evidence.validate import Policy, Report, validate
from otel_evidence.validate.policy import CLASSES, Producer

# That makes over 250 traces. A sampler that drops a tenth spares them all less than once in 10^11.
COPIES = 5
# No validator judges a canary, so this tells a Collector its class.
CLASS_MARK = "otel_evidence.class"
# Stands in place of a class for the store of the spans that are no evidence.
ORDINARY = "ordinary"


class Canary(NamedTuple):
    # The rule that it breaks, if any.
    rule: str | None
    spans: list[ReadableSpan]


class Flock:
    """The canaries of one probe. They are signed and sealed if the policy lists producers.

    `store_class` is the class of the store that will be read, if the pipeline has classes.
    """

    def __init__(self, policy: Policy, store_class: str | None = None) -> None:
        self.resource = EventSpans(draft.PROBE, None).resource()
        self.service = str(self.resource.attributes["service.name"])
        # No policy but this one lists the key, so nothing that it signs can vouch for anything.
        self._key = SigningKey(os.urandom(32)) if policy.producers else None
        signer = Producer([self._key.public_key], STAGES, "when_seen") if self._key else None
        components = (draft.HOST, draft.SERVER, draft.WITNESS)
        self._own_policy = Policy(
            trusted_sources=[draft.TRUSTED_SOURCE],
            bindings=policy.bindings,
            producers=dict.fromkeys(components, signer) if signer else {},
        )
        self.policy = policy
        self.store_class = store_class
        # The store must hold the first whole, and of the others nothing but tallies.
        self.canaries: list[Canary] = []
        self.of_lower_classes: list[Canary] = []
        due = () if store_class == ORDINARY else CLASSES[CLASSES.index(store_class or CLASSES[0]) :]
        for workflow in workflows(policy) * COPIES:
            is_due = workflow.run_class in due
            (self.canaries if is_due else self.of_lower_classes).append(self._canary(workflow))

    @property
    def spans(self) -> list[ReadableSpan]:
        return [span for canary in self.canaries for span in canary.spans]

    @property
    def lower_spans(self) -> list[ReadableSpan]:
        return [span for canary in self.of_lower_classes for span in canary.spans]

    def judge(self, spans: Iterable[Span]) -> Report:
        """As if they were real. The mark is signed, so it is the span's id that has to change."""
        unmarked = (span._replace(span_id=f"{span.span_id}0") for span in spans)
        return validate(unmarked, self._own_policy)

    def _canary(self, workflow: Workflow) -> Canary:
        run = draft.Draft(custom_fields(self.policy))
        workflow.bend(run)
        tallies = run.close_tallies()
        receipt = self._receipt(run.decision)
        # A witness often has no trace context, so its events are in a trace of their own.
        call, witnessed = _new_place(), _new_place()
        mark: Attributes = {CLASS_MARK: workflow.run_class} if self.store_class else {}

        def span_of(event: Attributes, place: Place) -> ReadableSpan:
            return event_span(self.resource, self._marked(event) | mark, place, 0)

        spans = [self._tool_span(each | mark, call, run.time) for each in run.tool_spans]
        for event in run.events:
            carries = event[names.STAGE] == "tool" and names.LOGGED not in event
            carried = receipt if carries else {}
            place = witnessed if event[names.STAGE] == "effect" else call
            spans.append(span_of(event | carried, place))
        for seal in self._seals(run) if self._key else ():
            spans.append(span_of(seal, own_trace(seal[names.RUN_ID])))
        spans += (span_of(tally, _new_place()) for tally in tallies)
        return Canary(workflow.rule, spans)

    def _marked(self, event: Attributes) -> Attributes:
        marked = event | {names.CANARY: f"{own_span_id(event):016x}"}
        return marked | {names.SIGNATURE: self._key.sign(marked)} if self._key else marked

    def _receipt(self, decision: Attributes) -> Attributes:
        receipt = flat_json(without_prefix(self._marked(decision)))
        return {names.RECEIPT: receipt.decode()} if len(receipt) <= MAX_VALUE_BYTES else {}

    def _seals(self, run: draft.Draft) -> Iterator[Attributes]:
        books: dict[str, SealBook] = {}
        for event in run.events:
            component = str(event[names.COMPONENT])
            book = books.setdefault(component, SealBook(component))
            book.add(str(event[names.RUN_ID]), str(event[names.EVENT_ID]), run.time)
        for book in books.values():
            # As after a flush, so that one seal names another.
            book.seal_pending(run.time)
            book.close_all(run.time)
            yield from book.take_due()

    def _tool_span(self, attributes: Attributes, place: Place, time: int) -> ReadableSpan:
        span_id = secrets.randbits(64) or 1
        return ReadableSpan(
            name=f"execute_tool {draft.OPERATION}",
            context=SpanContext(place.trace_id, span_id, False, SAMPLED),
            resource=self.resource,
            attributes=attributes | {names.CANARY: f"{span_id:016x}"},
            start_time=time * 1000,
            end_time=time * 1000,
            instrumentation_scope=InstrumentationScope(draft.PROBE),
        )


def _new_place() -> Place:
    return Place(secrets.randbits(128) or 1)
