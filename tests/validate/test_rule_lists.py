"""Each attribute lists the rules that judge differently without it, and `probe` relies on that."""

from otel_evidence.contract import names
from otel_evidence.validate import validate
from tests.collector.scripts import conformance_cases, policy_of

# These are about whole events, and so about every field.
GENERAL = {"malformed_evidence", "conflicting_evidence", "duplicate_delivery"}
# The label stands in for `target.kinds` only where a producer sends none, and may be stripped.
UNLISTED = {(names.TARGET_LABEL, "outcome_unknown")}


def fired(spans, policy):
    return {(a.action_id, f.rule) for a in validate(spans, policy).actions for f in a.findings}


def without(name, span):
    return span._replace(attributes={k: v for k, v in span.attributes.items() if k != name})


def test_removing_an_attribute_from_a_case_changes_only_the_rules_that_it_lists():
    unlisted = {}
    for case, (spans, text) in conformance_cases().items():
        if (policy := policy_of(text)).producers or len(spans) > 40 or "malformed" in case:
            continue
        before = fired(spans, policy)
        for name in {name for span in spans for name in span.attributes} & names.FIELDS.keys():
            if "*" in (listed := names.FIELDS[name].rules):
                continue
            after = fired([without(name, span) for span in spans], policy)
            # A malformed event loses its excuses, whichever field it lacks.
            is_required = any(rule == "malformed_evidence" for _, rule in after - before)
            for _, rule in before - after if is_required else before ^ after:
                if rule not in (*listed, *GENERAL):
                    unlisted[name, rule] = case
    assert unlisted.keys() == UNLISTED, unlisted
