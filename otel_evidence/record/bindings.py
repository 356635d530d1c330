"""Computes the fields that a later stage is compared on, from the values that a stage holds."""

import re
from collections.abc import Iterable, Sequence

from otel_evidence.contract import names
from otel_evidence.contract.canonical import UnencodableError, canonical_json
from otel_evidence.contract.digests import DigestKey
from otel_evidence.contract.spellings import digested_key
from otel_evidence.record import approval, values
from otel_evidence.record.changes import UnpairedError, cancelled, count_pairs, fill, spell_pairs
from otel_evidence.record.core import core
from otel_evidence.record.defaults import comparable_name
from otel_evidence.record.receipt import ReceiptCore
from otel_evidence.record.stored_forms import stored_forms
from otel_evidence.record.targets import (
    Aliases,
    normalize_change,
    target_resolver,
    verbatim_change,
)
from otel_evidence.record.tools import SCALARS, Arguments, Tool, ToolCore
from otel_evidence.record.values import Attributes

MAX_NAMED_ARGUMENTS = 16
_is_argument_name = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,39}").fullmatch
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,31}(?=:)")
_NOT_FLAT = (list, tuple, set, frozenset, bytes, bytearray, memoryview)
_STATED_BY_A_HOP = (names.TARGETS, names.TARGET_LABEL, names.CHANGES)


