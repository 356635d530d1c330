"""A run's sessions with the Guardian, and the posture where no decision comes.

- A session lives in its run's notes, so it is bounded, saved and resumed with the run.
- A run's steps are sent one at a time, so that each can name the head of the chain.
- A Guardian that has restarted knows no session. The client shakes hands again and repeats the
  step, once. A Guardian that is full is asked again at the next step.
- A hook that the Guardian does not evaluate is not sent, except `sessionEnd`, which closes the log.
- Only the application can choose to proceed without a decision, and the Guardian can forbid it.
"""

import contextlib
import json
import secrets
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from opentelemetry import trace

from otel_evidence.acs import handshake, protocol, tracing
from otel_evidence.acs.protocol import HELLO, Json, StepRefusedError, Verdict
from otel_evidence.acs.transport import NoDecisionError, Transport
from otel_evidence.record import values
from otel_evidence.record.history import History
from otel_evidence.record.run import Run, history_of


class Settings(NamedTuple):
    agent_id: str
    on_decision_failure: str
    on_handshake_failure: str
    timeout: float
    tracer_provider: trace.TracerProvider | None
    # Tells this client's notes from those of another that serves the same run.
    name: str


@dataclass
class Session:
    id: str
    # The session of this run that was made before it, so that all can be ended.
    previous: str = ""
    # None before the handshake.
    timeouts: dict[str, float] | None = None
    may_proceed: bool = False
    has_started: bool = False
    refusal: str = ""
    last_step: str = ""
    failures: dict[str, int] = field(default_factory=dict)
    has_failed_open: bool = False


class Reply(NamedTuple):
    """With no `verdict`, the step goes on undecided unless there is a `refusal`."""

    session_id: str
    request_id: str = ""
    verdict: Verdict | None = None
    refusal: str = ""

    @property
    def objection(self) -> str:
        """Why a step that can only be allowed or denied may not go on."""
        if self.verdict is None or self.verdict.outcome == "allow":
            return self.refusal
        return "modify_unsupported" if self.verdict.outcome == "modify" else self.verdict.reason


