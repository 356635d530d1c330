"""Records a proposed call's execution, under the receipt that it was admitted with and no other."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from otel_evidence.contract import ids
from otel_evidence.integrations._agents import spans
from otel_evidence.integrations._agents.proposal import Admission, Proposal
from otel_evidence.integrations._agents.setup import Setup, position
from otel_evidence.record import context
from otel_evidence.record.call import CallCore, Status
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.tools import Arguments, Tool


def record_step(setup: Setup, name: str, arguments: Arguments, call_id: str = "") -> None:
    """Records a step of the framework's own that changes nothing, but is traced as a tool call."""
    proposal = Proposal(setup, Tool(name, writes=0), arguments, call_id or ids.new_id())
    proposal.waive()
    with Execution(proposal, Admission(proposal.standing.receipt, arguments), may_refuse=False):
        pass


@contextmanager
def previewing(setup: Setup, name: str) -> Iterator[None]:
    """Around a function that is given part of a streamed output, and may only read.

    A stream has many such parts, so nothing about them is kept with the run.
    """
    tool, version, run, receipt = Tool(name, writes=0), setup.policy_version, None, None
    if here := position():
        run = here.run
        receipt = run.decide(
            tool, {}, outcome="allow", reason="partial_output", policy_version=version
        )
    with setup.recorder.call(context.Frame(run), tool, {}, receipt) as call:
        spans.name_action(tool, call.event)
        yield


class Execution:
    """Use it in a `with` around the tool's work. `status` is as in a `Call`.

    Without `may_refuse`, not even an enforcing recorder stops the call from starting.
    """

    def __init__(
        self, proposal: Proposal, admission: Admission, *, may_refuse: bool = True
    ) -> None:
        self._proposal = proposal
        self._call = self._new_call(admission.receipt, admission.arguments, may_refuse)
        self.status: Status | None = None

    def __enter__(self) -> Self:
        self._entered = self._call  # `go_on` may put another call in its place.
        self._call.__enter__()
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        context.leave(self._entered)
        # A failed hop to an MCP server sets the call's own status.
        self.status = self._call.status or self.status or ("error" if kind else "ok")
        self._call.finish(self.status)
        if self.status == "ok":
            self._proposal.succeeded()

    def go_on(self, receipt: Receipt | None, arguments: Arguments) -> None:
        """The tool has just been given an answer. What it does from here on falls under that."""
        is_refused = receipt is not None and receipt.outcome == "deny"
        self._call.finish("pending")
        self._call = self._new_call(receipt, arguments, not is_refused)
        if is_refused:
            # It returns as usual, to tell the model. If it acts all the same, its witness tells.
            self._call.status = "skipped"
        try:
            self._call.admit()
        except Exception:
            self._call.status = "skipped"
            raise
        self._call.is_body = True
        self._call.activate()

    def _new_call(self, receipt: Receipt | None, arguments: Arguments, enforces: bool) -> CallCore:
        proposal = self._proposal
        frame, tool = context.Frame(proposal.run), proposal.tool
        call = proposal.setup.recorder.call(frame, tool, arguments, receipt, proposal.call_id)
        call.other_names = proposal.setup.other_names(tool)
        if not enforces:
            call.enforcer = None
        spans.name_action(tool, call.event)
        return call
