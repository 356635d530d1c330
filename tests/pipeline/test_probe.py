"""The probe, through a pipeline in this process that does to spans what each test says."""

import contextlib
import os
import threading
from pathlib import Path

import pytest

from otel_evidence.config.policy import load_policy
from otel_evidence.contract import names
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.contract.signatures import SigningKey
from otel_evidence.otlp.receiver import Receiver
from otel_evidence.probe import canaries, transit
from otel_evidence.probe.canaries import Flock
from otel_evidence.probe.diagnosis import diagnose
from otel_evidence.probe.transit import Arrivals
from otel_evidence.record.values import MAX_TEXT_BYTES, MAX_VALUE_BYTES
from otel_evidence.sources.writing import to_json_line
from otel_evidence.validate import Policy, validate
from tests.sources.fake_backends import serving, tempo_api

SIGNED = f"""
trusted_sources = ["crm:*"]
[producers.agent]
keys = ["{SigningKey(bytes(32)).public_key}"]
stages = ["prompt"]
"""
BOUND = "".join(
    f'[bindings.{must_be}_broken]\nfield = "custom.{must_be}"\nmust_be = "{must_be}"\n'
    for must_be in ("equal", "subset", "at_most")
)


@pytest.fixture(autouse=True)
def _one_of_each(monkeypatch):
    monkeypatch.setattr(canaries, "COPIES", 1)


@pytest.fixture
def flock(tmp_path):
    def of(policy=""):
        (tmp_path / "policy.toml").write_text(policy)
        return Flock(load_policy(tmp_path / "policy.toml"))

    return of


@pytest.fixture
def pipeline(monkeypatch):
    """Points the probe at a receiver that hands each request's spans to a function."""
    with contextlib.ExitStack() as stack:

        def start(store):
            receiver = stack.enter_context(Receiver(store, http_port=0, grpc_port=None))
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.http_url)

        yield start


def sent(flock):
    return [from_sdk_span(span) for span in flock.spans]


def after(flock, edit):
    """`edit` gives a span's new attributes, or None to lose it."""
    spans = (span._replace(attributes=edit(span.attributes)) for span in sent(flock))
    stored = {span.span_id: [span] for span in spans if span.attributes is not None}
    return diagnose(flock, Arrivals(stored, []))


def without(name):
    return lambda attributes: {key: value for key, value in attributes.items() if key != name}


def capped(limit):
    return lambda values: {k: v[:limit] if isinstance(v, str) else v for k, v in values.items()}


def to_file(edit=dict, ending=b""):
    def store(spans):
        edited = [span._replace(attributes=edit(span.attributes)) for span in spans]
        with Path("stored.jsonl").open("ab") as file:
            file.write(to_json_line(span for span in edited if span.attributes) + ending)

    return store


@pytest.mark.parametrize("policy", ["", SIGNED + BOUND], ids=["plain", "signed"])
def test_each_canary_gets_the_verdict_that_it_is_meant_to(flock, policy):
    made = flock(policy)

    for canary in made.canaries:
        (action,) = made.judge(map(from_sdk_span, canary.spans)).actions
        assert action.rule == canary.rule
    violations = {rule for rule, level in names.RULE_LEVELS.items() if level == "violation"}
    assert {canary.rule for canary in made.canaries} >= violations | set(made.policy.bindings)


def test_the_canaries_have_every_field_and_the_longest_values(flock):
    spans = sent(flock(SIGNED))

    def longest(name):
        return max(len(span.attributes.get(name, "")) for span in spans)

    assert {name for span in spans for name in span.attributes} >= names.FIELDS.keys()
    assert longest(names.PRINCIPAL) == MAX_TEXT_BYTES
    assert MAX_VALUE_BYTES - 33 < longest(names.TARGETS) <= MAX_VALUE_BYTES


def test_a_sampler_that_drops_a_tenth_is_all_but_sure_to_hit(monkeypatch):
    monkeypatch.undo()
    assert 0.9 ** len({span.trace_id for span in sent(Flock(Policy()))}) < 1e-11


@pytest.mark.parametrize("policy", ["", SIGNED], ids=["plain", "signed"])
def test_a_validator_finds_no_action_in_canaries_even_if_some_are_lost(flock, policy):
    made = flock(policy)

    assert validate(sent(made), made.policy).actions == ()
    assert validate(sent(made)[::2], made.policy).actions == ()


