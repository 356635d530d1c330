"""The inside of a run: it emits the run's events, and names the prompts that each rests on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from otel_evidence.contract import names
from otel_evidence.contract.trails import Trail
from otel_evidence.record.bindings import Binder
from otel_evidence.record.blame import sources_and_trail
from otel_evidence.record.core import core
from otel_evidence.record.history import History, instruction_rank
from otel_evidence.record.producer import Place, application_span, own_trace
from otel_evidence.record.prompt_index import Entry
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.tools import Arguments, Tool
from otel_evidence.record.values import Attributes

if TYPE_CHECKING:
    from otel_evidence.record.recorder import RecorderCore

MAX_LISTED_PROMPTS = 24


class RunCore:
    """A run at one depth. `instruction` is the rank and the id of its decisions' parent."""

    def __init__(
        self,
        recorder: RecorderCore,
        history: History,
        depth: int,
        max_depth: int | None,
        instruction: tuple[int, str | None] = (0, None),
    ) -> None:
        self.recorder = recorder
        self.producer = recorder.producer
        self.history = history
        self.depth = depth
        self.max_depth = max_depth
        self.instruction = instruction
        # By call id, the action id that another producer has given a call already.
        self.given_actions: dict[str, str] = {}
        self._own_trace = own_trace(history.run_id)

    def new_event(self, stage: str) -> Attributes:
        event = self.producer.new_event(stage)
        event[names.RUN_ID] = self.history.run_id
        event[names.KEY_ID] = self.history.key.id
        return event

    def emit(self, event: Attributes) -> Place:
        place = application_span() or self._own_trace
        self.send_again(event, place)
        self.producer.emit(event, place)
        return place

    def send_again(self, event: Attributes, place: Place) -> None:
        for restored in self.history.take_unsent(event):
            self.producer.sink.put(restored, place, 0)

    def issue(self, event: Attributes, bound_by: tuple[Binder, Tool] | None = None) -> Receipt:
        receipt = Receipt(event, self.depth)
        core(receipt).bound_by = bound_by
        try:
            core(receipt).trace_id = self.emit(event).trace_id
            self.history.add_receipt(receipt)
            if self.recorder.enforcer:
                self.recorder.enforcer.note(receipt)
        except Exception as error:
            self.producer.report_failure("a decision", error, self.history.run_id)
        return receipt

    def take_in(self, event: Attributes, content: object, source: str | None) -> None:
        rank = instruction_rank(event)
        if rank >= self.instruction[0]:
            self.instruction = (rank, str(event[names.EVENT_ID]))
        with self.history.lock:
            self.history.add_prompt(event, keeping=self.instruction[1])
            self.history.provenance.add(event, content, self.recorder.trusted_fields(source))

    def sources(self, tool: Tool, arguments: Arguments) -> list[str]:
        return [trail.prompt_id for trail in self._trails(tool, arguments)]

    def add_sources(
        self, event: Attributes, tool: Tool, arguments: Arguments, parent: str | None = None
    ) -> None:
        """Names the prompts that chose the controlling arguments, and says how each was traced."""
        if not (trails := self._trails(tool, arguments)):
            if parent:
                event[names.SOURCES] = parent
            return
        proven, unproven, event[names.SOURCES_TRAIL] = sources_and_trail(trails, self._as_one)
        listed = {*self.listed(list(proven), keeping=parent).split(","), *unproven} - {""}
        event[names.SOURCES] = ",".join(sorted(listed))

    def _trails(self, tool: Tool, arguments: Arguments) -> list[Trail]:
        with self.history.lock:
            found = self.history.provenance.sources(tool, arguments, self.recorder.descriptions)
            return [blame.trail(self._prompt_id(blame.entry)) for blame in found]

    def _as_one(self, prompt_ids: Sequence[str]) -> str:
        return self._fold(self.listed(prompt_ids).split(","))

    def _prompt_id(self, entry: Entry) -> str:
        """The run's prompt for a description is recorded when it is first needed."""
        if not entry.is_description:
            return entry.prompt_id
        if not (prompt_id := self.history.noted(note := f"described:{entry.prompt_id}")):
            event = self.new_event("prompt")
            event[names.SOURCE_ORIGIN], event[names.SOURCE_ID] = entry.origin, entry.source
            self.emit(event)
            self.history.add_prompt(event, keeping=self.instruction[1])
            self.history.note(note, prompt_id := str(event[names.EVENT_ID]))
        return prompt_id

    def listed(self, prompt_ids: Sequence[str], keeping: str | None = None) -> str:
        """A long list is folded into prompts that only have a lineage, so no backend cuts it."""
        listed = sorted(set(prompt_ids) - {keeping})
        while len(listed) > MAX_LISTED_PROMPTS:
            starts = range(0, len(listed), MAX_LISTED_PROMPTS)
            listed = [self._fold(listed[start : start + MAX_LISTED_PROMPTS]) for start in starts]
        return ",".join(sorted([*listed, keeping] if keeping else listed))

    def _fold(self, prompt_ids: list[str]) -> str:
        event = self.new_event("prompt")
        event[names.SOURCE_ORIGIN] = "agent_generated"
        event[names.SOURCE_DERIVED_FROM] = ",".join(sorted(prompt_ids))
        self.emit(event)
        with self.history.lock:
            self.history.add_prompt(event)
        return str(event[names.EVENT_ID])
