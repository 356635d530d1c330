"""What a sample run's evidence says of its tools and sources."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from otel_evidence.contract import names
from otel_evidence.contract.errors import InputError
from otel_evidence.contract.events import STAGES
from otel_evidence.contract.samples import ATTRIBUTE, CallNote, PromptNote, Shape
from otel_evidence.contract.span import Span
from otel_evidence.validate import Policy, Report, Validator
from otel_evidence.validate.intake import is_canary


@dataclass
class SampledTool:
    name: str
    # By action. A call that two hops saw is one call.
    calls: dict[str, CallNote] = field(default_factory=dict)
    # The actions in which it ended well.
    succeeded: set[str] = field(default_factory=set)
    shapes: dict[str, set[Shape]] = field(default_factory=lambda: defaultdict(set))
    declared: list[tuple[str, dict[str, str | None]]] | None = None
    parameters: set[str] = field(default_factory=set)
    is_served: bool = False
    was_put_to_a_person: bool = False

    @property
    def arguments(self) -> dict[str, set[Shape]]:
        """The shapes of each. One that no call gave has none, and still needs guarding."""
        given = {path.partition(".")[0] for path in self.shapes}
        return dict(self.shapes) | {name: set() for name in sorted(self.parameters - given)}

    def add(self, action_id: str, note: CallNote, status: object) -> None:
        if (known := self.calls.setdefault(action_id, note)) is not note:
            known["arguments"] += note["arguments"]
            known["requests"] += note["requests"]
        self.parameters.update(note["parameters"])
        self.is_served |= note["is_served"]
        for value in note["arguments"]:
            self.shapes[value["path"]].add(value["shape"])
        if note["declared"] is not None:
            self.declared = note["declared"]
        if status == "ok":
            self.succeeded.add(action_id)


class Sample:
    def __init__(self, spans: Iterable[Span]) -> None:
        self.instrumented: set[str] = set()
        self.tools: dict[str, SampledTool] = {}
        # By source and field.
        self.shapes: dict[tuple[str, str], set[Shape]] = defaultdict(set)
        validator = Validator(Policy())
        for span in spans:
            validator.add(span)
            if span.attributes.get(names.STAGE) in STAGES and not is_canary(span):
                self._add(span)
        # Under the default policy.
        self.report: Report = validator.report()
        for action in self.report.actions:
            if (tool := self.tools.get(action.operation or "")) and any(
                event.decision_approver or event.decision_outcome == "ask"
                for event in action.events
            ):
                tool.was_put_to_a_person = True

    def _add(self, span: Span) -> None:
        get = span.attributes.get
        self.instrumented.add(stage := str(get(names.STAGE)))
        # An event that names an earlier one proves that its stage is recorded too.
        if get(names.PARENT_ID) or get(names.RECEIPT):
            self.instrumented.add(STAGES[max(STAGES.index(stage) - 1, 0)])
        if not (text := get(ATTRIBUTE)):
            return
        try:
            if stage == "prompt":
                fields: PromptNote = json.loads(str(text))
                for path, shapes in fields.items():
                    self.shapes[str(get(names.SOURCE_ID)), path].update(shapes)
            else:
                name = str(get(names.OPERATION))
                tool = self.tools.setdefault(name, SampledTool(name))
                tool.add(str(get(names.ACTION_ID)), json.loads(str(text)), get(names.TOOL_STATUS))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"span {span.span_id}: its {ATTRIBUTE} is cut or damaged") from None