@pytest.mark.parametrize("name", sorted(names.FIELDS.keys() - {names.SIGNATURE}))
def test_a_lost_field_is_named_and_breaks_the_pipeline_if_a_rule_needs_it(flock, name):
    is_of_a_seal = names.FIELDS[name].levels.keys() == {"seal"}
    found = after(flock(SIGNED if is_of_a_seal else 'trusted_sources = ["a"]'), without(name))

    assert [(edit.field, edit.fate) for edit in found.edits] == [(name, "lost")]
    assert found.result == ("broken" if names.FIELDS[name].rules else "intact")
    # The registry's claim that a rule needs the field is borne out by a canary.
    assert bool(found.blind or found.false_alarms) == bool(names.FIELDS[name].rules)


def test_a_lost_optional_field_lets_unsafe_canaries_pass(flock):
    found = after(flock(), without(names.DELEGATION_DEPTH))

    assert found.blind == [("delegation_exceeded", 1, 1, 1)]
    assert (found.false_alarms, found.at_risk) == ({}, ["delegation_exceeded"])


def test_a_lost_approver_convicts_a_safe_canary(flock):
    found = after(flock(), without(names.DECISION_APPROVER))

    assert (found.blind, found.false_alarms) == ([], {"untrusted_authority": 1})


@pytest.mark.parametrize("name", [names.TARGET_LABEL, names.SOURCE_ID, "evidence.custom.equal"])
def test_the_policy_decides_whether_some_fields_are_needed(flock, name):
    assert after(flock(), without(name)).result == "intact"
    assert after(flock(SIGNED + BOUND), without(name)).result == "broken"


def test_a_lost_custom_field_blinds_its_binding(flock):
    found = after(flock(BOUND), without("evidence.custom.subset"))

    assert [each.rule for each in found.blind] == found.at_risk == ["subset_broken"]


@pytest.mark.parametrize(("limit", "result"), [(255, "broken"), (2000, "broken"), (2048, "intact")])
def test_a_cap_is_found_if_real_evidence_could_reach_it(flock, limit, result):
    found = after(flock(), capped(limit))

    assert found.result == result
    assert {(edit.fate, edit.cut_to) for edit in found.edits} <= {("cut", limit)}


def test_a_sampler_that_spares_only_events_blinds_missing_decision(flock):
    found = after(flock(), lambda attributes: attributes if names.STAGE in attributes else None)

    assert [loss.kind for loss in found.losses] == ["tool_span"]
    assert found.blind == [("missing_decision", 14, 14, 14)]


def test_a_backend_may_store_integers_as_text_or_as_doubles(flock):
    for spell in (str, float):
        found = after(
            flock(SIGNED),
            lambda values, spell=spell: {
                key: spell(value) if type(value) is int else value for key, value in values.items()
            },
        )
        assert (found.result, found.edits) == ("intact", [])


def test_a_sound_pipeline_exits_0_and_its_canaries_leave_check_nothing_to_judge(cli, pipeline):
    pipeline(to_file())

    ran = cli("probe", "stored.jsonl")

    assert ran.status == 0
    assert "keeps all that the rules need" in ran.out
    assert cli("check", "stored.jsonl", "--format", "json").json["actions"] == []


def test_it_waits_for_a_file_that_is_written_late(cli, pipeline):
    pipeline(lambda spans: threading.Timer(0.3, to_file(), [spans]).start())

    assert cli("probe", "stored.jsonl").status == 0


def test_it_reads_back_from_tempo(cli, pipeline):
    stored = []
    pipeline(stored.extend)

    with serving(tempo_api(stored)) as (url, _):
        assert cli("probe", "--tempo", url).status == 0


def test_the_report_says_what_was_cut_and_what_is_blind(cli, pipeline):
    pipeline(to_file(capped(128)))

    ran = cli("probe", "stored.jsonl")

    assert ran.status == 1
    assert "evidence.principal        cut to 128 bytes on" in ran.out
    assert "principal_mismatch    missed 1 of 2 unsafe canaries; 1 of those pass unseen" in ran.out


def test_a_lost_mark_is_a_fault(cli, pipeline):
    pipeline(to_file(without(names.CANARY)))

    ran = cli("probe", "stored.jsonl")

    assert ran.status == 1
    assert "will take these canaries for real actions" in ran.out


def test_an_earlier_probe_does_not_stand_in_for_this_one(cli, pipeline):
    pipeline(to_file())
    assert cli("probe", "stored.jsonl").status == 0
    pipeline(lambda spans: None)

    ran = cli("probe", "stored.jsonl", "--wait", 0)

    assert ran.status == 1
    assert "Nothing came" in ran.out


