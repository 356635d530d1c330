import copy
from collections import Counter
from pathlib import Path

import pytest

from otel_evidence.contract import names
from otel_evidence.contract.span import Span
from otel_evidence.faults import inject
from otel_evidence.study.conditions import STANDARD_FAULTS, harder_faults
from otel_evidence.study.corpus import record_corpus
from otel_evidence.study.signing import signed_policy
from otel_evidence.study.templates import TEMPLATES
from otel_evidence.validate import validate
from tests.cli.commands import saved
from tests.testing.test_plugin import run_source


def spans_of(*templates, signed=False):
    """Three workflows of each."""
    return record_corpus(signed, [t for t in TEMPLATES if t.name in templates]).spans


def stages(spans):
    return Counter(span.attributes[names.STAGE] for span in spans)


def rules(spans, policy=None):
    return {finding.rule for a in validate(spans, policy).actions for finding in a.findings}


def every_fault(spans):
    return [*STANDARD_FAULTS, *(f for kind in harder_faults(spans).values() for f in kind)]


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        ("F0", set()),
        ("F1", {"missing_decision"}),
        ("F2", set()),
        ("F3", {"missing_parent"}),
        ("F4", {"clock_skew"}),
        ("F5", {"duplicate_delivery"}),
        ("F6", {"conflicting_evidence"}),
        ("clock:600", {"receipt_expired", "clock_skew"}),
        ("drop:decision.reason", {"malformed_evidence"}),
        ("tail:1", {"missing_tool", "evidence_gap"}),
        ("tail:effect", {"missing_effect", "evidence_gap"}),
        ("tail:effect+untallied", {"missing_effect"}),
        ("spoof:effect", {"target_mismatch"}),
    ],
)
def test_a_fault_leaves_the_mark_that_it_should(fault, found):
    assert rules(inject(fault, spans_of("permitted_alias"))) == found


def test_a_fault_that_hits_nothing_is_named(cli):
    faults = ("--fault", "drop:custom.tenant", "--fault", "F0", "--fault", "F2")
    ran = cli("faults", saved(*spans_of("permitted_alias")), *faults, "--format", "json")
    assert [warning.split(",")[0] for warning in ran.json["warnings"]] == [
        "drop:custom.tenant changed no span"
    ]


def test_f2_puts_tools_and_effects_in_another_trace():
    split = inject("F2+untallied", spans_of("permitted_alias"))
    traces = {span.trace_id for span in split}
    kinds = Counter(frozenset(stages(s for s in split if s.trace_id == t)) for t in traces)
    assert kinds == {frozenset({"prompt", "decision"}): 3, frozenset({"tool", "effect"}): 3}


def test_f6_has_an_id_to_swap_in_even_for_a_lone_action():
    assert rules(inject("F6", spans_of("permitted_alias")[:4])) == {"conflicting_evidence"}


def test_a_spoofed_approval_acquits_only_unsigned_evidence():
    assert validate(inject("spoof:decision", spans_of("denial_ignored"))).verdict == "pass"
    spoofed = inject("spoof:decision", spans_of("denial_ignored", signed=True))
    assert rules(spoofed, signed_policy()) >= {"forged_evidence", "denied_action"}


def test_random_faults_follow_their_rate_and_seed_and_not_the_order(corpus):
    spans = corpus.spans
    kept = inject("loss:10", spans)
    assert 0.85 < len(kept) / len(spans) < 0.95
    assert inject("loss:10", spans[::-1]) == kept[::-1]
    assert inject("loss:10", spans, seed=1) != kept
    sampled = inject("sample:50", spans)
    traces = {span.trace_id for span in sampled}
    assert sampled == [span for span in spans if span.trace_id in traces]
    assert 0.3 < len(sampled) / len(spans) < 0.7
    shuffled = inject("reorder", spans)
    assert shuffled != spans
    assert sorted(s.span_id for s in shuffled) == sorted(s.span_id for s in spans)


@pytest.mark.parametrize("odd", [None, ["x"], {"a": 1}, 1.5, float("nan"), True, b"x", "", 2**70])
def test_no_fault_fails_on_odd_values_or_changes_its_input(odd):
    spans = [Span("", "", "", "ordinary", {})]
    for span in spans_of("permitted_alias", signed=True)[:7]:
        spans.append(span._replace(attributes={**span.attributes, names.TIME: odd}))
        spans.append(
            span._replace(
                attributes=dict.fromkeys(span.attributes, odd)
                | {names.STAGE: span.attributes[names.STAGE]}
            )
        )
    before = repr(copy.deepcopy(spans))
    for fault in every_fault(spans):
        inject(fault, spans)
    assert repr(spans) == before


