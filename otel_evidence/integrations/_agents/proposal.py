"""One call that a model proposed, from the first decision about it to its result.

- An approval binds what its `ask` bound, or the approver's edit, and never what the call holds now.
- An approval that answers no recorded `ask` gives no receipt.
- Neither a policy nor the framework's settings can allow a call that awaits, or was refused, one.
"""

import copy
from typing import NamedTuple

from otel_evidence.contract import ids, names
from otel_evidence.contract.canonical import UnencodableError
from otel_evidence.contract.errors import ConfigError
from otel_evidence.integrations._agents import inputs, spans, standing
from otel_evidence.integrations._agents.setup import Setup, position
from otel_evidence.integrations._agents.standing import PAUSING, Standing
from otel_evidence.integrations._agents.steps import Steps
from otel_evidence.record import deciding
from otel_evidence.record.core import core
from otel_evidence.record.deciding import Decision, ToolRequest, Undecided
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.run import Outcome, history_of
from otel_evidence.record.tools import Arguments, Tool
from otel_evidence.record.values import logger


class Reply(NamedTuple):
    """A person's answer. `arguments` and `tool` are their edit, if they made one."""

    approves: bool
    arguments: Arguments | None = None
    tool: Tool | None = None


class Admission(NamedTuple):
    """The call runs under `receipt` with `arguments`, unless the policy gave a `refusal`."""

    receipt: Receipt | None
    arguments: Arguments
    refusal: Decision | None = None

    @property
    def message(self) -> str:
        """What the model is told of a refusal."""
        return f"The call was not allowed ({self.refusal and self.refusal.reason})."