def test_what_is_missing_from_a_damaged_file_is_not_blamed_on_the_pipeline(cli, pipeline):
    pipeline(to_file(lambda values: names.STAGE in values and values, b'{"resourceSpans": [{\n'))

    ran = cli("probe", "stored.jsonl", "--wait", 0, "--format", "json")

    assert (ran.status, ran.json["result"]) == (3, "unknown")


def test_a_file_that_never_comes_is_an_error(cli, pipeline):
    pipeline(lambda spans: None)

    ran = cli("probe", "stored.jsonl", "--wait", 0)

    assert (ran.status, ran.out) == (2, "")
    assert "stored.jsonl" in ran.err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "nothing to read"),
        (["-"], "standard input"),
        (["stored.jsonl", "--since", "2h"], "No such option"),
        (["stored.jsonl", "--policy", "absent.toml"], "absent.toml"),
    ],
)
def test_wrong_usage_sends_nothing(cli, pipeline, arguments, complaint):
    stored = []
    pipeline(stored.extend)

    ran = cli("probe", *arguments)

    assert (ran.status, stored) == (2, [])
    assert complaint in ran.err


def test_a_backend_that_refuses_the_query_is_found_before_anything_is_sent(cli, pipeline):
    stored = []
    pipeline(stored.extend)

    with serving(lambda request: (401, b"who?", {})) as (url, _):
        assert cli("probe", "--jaeger", url).status == 2
    assert stored == []


def test_an_endpoint_that_refuses_the_canaries_is_an_error(cli, monkeypatch):
    with Receiver(list, http_port=0, grpc_port=None, token="secret") as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.http_url)
        ran = cli("probe", "stored.jsonl")

    assert ran.status == 2
    assert "were not taken" in ran.err


def test_it_has_no_default_endpoint(cli):
    assert "set OTEL_EXPORTER_OTLP_ENDPOINT" in cli("probe").err


def test_content_is_reported_and_fails_the_probe_if_it_is_forbidden(cli, pipeline):
    pipeline(to_file())

    allowed = cli("probe", "stored.jsonl")
    forbidden = cli("probe", "stored.jsonl", "--no-content", "--wait", 0)

    assert (allowed.status, forbidden.status) == (0, 1)
    assert "gen_ai.tool.call.arguments" in allowed.out
    assert "stores what it must not" in forbidden.out


@pytest.mark.parametrize(
    ("kept", "misplaced", "loses"),
    [
        ({"privileged", "violation"}, False, False),
        ({"routine", "privileged", "violation"}, True, False),
        ({"privileged"}, False, True),
    ],
)
def test_a_store_has_its_class_and_the_higher_ones_whole_and_no_lower_one(
    cli, pipeline, kept, misplaced, loses
):
    def route(values):
        is_kept = values.get(canaries.CLASS_MARK) in kept or values.get(names.STAGE) == "tally"
        return is_kept and values

    pipeline(to_file(route))

    ran = cli("probe", "stored.jsonl", "--class", "privileged", "--wait", 0, "--format", "json")

    assert (bool(ran.json["misplaced"]), bool(ran.json["losses"])) == (misplaced, loses)
    assert ran.status == (misplaced or loses)


def is_of_a_model(values):
    return values.get("gen_ai.operation.name") == "chat"


@pytest.mark.parametrize(
    ("is_kept", "flags", "result"),
    [
        (is_of_a_model, [], "intact"),
        (is_of_a_model, ["--no-content"], "broken"),
        (lambda values: True, [], "broken"),
        (lambda values: values.get(names.STAGE) == "tally", ["--no-content"], "unknown"),
    ],
    ids=["sound", "has content", "has evidence", "gets no ordinary span"],
)
def test_the_ordinary_store_has_a_models_spans_and_no_event(cli, pipeline, is_kept, flags, result):
    pipeline(to_file(lambda values: is_kept(values) and values))

    ran = cli(
        "probe", "stored.jsonl", "--class", "ordinary", *flags, "--wait", 0, "--format", "json"
    )

    assert ran.json["result"] == result


def test_the_routine_store_is_not_read_again_for_a_span_that_it_never_gets(
    cli, pipeline, monkeypatch
):
    reads, read = [], transit._read
    monkeypatch.setattr(transit, "_read", lambda *given: reads.append(given) or read(*given))
    pipeline(to_file(lambda values: not is_of_a_model(values) and values))
    # With no endpoint for logs, no log record is awaited either.
    url = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"]
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{url}/v1/traces")

    ran = cli("probe", "stored.jsonl", "--class", "routine", "--no-content", "--wait", 5)

    assert "No model span" in ran.out
    assert len(reads) == 1
