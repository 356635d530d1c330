"""Opens a gate around each test that asks for one, and judges it."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from otel_evidence.config.keys import KEY_VARIABLE, has_key
from otel_evidence.config.policy import load_policy
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.span import Span
from otel_evidence.otlp.loopback import pointed_at
from otel_evidence.sdk.pipeline import capture
from otel_evidence.testing.gate import EvidenceGate, Failure, failure_of
from otel_evidence.testing.inbox import Inbox, Sorter
from otel_evidence.validate import Policy
from otel_evidence.validate.policy import check_choice

_DEFAULTS = {"expect": (), "policy": None, "wait": 5}
_POLL_SECONDS = 0.02
_CHECKS_NO_APPROVAL = (
    "The test stays green under F1 with the carried receipts removed too, so it does not check "
    "approvals. Keep missing_decision a quarantine in its policy, or add a call that must pass."
)


@dataclass
class _GatedTest:
    name: str
    gate: EvidenceGate
    inbox: Inbox
    wait: float
    # The policy that the test began with, and the file that it came from, if any.
    first_policy: Policy
    policy_file: str | None
    # How many spans it had when it last passed. None until then, and once it has failed.
    passed_with: int | None = None

    def failure(self, spans: Iterable[Span], *, is_injected: bool = False) -> Failure | None:
        policy = self.gate.policy
        file = self.policy_file if policy is self.first_policy else None
        return failure_of(spans, policy, self.inbox, policy_file=file, is_injected=is_injected)


class GatedSession:
    """There is one in each process that runs tests, so workers of xdist share nothing."""

    def __init__(self, throwaway_key: str) -> None:
        self._throwaway_key = throwaway_key
        self._sorter = Sorter()
        self._tests: dict[Inbox, _GatedTest] = {}
        self._current: _GatedTest | None = None
        self._just_closed: set[Inbox] = set()
        self._undo = contextlib.ExitStack()

    def open(self, item: pytest.Item) -> EvidenceGate:
        __tracebackhide__ = True
        self._watch_global_provider()
        if self._current:
            return self._current.gate
        try:
            self._current = self._begin(item)
        except ConfigError as error:
            raise pytest.fail.Exception(f"evidence: {error}", pytrace=False) from None
        self._tests[self._current.inbox] = self._current
        return self._current.gate

    def judge_current(self) -> None:
        if test := self._current:
            with capture(self._sorter.on_end):
                pass  # Leaving a capture closes the tallies and the seals that are open.
            if failure := self._judge(test):
                pytest.fail(str(failure), pytrace=False)

    def inject_faults(self, report: Callable[[str], None]) -> None:
        """For a test that has just passed."""
        from otel_evidence.faults import NO_APPROVALS, inject
        from otel_evidence.study.conditions import STANDARD_FAULTS

        if test := self._current:
            spans = test.gate.spans
            green = [
                fault
                for fault in STANDARD_FAULTS
                if not test.failure(inject(fault, spans), is_injected=True)
            ]
            red = [fault for fault in STANDARD_FAULTS if fault not in green]
            report(f"stays green under {_listed(green)}; fails under {_listed(red)}")
            if NO_APPROVALS in green:
                pytest.fail(_CHECKS_NO_APPROVAL, pytrace=False)

    def close_current(self) -> None:
        self._undo.close()
        self._sorter.close()
        if self._current:
            self._just_closed.add(self._current.inbox)
            self._current = None

    def judge_latecomers(self) -> None:
        """A server that a fixture stops, or that outlives a test, can still overturn a pass."""
        inboxes, self._just_closed = self._just_closed | self._sorter.take_late(), set()
        failures = [
            f"Evidence that came after {test.name} had passed fails it.\n{failure}"
            for test in map(self._tests.get, inboxes)
            if test and test.passed_with is not None
            if test.passed_with != len(test.inbox) or test.inbox.damage
            if (failure := self._judge(test))
        ]
        if failures:
            pytest.fail("\n\n".join(failures), pytrace=False)

    def stop(self) -> None:
        self.close_current()
        self._sorter.stop()

    def _begin(self, item: pytest.Item) -> _GatedTest:
        settings = _marker_settings(item)
        policy, policy_file = _policy(settings["policy"], item.config)
        environment = pointed_at(self._sorter.url, os.environ)
        # A key of the project's own stays, since its recorders may have been made with it.
        if not has_key(environment):
            environment[KEY_VARIABLE] = self._throwaway_key
        needed = {
            name: value
            for name, value in environment.items()
            if name.startswith("OTEL_") or name.lower() == "no_proxy"
        }
        inbox = self._sorter.open()
        gate = EvidenceGate(inbox, policy, needed)
        expected = settings["expect"]
        gate.expect(*(expected if isinstance(expected, list | tuple | set) else [expected]))
        self._undo.enter_context(_environment_of(environment))
        self._undo.enter_context(capture(self._sorter.on_end))
        return _GatedTest(item.nodeid, gate, inbox, settings["wait"], policy, policy_file)

    def _judge(self, test: _GatedTest) -> Failure | None:
        """Waits for evidence that is on its way, while that could turn a failure into a pass."""
        failure, judged = None, None
        # Polls are counted, because the test may have frozen the clock.
        for _ in range(1 + round(test.wait / _POLL_SECONDS)):
            if judged != len(test.inbox):
                judged = len(test.inbox)
                self._sorter.note_damage()
                failure = test.failure(test.gate.spans)
            if not failure or failure.is_final:
                break
            time.sleep(_POLL_SECONDS)
        test.passed_with = None if failure else judged
        return failure

    def _watch_global_provider(self) -> None:
        if isinstance(provider := trace.get_tracer_provider(), TracerProvider):
            self._sorter.watch(provider)


def _listed(faults: list[str]) -> str:
    return ", ".join(faults) or "none"


def _marker_settings(item: pytest.Item) -> dict[str, Any]:
    """A test's own marker overrides those of its class and module, setting by setting."""
    settings: dict[str, Any] = dict(_DEFAULTS)
    for marker in reversed(list(item.iter_markers("evidence"))):
        if marker.args:
            raise ConfigError('the marker takes only keywords, such as expect="target_mismatch"')
        for name in marker.kwargs:
            check_choice("the marker's setting", name, tuple(_DEFAULTS))
        settings.update(marker.kwargs)
    if not isinstance(settings["wait"], int | float) or not 0 <= settings["wait"] < math.inf:
        raise ConfigError("wait: must be a number of seconds")
    return settings


def _policy(chosen: object, config: pytest.Config) -> tuple[Policy, str | None]:
    chosen = chosen or config.getini("evidence_policy") or Policy()
    if isinstance(chosen, Policy):
        return chosen, None
    if not isinstance(chosen, str | os.PathLike):
        raise ConfigError("policy: must be a path or a Policy")
    return load_policy(config.rootpath / chosen), os.fspath(chosen)


@contextlib.contextmanager
def _environment_of(wanted: Mapping[str, str]) -> Iterator[None]:
    """What a fixture of wider scope changes meanwhile is not undone."""
    before = dict(os.environ)
    changed = [name for name in {*before, *wanted} if before.get(name) != wanted.get(name)]
    for name in changed:
        _set_variable(name, wanted.get(name))
    try:
        yield
    finally:
        for name in changed:
            if os.environ.get(name) == wanted.get(name):
                _set_variable(name, before.get(name))


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
