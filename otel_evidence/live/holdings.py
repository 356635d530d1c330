"""Files each item under its run and its case, and counts the bytes."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter
from typing import Protocol

from otel_evidence.contract.events import Event, receipt_id
from otel_evidence.live.parts import (
    CASE_BYTES,
    KEY_BYTES,
    RUN_BYTES,
    SMALL,
    Case,
    Prompt,
    Run,
    size_of,
    size_of_key,
)
from otel_evidence.live.timers import Timers
from otel_evidence.validate.groups import (
    attempt_key,
    call_keys,
    carried_decision,
    enclosing_span,
    keys_of,
)
from otel_evidence.validate.intake import Item
from otel_evidence.validate.tool_spans import ToolSpan

OnAdopted = Callable[[Item, str], None]
_has_call_id = attrgetter("has_call_id")
_AWAITED_BYTES = 400


class _Sized(Protocol):
    size: int


class Holdings:
    def __init__(self, on_new_run: Callable[[Run], None], on_adopted: OnAdopted | None) -> None:
        self.size = 0
        self.runs: dict[str, Run] = {}
        self.prompts: dict[Hashable, Prompt] = {}
        self.timers: Timers[Case | Run] = Timers()
        # Every run is in one of these, the least recently active first.
        self.settled: OrderedDict[Run, None] = OrderedDict()
        self.owing: OrderedDict[Run, None] = OrderedDict()
        self._cases: dict[Hashable, Case] = {}
        self._awaiting: dict[Hashable, dict[Case, None]] = {}
        self._reused_calls: set[Hashable] = set()
        self._on_new_run = on_new_run
        self._on_adopted = on_adopted

    def run(self, run_id: str | None, now: int) -> Run:
        run = self.runs.get(run_id) if run_id else None
        if run is None:
            run = Run(run_id or None, now)
            self.owing[run] = None
            self.charge(run, RUN_BYTES)
            if run_id:
                self.runs[run_id] = run
                self._on_new_run(run)
        if now > run.active:
            run.active = now
        return run

    def charge(self, run: Run, size: int, part: _Sized | None = None) -> None:
        self.size += size
        run.size += size
        if part:
            part.size += size

    def rank(self, run: Run) -> None:
        """Puts the run last in the queue that fits it now."""
        self.settled.pop(run, None)
        self.owing.pop(run, None)
        (self.owing if run.owes_verdicts else self.settled)[run] = None

    def has_items_of(self, run_id: str) -> bool:
        return run_id in self.runs and self.runs[run_id].has_items

    def case_of(self, key: Hashable) -> Case | None:
        return self._cases.get(key)

    def new_case(self, run: Run) -> Case:
        case = Case(run)
        run.parts[case] = None
        self.charge(run, CASE_BYTES, case)
        return case

    def add_prompt(self, event: Event, run: Run) -> Iterable[Case]:
        """Returns the cases that have to be judged again."""
        prompt = self.prompts.get(event.event_id)
        if prompt is None:
            prompt = self.prompts[event.event_id] = Prompt(run)
        prompt.run.parts[prompt] = None
        prompt.run.parts.move_to_end(prompt)
        if prompt.copies and any(event.statement() == copy.statement() for copy in prompt.copies):
            return ()
        is_rival = bool(prompt.copies)
        run.has_rivals |= is_rival
        prompt.copies.append(event)
        self.charge(prompt.run, size_of(event) + 4 * KEY_BYTES, prompt)
        affected = self.take_awaiting(event.event_id)
        stale = {case.run for case in affected if case.lacks_an_ancestor}
        for each in {run, prompt.run, *stale} if is_rival else stale:
            each.ancestries.clear()
            affected += each.cases()
        if sharing_the_id := self._cases.get(event.event_id):
            affected.append(sharing_the_id)
        return affected

    def add_to_case(self, item: Item, now: int) -> Case | None:
        """None if the item is held already."""
        cases = self._cases
        if isinstance(item, Event):
            if (holder := cases.get(item.event_id)) and item in holder.items:
                return None
            if item.receipt is not None:
                item = self._without_known_receipt(item, item.receipt)
        keys = keys_of(item)
        joined: dict[Case, None] = {}
        for key in keys:
            if (case := cases.get(key)) and case not in joined:
                if item in case.items:
                    return None
                joined[case] = None
        above, attempt = enclosing_span(item), attempt_key(item)
        if (
            attempt
            or isinstance(item, ToolSpan)
            or above in cases
            or any(map(_has_call_id, joined))
        ):
            self._join_foreign(item, above, attempt, keys, joined)
        case = self._unite(list(joined), item.run_id, now)
        size = size_of(item)
        for key in keys:
            if key not in cases:
                cases[key] = case
                case.keys.append(key)
                size += size_of_key(key)
        if attempt or (isinstance(item, Event) and item.receipt and _has_call(item.receipt)):
            case.has_call_id = True
        case.items[item] = case.changed = now
        case.judged = None
        run = case.run
        self.charge(run, size, case)
        if above is not None and above not in cases:
            self.awaits(case, above)
        own = run
        if isinstance(item, Event) and item.run_id and run.id not in (None, item.run_id):
            run.join(own := self.run(item.run_id, now))
        if run.id is None or (item.run_id and item.run_id != run.id):
            run.holds_others_since = min(run.holds_others_since, run.active)
        elif not item.run_id and self._on_adopted:
            self._on_adopted(item, run.id)
        if isinstance(item, Event) and (name := item.operation) and name not in own.operations:
            own.operations.add(name)
            self.charge(own, KEY_BYTES + len(name))
        run.parts.move_to_end(case)
        if now > run.active:
            run.active = now
        return case

    def awaits(self, case: Case, key: Hashable) -> None:
        waiting = self._awaiting.setdefault(key, {})
        if case not in waiting:
            waiting[case] = None
            case.awaited.append(key)
            self.charge(case.run, _AWAITED_BYTES, case)

    def awaiting(self, key: Hashable) -> list[Case]:
        return list(self._awaiting.get(key, ()))

    def take_awaiting(self, key: Hashable) -> list[Case]:
        return list(self._awaiting.pop(key, ()))

    def drop(self, part: Case | Prompt) -> None:
        run = part.run
        del run.parts[part]
        self.charge(run, -part.size)
        if isinstance(part, Prompt):
            del self.prompts[part.copies[0].event_id]
            for copy in part.copies:
                run.ancestries.pop((copy.event_id, copy.component), None)
            return
        if part.lacks_an_ancestor:
            run.ancestries.clear()  # so that the next case to need that ancestor awaits it
        for key in part.keys:
            del self._cases[key]
            self._reused_calls.discard(key)
        for key in part.awaited:
            waiting = self._awaiting.get(key, {})
            waiting.pop(part, None)
            if not waiting:
                self._awaiting.pop(key, None)
        run.unsettled.pop(part, None)
        if run.own_case is part:
            run.own_case = None
        self.timers.cancel(part)
        part.items, part.keys, part.awaited, part.sent, part.judged = {}, [], [], {}, None

    def drop_run(self, run: Run) -> None:
        for part in list(run.parts):
            self.drop(part)
        self.size -= run.size
        self.runs.pop(run.id or "", None)
        self.settled.pop(run, None)
        self.owing.pop(run, None)
        self.timers.cancel(run)
        run.seals, run.ancestries, run.gaps = None, {}, {}

    def is_held(self, run: Run) -> bool:
        return run in self.owing or run in self.settled

    def _without_known_receipt(self, event: Event, receipt: str) -> Event:
        """A carried receipt is large, and says nothing once the decision itself is there."""
        decision = receipt_id(receipt)
        case = self._cases.get(decision[0])
        if case and case is self._cases.get(event.parent_id) and len(case.items) <= SMALL:
            for held in case.items:
                if isinstance(held, Event) and (held.event_id, held.component) == decision:
                    return event._replace(receipt=None)
        return event

    def _join_foreign(
        self,
        item: Item,
        above: Hashable | None,
        attempt: Hashable | None,
        keys: list[Hashable],
        joined: dict[Case, None],
    ) -> None:
        """Adds the keys and the cases by which foreign tool spans find their action."""
        if joined and (attempt or any(map(_has_call_id, joined))):
            small = [each for case in joined if len(case.items) <= SMALL for each in case.items]
            more = call_keys([item, *small])
            keys += more
            joined.update(dict.fromkeys(filter(None, map(self._cases.get, more))))
        if above in self._cases:
            joined[self._cases[above]] = None
        if isinstance(item, ToolSpan):
            for key in keys:
                joined.update(self._awaiting.pop(key, ()) if key != item.action_id else ())
        if attempt:
            keys.append(attempt)
            if earlier := self._same_call(attempt, {item.run_id, *(c.run.id for c in joined)}):
                joined[earlier] = None

    def _same_call(self, attempt: Hashable, run_ids: set[str | None]) -> Case | None:
        """Scripted and local models number their calls from the start in every run."""
        earlier = self._cases.get(attempt)
        if earlier is None:
            return None
        its_runs = {run.id for run in earlier.run.joined or [earlier.run]}
        in_another_run = earlier.run.id and run_ids - its_runs - {None, ""}
        if in_another_run or len(earlier.items) > SMALL:
            self._reused_calls.add(attempt)
        return None if attempt in self._reused_calls else earlier

    def _unite(self, cases: list[Case], run_id: str | None, now: int) -> Case:
        if not cases:
            return self.new_case(self.run(run_id, now))
        if len(cases) == 1 and cases[0].run.id:
            return cases[0]
        if run_id and not any(case.run.id for case in cases):
            cases.append(self.new_case(self.run(run_id, now)))
        kept = max(cases, key=lambda case: (case.run.id is not None, len(case.items)))
        for case in cases:
            if case is not kept:
                self._merge(case, kept)
        return kept

    def _merge(self, case: Case, kept: Case) -> None:
        items, keys, awaited, sent = case.items, case.keys, case.awaited, case.sent
        reused = self._reused_calls.intersection(keys)
        if kept.run.id is None or (case.run.id and case.run is not kept.run):
            kept.run.holds_others_since = min([kept.run.holds_others_since, *items.values()])
        self.drop(case)
        self._reused_calls |= reused
        if case.run.id is None:
            self.drop_run(case.run)
            if kept.run.id and self._on_adopted:
                for item in items:
                    self._on_adopted(item, kept.run.id)
        kept.items.update(items)
        kept.keys += keys
        self._cases.update(dict.fromkeys(keys, kept))
        for key in awaited:
            self.awaits(kept, key)
        kept.sent.update(sent)
        kept.has_call_id |= case.has_call_id
        self.charge(kept.run, case.size - CASE_BYTES - len(awaited) * _AWAITED_BYTES, kept)


def _has_call(receipt: str) -> bool:
    carried = carried_decision(receipt)
    return bool(carried and carried.call_id)
