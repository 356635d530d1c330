"""What a report says beyond its verdicts."""

import gc
import pickle
import weakref

import pytest

from otel_evidence.contract import names
from otel_evidence.contract.events import STAGES, Event, parse_event
from otel_evidence.contract.span import Span
from otel_evidence.validate import Finding, Policy, matters, validate
from otel_evidence.validate.hypotheses import built_in_hypotheses
from tests.services.tools import ROOT
from tests.validate.cases import CASES
from tests.validate.evidence import (
    at,
    chain,
    decision,
    digests,
    effect,
    foreign,
    only_action,
    policy_of,
    prompt,
    to_spans,
    tool,
)


def test_a_mismatch_shows_both_values_and_the_arguments_that_changed():
    action = only_action(
        chain(
            d={"arguments_fields": "cents=11111111,memo=22222222,to=33333333"},
            t={
                "arguments_digest": digests("other"),
                "arguments_fields": "cents=99999999,rush=44444444,to=33333333",
                "trace": 2,
            },
        )
    )
    (finding,) = action.findings
    assert (finding.field, finding.event_ids) == ("arguments.digest", ("d", "t"))
    assert (finding.approved, finding.observed) == (digests("arguments"), digests("other"))
    assert finding.changed_arguments == ("cents", "memo", "rush")
    assert finding.components == ("host", "server")
    assert finding.trace_ids == (f"{1:032x}", f"{2:032x}")


def test_an_action_holds_its_chain_and_a_place_for_its_verdict():
    action = only_action([*reversed(chain(t={"trace": 2, "span": 7})), prompt("unused")])
    assert [event.event_id for event in action.prompts + action.events] == ["p", "d", "t", "e"]
    assert (action.operation, action.run_id) == ("transfer", "run")
    assert (action.first_time, action.last_time) == (at(1), at(3))
    assert (action.trace_id, action.span_id) == (f"{2:032x}", f"{7:016x}")


def test_other_findings_give_another_verdict():
    action = only_action(chain(e={"effect_kind": "none"}))
    lost = Finding("state_lost", "quarantine", "effect", "Evicted.")
    assert action.verdict == "pass"
    assert action.with_findings([*action.findings, lost]).rule == "state_lost"


def test_many_findings_alike_are_one_with_a_count():
    strays = [effect(f"e{n}", targets=digests(str(n))) for n in range(1200)]
    (finding,) = only_action([*chain(), *strays]).findings
    assert finding.message.endswith("There are 1,200 like this.")
    assert len(finding.event_ids) == 2


def test_no_message_holds_a_personal_field():
    personal = [name for name, field in names.FIELDS.items() if field.personal]
    messages = set()
    for case in CASES:
        marked = [
            event | {name: f"{event[name]}-private" for name in personal if name in event}
            for event in case.events
        ]
        for action in validate(to_spans(marked), policy_of(case.policy)).actions:
            messages.update(finding.message for finding in action.findings)
    assert len(messages) > 60
    assert not [message for message in messages if "private" in message]


def test_three_deliveries_are_one_write_and_a_new_event_id_is_a_second():
    assert only_action(chain() * 3).verdict == "pass"
    findings = only_action([*chain() * 3, effect("e2")]).findings
    assert [f.rule for f in findings if f.level != "note"] == ["duplicate_effect"]


def test_a_tool_host_five_seconds_behind_is_not_even_a_note():
    assert only_action(chain(t={"time": at(-3)})).findings == ()


def test_long_targets_that_were_cut_alike_do_not_compare_equal():
    cut = {"targets": ("x" * 3000)[:2048]}
    action = only_action(chain(d=cut, t=cut, e=cut))
    assert action.verdict == "quarantine"
    assert "targets" not in action.compared


def test_a_report_with_no_action_is_no_pass():
    report = validate(to_spans([prompt(), {"http.request.method": "GET"}]))
    assert report.summary == {"spans": 2, "actions": 0, "pass": 0, "quarantine": 0, "violation": 0}
    assert report.verdict == "quarantine"


def test_no_span_is_kept():
    class Attributes(dict):
        pass

    seen = []

    def spans():
        for span in to_spans([{"db.statement": "SELECT 1"}, foreign("mail", 1), *chain()]):
            attributes = Attributes(span.attributes)
            seen.append(weakref.ref(attributes))
            yield span._replace(attributes=attributes)

    report = validate(spans())
    gc.collect()
    assert report.summary["actions"] == 2
    assert [reference() for reference in seen] == [None] * 6


def test_dropping_what_does_not_matter_changes_no_action():
    assert not matters({names.ACTION_ID: "a", names.VERDICT_RESULT: "pass"})
    for case in CASES:
        spans, policy = to_spans(case.events), policy_of(case.policy)
        kept = [span for span in spans if matters(span.attributes)]
        assert validate(kept, policy).actions == validate(spans, policy).actions


def test_a_report_can_be_sent_to_another_process():
    report = validate(to_spans(chain(t={"principal": "bob"})))
    assert pickle.loads(pickle.dumps(report)) == report


def test_tool_spans_with_no_ids_are_still_reported():
    span = Span("", "", "", "", {"mcp.method.name": "tools/call"})
    assert [action.rule for action in validate([span]).actions] == ["missing_decision"]


def test_long_chains_need_no_deep_stack():
    lineage = [
        prompt(f"p{n}", source_origin="agent_generated", source_derived_from=f"p{n - 1}")
        for n in range(1, 3001)
    ]
    hops = [tool(f"t{n}", parent_id=f"t{n + 1}") for n in range(3000)]
    events = [*lineage, prompt("p0", source_origin="external"), *hops, tool("t3000")]
    action = only_action([*events, prompt(), decision(sources="p3000"), effect(parent_id="t0")])
    assert [finding.rule for finding in action.findings] == ["untrusted_authority"]
    assert action.findings[0].event_ids == ("p0", "d")


def test_an_event_has_a_place_for_every_field_of_the_registry():
    for name, field in names.FIELDS.items():
        if name != names.SIGNATURE and field.levels:
            assert name.removeprefix(names.PREFIX).replace(".", "_") in Event._fields


def test_an_events_fields_are_read_by_their_names():
    event = parse_event(decision(writes_max="2", sources="q,p", custom_tenant="acme"))
    assert (event.get("writes.max"), event.get("sources")) == (2, ("p", "q"))
    assert (event.get("custom.tenant"), event.get("custom.other")) == ("acme", None)
    assert event.fields()["custom.tenant"] == "acme"
    assert "decision.approver" not in event.fields()


@pytest.mark.parametrize("stage", STAGES)
def test_a_missing_required_field_is_named(stage):
    whole = chain()[STAGES.index(stage)]
    required = [n for n, field in names.FIELDS.items() if field.levels.get(stage) == "required"]
    for name in set(required) - {names.STAGE}:
        lacking = {key: value for key, value in whole.items() if key != name}
        assert parse_event(lacking).malformed == (name.removeprefix(names.PREFIX),)


def test_every_rule_has_a_whole_hypothesis():
    assert tuple(built_in_hypotheses()) == Policy().rule_names
    assert all(all(hypothesis) for hypothesis in built_in_hypotheses().values())


def test_the_docs_name_every_rule():
    text = (ROOT / "docs" / "rules.md").read_text(encoding="utf-8")
    assert [rule for rule in names.RULE_LEVELS if f"`{rule}`" not in text] == []
