"""The server's side of a tool call. All that it records is read from the request at hand."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from otel_evidence.contract import names
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.token import Token
from otel_evidence.integrations._mcp import approvals, searching, spans, wire
from otel_evidence.integrations._mcp.catalog import Catalog
from otel_evidence.integrations._mcp.marks import HOOK, claim
from otel_evidence.integrations._mcp.questions import Confirmation, Reply, replies_in
from otel_evidence.integrations._mcp.tasks import HeldCalls
from otel_evidence.integrations._mcp.wire import Json
from otel_evidence.record.call import CallCore, Status
from otel_evidence.record.core import core

PrincipalOf = Callable[[Any], str | None]
_CLIENT_CLAIMS = ("client_id", "azp", "cid")


@dataclass
class _Confirming:
    """A call under way whose tool asks its user for approval."""

    confirmation: Confirmation
    call: CallCore
    token: str | None

    def hear(self, replies: Sequence[Reply]) -> bool:
        """Whether the replies answer the confirmation."""
        if (yes := self.confirmation.answer(replies)) is False:
            self.call.status = "skipped"
        return yes is not None


_confirming: ContextVar[_Confirming | None] = ContextVar("otel_evidence_mcp_call", default=None)


class ServerHook:
    def __init__(self, server: object, catalog: Catalog, principal: PrincipalOf | None) -> None:
        if not (principal is None or callable(principal)):
            raise ConfigError("`principal` is a function of the caller's access token")
        claim(server, self)
        self.catalog = catalog
        self._principal = principal or _subject
        self._held: HeldCalls[_Confirming] = HeldCalls()

    @contextmanager
    def serve(
        self, params: Json, request_context: Any, inner_names: Sequence[str] = ()
    ) -> Iterator[CallCore]:
        """Raises `CallRefusedError` on entry if the recorder enforces."""
        params = searching.as_decided(params)
        tool, meta = self.catalog.tool(params["name"], inner_names), wire.meta_of(params)
        # Not the SDK's context variable, which keeps a stateful connection's first caller.
        http = getattr(request_context, "request", None)
        header = getattr(http, "headers", {}).get(names.HTTP_HEADER)
        token = next(filter(Token.parse, (meta.get(names.MCP_META_KEY), header)), None)
        received = self.catalog.evidence.receive(
            tool,
            params.get("arguments") or {},
            token=token,
            receipt=meta.get(names.MCP_RECEIPT_META_KEY),
            principal=self._caller(http, Token.parse(token)),
        )
        call = core(received)
        call.other_names = (params["name"], *inner_names)
        spans.name_action(call.event)
        served = None
        if confirmation := self.catalog.confirmation(tool):
            served = _Confirming(confirmation, call, token)
            if not approvals.is_confirmed(call.receipt):
                served.hear(replies_in(params, {}))
            approvals.admit_to_ask(call)
            _listen_to_answers(request_context.session)
        before = _confirming.set(served)
        try:
            with self._held.running(call):
                yield call
        finally:
            _confirming.reset(before)

    def returned(self, call: CallCore, status: Status, task_id: str) -> None:
        """Call it last inside `serve`. `task_id` is empty unless the call became a task."""
        served = _confirming.get()
        if task_id and served and served.call is call and approvals.is_unanswered(call):
            self._held.hold(task_id, call, served)
        else:
            call.status = call.status or status

    def follow_task(self, method: str, params: Json, result: Json) -> None:
        task_id = wire.task_id_of(params)
        if (served := self._held.get(task_id)) and served.hear(replies_in(params, {})):
            self._held.release(task_id, "ok")
        self._held.release_if_ended(task_id, method, result)

    def _caller(self, http: Any, token: Token | None) -> str | None:
        user = getattr(http, "scope", {}).get("user")
        if access_token := getattr(user, "access_token", None):
            producer = core(self.catalog.evidence).producer
            with producer.recording("the caller", token and token.run_id):
                return self._principal(access_token)
        return None


def _subject(token: Any) -> str | None:
    """A service's own token names no user: it has no subject, or has its client's id as one."""
    claims = getattr(token, "claims", None) or {}
    subject = getattr(token, "subject", None) or claims.get("sub")
    # Some verifiers fill `client_id` with the subject, so the claims have the last word.
    clients = [claims.get(name) for name in _CLIENT_CLAIMS] if claims else [token.client_id]
    return (
        str(subject) if subject and str(subject).removesuffix("@clients") not in clients else None
    )


def _listen_to_answers(session: Any) -> None:
    """Before 2026-07-28 a tool asks by a request of its own, which says nothing of the call."""
    if hasattr(session, HOOK):
        return
    send_request = session.send_request

    async def hooked(request: Any, *args: Any, **options: Any) -> Any:
        served = _confirming.get()
        message = wire.as_json(request) if served else {}
        if not served or message.get("method") != "elicitation/create":
            return await send_request(request, *args, **options)
        params = wire.with_meta(message["params"], {names.MCP_META_KEY: served.token})
        response = None
        try:
            response = await send_request(wire.with_params(request, params), *args, **options)
        finally:
            served.hear([(params, response)])
        return response

    setattr(session, HOOK, True)
    session.send_request = hooked