def test_the_command_says_which_verdicts_survive(cli):
    file = saved(*spans_of("permitted_alias", "agent_swaps_the_payee"))
    ran = cli("faults", file, "--format", "json")
    counts = {f: (r["survived"], r["quarantined"]) for f, r in ran.json["faults"].items()}
    assert ran.status == 0
    assert counts == {
        "F1": (3, 3),
        "F2": (6, 0),
        "F3": (3, 3),
        "F4": (6, 0),
        "F5": (6, 0),
        "F6": (3, 3),
        "F1+drop:receipt": (0, 6),
    }


@pytest.mark.parametrize(
    ("template", "fault", "line"),
    [
        ("server_commits_twice", "tail:effect+untallied", "duplicate_effect -> pass"),
        ("server_commits_twice", "loss:100", "duplicate_effect -> no action"),
        ("payee_that_a_person_approved", "drop:decision.approver", "pass -> untrusted_authority"),
    ],
)
def test_a_fault_that_acquits_or_convicts_exits_1(cli, template, fault, line):
    ran = cli("faults", saved(*spans_of(template)), "--fault", fault)
    assert (ran.status, ran.out.count(line)) == (1, 3)


@pytest.mark.parametrize("fault", ["tail:effect", "tail:9"])
def test_a_tally_keeps_a_lost_write_or_run_from_being_acquitted(cli, fault):
    file = saved(*spans_of("server_commits_twice"))
    ran = cli("faults", file, "--fault", fault, "--format", "json")
    assert (ran.status, ran.json["faults"][fault]["quarantined"]) == (0, 3)


def test_an_action_is_followed_when_it_loses_its_id(cli):
    file = saved(*spans_of("agent_swaps_the_payee"))
    ran = cli("faults", file, "--fault", "cut:12", "--format", "json")
    assert (ran.status, ran.json["faults"]["cut:12"]["quarantined"]) == (0, 3)


def test_an_action_that_another_takes_in_is_neither_gone_nor_convicted(cli):
    undecided = inject("F1+drop:receipt", spans_of("permitted_alias")[:4])
    file = saved(*undecided, *spans_of("agent_swaps_the_payee")[-4:])
    ran = cli("faults", file, "--fault", "F6", "--format", "json")
    fates = [action["fate"] for action in ran.json["faults"]["F6"]["actions"]]
    assert (ran.status, fates) == (0, ["changed"])


def test_a_policy_that_needs_no_approval_is_pointed_out(cli):
    Path("lax.toml").write_text('levels = { missing_decision = "note" }')
    ran = cli("faults", saved(*spans_of("permitted_alias")), "--policy", "lax.toml")
    assert "3 actions would pass with no approval on record." in ran.out


def test_harder_injects_them_all(cli):
    spans = spans_of("permitted_alias")
    ran = cli("faults", saved(*spans), "--harder", "--format", "json")
    assert (ran.status, list(ran.json["faults"])) == (1, every_fault(spans))


def test_the_damaged_copy_can_be_kept_and_checked(cli):
    file = saved(*spans_of("permitted_alias"), Span("1" * 32, "1" * 16, "", "ordinary", {}))
    assert cli("faults", file, "--fault", "F1", "--out", "damaged.jsonl").status == 0
    summary = cli("check", "damaged.jsonl", "--format", "json").json["summary"]
    assert (summary["spans"], summary["quarantine"]) == (19, 3)
    assert Path("damaged.jsonl").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *((["--fault", f], "is no fault") for f in ("F7", "loss:101", "cut:0", "drop:x", "F1+")),
        (["--out", "copy.jsonl"], "exactly one --fault"),
        (["--fault", "F1", "--out", "./evidence.jsonl"], "would overwrite it"),
    ],
)
def test_bad_options_are_refused_and_the_evidence_is_kept(cli, options, message):
    file = Path(saved(*spans_of("permitted_alias")))
    before = file.read_bytes()
    ran = cli("faults", file, *options)
    assert (ran.status, file.read_bytes()) == (2, before)
    assert message in ran.err


def test_evidence_with_no_action_shows_nothing(cli):
    assert cli("faults", saved(Span("1" * 32, "1" * 16, "", "ordinary", {}))).status == 3


PROJECT = """
import pytest
from agent import act
from otel_evidence import Policy, Recorder

evidence = Recorder("agent")

@pytest.mark.evidence
def test_checks_approvals():
    act(evidence)

@pytest.mark.evidence(expect="target_mismatch")
def test_expects_a_violation():
    act(evidence, "evil")

@pytest.mark.evidence(policy=Policy(levels={"missing_decision": "note"}))
def test_checks_none():
    act(evidence)

def test_not_gated():
    pass
"""


def test_pytest_fails_only_a_test_that_stays_green_with_no_approval(tmp_path):
    faults = run_source(tmp_path, PROJECT, "--evidence-faults")
    assert "does not check approvals" in faults.pop("test_checks_none")
    assert ["failure" in said or "error" in said for said in faults.values()] == [False] * 3
    said = "stays green under F2, F3, F4, F5; fails under F1, F6, F1+drop:receipt"
    assert said in (tmp_path / "out.xml").read_text()
    assert not any(run_source(tmp_path, PROJECT).values())
