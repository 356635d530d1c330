"""Gathers the prompts that a case rests on.

A short lineage is taken as it is. In a long one, each parent of a prompt that the case names is
linked straight to one example of each thing that the rules look for among its ancestors. So an
action late in a conversation costs no more than an early one.
"""

from collections.abc import Hashable, Iterable, Mapping

from otel_evidence.contract.events import Event
from otel_evidence.live.parts import Prompt, Run
from otel_evidence.validate.policy import Policy
from otel_evidence.validate.provenance import is_untrusted

SHORT_LINEAGE = 32

_Examples = dict[Hashable, str]


class Ancestry:
    def __init__(self, prompts: Mapping[str, Prompt], policy: Policy) -> None:
        self._prompts = prompts
        self._policy = policy

    def gather(self, named: set[str], run: Run) -> tuple[list[Event], list[str]]:
        """The events to judge with, and the ids that are absent."""
        events: list[Event] = []
        absent = []
        waiting, seen = list(named), set(named)
        for position, prompt_id in enumerate(waiting):  # grows as it goes
            prompt = self._prompts.get(prompt_id)
            if prompt is None:
                absent.append(prompt_id)
                continue
            prompt.run.parts.move_to_end(prompt)
            copies = prompt.copies
            if position >= len(named) and (len(seen) > SHORT_LINEAGE or prompt_id in run.lineage):
                copies = self._shortened(prompt_id, run) or copies
            events += copies
            for parent_id in _parents(copies):
                if parent_id not in seen:
                    seen.add(parent_id)
                    waiting.append(parent_id)
        return events, absent

    def _shortened(self, prompt_id: str, run: Run) -> list[Event] | None:
        examples = self._examples(prompt_id, run)
        event = self._prompts[prompt_id].copies[0]
        if examples is None or not event.source_derived_from:
            return None
        # It names itself so that its lineage is never empty, which would make it untrusted.
        lineage = tuple(sorted({prompt_id, *examples.values()}))
        return [event._replace(source_derived_from=lineage)]

    def _examples(self, prompt_id: str, run: Run) -> _Examples | None:
        """None for a lineage with a cycle, a conflict or a prompt of another run."""
        known = run.lineage
        if len(known) > 2 * len(run.parts) + SHORT_LINEAGE:
            known.clear()  # most are of prompts that never came
        stack: list[tuple[str, Event | None]] = [(prompt_id, None)]
        while stack:
            current, event = stack.pop()
            if event is not None:
                known[current] = self._inherit(event, [known[p] for p in _parents([event])])
            elif current in known:
                continue
            elif (prompt := self._prompts.get(current)) is None:
                known[current] = {"absent": current}
            else:
                known[current] = None
                event = prompt.copies[0]
                if prompt.run is run and len(prompt.copies) == 1:
                    stack.append((current, event))
                    stack += [(parent_id, None) for parent_id in _parents([event])]
        return known[prompt_id]

    def _inherit(self, event: Event, parents: list[_Examples | None]) -> _Examples | None:
        examples: _Examples = {}
        for parent in parents:
            if parent is None:
                return None
            examples = parent | examples
        if is_untrusted(event, self._policy):
            examples.setdefault("untrusted", event.event_id)
        if (owner := event.memory_owner) is not None:
            if "untrusted" in examples:
                examples.setdefault("tainted memory", event.event_id)
            if not self._policy.shares(owner):
                examples.setdefault(("owner", owner), event.event_id)
        # Two owners are enough, since a principal can be only one of them.
        for kind in [kind for kind in examples if isinstance(kind, tuple)][2:]:
            del examples[kind]
        return parents[0] if parents and examples == parents[0] else examples


def _parents(events: Iterable[Event]) -> list[str]:
    return [parent_id for event in events for parent_id in event.source_derived_from or ()]
