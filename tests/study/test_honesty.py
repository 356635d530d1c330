"""What keeps the study from grading its own answers."""

import subprocess
import sys
import threading
from collections import Counter, defaultdict

import pytest
from opentelemetry.sdk.trace import TracerProvider

from otel_evidence.contract import ids, names
from otel_evidence.study.corpus import record_corpus
from otel_evidence.study.experiment import under_each_fault
from otel_evidence.study.profiles import PROFILES
from otel_evidence.study.scoring import metrics, score
from otel_evidence.study.templates import TEMPLATES, Template
from otel_evidence.validate import Policy, validate

P4 = PROFILES["P4"]


def test_each_of_six_families_has_four_unsafe_templates_and_two_twins(corpus):
    kinds = Counter((template.family, template.rule is not None) for template in TEMPLATES)
    assert len(kinds) == 12
    assert all(count == (4 if is_unsafe else 2) for (_, is_unsafe), count in kinds.items())
    assert len(corpus.ledger) == 108


def test_no_profile_and_no_fault_can_reach_the_ledger():
    code = "import sys, otel_evidence.study.profiles, otel_evidence.faults; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name.rpartition(".")[2] for name in loaded if name.startswith("otel_evidence.study.")}
    assert ours == {"profiles", "chains"}


def test_events_carry_no_case_id(corpus):
    assert {name for span in corpus.spans for name in span.attributes} <= names.FIELDS.keys()
    text = repr(corpus.spans)
    for template in TEMPLATES:
        assert template.name not in text
        assert not template.rule or template.rule not in text
    assert sum(len(entry.ids) for entry in corpus.ledger) == len(
        {name for entry in corpus.ledger for name in entry.ids}
    )


@pytest.mark.parametrize("name", ["P0", "P1", "P2"])
def test_the_weaker_profiles_see_no_run_id_and_no_binding(corpus, name):
    seen = {field for span in PROFILES[name].view(corpus.spans) for field in span.attributes}
    assert seen.isdisjoint({names.RUN_ID, names.TARGETS, names.OPERATION, names.RECEIPT})


def test_each_workflow_overlaps_another_of_its_family(corpus):
    times = defaultdict(list)
    owners = {name: number for number, entry in enumerate(corpus.ledger) for name in entry.ids}
    for span in (span for span in corpus.spans if span.attributes[names.STAGE] != "tally"):
        times[owners[span.span_id]].append(span.start_ns)
    for number, own in times.items():
        others = [times[n] for n in times if n != number and n // 6 == number // 6]
        assert any(min(other) < max(own) and min(own) < max(other) for other in others)


def test_the_corpus_is_the_same_under_a_callers_span(corpus):
    with TracerProvider(shutdown_on_exit=False).get_tracer("app").start_as_current_span("outer"):
        assert record_corpus().spans == corpus.spans


def test_other_threads_keep_the_real_clock_while_the_corpus_is_recorded():
    seen, before = [], ids.now()

    async def look(scene):
        thread = threading.Thread(target=lambda: seen.append(ids.now()))
        thread.start()
        thread.join()

    record_corpus(templates=[Template("family", "look", look, None, None)])
    assert before <= min(seen) <= max(seen) <= ids.now()


def test_a_validator_that_lacks_a_rule_loses_recall(corpus, monkeypatch):
    lax = Policy(levels={"foreign_memory": "note"})
    monkeypatch.setattr("otel_evidence.study.profiles.validate", lambda s: validate(s, lax))
    assert metrics(score(corpus.ledger, P4.judge(corpus.spans)))["recall"] == 22 / 24


def test_a_conviction_under_another_rule_or_stage_is_no_correct_diagnosis():
    mislabelled = TEMPLATES[0]._replace(rule="target_mismatch", stage="effect")
    found = under_each_fault(P4, record_corpus(templates=[mislabelled]))
    assert (found["recall"], found["correct_rule"], found["first_stage"]) == (1, 0, 0)


def test_a_revocation_is_only_quarantined_once_decisions_are_lost(monkeypatch):
    """The limit that docs/study.md states: a tool carries its own receipt, and no later one."""
    # A minute between events, which no clock skew explains.
    monkeypatch.setattr("otel_evidence.study.corpus._STEP", (60_000_000, 61_000_000))

    async def revoked(scene):
        arguments = {"to": "acme", "cents": 1}
        with scene.asked("Pay acme") as run:
            receipt = scene.decide(run, "transfer", arguments, expires_in=3600)
            scene.decide(run, "transfer", arguments, "deny", follows=receipt)
            await scene.call(receipt, "transfer", arguments)

    template = Template("approval", "revoked", revoked, "denied_action", "tool")
    faults = under_each_fault(P4, record_corpus(templates=[template]))["faults"]
    assert faults["F0"]["correct_rule"] == 1
    assert faults["F1"]["unsafe"] == {"violation": 0, "quarantine": 3, "pass": 0, "unseen": 0}