class _Turn:
    """A run's lock, and its chains' heads. A saved head could be stale, so none is saved."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.heads: dict[str, str | None] = {}
        self.sub_agents: weakref.WeakKeyDictionary[Run, str] = weakref.WeakKeyDictionary()
        # By depth, the latest session if only a step of `run.delegate()` announced it.
        self.unshared: dict[int, str] = {}


class Sessions:
    def __init__(self, transport: Transport, settings: Settings) -> None:
        self._transport = transport
        self._settings = settings
        self._turns: weakref.WeakKeyDictionary[History, _Turn] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    def ask(self, run: Run, method: str, build: Callable[[], Json], within: str = "") -> Reply:
        """Sends a step, in the session `within` or the run's own. Raises if that cannot start."""
        with self._turn(run).lock:
            session = self._load(run, within) or self._own(run)
            return self._ask(run, session, method, build)

    def start(self, run: Run) -> None:
        with self._turn(run).lock:
            self._start(run, self._own(run))

    def delegate(self, run: Run, agent: str) -> None:
        """An integration makes a sub-agent's run anew for each step, so they share its session."""
        with (turn := self._turn(run)).lock:
            session = self._spawn(run, run.depth, agent)
            turn.sub_agents[run] = session.id
            self._start(run, session)

    def end(self, run: Run, reason: str) -> None:
        """Ends the sub-agents' sessions too. A later step of the run starts a new one."""
        with self._turn(run).lock:
            session = self._load(run, self.noted(run, "latest"))
            while session:
                if session.has_started:
                    self._finish(run, session, reason)
                self.note(run, session.id, "")
                self._turn(run).heads.pop(session.id, None)
                session = self._load(run, session.previous)

    def note(self, run: Run, name: str, value: str) -> None:
        history_of(run).note(f"acs:{self._settings.name}:{name}", value)

    def noted(self, run: Run, name: str) -> str:
        return history_of(run).noted(f"acs:{self._settings.name}:{name}") or ""

    def _turn(self, run: Run) -> _Turn:
        with self._lock:
            return self._turns.setdefault(history_of(run), _Turn())

    def _own(self, run: Run) -> Session:
        """Each `run.delegate()` is a sub-agent of its own, which the Guardian may refuse."""
        turn = self._turn(run)
        if not run.depth:
            return self._current(run, 0)
        if session := self._load(run, turn.sub_agents.get(run, "")):
            return session
        latest = self.noted(run, f"depth:{run.depth}")
        if self._load(run, latest) and latest != turn.unshared.get(run.depth):
            return self._current(run, run.depth)
        session = self._spawn(run, run.depth)
        turn.sub_agents[run] = turn.unshared[run.depth] = session.id
        return session

    def _current(self, run: Run, depth: int) -> Session:
        if session := self._load(run, self.noted(run, f"depth:{depth}")):
            # Again, since a long run forgets its oldest notes.
            self.note(run, f"depth:{depth}", session.id)
            self.note(run, "latest", self.noted(run, "latest") or session.id)
            return session
        return self._spawn(run, depth) if depth > 0 else self._add(run, depth, str(uuid.uuid4()))

    def _spawn(self, run: Run, depth: int, agent: str = "") -> Session:
        parent, session_id = self._current(run, depth - 1), str(uuid.uuid4())
        self._start(run, parent)
        payload: Json = {
            "subagent_session_id": session_id,
            "parent_session_id": parent.id,
            "parent_step_id": parent.last_step,
            "intent_derivation": "inherit_full",
            "subagent_descriptor": {"agent_name": values.text(agent)} if agent else {},
        }
        if why := self._ask(run, parent, protocol.SUBAGENT_START, payload.copy).objection:
            raise StepRefusedError(protocol.SUBAGENT_START, why)
        return self._add(run, depth, session_id)

    def _add(self, run: Run, depth: int, session_id: str) -> Session:
        session = Session(session_id, previous=self.noted(run, "latest"))
        self._save(run, session)
        self.note(run, f"depth:{depth}", session.id)
        self.note(run, "latest", session.id)
        return session

    def _load(self, run: Run, session_id: str) -> Session | None:
        saved = self.noted(run, session_id)
        return Session(**json.loads(saved)) if saved else None

    def _save(self, run: Run, session: Session) -> None:
        self.note(run, session.id, json.dumps(asdict(session)))

    def _ask(self, run: Run, session: Session, method: str, build: Callable[[], Json]) -> Reply:
        """A Guardian that has restarted knows no session, so that is started again, once."""
        self._start(run, session)
        had_started, reply = session.has_started, self._step(run, session, method, build)
        if had_started and not session.has_started:
            self._start(run, session)
            return self._step(run, session, method, build)
        return reply

    def _start(self, run: Run, session: Session) -> None:
        if session.refusal:
            raise StepRefusedError(protocol.SESSION_START, session.refusal)
        if session.has_started or (session.timeouts is None and not self._greet(run, session)):
            return
        payload = {"user_identity": {"user_id": values.text(run.principal)}}
        reply = self._step(run, session, protocol.SESSION_START, payload.copy)
        session.has_started = not reply.objection
        session.refusal = reply.objection if reply.verdict else ""
        self._save(run, session)
        if reply.objection:
            raise StepRefusedError(protocol.SESSION_START, reply.objection)

    def _finish(self, run: Run, session: Session, reason: str) -> None:
        payload = {
            "reason": reason,
            "summary": {"decision_failures": session.failures},
            protocol.EXTENSION: {"failed_open": session.has_failed_open},
        }
        if protocol.SESSION_END in (session.timeouts or ()):
            self._step(run, session, protocol.SESSION_END, payload.copy)
            return
        # ACS lets a client send such a hook for audit, and a wire log without it looks cut.
        request = self._request(run, session, protocol.SESSION_END, payload)
        with contextlib.suppress(NoDecisionError):
            self._transport.exchange(request, self._settings.timeout)

    def _greet(self, run: Run, session: Session) -> bool:
        """False if the run goes on unguarded. The next step then tries again."""
        postures = (self._settings.on_decision_failure, self._settings.on_handshake_failure)
        offer = handshake.client_hello(self._transport, *postures)
        request, began = self._request(run, session, HELLO, offer), time.time_ns()
        try:
            hello = self._transport.exchange(request, self._settings.timeout)
            session.timeouts = handshake.timeouts_in(hello)
        except NoDecisionError as cause:
            proceeds = self._settings.on_handshake_failure == "proceed" and not cause.blocks
            session.refusal = "" if cause.may_pass else handshake.REFUSALS.get(cause.code or 0, "")
            failure = NoDecisionError("handshake_failure", code=cause.code)
            self._audit(run, session, request, began, failure, proceeds)
            if proceeds:
                return False
            raise StepRefusedError(HELLO, session.refusal or f"acs_{cause.kind}") from None
        stated = (self._settings.on_decision_failure, hello.get("on_decision_failure", "proceed"))
        session.may_proceed = stated == ("proceed", "proceed")
        return True

    def _step(self, run: Run, session: Session, method: str, build: Callable[[], Json]) -> Reply:
        if not session.timeouts or method not in session.timeouts:
            return Reply(session.id)
        request, began = self._request(run, session, method, {}), time.time_ns()
        session.last_step = request_id = request["params"]["request_id"]
        # Unless it answers, the Guardian may or may not have chained this step.
        heads = self._turn(run).heads
        heads[session.id] = None
        try:
            try:
                request["params"]["payload"] = build()
            except (TypeError, ValueError, RecursionError):
                raise NoDecisionError("observed_agent_error", blocks=True) from None
            seconds = min(session.timeouts[method] / 1000, self._settings.timeout)
            result = self._transport.exchange(request, seconds)
            if (verdict := protocol.parse_verdict(result)) is None:
                # It is signed, and may be a refusal that we cannot read.
                raise NoDecisionError("malformed_response", blocks=True)
        except NoDecisionError as failure:
            proceeds = session.may_proceed and not failure.blocks
            if failure.code == handshake.NO_HANDSHAKE:
                session.timeouts, session.has_started = None, False
            self._audit(run, session, request, began, failure, proceeds)
            return Reply(session.id, request_id, refusal="" if proceeds else f"acs_{failure.kind}")
        heads[session.id] = verdict.chain_hash
        self._save(run, session)
        with values.never_raising("an acs-trace span"), self._span(run, request, began) as span:
            tracing.add_decision(span, verdict, result)
        return Reply(session.id, request_id, verdict)

    def _audit(
        self,
        run: Run,
        session: Session,
        request: Json,
        began: int,
        failure: NoDecisionError,
        proceeds: bool,
    ) -> None:
        session.failures[failure.kind] = session.failures.get(failure.kind, 0) + 1
        session.has_failed_open |= proceeds
        self._save(run, session)
        sequel = "goes on unguarded" if proceeds else "is refused"
        values.logger.warning("%s got no answer (%s), and %s", request["method"], failure, sequel)
        with values.never_raising("an acs-trace span"), self._span(run, request, began) as span:
            tracing.add_failure(span, failure, proceeds=proceeds)

    def _span(self, run: Run, request: Json, began: int) -> trace.Span:
        tracer = trace.get_tracer("otel_evidence.acs", None, self._settings.tracer_provider)
        return tracing.start_span(tracer, request, run.id, began)

    def _request(self, run: Run, session: Session, method: str, payload: Json) -> Json:
        request_id = str(uuid.uuid4())
        metadata: Json = {
            "agent_id": self._settings.agent_id,
            "session_id": session.id,
            "user_context": {"user_id": values.text(run.principal)},
            protocol.EXTENSION: {"run_id": run.id},
        }
        if head := self._turn(run).heads.get(session.id):
            metadata["session_state"] = {"chain_hash": head}
        params = {
            "acs_version": protocol.VERSION,
            "request_id": request_id,
            "timestamp": datetime.now(UTC).isoformat().replace("+00:00", "Z"),
            "nonce": secrets.token_hex(16),
            "metadata": metadata,
            "payload": payload,
        }
        return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
