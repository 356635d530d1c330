"""The rules about what a receipt rests on."""

from collections.abc import Iterable, Sequence

from otel_evidence.contract.events import Event
from otel_evidence.validate.chain import Chain, Receipt
from otel_evidence.validate.graph import Node
from otel_evidence.validate.lineage import CLEAN, Ancestry, Lineage


def check_provenance(chain: Chain, lineage: Lineage) -> None:
    for receipt in chain.receipts.values():
        decision = receipt.decision
        if not (ancestries := _check_presence(chain, receipt, lineage)):
            continue
        # A receipt that governs only a write may be presumed, and another could take its place.
        provisional = not receipt.tools and any(node.parent is None for node in chain.writes)
        _check_owner(chain, decision, ancestries, provisional)
        has_approver = decision.decision_approver or "decision.approver" in decision.malformed
        if not has_approver and chain.is_privileged(decision):
            _check_trust(chain, decision, ancestries, provisional)
    if not chain.decisions:
        for node in chain.executed:
            tool = node.event
            ancestries = _ancestries(lineage.named_by(tool).values(), lineage)
            _check_owner(chain, tool, ancestries, provisional=True)
            if chain.writes or chain.policy.is_privileged(tool.capabilities):
                _check_trust(chain, tool, ancestries, provisional=True)


def _ancestries(prompts: Iterable[Node | None], lineage: Lineage) -> list[Ancestry]:
    """Only those in which a rule could find something."""
    found = []
    for prompt in prompts:
        if prompt and (ancestry := lineage.ancestry(prompt)) is not CLEAN:
            found.append(ancestry)
    return found


def _check_presence(chain: Chain, receipt: Receipt, lineage: Lineage) -> list[Ancestry]:
    """Returns the ancestries of the prompts that the receipt names itself, or through its tools."""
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


def _check_owner(
    chain: Chain, holder: Event, ancestries: Sequence[Ancestry], provisional: bool
) -> None:
    if holder.principal is None:
        return
    for ancestry in ancestries:
        for memory in ancestry.private_memories:
            if memory.memory_owner != holder.principal:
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
                return


def _check_trust(
    chain: Chain, holder: Event, ancestries: Sequence[Ancestry], provisional: bool
) -> None:
    untrusted = next((each.untrusted for each in ancestries if each.untrusted), None)
    if untrusted is None:
        return
    rule, stage, basis, shown = "untrusted_authority", "decision", "an untrusted source", untrusted
    if tainted := next((each.tainted_memory for each in ancestries if each.tainted_memory), None):
        rule, stage, basis = "poisoned_memory", "prompt", "a memory made from an untrusted source"
        shown, untrusted = tainted
    chain.flag(
        rule,
        stage,
        f"A privileged call that no person approved rests on {basis}.",
        (untrusted, shown, holder),
        field="source.origin",
        observed=untrusted.source_origin,
        provisional=provisional,
    )
