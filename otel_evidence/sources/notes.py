"""What spans say of their source, beside their evidence."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from otel_evidence.contract import names
from otel_evidence.contract.content import STRIPPED
from otel_evidence.contract.span import Span
from otel_evidence.sources.lifetimes import class_of, note_lifetimes
from otel_evidence.sources.reading import Reading
from otel_evidence.sources.stored_verdicts import is_lasting, policy_of
from otel_evidence.sources.stripping import note_stripped, stripped_from


@dataclass
class Notes:
    """Those on several batches of spans add up, so that each can be read by another process."""

    spans: int = 0
    stripped: set[str] = field(default_factory=set)
    classes: set[str | None] = field(default_factory=set)
    policies: set[str] = field(default_factory=set)
    verdicts: list[Span] = field(default_factory=list)

    def look_at(self, spans: Iterable[Span]) -> None:
        for span in spans:
            self.spans += 1
            attributes = span.attributes
            if STRIPPED in attributes:
                self.stripped.update(stripped_from(span))
            if names.STAGE in attributes:
                if "routine" not in self.classes:
                    self.classes.add(class_of(span))
            elif names.VERDICT_RESULT in attributes:
                self.policies.add(policy_of(span))
                self.verdicts += [span] if is_lasting(span) else []

    def add(self, later: "Notes", reading: Reading) -> None:
        """The verdicts may be many, and go straight to the reading."""
        self.spans += later.spans
        self.stripped |= later.stripped
        self.classes |= later.classes
        self.policies |= later.policies
        reading.stored_verdicts.extend(later.verdicts)

    def complete(self, reading: Reading) -> None:
        """Call it after the last span."""
        note_stripped(self.stripped, reading)
        reading.stored_policies |= self.policies - {""}
        note_lifetimes(set(filter(None, self.classes)), reading)
