"""`check` on what retention leaves gives the same findings, less the rules given up."""

import json
from collections import defaultdict

import pytest

from otel_evidence.contract import names
from otel_evidence.otlp.otlp_json import spans_of_resources
from tests.collector.mutations import mutant
from tests.collector.scripts import all_at_once, checked, conformance_cases

pytestmark = pytest.mark.service

PERSONAL = [
    name.removeprefix(names.PREFIX)
    for name, field in names.FIELDS.items()
    if field.personal and name != names.RECEIPT
]
OPTIONAL = [
    *("call.id", "source.id", "source.derived_from", "content.digest", "arguments.fields"),
    *("scopes", "target.label", "changes", "capabilities", "delegation.depth", "idempotency.key"),
    *("effect.ref", "custom.tenant", "decision.approver", "decision.reason", "policy.version"),
]


def stored(go_judge, spans, policy, fields):
    result = go_judge(all_at_once(spans, policy, strip=fields))
    faults = []
    kept = spans_of_resources(result["stored"][0].get("resourceSpans", []), faults)
    assert not faults
    return kept, set(result.get("given_up", ()))


def findings(spans, policy, without):
    kept = {
        action_id: {found[:3] for found in each if found[0] not in without}
        for action_id, (_, each) in checked(spans, policy).items()
    }
    return {action_id: found for action_id, found in kept.items() if found}


def also_lost(spans, fields):
    """Rare cases in which a stripped field serves a rule that need not be given up."""
    events = [span.attributes for span in spans]
    people = {len(str(each[names.PRINCIPAL])) == 32 for each in events if names.PRINCIPAL in each}
    has_lone_pseudonym = "principal" in fields and len(people) > 1
    has_kind_in_label = "target.label" in fields and any(
        each.get(names.TOOL_STATUS) == "error" and names.TARGET_KINDS not in each for each in events
    )
    rules = {"unverifiable_binding": has_lone_pseudonym, "outcome_unknown": has_kind_in_label}
    rules["denied_action"] = "call.id" in fields and any(names.LOGGED in each for each in events)
    return {rule for rule, is_lost in rules.items() if is_lost}


def has_odd_copies(spans):
    """Copies that differ only in what is stripped become equal, unless one of them is signed."""
    copies = defaultdict(set)
    for span in spans:
        if names.EVENT_ID in span.attributes:
            copies[repr(span.attributes[names.EVENT_ID])].add(repr(span.attributes))
    return any(len(each) > 1 for each in copies.values()) or has_rival_receipts(spans)


def has_rival_receipts(spans):
    return (
        len({repr(s.attributes[names.RECEIPT]) for s in spans if names.RECEIPT in s.attributes}) > 1
    )


@pytest.mark.parametrize(
    "fields", [[], PERSONAL, *([name] for name in OPTIONAL)], ids=lambda f: "+".join(f) or "none"
)
def test_stored_evidence_gets_the_same_findings_less_the_rules_given_up(go_judge, fields):
    cases = conformance_cases() | {seed: mutant(seed) for seed in range(200)}
    differing = []
    for name, (spans, policy) in cases.items():
        kept, given_up = stored(go_judge, spans, policy, fields)
        given_up |= also_lost(spans, fields)
        before = findings(spans, policy, given_up)
        if findings(kept, policy, given_up) != before and not (fields and has_odd_copies(spans)):
            differing.append(name)
    assert differing == []


def test_no_personal_value_is_left_but_in_signed_events(go_judge):
    seen = 0
    for spans, policy in conformance_cases().values():
        kept, _ = stored(go_judge, spans, policy, PERSONAL)
        for before, after in zip(spans, kept, strict=True):
            if names.SIGNATURE in before.attributes:
                assert after.attributes == before.attributes
                continue
            receipt = json.loads(after.attributes.get(names.RECEIPT) or "{}")
            for name in PERSONAL:
                seen += names.PREFIX + name in before.attributes
                assert after.attributes.get(names.PREFIX + name) in (None, False, "stripped")
                assert receipt.get(name) in (None, False, "stripped") or "signature" in receipt
    assert seen > 500
