"""Computes the fields that a later stage is compared on, from the values that a stage holds."""

import re
from collections.abc import Iterable, Sequence

from otel_evidence.contract import names
from otel_evidence.contract.canonical import UnencodableError
from otel_evidence.contract.digests import DigestKey
from otel_evidence.record import values
from otel_evidence.record.core import core
from otel_evidence.record.targets import Aliases, normalize_change, target_resolver
from otel_evidence.record.tools import Arguments, Tool, fill
from otel_evidence.record.values import Attributes

MAX_NAMED_ARGUMENTS = 16
_is_argument_name = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,39}").fullmatch
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,31}(?=:)")


class Binder:
    def __init__(self, aliases: Aliases | None, label_targets: bool, pseudonymize: bool) -> None:
        self._resolve = target_resolver(aliases)
        self._label_targets = label_targets
        self._pseudonymize = pseudonymize

    def person(self, key: DigestKey, who: object) -> str:
        return key.digest("content", str(who)) if self._pseudonymize else values.text(who)

    def bind_principal(
        self, event: Attributes, key: DigestKey, principal: object, approved_key_id: object
    ) -> None:
        # A pseudonym under another key than the receipt's would differ, and convict.
        if not self._pseudonymize or approved_key_id in (None, key.id):
            event[names.PRINCIPAL] = self.person(key, principal)

    def bind_call(
        self,
        event: Attributes,
        key: DigestKey,
        tool: Tool,
        arguments: Arguments,
        approved: Attributes | None = None,
    ) -> None:
        """What cannot be computed is left out, so the action is unverifiable and does not pass."""
        event[names.OPERATION] = values.text(tool.name)
        if tool.capabilities or event[names.STAGE] == "decision":
            event[names.CAPABILITIES] = ",".join(tool.capabilities)
        declared = core(tool)
        try:
            sent = declared.as_sent(arguments)
            digest = key.digest("arguments", sent)
            filled = declared.with_defaults(arguments)
            self.bind_targets(event, key, fill(declared.target, filled), declared.has_kinds)
            # On a decision a scope approves; on a tool it would claim that the target is inside.
            if declared.scope and event[names.STAGE] == "decision":
                self.bind_scopes(event, key, fill(declared.scope, filled))
            self.bind_changes(event, key, declared.changes(filled))
            if declared.idempotency_key and (found := fill(declared.idempotency_key, filled)):
                event[names.IDEMPOTENCY_KEY] = values.text(found[0])
            # Equal digests mean equal arguments, so there is no difference to name.
            if approved is None or approved.get(names.ARGUMENTS_DIGEST) != digest:
                event[names.ARGUMENTS_FIELDS] = _argument_fields(key, sent)
            event[names.ARGUMENTS_DIGEST] = digest
        except UnencodableError as error:
            hint = "name the parameter in the tool's `ignore`"
            values.logger.error("could not digest a call to %r: %s; %s", tool.name, error, hint)
        except Exception as error:
            values.log_failure(f"the bindings of {tool.name!r}", error)
            if isinstance(arguments, str | bytes):
                values.logger.error("a call's arguments are a mapping; parse JSON text first")

    def bind_targets(
        self, event: Attributes, key: DigestKey, targets: Sequence[str], has_kinds: bool = True
    ) -> None:
        if not targets:
            return
        resolved = sorted(set(map(self._resolve, targets)))
        event[names.TARGETS] = _joined([key.digest("target", target) for target in resolved])
        if self._label_targets:
            event[names.TARGET_LABEL] = values.text(",".join(resolved))
        elif has_kinds and (kind := _KIND.match(resolved[0])):
            event[names.TARGET_LABEL] = kind[0]

    def bind_scopes(self, event: Attributes, key: DigestKey, scopes: Sequence[str]) -> None:
        if scopes:
            event[names.SCOPES] = _joined([key.digest("target", self._resolve(s)) for s in scopes])

    def bind_changes(self, event: Attributes, key: DigestKey, changes: Sequence[Arguments]) -> None:
        if changes:
            digests = [key.digest("change", normalize_change(change)) for change in changes]
            event[names.CHANGES] = _joined(digests)


def _argument_fields(key: DigestKey, arguments: Arguments) -> str:
    # A name that is no identifier may be content, as when a tool takes a map of files.
    named = [name for name in arguments if type(name) is str and _is_argument_name(name)]
    return _joined(
        [
            f"{name}={key.digest('arguments', {name: arguments[name]})[:8]}"
            for name in sorted(named)[:MAX_NAMED_ARGUMENTS]
        ]
    )


def _joined(items: Iterable[str]) -> str:
    return ",".join(sorted(set(items)))
