"""One task or conversation: what entered it, and what was decided in it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, cast, get_args

from otel_evidence.contract import ids, names
from otel_evidence.contract.errors import InputError
from otel_evidence.contract.events import PERMITTING
from otel_evidence.record import activity, context, memory, values
from otel_evidence.record.blocks import entering_generator
from otel_evidence.record.core import core
from otel_evidence.record.history import History, parse_saved_run
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.run_core import RunCore
from otel_evidence.record.tools import Arguments, Tool
from otel_evidence.record.values import Attributes, Fields

if TYPE_CHECKING:
    from otel_evidence.record.recorder import RecorderCore

Origin = Literal[
    "user_input", "system", "tool_output", "retrieved", "agent_generated", "a2a_inbound", "external"
]
Outcome = Literal["allow", "modify", "deny", "ask", "defer"]
ToolReference = Tool | str | Callable[..., Any]

DEFAULT_LIFETIME_SECONDS = 300
_ORIGINS, _OUTCOMES = get_args(Origin), get_args(Outcome)


class Prompt(NamedTuple):
    """A recorded prompt, to name in `derived_from` or `sources`.

    Attributes:
        id: The id of its event.
    """

    id: str


class Run:
    """One task or conversation. Tools that are called inside `with run:` act for its principal.

    `Recorder.run` makes it. It remembers its latest 4,096 prompts and receipts. Once it is resumed,
    or has been idle for five minutes, it sends those that a call rests on again, since a live
    validator may have forgotten them.

    Attributes:
        id: The run's id.
        principal: The person or service for whom the agent acts.
        depth: How many delegations below the first agent this one is.
    """

    def __init__(self, run: RunCore, principal: str) -> None:
        self._core = run
        self._producer, self._history = run.producer, run.history
        self.id = run.history.run_id
        self.principal = principal
        self.depth = run.depth

    def prompt(
        self,
        content: object,
        *,
        origin: Origin,
        source: str | None = None,
        derived_from: Prompt | Iterable[Prompt] = (),
        memory_owner: str | None = None,
    ) -> Prompt:
        """Records something that entered the run.

        Args:
            content: Text, or an object, which is read by its members. Only its digest leaves the
                process. An iterator, a stream or binary data counts as unread.
            origin: `user_input`, `system`, `tool_output`, `retrieved`, `agent_generated`,
                `a2a_inbound` (from another agent) or `external`.
            source: Where it came from, such as `tool:contacts`. `trusted_fields` and the policy's
                `trusted_sources` match this name.
            derived_from: The prompts behind a model's own text. With none, such text is untrusted.
            memory_owner: Whose memory it was read from, if your store keeps owners itself.

        Returns:
            The `Prompt`.
        """
        event = self._core.new_event("prompt")
        prompt_id, key = str(event[names.EVENT_ID]), self._history.key
        with values.never_raising("a prompt's digest"):
            event[names.CONTENT_DIGEST] = key.digest("content", content)
        with self._producer.recording("a prompt's lineage", self.id):
            lineage = [derived_from] if isinstance(derived_from, Prompt) else list(derived_from)
            if lineage:
                event[names.SOURCE_DERIVED_FROM] = self._core.listed([each.id for each in lineage])
        with self._producer.recording("a prompt", self.id):
            event[names.SOURCE_ORIGIN] = values.one_of(_ORIGINS, origin, "a prompt's origin")
            if source:
                event[names.SOURCE_ID] = values.text(source)
            if memory_owner is not None:
                event[names.MEMORY_OWNER] = self._producer.binder.person(key, memory_owner)
            if sampler := self._core.recorder.sampler:
                sampler.note_prompt(event, content)
            self._core.emit(event)
            self._core.take_in(event, content, source)
        return Prompt(prompt_id)

    def decide(
        self,
        tool: ToolReference,
        arguments: Arguments,
        *,
        outcome: Outcome,
        reason: str,
        policy_version: str,
        approver: str | None = None,
        expires_in: float | timedelta = DEFAULT_LIFETIME_SECONDS,
        call_id: str | None = None,
        follows: Receipt | None = None,
        sources: Iterable[Prompt] | None = None,
        fields: Fields | None = None,
    ) -> Receipt:
        """Records what a policy or a person decided about one call.

        The decision's parent is the latest prompt from the user, or else from another agent, or
        else from the system. A question and all of its answers are one approval, which permits one
        successful call.

        Args:
            tool: A `Tool`, a decorated function or a name.
            arguments: The arguments as they will be sent. For `modify`, the modified ones.
            outcome: `allow` or `modify`, which permit the call, or `deny`, `ask` or `defer`.
            reason: A short code for why, which is recorded as it stands.
            policy_version: The version of your own policy that decided.
            approver: The person who approved, if one did.
            expires_in: How long the receipt is good for, in seconds or as a `timedelta`.
            call_id: The framework's id for the call. Decisions with one id are about one call,
                until that call has run.
            follows: An earlier decision about the same call, such as the question that this
                answers.
            sources: The prompts that chose the arguments. By default the run works them out.
            fields: Strings and integers for your own rules, recorded as `evidence.custom.NAME`. A
                name has the form `[a-z][a-z0-9_.]*`.

        Returns:
            The `Receipt`, to use in a `with` around the call.
        """
        event = self._core.new_event("decision")
        event[names.TIME] = now = self._history.decision_time()
        event[names.ACTION_ID] = self._core.given_actions.get(call_id or "") or ids.dated_id(now)
        binder, key, bound_by = self._producer.binder, self._history.key, None
        try:
            declared = self._core.recorder.declaration(tool)
            decided = values.one_of(_OUTCOMES, outcome, "a decision's outcome")
            event[names.DECISION_OUTCOME] = decided
            event[names.DECISION_REASON] = values.text(reason)
            event[names.POLICY_VERSION] = values.text(policy_version)
            event[names.WRITES_MAX] = declared.writes
            event[names.PRINCIPAL] = binder.person(key, self.principal)
            limit = self._core.max_depth
            event[names.DELEGATION_DEPTH] = self.depth if limit is None else min(self.depth, limit)
            if binder.bind_decision(event, key, declared, arguments):
                bound_by = binder, declared
            if call_id:
                event[names.CALL_ID] = values.text(call_id)
                follows = follows or self._earlier_decision(call_id, event)
            if follows:
                core(follows).lead_to(event)
            if approver:
                event[names.DECISION_APPROVER] = binder.person(key, approver)
            if decided in PERMITTING:
                if isinstance(expires_in, timedelta):
                    expires_in = expires_in.total_seconds()
                event[names.DECISION_EXPIRES] = now + int(expires_in * 1e6)
            self._producer.add_fields(event, fields)
            if parent := self._core.instruction[1]:
                if sources is None:
                    self._core.add_sources(event, declared, arguments, parent)
                else:
                    stated = [prompt.id for prompt in sources]
                    event[names.SOURCES] = self._core.listed(stated, keeping=parent)
                event[names.PARENT_ID] = parent
        except Exception as error:
            self._producer.report_failure("all of a decision", error, self.id)
        return self._core.issue(event, bound_by)

    def receipt(self, call_id: str) -> Receipt | None:
        """Returns the receipt of the latest decision that was given this `call_id`, or `None`."""
        return self._history.receipt(values.text(call_id))

    def delegate(self) -> Run:
        """Returns the run as a sub-agent has it: one level deeper. Use it in a `with`."""
        deeper = copy.copy(self._core)
        deeper.depth += 1
        return Run(deeper, self.principal)

    def remember(self, content: object) -> str:
        """Returns a label to store beside the memory `content`, for `recall`.

        The label holds the memory's owner, and the origin of the least trusted prompt that shares a
        word with it. It is keyed to the content, so it does not fit an edited memory.
        """
        recorded = self._producer.binder.person(self._history.key, self.principal)
        described = self._core.recorder.descriptions
        with self._producer.recording("a memory's label", self.id):
            return memory.label(self._history, described, self.principal, recorded, content)
        return ""

    def recall(self, content: object, label: str | None, *, source: str | None = None) -> Prompt:
        """Records a read from memory.

        Args:
            content: The memory.
            label: What `remember` returned for it. Without its own intact label, a memory is
                untrusted and has no owner.
            source: The store's name, such as `memory:notes`.

        Returns:
            The `Prompt`.
        """
        owner, origin = memory.read_label(self._producer.keys, label, content)
        return self.prompt(content, origin=cast(Origin, origin), source=source, memory_owner=owner)

    def to_json(self) -> str:
        """Returns the run as text for `Recorder.resume`. It holds no content.

        It keeps the unused receipts that have a call id, and the latest 32 denied or expired ones.
        Whoever can edit the text can approve a call, unless events are signed.
        """
        seal = None
        if self._producer.seals_events:
            with self._producer.sealing() as seals:
                seal = seals.pause(self.id, ids.now())
        return self._history.dump(
            principal=str(self.principal),
            depth=self.depth,
            max_depth=self._core.max_depth,
            instruction=self._core.instruction,
            seal=seal,
        )

    def __enter__(self) -> Self:
        if self._producer.seals_events:
            with self._producer.sealing() as seals:
                seals.hold(self.id, ids.now())
        frame = context.current_frame()
        generator = entering_generator()
        context.enter(self, frame, self, frame.receipt, frame.call, frame.in_body, generator)
        activity.run_entered(self.id)
        return self

    def __exit__(self, *exception: object) -> None:
        context.leave(self)
        activity.run_left(self.id)
        if self._producer.seals_events:
            with self._producer.sealing() as seals:
                seals.release(self.id, ids.now())

    def _earlier_decision(self, call_id: str, event: Attributes) -> Receipt | None:
        """Some models number their calls anew each turn, so an id may come again for a new call."""
        earlier = self.receipt(call_id)
        if not earlier or core(earlier).is_spent:
            return None
        same = {name for name, value in core(earlier).event.items() if event.get(name) == value}
        allows_another = earlier.outcome == "allow" and names.DECISION_OUTCOME in same
        if names.OPERATION not in same or (allows_another and names.ARGUMENTS_DIGEST not in same):
            return None
        return earlier


def history_of(run: Run) -> History:
    return core(run).history


def resume(recorder: RecorderCore, text: str | bytes) -> Run:
    state, producer = parse_saved_run(text), recorder.producer
    try:
        history = History(state["run_id"], producer.keys.get(state["key_id"]))
        history.restore(state)
        rank, prompt_id = state["instruction"]
        resumed = RunCore(recorder, history, state["depth"], state["max_depth"], (rank, prompt_id))
        run, seal = Run(resumed, state["principal"]), state["seal"]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the saved run is damaged ({type(error).__name__})") from None
    if producer.seals_events and ids.is_id(seal):
        with producer.sealing() as seals:
            seals.adopt(run.id, seal, ids.now())
    return run