class Proposal:
    """`tool` and `arguments` follow the call as it changes. Outside a run, nothing is decided."""

    def __init__(
        self, setup: Setup, tool: Tool, arguments: Arguments, call_id: str, turn: str = ""
    ) -> None:
        self.setup = setup
        self.tool = tool
        self.arguments = arguments
        self.call_id = call_id
        self.position = here = position()
        self.run = here.run if here else None
        self._key = f"{here.name if here else ''}:{turn}:{call_id}"
        self._consulted: tuple[Tool, Arguments, deciding.Answer] | None = None

    @property
    def standing(self) -> Standing:
        return standing.load(self.run, self._key, self.call_id) if self.run else Standing()

    def note(self, name: str, value: str) -> None:
        if self.run:
            history_of(self.run).note(f"{name}:{self._key}", value)

    def noted(self, name: str) -> str | None:
        return history_of(self.run).noted(f"{name}:{self._key}") if self.run else None

    def begin(self) -> None:
        """The model has just proposed it. Some models number their calls anew in each turn."""
        if self.run:
            standing.forget(self.run, self._key)

    def consult(self) -> Steps[deciding.Answer | None]:
        """The policy's answer, not yet recorded. None if there is no policy."""
        if (point := self.setup.point) is None:
            return None
        known = self._consulted
        if not (known and known[0].name == self.tool.name and known[1] == self.arguments):
            answer = yield point.decide(self._request())
            if not isinstance(answer, Decision | Undecided):
                raise ConfigError(
                    f"the decision point returned {type(answer).__name__}, not a Decision"
                )
            self._consulted = known = (self.tool, copy.deepcopy(self.arguments), answer)
        return known[2]

    def ask(self, verdict: deciding.Answer | None = None) -> None:
        """The call is put to a person as it is now, by the policy's `verdict` or the framework."""
        now = self.standing
        if now.by == "asked" and now.receipt and self.is_bound_by(now.receipt):
            spans.name_action(self.tool, core(now.receipt).event)
        elif self.run:
            asks = verdict if pauses(verdict) else None
            asked = self._record(asks or self._own("ask", "approval_required"), now)
            self._save(Standing("asked", asked))

    def answer(self, reply: Reply, approver: str | None) -> None:
        now = self.standing
        if self.run is None or (now.receipt and now.receipt.outcome == "deny"):
            return
        if not reply.approves:
            asked = now.receipt if now.by == "asked" else None
            receipt = (
                standing.repeat(self.run, asked, "deny", reason="rejected", approver=approver)
                if asked
                else self._record(self._own("deny", "rejected", approver), now)
            )
        elif now.by in ("answered", "application"):
            return
        elif reply.arguments is not None:
            version = self.setup.policy_version
            edit = Decision(
                "modify",
                reason="edited",
                policy_version=version,
                arguments=reply.arguments,
                approver=approver,
            )
            receipt = self._record(edit, now, self._edited_tool(reply, now))
        elif now.by == "asked" and now.receipt:
            receipt = standing.repeat(
                self.run, now.receipt, "allow", reason="approved", approver=approver
            )
        else:
            logger.warning(
                "an approval of %r has no receipt, because this run did not record the request "
                "for it: save the run with `to_json`, and continue it with `resume`",
                self.tool.name,
            )
            self.lose_track()
            return
        self._save(Standing("answered", receipt))

    def lose_track(self) -> None:
        """Somebody answered, and what they approved is unknown. The call gets no receipt."""
        self._save(Standing("unclear"))

    def dismiss(self, reason: str) -> None:
        """The framework will not run the call."""
        if self.run:
            self._save(Standing("ruled", self._record(self._own("deny", reason), self.standing)))

    def waive(self) -> None:
        """The call needs no approval, and there is nothing for a policy to decide."""
        if self.run:
            allowed = self._record(self._own("allow", "no_approval_needed"), self.standing)
            self._save(Standing("ruled", allowed))

    def admit(
        self, *, needs_approval: bool = False, always_approved: bool = False
    ) -> Steps[Admission]:
        """Finds the receipt for a call that is about to run."""
        verdict, now = (yield from self.consult()), self.standing
        if self.run is None:
            logger.warning("%r ran outside `with evidence.run(...)`: no receipt", self.tool.name)
            return Admission(None, self.arguments)
        is_open = now.by in ("nobody", "ruled")
        if isinstance(verdict, Decision) and verdict.outcome == "deny":
            self._save(Standing("ruled", self._record(verdict, now)))
            return Admission(None, self.arguments, verdict)
        if now.by == "unclear" or (is_open and needs_approval):
            return Admission(None, _arguments_after(verdict, self.arguments))
        if now.has_run and self.tool.writes and not core(self.tool).idempotency_key:
            return Admission(now.receipt, _arguments_after(verdict, self.arguments))
        if is_open and always_approved and (verdict is None or pauses(verdict)):
            return self._rule(self._own("allow", "always_approved"), now)
        if is_open:
            return self._rule(verdict or self._own("allow", "no_approval_needed"), now)
        return self._uphold(verdict, now)

    def pause(self) -> None:
        """The call has started, and now waits for something other than its own approval."""
        now = self.standing
        if self.run and now.receipt and now.receipt.permits:
            standing.repeat(self.run, now.receipt, "defer", reason="paused")
            self._save(now._replace(is_paused=True))

    def succeeded(self) -> None:
        self._save(self.standing._replace(has_run=True))

    def report(self, result: object, *, failed: bool) -> Steps[None]:
        """Labels an executed call's result, and tells the policy of it."""
        if self.position is None:
            return
        prompt = inputs.label_result(self.position, self.tool.name, self.call_id, result)
        if self.setup.point:
            yield self.setup.point.on_result(self._request(), prompt, result, failed)

    def is_bound_by(self, receipt: Receipt) -> bool:
        event = core(receipt).event
        if self.run is None or event.get(names.OPERATION) != self.tool.name:
            return False
        try:
            digest = history_of(self.run).key.digest(
                "arguments", core(self.tool).as_sent(self.arguments)
            )
        except UnencodableError:
            return False
        return event.get(names.ARGUMENTS_DIGEST) == digest

    def _rule(self, verdict: deciding.Answer, now: Standing) -> Admission:
        if isinstance(verdict, Undecided):
            return Admission(None, self.arguments)
        receipt = self._record(verdict, now)
        self._save(Standing("asked" if pauses(verdict) else "ruled", receipt))
        refusal = None if receipt.permits else verdict
        return Admission(receipt, _arguments_after(verdict, self.arguments), refusal)

    def _uphold(self, verdict: deciding.Answer | None, now: Standing) -> Admission:
        """A person or the application has the last word, unless the policy narrows it."""
        assert self.run and now.receipt
        receipt, decision = now.receipt, verdict if isinstance(verdict, Decision) else None
        if not receipt.permits:
            return Admission(receipt, self.arguments, decision if pauses(decision) else None)
        if decision and decision.outcome == "modify":
            # Changed arguments stay under the approval that they break.
            if self.is_bound_by(receipt):
                receipt = self._record(decision, now)
                self._save(Standing(now.by, receipt))
            return Admission(receipt, _arguments_after(decision, self.arguments))
        is_stale = now.by == "answered" and standing.has_expired(receipt)
        if now.is_paused or is_stale or (decision and decision.fields and now.by == "answered"):
            receipt = standing.repeat(self.run, receipt, fields=decision.fields if decision else {})
            self._save(Standing(now.by, receipt))
        return Admission(receipt, self.arguments)

    def _edited_tool(self, reply: Reply, now: Standing) -> Tool:
        """Unless the edit names another, it is the tool that was asked about."""
        if reply.tool and reply.tool.name != self.tool.name:
            return reply.tool
        asked = core(now.receipt).event.get(names.OPERATION) if now.receipt else None
        return self.tool if asked in (None, self.tool.name) else self.setup.tool(str(asked))

    def _own(self, outcome: Outcome, reason: str, approver: str | None = None) -> Decision:
        version = self.setup.policy_version
        return Decision(outcome, reason=reason, policy_version=version, approver=approver)

    def _request(self) -> ToolRequest:
        if self.run is None:
            raise ConfigError(
                "run the agent inside `with evidence.run(...)`, to decide on its calls"
            )
        return ToolRequest(self.run, self.tool, self.arguments, self.call_id)

    def _record(
        self, decision: deciding.Answer, now: Standing, tool: Tool | None = None
    ) -> Receipt:
        assert self.run and isinstance(decision, Decision)
        continues = now.receipt and not (now.has_run and pauses(decision))
        with history_of(self.run).lock:
            receipt = self.run.decide(
                tool or self.tool,
                _arguments_after(decision, self.arguments),
                outcome=decision.outcome,
                reason=decision.reason,
                policy_version=decision.policy_version,
                approver=decision.approver,
                expires_in=decision.expires_in,
                call_id=self.call_id,
                follows=now.receipt if continues else _of_a_new_action(),
                fields=decision.fields,
            )
            standing.know(self.run, receipt)
        spans.name_action(self.tool, core(receipt).event)
        return receipt

    def _save(self, now: Standing) -> None:
        if self.run:
            standing.save(self.run, self._key, now)


def _of_a_new_action() -> Receipt:
    """To follow, so that a call id which comes again joins no earlier decision."""
    receipt = Receipt({names.ACTION_ID: ids.dated_id(ids.now())})
    core(receipt).is_spent = True
    return receipt


def pauses(verdict: deciding.Answer | None) -> bool:
    return isinstance(verdict, Decision) and verdict.outcome in PAUSING


def _arguments_after(verdict: deciding.Answer | None, arguments: Arguments) -> Arguments:
    modified = verdict.arguments if isinstance(verdict, Decision) else None
    return arguments if modified is None else modified
