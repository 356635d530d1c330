"""What holds for a prompt or one of its ancestors.

Each prompt with a lineage is walked once, however many receipts rest on it, and a cycle does no
harm. Where several ancestors could be the example, it is the latest.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, MutableMapping, Sequence
from typing import NamedTuple

from otel_evidence.contract.events import Event
from otel_evidence.validate.graph import Node, in_order
from otel_evidence.validate.policy import Policy


class Ancestry(NamedTuple):
    # A prompt that names an absent one, and the id that it names.
    absent: tuple[Event, str] | None = None
    conflicting: Event | None = None
    untrusted: Event | None = None
    # A memory, and the untrusted prompt that it is or was made from.
    tainted_memory: tuple[Event, Event] | None = None
    # Two owners are enough, since a principal can be only one of them.
    private_memories: tuple[Event, ...] = ()

    def __reduce__(self) -> str | tuple[object, ...]:
        """`CLEAN` is known by its identity, also after it was stored."""
        return "CLEAN" if self is CLEAN else (Ancestry, tuple(self))


# By event id and component.
Ancestries = MutableMapping[tuple[str, str | None], Ancestry]
CLEAN = Ancestry()
# A longer lineage is walked in stretches, so that only one is in memory at a time.
_STRETCH = 2000


class Lineage:
    def __init__(
        self, find: Callable[[Event, str], Node | None], known: Ancestries, policy: Policy
    ) -> None:
        self._find = find
        self._known = known
        self._policy = policy

    def named_by(self, event: Event) -> dict[str, Node | None]:
        prompt_ids = event.sources or ()
        if event.stage == "decision" and event.parent_id and event.parent_id not in prompt_ids:
            prompt_ids = (event.parent_id, *prompt_ids)
        named = {}
        for prompt_id in prompt_ids:
            named[prompt_id] = self._find(event, prompt_id)
        return named

    def ancestry(self, prompt: Node) -> Ancestry:
        if not prompt.event.source_derived_from:
            return self._own(prompt)
        if (known := self._known.get(_key(prompt))) is not None:
            return known
        starts, depth = {_key(prompt): prompt}, _STRETCH
        while starts:
            if (deeper := self._walk(next(reversed(starts.values())), depth)) is None:
                starts.popitem()
            elif _key(deeper) in starts:  # It is on a long cycle, which must be walked whole.
                depth *= 2
            else:
                starts[_key(deeper)] = deeper
        return self._known[_key(prompt)]

    def _own(self, node: Node) -> Ancestry:
        prompt, owner = node.event, node.event.memory_owner
        conflicting = prompt if node.copies and node.copies.rival else None
        untrusted = prompt if _is_untrusted(prompt, self._policy) else None
        if owner is None:
            return Ancestry(None, conflicting, untrusted) if conflicting or untrusted else CLEAN
        private = () if self._policy.shares(owner) else (prompt,)
        return Ancestry(None, conflicting, untrusted, untrusted and (prompt, prompt), private)

    def _walk(self, first: Node, depth: int) -> Node | None:
        """Learns nothing if it finds a prompt at this depth that has to be walked first."""
        known = self._known
        own: Ancestries = {}
        parents, children = defaultdict(list), defaultdict(list)
        # Parents come before their children, unless they are on a cycle.
        waiting: OrderedDict[tuple[str, str | None], Event] = OrderedDict()
        stack = [(first, False)]
        while stack:
            node, is_expanded = stack.pop()
            key = _key(node)
            if is_expanded:
                waiting[key] = node.event
            elif key not in own and key not in known:
                if len(own) - len(waiting) == depth:
                    return node
                own[key] = self._own(node)
                stack.append((node, True))
                for parent_id in node.event.source_derived_from or ():
                    if parent := self._find(node.event, parent_id):
                        parents[key].append(_key(parent))
                        children[_key(parent)].append((key, node.event))
                        stack.append((parent, False))
                    elif not own[key].absent:
                        own[key] = own[key]._replace(absent=(node.event, parent_id))
        while waiting:
            key, prompt = waiting.popitem(last=False)
            ancestry = _inherit(prompt, own[key], [known.get(each, CLEAN) for each in parents[key]])
            if ancestry != known.get(key):
                known[key] = ancestry
                waiting.update(children[key])
        return None


def _key(node: Node) -> tuple[str, str | None]:
    return node.event.event_id, node.event.component


def _inherit(prompt: Event, own: Ancestry, parents: Sequence[Ancestry]) -> Ancestry:
    if all(parent is CLEAN for parent in parents):
        return own
    absent, conflicting, untrusted, tainted, private = zip(*parents, strict=True)
    source = own.untrusted or max(filter(None, untrusted), key=in_order, default=None)
    memories = (prompt, source) if source and prompt.memory_owner is not None else None
    owners: dict[str | None, Event] = {}
    for memory in sorted(sum(private, own.private_memories), key=in_order, reverse=True):
        owners.setdefault(memory.memory_owner, memory)
    return Ancestry(
        own.absent or max(filter(None, absent), key=lambda pair: in_order(pair[0]), default=None),
        own.conflicting or max(filter(None, conflicting), key=in_order, default=None),
        source,
        memories or max(filter(None, tainted), key=lambda p: [*map(in_order, p)], default=None),
        tuple(owners.values())[:2],
    )


def _is_untrusted(prompt: Event, policy: Policy) -> bool:
    return not (
        prompt.source_origin in ("user_input", "system")
        or (prompt.source_origin == "agent_generated" and prompt.source_derived_from)
        or policy.trusts(prompt.source_id)
    )
