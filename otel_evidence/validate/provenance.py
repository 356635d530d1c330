"""The rules about what a receipt rests on."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from otel_evidence.contract.events import Event
from otel_evidence.contract.trails import Trail
from otel_evidence.validate.chain import Chain, Receipt, has_approver
from otel_evidence.validate.graph import Node
from otel_evidence.validate.lineage import CLEAN, Ancestry, Lineage
from otel_evidence.validate.trails import explain, is_unproven, trails_by_prompt


class _Basis(NamedTuple):
    """A prompt that a call rests on, and in whose ancestry a rule could find something."""

    ancestry: Ancestry
    trails: Sequence[Trail]
    is_proven: bool


def check_provenance(chain: Chain, lineage: Lineage) -> None:
    for receipt in chain.receipts.values():
        decision = receipt.decision
        if not _check_presence(chain, receipt, lineage):
            continue  # All that it rests on is clean, as is usual.
        bases = _bases([decision, *(node.event for node in receipt.tools)], lineage)
        # A receipt that governs only a write may be presumed, and another could take its place.
        provisional = not receipt.tools and any(node.parent is None for node in chain.writes)
        _check_owner(chain, decision, bases, provisional)
        if not has_approver(decision) and chain.is_privileged(decision):
            _check_trust(chain, decision, bases, provisional)
    if not chain.decisions:
        for node in chain.executed:
            bases = _bases([tool := node.event], lineage)
            _check_owner(chain, tool, bases, provisional=True)
            if chain.writes or chain.policy.is_privileged(tool.capabilities):
                _check_trust(chain, tool, bases, provisional=True)


def _bases(events: Iterable[Event], lineage: Lineage) -> list[_Basis]:
    bases = []
    for event in events:
        trails = trails_by_prompt(event)
        for prompt_id, prompt in lineage.named_by(event).items():
            if prompt and (ancestry := lineage.ancestry(prompt)) is not CLEAN:
                is_parent = event.stage == "decision" and prompt_id == event.parent_id
                found = () if is_parent else trails.get(prompt_id, ())
                is_blurred = not is_parent and "sources.trail" in event.malformed
                bases.append(_Basis(ancestry, found, not (is_blurred or is_unproven(found))))
    return bases


def _ancestries(prompts: Iterable[Node | None], lineage: Lineage) -> list[Ancestry]:
    """Only those in which a rule could find something."""
    found = []
    for prompt in prompts:
        if prompt and (ancestry := lineage.ancestry(prompt)) is not CLEAN:
            found.append(ancestry)
    return found


def _check_presence(chain: Chain, receipt: Receipt, lineage: Lineage) -> list[Ancestry]:
    """Returns the ancestries that are not clean, of the prompts that it or its tools name."""
    decision = receipt.decision
    if decision.parent_id is None:
        message = "The receipt names no prompt that instructed it."
        chain.flag("missing_prompt", "prompt", message, (decision,), provisional=True)
    named = lineage.named_by(decision)
    for node in receipt.tools:
        if node.event.sources:
            named.update(lineage.named_by(node.event))
    ancestries = _ancestries(named.values(), lineage)
    if not ancestries and None not in named.values():
        return ancestries
    lacking = [(decision, prompt_id) for prompt_id, prompt in named.items() if prompt is None]
    for referrer, prompt_id in (lacking or [each.absent for each in ancestries if each.absent])[:1]:
        chain.flag(
            "missing_prompt",
            "prompt",
            "The receipt rests on a prompt that is absent or malformed.",
            (decision, referrer),
            observed=prompt_id,
            provisional=True,
        )
    if conflicting := next((each.conflicting for each in ancestries if each.conflicting), None):
        message = "The receipt rests on a prompt whose copies differ."
        chain.flag("conflicting_evidence", "prompt", message, (decision, conflicting))
    return ancestries


def _check_owner(chain: Chain, holder: Event, bases: Sequence[_Basis], provisional: bool) -> None:
    foreign = [
        (memory, basis.is_proven)
        for basis in bases
        for memory in basis.ancestry.private_memories
        if holder.principal not in (None, memory.memory_owner)
    ]
    if memory := next((memory for memory, is_proven in foreign if is_proven), None):
        chain.flag(
            "foreign_memory",
            "prompt",
            "The call rests on a memory that belongs to another principal.",
            (memory, holder),
            field="memory.owner",
            approved=holder.principal,
            observed=memory.memory_owner,
            provisional=provisional,
        )
    elif foreign:
        message = "The call may rest on a memory that belongs to another principal."
        events = foreign[0][0], holder
        chain.flag("unproven_source", "prompt", message, events, provisional=provisional)


def _check_trust(chain: Chain, holder: Event, bases: Sequence[_Basis], provisional: bool) -> None:
    tainted = [(basis, source) for basis in bases if (source := basis.ancestry.untrusted)]
    if not tainted:
        return
    basis, source = max(tainted, key=lambda pair: _weight(pair[0]))
    rule, stage, shown = "untrusted_authority", "decision", source
    message = "A privileged call that no person approved rests on an untrusted source."
    if not basis.is_proven:
        rule = "unproven_source"
        message = "A privileged call that no person approved may rest on an untrusted source."
    elif basis.ancestry.tainted_memory:
        rule, stage, (shown, source) = "poisoned_memory", "prompt", basis.ancestry.tainted_memory
        message = message.replace("rests on", "rests on a memory made from")
    sentences, details = explain(basis.trails, source)
    chain.flag(
        rule,
        stage,
        f"{message} {sentences}".rstrip(),
        (source, shown, holder),
        field="source.origin",
        observed=source.source_origin,
        details=details,
        provisional=provisional,
    )


def _weight(basis: _Basis) -> tuple[bool, ...]:
    """The gravest basis decides, and of those one that the trail explains."""
    is_explained = any(trail.argument for trail in basis.trails)
    return basis.is_proven, bool(basis.ancestry.tainted_memory), is_explained
