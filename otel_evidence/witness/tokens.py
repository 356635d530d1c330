"""Whose statement or request a client is sending. It is looked up anew each time."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple

from otel_evidence.contract.token import Token
from otel_evidence.record.activity import calls_at_work, current_request
from otel_evidence.record.call import CallCore
from otel_evidence.record.context import current_frame
from otel_evidence.record.values import logger


class Sender(NamedTuple):
    token: str
    call: CallCore | None = None

    def report_loss(self, cause: str) -> None:
        """Says that its writes may go unseen."""
        logger.error("a write may have been sent without its token (%s)", cause)
        if calls := [self.call] if self.call else calls_at_work():
            token = Token.parse(self.token)
            calls[0].producer.report_loss(cause, token.run_id if token else None)


NOBODY = Sender("")
# This is no token, so a witness reports the write as belonging to no action.
UNKNOWN = Sender("unknown")


class _Given(NamedTuple):
    sender: Sender
    # A call that starts later has a token of its own.
    inside: CallCore | None
    outlives_call: bool


_given: ContextVar[_Given | None] = ContextVar("evidence_token", default=None)
# True in a thread that a request started, which may take jobs from any call.
is_side_thread = ContextVar("evidence_side_thread", default=False)


def using_token(token: str | None) -> AbstractContextManager[None]:
    """Makes clients send `token` inside a `with` block, in place of the current call's.

    It is for a token that came from elsewhere, such as a queue's message. `None` says that the
    block works for no call.
    """
    parsed = Token.parse(token)
    return sending_as(Sender(str(parsed)) if parsed else UNKNOWN if token else NOBODY)


@contextmanager
def sending_as(sender: Sender, *, outlives_call: bool = True) -> Iterator[None]:
    """Without `outlives_call`, the sender is unknown once its call has ended."""
    reset = _given.set(_Given(sender, current_frame().call, outlives_call))
    try:
        yield
    finally:
        with suppress(ValueError):  # A generator can end in another context than it began in.
            _given.reset(reset)


def known_sender() -> Sender | None:
    call, given = current_frame().call, _given.get()
    if given is None or given.inside is not call:
        return Sender(call.token, call) if call else None
    has_ended = given.sender.call and given.sender.call.has_ended
    return UNKNOWN if has_ended and not given.outlives_call else given.sender


def current_sender() -> Sender:
    """Code that is inside no call may still work for one, as a queue's worker does.

    A web request works only for the calls that began in it.
    """
    if sender := known_sender():
        return sender
    calls, request, run = calls_at_work(), current_request(), current_frame().run
    if request and not is_side_thread.get():
        calls = [call for call in calls if request.is_behind(call)]
    may_serve = (run is None or (call.run is run and not call.has_ended) for call in calls)
    return UNKNOWN if any(may_serve) else NOBODY


def token_to_send() -> str | None:
    sender = known_sender()
    return sender.token if sender and sender not in (NOBODY, UNKNOWN) else None