class Binder:
    def __init__(self, aliases: Aliases | None, label_targets: bool, pseudonymize: bool) -> None:
        self._resolve = target_resolver(aliases)
        self._has_fixed_aliases = not callable(aliases)
        self._label_targets = label_targets
        self.pseudonymize = pseudonymize

    def person(self, key: DigestKey, who: object) -> str:
        return key.digest("content", str(who)) if self.pseudonymize else values.text(who)

    def bind_principal(
        self,
        event: Attributes,
        key: DigestKey,
        principal: object,
        approved_key_id: object,
        caller_pseudonymizes: bool,
    ) -> None:
        if not (self.pseudonymize or caller_pseudonymizes):
            event[names.PRINCIPAL] = values.text(principal)
        # A pseudonym under another key than the receipt's would differ, and convict.
        elif approved_key_id in (None, key.id):
            event[names.PRINCIPAL] = key.digest("content", str(principal))

    def bind_decision(
        self, event: Attributes, key: DigestKey, tool: Tool, arguments: Arguments
    ) -> bool:
        """Returns whether a hop with these arguments would state the same targets and changes.

        What cannot be computed is left out, so the action is unverifiable and does not pass.
        """
        event[names.CAPABILITIES] = ",".join(tool.capabilities)
        try:
            if digest := _bind_common(event, key, tool, arguments):
                declared = core(tool)
                sent = declared.as_sent(arguments)
                is_simple = self._bind_approved(event, key, tool, arguments)
                event[names.ARGUMENTS_FIELDS] = _argument_fields(key, sent)
                event[names.ARGUMENTS_DIGEST] = digest
                return (
                    is_simple
                    and self._has_fixed_aliases
                    and declared.is_fixed
                    and _are_scalars(sent)
                    and not declared.has_doubtful_target(arguments)
                )
        except Exception as error:
            _log_unbound(tool, arguments, error)
        return False

    def bind_hop(
        self,
        event: Attributes,
        key: DigestKey,
        tool: Tool,
        arguments: Arguments,
        receipt: ReceiptCore | None,
    ) -> Sequence[str]:
        """Returns the call's targets, as text. Its arguments are always digested anew."""
        if tool.capabilities:
            event[names.CAPABILITIES] = ",".join(tool.capabilities)
        try:
            if not (digest := _bind_common(event, key, tool, arguments)):
                return ()
            declared = core(tool)
            sent = declared.as_sent(arguments)
            # Equal digests mean equal arguments, so there is no difference to name.
            if not (receipt and receipt.event.get(names.ARGUMENTS_DIGEST) == digest):
                targets = self._bind_exercised(event, key, declared, arguments)
                event[names.ARGUMENTS_FIELDS] = _argument_fields(key, sent)
            # Other values can share a digest and not a target, as a model does with its fields.
            elif receipt.bound_by == (self, tool) and _are_scalars(sent):
                targets = fill(declared.target, declared.with_defaults(arguments))
                for name in _STATED_BY_A_HOP:
                    if name in receipt.event:
                        event[name] = receipt.event[name]
            else:
                targets = self._bind_exercised(event, key, declared, arguments)
            event[names.ARGUMENTS_DIGEST] = digest
            return targets
        except Exception as error:
            _log_unbound(tool, arguments, error)
            return ()

    def bind_watch(
        self, event: Attributes, tool: Tool, arguments: Arguments, targets: Sequence[str], end: int
    ) -> None:
        """Says what a witness must have watched, and until when, to show what was written."""
        event[names.TOOL_ENDED] = end
        declared = core(tool)
        with values.never_raising("the kinds of a call's targets"):
            named = [*targets, *fill(declared.scope, declared.as_run(arguments))]
            # A call can fail because it left out the argument that names its target.
            texts = map(self._resolve, named) if named else declared.first_parts()
            kinds = [found[0] if (found := _KIND.match(text)) else "" for text in texts]
            if declared.has_kinds and kinds and all(kinds):
                event[names.TARGET_KINDS] = _joined(kinds)

    def _bind_exercised(
        self, event: Attributes, key: DigestKey, declared: ToolCore, arguments: Arguments
    ) -> Sequence[str]:
        """A hop states only what needs no schema, since the decider may not have had one."""
        filled = declared.with_defaults(arguments)
        targets = fill(declared.target, filled)
        if not declared.has_doubtful_target(arguments):
            self.bind_targets(event, key, targets, declared.has_kinds)
        if changes := _verbatim_digests(key, declared, filled):
            event[names.CHANGES] = _joined(changes)
        return fill(declared.target, declared.as_run(arguments)) if declared.schema else targets

    def _bind_approved(
        self, event: Attributes, key: DigestKey, tool: Tool, arguments: Arguments
    ) -> bool:
        """Returns whether the call is simple: at most one target, and one flat change."""
        declared = core(tool)
        as_run = declared.as_run(arguments)
        targets = fill(declared.target, as_run)
        self.bind_targets(event, key, targets, declared.has_kinds)
        if declared.scope:
            self.bind_scopes(event, key, fill(declared.scope, as_run))
        whole, changes, is_flat, has_terms = [], set(), True, False
        for effect in declared.effects:
            for change in effect.whole_changes(as_run):
                whole.append(change)
                changes.add(_change_digest(key, change))
                is_flat = is_flat and _is_flat(change)
                has_terms = has_terms or len(change) > 1
        is_simple = is_flat and len(targets) <= 1 == len(declared.effects) and len(changes) <= 1
        # Another form is in no pair, and would stand for any target, so there is at most one.
        if is_simple and whole and (stored := stored_forms(whole[0])):
            changes.update(_change_digest(key, form) for form in stored)
            is_simple = False
        if declared.schema or not is_simple:
            changes.update(_verbatim_digests(key, declared, as_run))
            self._bind_pairs(event, key, tool, arguments, changes)
        if changes:
            event[names.CHANGES] = _joined(changes)
        if has_terms:
            _bind_terms(event, key, whole if is_flat else _items(declared, as_run))
        return is_simple

    def _bind_pairs(
        self, event: Attributes, key: DigestKey, tool: Tool, arguments: Arguments, changes: set[str]
    ) -> None:
        """Adds to `changes` those of a batch's items, and those that a hop will state."""
        declared = core(tool)
        filled, as_run = declared.with_defaults(arguments), declared.as_run(arguments)
        only_stated = set(_verbatim_digests(key, declared, filled)) - changes
        changes |= only_stated
        if not tool.writes:
            return
        try:
            writes = declared.writes_for(as_run)
        except UnpairedError:
            hint = "give one change for each target, or declare `effects`"
            values.logger.error("could not pair the changes of %r; %s", tool.name, hint)
            event[names.PAIRS] = "unknown"
            return
        counts = count_pairs(
            (
                key.digest("target", self._resolve(target)),
                "" if change is None else _change_digest(key, change),
                most,
            )
            for target, change, most in writes
        )
        if not counts:
            return
        paired = {change for _, change in counts}
        changes.update(paired - {""})
        # What a hop states for want of the schema must not stand for the real change.
        counts |= {(min(counts)[0], change): (0, 0) for change in only_stated - paired}
        # In no pair, it would stand for the whole of any target, so there must be just one.
        is_one_row = len(writes) == 2 and len({target for target, _ in counts}) == 1
        if is_one_row and (net := cancelled(writes[0].change, writes[1].change)):
            changes.add(_change_digest(key, net))
        if len(paired | changes) > 1 or list(counts.values()) != [(1, tool.writes)]:
            event[names.PAIRS] = spell_pairs(counts, changes)

    def bind_targets(
        self, event: Attributes, key: DigestKey, targets: Sequence[str], has_kinds: bool = True
    ) -> None:
        if not targets:
            return
        if len(targets) == 1:
            resolved = [self._resolve(targets[0])]
            event[names.TARGETS] = key.digest("target", resolved[0])
        else:
            resolved = sorted(set(map(self._resolve, targets)))
            event[names.TARGETS] = _joined([key.digest("target", target) for target in resolved])
        if self._label_targets:
            event[names.TARGET_LABEL] = values.text(",".join(resolved))
        elif has_kinds and (kind := _KIND.match(resolved[0])):
            event[names.TARGET_LABEL] = kind[0]

    def bind_scopes(self, event: Attributes, key: DigestKey, scopes: Sequence[str]) -> None:
        if scopes:
            event[names.SCOPES] = _joined([key.digest("target", self._resolve(s)) for s in scopes])

    def bind_changes(
        self,
        event: Attributes,
        key: DigestKey,
        changes: Sequence[Arguments],
        batch: Arguments | None = None,
    ) -> None:
        if changes:
            event[names.CHANGES] = _joined([_change_digest(key, change) for change in changes])
            _bind_terms(event, key, changes)
        if len(changes) == 1 and (batch or not _is_flat(changes[0])):
            verbatim = key.digest("change", verbatim_change(batch or changes[0]))
            if verbatim != event[names.CHANGES]:
                event[names.CHANGE_VERBATIM] = verbatim


