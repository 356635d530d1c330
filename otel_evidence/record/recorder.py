"""The recorder, apart from where its keys come from and where its events go."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypeVar, overload
from weakref import WeakKeyDictionary

from otel_evidence.contract import ids, names
from otel_evidence.contract.errors import ConfigError, InputError
from otel_evidence.contract.patterns import matches
from otel_evidence.contract.spellings import digested_key
from otel_evidence.contract.token import Token
from otel_evidence.record import context, decorator, values
from otel_evidence.record.approval import Approval
from otel_evidence.record.call import Call, CallCore, join_token, place_of
from otel_evidence.record.changes import split_writes
from otel_evidence.record.core import core
from otel_evidence.record.defaults import Schema
from otel_evidence.record.descriptions import Descriptions
from otel_evidence.record.enforcement import Enforcer
from otel_evidence.record.history import History
from otel_evidence.record.producer import Producer, own_trace
from otel_evidence.record.receipt import Receipt
from otel_evidence.record.run import Run, ToolReference, resume
from otel_evidence.record.run_core import RunCore
from otel_evidence.record.sampling import Sampler
from otel_evidence.record.tools import (
    Arguments,
    Change,
    Targets,
    Tool,
    with_defaults_of,
    with_schema,
)
from otel_evidence.record.values import Fields

Function = TypeVar("Function", bound=Callable[..., Any])
TrustedFields = Mapping[str, Sequence[str]]


class BaseRecorder:
    def __init__(
        self,
        producer: Producer,
        tools: Iterable[Tool] = (),
        trusted_fields: TrustedFields | None = None,
        enforce: bool = False,
    ) -> None:
        self._producer = producer
        self._core = RecorderCore(producer, tools, trusted_fields, enforce)

    def run(
        self,
        *,
        principal: str,
        run_id: str | None = None,
        depth: int = 0,
        max_depth: int | None = None,
    ) -> Run:
        """Starts a run: one task or conversation.

        Args:
            principal: The person or service for whom the agent acts.
            run_id: An id of your own, in place of a new one. Text that is no valid id is hashed.
            depth: How many delegations below the first agent this one is.
            max_depth: The run's decisions approve no sub-agent deeper than this.

        Returns:
            A `Run`, to use in a `with`.
        """
        self._before_work()
        run_id = ids.dated_id(ids.now()) if run_id is None else values.as_id(run_id)
        history = History(run_id, self._producer.keys.current)
        return Run(RunCore(self._core, history, depth, max_depth), principal)

    def resume(self, saved: str | bytes) -> Run:
        """Continues a saved run, in this process or in another that has the digest key.

        Args:
            saved: The text from `Run.to_json`.

        Returns:
            The `Run`, to use in a `with`.

        Raises:
            InputError: The text is no saved run, is damaged, or comes from a later release.
        """
        self._before_work()
        return resume(self._core, saved)

    @overload
    def tool(self, function: Function, /) -> Function: ...
    @overload
    def tool(
        self,
        *,
        name: str | None = None,
        target: Targets = (),
        scope: Targets = (),
        change: Change = (),
        effects: Sequence[Mapping[str, Any]] = (),
        capabilities: Sequence[str] = (),
        writes: int = 1,
        idempotency_key: str | None = None,
        controls: Sequence[str] = (),
        approval: Approval = False,
        ignore: Sequence[str] = (),
    ) -> Callable[[Function], Function]: ...
    def tool(self, *bare: Any, name: str | None = None, **options: Any) -> Any:
        """A decorator that declares a function as a `Tool`, and records each call to it.

        It takes plain, `async` and generator functions, and reads their defaults from the
        signature. A call runs under the receipt of the enclosing `with`, and can raise what
        entering a `Call` does.

        Args:
            bare: The function, when the decorator has no parentheses. With no options, a function
                takes the recorder's declaration of its name, if there is one.
            name: The tool's name, if it is not the function's.
            options: Those of `Tool`, apart from `defaults`.

        Returns:
            A function with the same signature.

        Raises:
            ConfigError: The declaration is invalid, or names a parameter that the function lacks.
        """

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            tool = decorator.declare_function(function, name, **options)
            if not options and (declared := self._core.tools.get(tool.name)):
                tool = decorator.fitted(with_defaults_of(declared, tool), function)
            self._core.tools[tool.name] = tool
            return decorator.wrap(function, tool, self._call_of_function)

        if bare and not callable(bare[0]):
            raise ConfigError("a tool's options are keywords, as in @evidence.tool(name=...)")
        return decorate(*bare) if bare else decorate

    def call(
        self,
        tool: ToolReference,
        arguments: Arguments,
        *,
        receipt: Receipt | None = None,
        call_id: str | None = None,
        fields: Fields | None = None,
    ) -> Call:
        """Records a call that has no decorated function, such as a remote one.

        Inside a call to the same tool, it is that call's next hop. Inside it, the first execution
        of a decorated function of the same name records nothing more.

        Args:
            tool: A `Tool`, a decorated function or a name. A tool that nobody declared counts as
                writing, to no known target.
            arguments: The arguments as they are sent.
            receipt: The receipt to run under. The default is the run's receipt for `call_id`, or
                else that of the enclosing `with`.
            call_id: The framework's id for the call.
            fields: Values of your own, as for `Run.decide`.

        Returns:
            A `Call`, to use in a `with` around the work.
        """
        frame = context.current_frame()
        receipt = receipt if isinstance(receipt, Receipt) else frame.receipt_for(call_id)
        declared = self._core.declaration(tool)
        return Call(self._core.call(frame, declared, arguments, receipt, call_id, fields))

    def receive(
        self,
        tool: ToolReference,
        arguments: Arguments,
        *,
        token: str | None,
        receipt: str | None = None,
        principal: str | None = None,
        fields: Fields | None = None,
    ) -> Call:
        """Records a server's side of a call.

        Args:
            tool: A `Tool`, a decorated function or a name.
            arguments: The arguments as they arrived.
            token: The context token that came with the request. If it is absent or unreadable, the
                call is an action of its own, with no decision.
            receipt: The JSON of the caller's receipt, which an enforcing server needs. It is
                ignored unless it belongs to the token's action.
            principal: Whom the server itself authenticated.
            fields: Values of your own, as for `Run.decide`.

        Returns:
            A `Call`, to use in a `with` around the work.
        """
        self._before_work()
        parsed = Token.parse(token)
        call = CallCore(self._producer, self._core.enforcer, _carried(receipt, parsed), None)
        if parsed:
            call.follow_token(parsed)
        else:
            call.stand_alone(None)
        with self._producer.recording("all of a tool event", call.event[names.RUN_ID]):
            call.bind(declared := self._core.declaration(tool), arguments, principal)
            if sampler := self._core.sampler:
                sampler.note_call(call, declared, arguments)
            self._producer.add_fields(call.event, fields)
        return Call(call)

    def effect(
        self,
        token: str | None,
        target: str | Sequence[str],
        *,
        kind: Literal["write", "read", "none", "unknown"] = "write",
        scope: str | Sequence[str] = (),
        change: Arguments | Sequence[Arguments] = (),
        batch: Arguments | None = None,
        principal: str | None = None,
        idempotency_key: str | None = None,
        ref: str | None = None,
        event_id: str | None = None,
        time: datetime | None = None,
        has_kind: bool = True,
        fields: Fields | None = None,
    ) -> None:
        """Records what a target observed. It is for a witness of your own, apart from the tool.

        Args:
            token: The context token that came with the request, if any did.
            target: What was touched. Several targets with as many changes are one effect each, in
                order, and so are targets that repeat.
            kind: `write`, `read`, `none` if nothing happened, or `unknown` if the witness cannot
                tell.
            scope: The containers that hold the target, such as its table.
            change: The terms of the change, such as `{"cents": 1200}`, or one set for each target.
            batch: For one item of a batch, the change of the whole batch.
            principal: Whom the target authenticated.
            idempotency_key: The key that the target received. Its digest is recorded.
            ref: The target's own reference for the effect, such as a transaction's id.
            event_id: A witness that may report one effect again passes the same id and `time`.
            time: When it happened. The default is now.
            has_kind: For our own witnesses. If false, the text before a target's colon is data.
            fields: Values of your own, as for `Run.decide`.
        """
        producer, binder = self._producer, self._producer.binder
        parsed = Token.parse(token)
        named_key, pseudonyms = (parsed.key_id, parsed.pseudonyms) if parsed else (None, False)
        key = producer.keys.get(named_key)
        for number, (targets, changes) in enumerate(split_writes(target, change)):
            event = producer.new_event("effect")
            if parsed:
                join_token(event, parsed)
            with producer.recording("all of an effect", event.get(names.RUN_ID)):
                event[names.KEY_ID] = key.id
                event[names.EFFECT_KIND] = values.text(kind)
                if event_id is not None:
                    own_id = f"{event_id}.{number}" if number else event_id
                    event[names.EVENT_ID] = values.as_id(own_id)
                if time is not None:
                    event[names.TIME] = round(time.timestamp() * 1e6)
                if principal is not None:
                    binder.bind_principal(event, key, principal, named_key, pseudonyms)
                if idempotency_key:
                    event[names.IDEMPOTENCY_KEY] = digested_key(key, idempotency_key)
                if ref:
                    event[names.EFFECT_REF] = values.text(ref)
                producer.add_fields(event, fields)
                binder.bind_changes(event, key, changes, batch)
                binder.bind_scopes(event, key, [scope] if isinstance(scope, str) else scope)
                # Last, so that an effect that failed anywhere above is malformed.
                binder.bind_targets(event, key, targets, has_kind)
            with producer.recording("an effect", event.get(names.RUN_ID)):
                place = place_of(parsed) if parsed else own_trace(event[names.EVENT_ID])
                producer.emit(event, place)

    def _before_work(self) -> None:
        """Runs before each run and each served call, by when the application has set itself up."""

    def _call_of_function(self, tool: Tool, arguments: Arguments) -> CallCore:
        frame = context.current_frame()
        return self._core.call(frame, tool, arguments, frame.receipt, is_body=True)


class RecorderCore:
    def __init__(
        self,
        producer: Producer,
        tools: Iterable[Tool],
        trusted: TrustedFields | None,
        enforce: bool,
    ) -> None:
        self.producer = producer
        self.tools = {tool.name: tool for tool in tools}
        # What each MCP server that is still in use has listed, by the name of the tool.
        self.schemas: WeakKeyDictionary[object, dict[str, Schema | None]] = WeakKeyDictionary()
        self.enforcer = Enforcer() if enforce else None
        self.descriptions = Descriptions(producer.keys.current)
        self.sampler: Sampler | None = None
        self._trusted = dict(trusted or {})

    def declaration(self, tool: ToolReference) -> Tool:
        """The declaration of a tool, a name or a function. An undeclared tool counts as writing."""
        if isinstance(declared := getattr(tool, decorator.DECLARATION, None), Tool):
            return declared
        if not isinstance(tool, Tool):
            name = (tool if isinstance(tool, str) else getattr(tool, "__name__", "")) or "unnamed"
            tool = self.tools.get(name) or Tool(name)
        if not self.schemas or core(tool).schema:
            return tool
        # Two servers may each have another tool of one name.
        listed = [of[tool.name] for of in list(self.schemas.values()) if tool.name in of]
        is_agreed = listed and all(schema == listed[0] for schema in listed)
        return with_schema(tool, listed[0]) if is_agreed else tool

    def call(
        self,
        frame: context.Frame,
        tool: Tool,
        arguments: Arguments,
        receipt: Receipt | None,
        call_id: str | None = None,
        fields: Fields | None = None,
        is_body: bool = False,
    ) -> CallCore:
        run, outer = frame.run, frame.call
        call = CallCore(self.producer, self.enforcer, receipt, run)
        call.is_body = is_body
        if not is_body and outer and outer.is_for(tool) and receipt in (None, outer.receipt):
            call.receipt, call.is_hop = outer.receipt, True
            call.follow(outer.event, outer.place.trace_id)
        elif receipt:
            call.follow(core(receipt).event, core(receipt).trace_id)
        else:
            outer_run_id = str(outer.event[names.RUN_ID]) if outer else None
            call.stand_alone(run.id if run else outer_run_id)
        try:
            call.bind(tool, arguments, run.principal if run else None)
            if call_id:
                call.event[names.CALL_ID] = values.text(call_id)
            self.producer.add_fields(call.event, fields)
            if self.sampler:
                self.sampler.note_call(call, tool, arguments)
            if run:
                _add_run_fields(call, run, tool, arguments)
            elif call.receipt and (depth := core(call.receipt).depth) is not None:
                call.event[names.DELEGATION_DEPTH] = depth
        except Exception as error:
            self.producer.report_failure("all of a tool event", error, call.event[names.RUN_ID])
        return call

    def trusted_fields(self, source: str | None) -> list[str] | None:
        """None if no pattern classes the source."""
        listed = [
            of for pattern, of in self._trusted.items() if source and matches(pattern, source)
        ]
        fields = [field for of in listed for field in ([of] if isinstance(of, str) else of)]
        return fields if listed else None


def _add_run_fields(call: CallCore, run: Run, tool: Tool, arguments: Arguments) -> None:
    call.event[names.DELEGATION_DEPTH] = run.depth
    if call.receipt:
        # A receipt governs nothing in another run. Another principal's stays joined, and convicts.
        if call.event.get(names.PRINCIPAL) == core(call.receipt).event.get(names.PRINCIPAL):
            call.event[names.RUN_ID] = run.id
        core(run).send_again(core(call.receipt).event, call.place)
    else:
        core(run).add_sources(call.event, tool, arguments)
        if names.SOURCES in call.event:
            core(run).send_again(call.event, call.place)


def _carried(text: str | None, token: Token | None) -> Receipt | None:
    if not (token and isinstance(text, str)):
        return None
    try:
        receipt = Receipt.from_json(text)
    except InputError:
        return None
    return receipt if receipt.action_id == token.action_id else None
