"""A recorded decision, as the application holds it."""

from dataclasses import dataclass
from typing import Any, Self

import orjson

from otel_evidence.contract import names
from otel_evidence.contract.errors import InputError
from otel_evidence.contract.events import PERMITTING
from otel_evidence.contract.ids import is_id
from otel_evidence.record import context
from otel_evidence.record.blocks import Block, entering_generator
from otel_evidence.record.values import Attributes, flat_json

_PREFIX_LENGTH = len(names.PREFIX)
_LATER_NAME = f',"{names.PREFIX}'
_IDS = (names.EVENT_ID, names.RUN_ID, names.ACTION_ID, names.KEY_ID)


@dataclass(slots=True)
class ReceiptCore:
    event: Attributes
    # The depth of the agent that got it, for a thread that enters it without the run.
    depth: int | None = None
    trace_id: int = 0
    is_spent: bool = False
    is_followed: bool = False
    # When a hook or a decorator last began to record a call under it.
    last_hooked: int = 0
    # The id of the denial that this process has since recorded of it.
    denied_by: str | int | None = None
    # The binder and the tool with which a call may copy its bindings. See `Binder.bind_decision`.
    bound_by: tuple[object, object] | None = None

    @property
    def approval_id(self) -> str | int:
        """Shared by a question, its answers and their renewals, in whatever process."""
        return self.event.get(names.APPROVAL_ID) or self.event[names.EVENT_ID]

    def pass_approval_to(self, later: Attributes) -> None:
        """A denial ends an approval. A decision made in knowledge of it starts the next from it."""
        if self.event.get(names.DECISION_OUTCOME) == "deny":
            self.denied_by = self.denied_by or self.event[names.EVENT_ID]
        later[names.APPROVAL_ID] = self.denied_by or self.approval_id
        if later.get(names.DECISION_OUTCOME) == "deny":
            self.denied_by = later[names.EVENT_ID]

    def lead_to(self, later: Attributes) -> None:
        """Makes `later` the next decision about this call. After a success it is a new approval."""
        later[names.ACTION_ID] = self.event[names.ACTION_ID]
        self.is_followed = True
        if not self.is_spent:
            self.pass_approval_to(later)
            if call_id := self.event.get(names.CALL_ID):  # An integration finds it by this.
                later.setdefault(names.CALL_ID, call_id)


class Receipt:
    """What was decided about one call. A tool called inside `with receipt:` runs under it.

    A tool that is called from inside another inherits no receipt, and nor does a new thread. A
    receipt can be pickled, and is no good inside another run.

    An `asyncio` task that was made inside the `with` has the receipt until the `with` ends. If the
    task starts later, it keeps the receipt only up to its first wait. A decorated coroutine or
    generator takes the receipt of the place where it starts to run. A generator that yields inside
    the `with` keeps the receipt in any thread or task, and its consumer does not get it, unless the
    generator is a `contextmanager`. A task or an `asyncio.to_thread` that the consumer starts
    between two steps cannot be told from the generator's own, and does get it.
    """

    __slots__ = ("_blocks", "_core", "_json")

    def __init__(self, event: Attributes, depth: int | None = None) -> None:
        self._core = ReceiptCore(event, depth)
        self._json = ""
        self._blocks: list[Block] = []

    @property
    def action_id(self) -> str:
        """The id of the action that the decision belongs to."""
        return str(self._core.event[names.ACTION_ID])

    @property
    def outcome(self) -> str:
        """`allow`, `modify`, `deny`, `ask` or `defer`."""
        return str(self._core.event.get(names.DECISION_OUTCOME, ""))

    @property
    def permits(self) -> bool:
        """Whether the outcome is `allow` or `modify`."""
        return self.outcome in PERMITTING

    def to_json(self) -> str:
        """Returns the receipt as text. It names the principal, and holds no content."""
        if not self._json:
            # A quote inside a value is escaped, so only a name can start like this.
            text = flat_json(self._core.event).decode().replace(_LATER_NAME, ',"')
            self._json = '{"' + text[_PREFIX_LENGTH + 2 :]
        return self._json

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Returns the receipt that `to_json` saved as `text`.

        Raises:
            InputError: The text is no receipt, or has a schema version that this release lacks.
        """
        try:
            return cls(saved_decision(orjson.loads(text)))
        except orjson.JSONDecodeError:
            raise InputError("not a receipt: it is not JSON") from None

    def __enter__(self) -> Self:
        frame = context.current_frame()
        generator = entering_generator()
        block = context.enter(self, frame, frame.run, self, frame.call, frame.in_body, generator)
        self._blocks.append(block)
        return self

    def __exit__(self, *exception: object) -> None:
        # Where another context leaves it than the one that entered it, the oldest block ends.
        block = context.leave(self) or next(iter(self._blocks), None)
        if block in self._blocks:
            self._blocks.remove(block)
            context.end(block)

    def __reduce__(self) -> tuple[Any, ...]:
        return Receipt.from_json, (self.to_json(),)

    def __repr__(self) -> str:
        return f"Receipt(action_id={self.action_id!r}, outcome={self.outcome!r})"


def saved_decision(saved: object) -> Attributes:
    event = with_prefix(saved, "decision")
    for name in _IDS:
        if not is_id(event.get(name)):
            raise InputError(f"not a receipt: it has no usable {name}")
    return event


def without_prefix(event: Attributes) -> Attributes:
    return {name[_PREFIX_LENGTH:]: value for name, value in event.items()}


def with_prefix(saved: object, stage: str) -> Attributes:
    if not isinstance(saved, dict) or saved.get("stage") != stage:
        raise InputError(f"not a saved {stage}")
    if saved.get("schema.version") != 1:
        raise InputError(f"the {stage} was saved under a schema version that this release lacks")
    if any(type(value) not in (str, int) for value in saved.values()):
        raise InputError(f"the saved {stage} has a value that is neither a string nor an integer")
    return {names.PREFIX + name: value for name, value in saved.items()}