def _bind_common(event: Attributes, key: DigestKey, tool: Tool, arguments: Arguments) -> str | None:
    """Returns the digest of the arguments, which the caller binds once all else is bound."""
    event[names.OPERATION] = values.text(tool.name)
    declared = core(tool)
    if declared.misfit:
        values.logger.error("tool %r %s", tool.name, declared.misfit)
        return None
    if declared.approval and (
        reasons := approval.reasons(declared.approval, declared.as_run(arguments))
    ):
        event[names.APPROVAL_REQUIRED] = reasons
    sent = declared.as_sent(arguments)
    digest = key.digest("arguments", sent)
    if declared.idempotency_key and (
        found := fill(declared.idempotency_key, declared.with_defaults(arguments))
    ):
        event[names.IDEMPOTENCY_KEY] = digested_key(key, found[0])
    if declared.known_defaults:
        _bind_defaults(event, key, sent, declared.known_defaults)
    return digest


def _log_unbound(tool: Tool, arguments: Arguments, error: Exception) -> None:
    if isinstance(error, UnencodableError):
        hint = "name the parameter in the tool's `ignore`"
        values.logger.error("could not digest a call to %r: %s; %s", tool.name, error, hint)
        return
    values.log_failure(f"the bindings of {tool.name!r}", error)
    if isinstance(arguments, str | bytes):
        values.logger.error("a call's arguments are a mapping; parse JSON text first")


def _are_scalars(arguments: Arguments) -> bool:
    return SCALARS.issuperset(map(type, arguments.values()))


def _change_digest(key: DigestKey, change: Arguments) -> str:
    return key.digest("change", normalize_change(change))


def _bind_terms(event: Attributes, key: DigestKey, changes: Sequence[Arguments]) -> None:
    """A change with one term can differ only in that, and so needs no digest."""
    if 0 < sum(map(len, changes)) <= MAX_NAMED_ARGUMENTS:
        event[names.CHANGE_TERMS] = _joined(
            _safe_name(key, str(name))
            + (f"={_change_digest(key, {name: value})[:4]}" if len(change) > 1 else "")
            for change in changes
            if len(change) > 1 or event[names.STAGE] == "effect"
            for name, value in change.items()
        )


def _items(declared: ToolCore, as_run: Arguments) -> list[Arguments]:
    """The change of each item of a batch."""
    try:
        return [write.change for write in declared.writes_for(as_run) if write.change]
    except UnpairedError:
        return []


def _verbatim_digests(key: DigestKey, declared: ToolCore, filled: Arguments) -> list[str]:
    return [
        key.digest("change", verbatim_change(change))
        for effect in declared.effects
        for change in effect.whole_changes(filled)
    ]


def _is_flat(change: Arguments) -> bool:
    """Whether it surely holds no batch, and has just one spelling."""
    for value in change.values():
        if isinstance(value, _NOT_FLAT) or (isinstance(value, str) and value[:1] in ("{", "[")):
            return False
    return True


def _bind_defaults(event: Attributes, key: DigestKey, sent: Arguments, defaults: Arguments) -> None:
    if applied := {name: value for name, value in defaults.items() if name not in sent}:
        event[names.ARGUMENTS_COMPLETE] = key.digest("arguments", {**applied, **sent})
        event[names.ARGUMENTS_DEFAULTS] = _joined(
            f"{comparable_name(_safe_name(key, name), value)}={_short_digest(key, name, value)}"
            for name, value in applied.items()
        )


def _safe_name(key: DigestKey, name: str) -> str:
    return name if _is_argument_name(name) else key.digest("arguments", name)[:8]


def _short_digest(key: DigestKey, name: str, value: object) -> str:
    return key.digest("arguments", {name: value})[:8]


def _argument_fields(key: DigestKey, arguments: Arguments) -> str:
    # A name that is no identifier may be content, as when a tool takes a map of files.
    named = [name for name in arguments if type(name) is str and _is_argument_name(name)]
    fields = []
    for name in sorted(named)[:MAX_NAMED_ARGUMENTS]:
        # This is `_short_digest` for a name that needs no escaping.
        member = b'{"%b":%b}' % (name.encode(), canonical_json(arguments[name]))
        fields.append(f"{name}={key.digest_bytes('arguments', member)[:8]}")
    return ",".join(sorted(fields))


def _joined(items: Iterable[str]) -> str:
    return ",".join(sorted(set(items)))
