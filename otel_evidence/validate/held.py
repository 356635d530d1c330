"""What the judge may ask about the evidence beyond the group that it is judging."""

from collections.abc import Container, Sequence
from typing import Protocol

from otel_evidence.contract.events import Event
from otel_evidence.validate.graph import Node
from otel_evidence.validate.lineage import Ancestries
from otel_evidence.validate.results import Finding


class Held(Protocol):
    """A whole input has these answers in dictionaries, and a live window in its indexes."""

    @property
    def ancestries(self) -> Ancestries:
        """The judge's own notes on lineage, which last as long as no prompt in them changes."""

    def prompt(self, referrer: Event, event_id: str) -> Node | None:
        """The prompt that a reference finds."""

    def findings_on(self, run_id: str) -> Sequence[Finding]:
        """What counts against every action of the run."""

    def has_operation(self, run_id: str | None, operation: str) -> bool:
        """Whether an action of the run in another group has the operation."""

    def is_tool_span(self, trace_id: str, span_id: str) -> bool:
        """Whether this is a foreign tool span in another group."""

    def is_call_reused(self, call_id: str, operation: str) -> bool:
        """Whether several actions, which may be in other groups, have this call id."""

    def watched(self, kind: str, start: int, end: int, apart_from: Container[str | None]) -> bool:
        """Whether a witness other than these components watched for all of that time."""
