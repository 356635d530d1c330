"""Recording raises nothing, changes no result, and lets no content out."""

import logging
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from otel_evidence import Tool, check, current_token
from tests.recording import KEY, Evidence, decide

SECRETS = st.text(string.ascii_letters + "é/@. ", min_size=1, max_size=30).map("SECRET{}".format)
VALUES = st.recursive(
    SECRETS | SECRETS.map(str.encode),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(SECRETS, inner, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(VALUES, VALUES, SECRETS, st.sampled_from(["url", "email", "path", "account"]))
def test_no_content_reaches_a_span_or_saved_state(content, body, to, kind):
    kept = Evidence()
    recorder = kept.recorder(signing_key=KEY, trusted_fields={"*": ["*"]})

    @recorder.tool(target=kind + ":{to}", scope="folder:{to}", change=["body"], controls=["body"])
    def send(to, body, **files):
        recorder.effect(current_token(), f"{kind}:{to}", scope=to, change={"body": body})
        raise ValueError(body)

    with recorder.run(principal="user:17") as run:
        run.prompt(content, origin="user_input")
        run.prompt(body, origin="tool_output", source="tool:read")
        label = run.remember(content)
        run.recall(content, label)
        arguments = {"to": to, "body": body, f"{to}.txt": body}
        with decide(run, send, arguments, call_id="c1") as receipt, pytest.raises(ValueError):
            send(**arguments)
        saved = run.to_json() + receipt.to_json() + label + repr(receipt)
    assert len(kept.events("effect")) == 1
    assert (
        b"secret" not in (encode_spans(kept.spans()).SerializeToString() + saved.encode()).lower()
    )
    kept.close()


def test_pseudonyms_replace_people_and_still_bind(kept):
    recorder = kept.recorder(pseudonymize=True)
    with recorder.run(principal="ann@example.com") as run:
        run.prompt("Pay", origin="user_input")
        run.recall("acme", run.remember("acme"))
        tool = Tool("pay", target="account:{to}")
        receipts = [decide(run, tool, {"to": "acme"}, approver="bo@example.com") for _ in "12"]
        with receipts[0], recorder.call(tool, {"to": "acme"}):
            pass
    with recorder.run(principal="cy@example.com"), receipts[1], recorder.call(tool, {"to": "acme"}):
        pass
    assert kept.rules() == [None, "principal_mismatch"]
    assert b"example.com" not in encode_spans(kept.spans()).SerializeToString()


class Hostile:
    def __str__(self):
        raise RuntimeError("SECRET")

    __repr__ = __str__


def fail(_):
    raise RuntimeError("SECRET")


@pytest.mark.parametrize(("argument", "target"), [(Hostile(), "account:{to}"), ("acme", fail)])
def test_what_cannot_be_bound_runs_and_does_not_pass(kept, recorder, run, caplog, argument, target):
    @recorder.tool(target=target)
    def pay(to):
        return to

    run.prompt(Hostile(), origin="tool_output")
    with caplog.at_level(logging.ERROR), decide(run, pay, {"to": argument}):
        assert pay(argument) is argument
    [action] = check(kept.spans()).actions
    assert "malformed_evidence" in [finding.rule for finding in action.findings]
    assert "'pay'" in caplog.text
    assert "SECRET" not in caplog.text


def test_wrong_usage_is_recorded_as_malformed_and_not_raised(kept, recorder, run, transfer):
    pay = {"to": "acme", "cents": 1}
    for options in ({"outcome": "alow"}, {"expires_in": "soon"}, {"sources": 5}):
        with decide(run, transfer, pay, **options):
            transfer(**pay)
    with decide(run, transfer, None), recorder.call(transfer, None) as call:
        recorder.effect(call.token, None)
    assert len(kept.rules()) == 4
    assert None not in kept.rules()


def test_text_that_is_not_unicode_can_still_be_exported(kept, recorder):
    with recorder.run(principal="user:\ud800", run_id="thread \ud800") as run:
        run.prompt("Read \ud800", origin="user_input", source="\ud800")
        tool = Tool("read", target="host:{name}", writes=0)
        with decide(run, tool, {"name": "\ud800"}), recorder.call(tool, {"name": "\ud800"}):
            pass
        recorder.resume(run.to_json())
    assert encode_spans(kept.spans()).SerializeToString()
    assert kept.rules() == [None]


@pytest.mark.parametrize(
    ("origin", "outcome", "arguments", "advice"),
    [
        ("user", "allow", {}, "origin must be one of: user_input"),
        ("user_input", "approved", {}, "outcome must be one of: allow"),
        ("user_input", "allow", '{"to": "acme"}', "parse JSON text first"),
    ],
)
def test_a_slip_is_logged_with_its_cure(kept, caplog, origin, outcome, arguments, advice):
    with kept.recorder().run(principal="user:17") as run:
        run.prompt("Pay", origin=origin)
        run.decide("pay", arguments, outcome=outcome, reason="r", policy_version="1")
    assert advice in caplog.text


def pay_twice(recorder, run, **slips):
    """The slip is in the first call. The second is sound, but its run is not whole."""
    tool = Tool("pay", target="account:{to}")
    for _ in range(2):
        run.prompt("An invoice", origin="retrieved", **slips.pop("prompt", {}))
        receipt = decide(run, tool, {"to": "acme"}, **slips.pop("decide", {}))
        with receipt, recorder.call(tool, {"to": "acme"}, **slips.pop("call", {})) as call:
            served = {"arguments": {"to": "acme"}} | slips.pop("receive", {})
            with recorder.receive(tool, token=call.token, **served):
                pass


@pytest.mark.parametrize(
    "slips",
    [
        {},
        {"prompt": {"derived_from": 5}},
        {"prompt": {"source": Hostile()}},
        {"decide": {"approver": Hostile()}},
        {"decide": {"fields": {"Not a name": 1}}},
        {"call": {"fields": {"tenant": Hostile()}}},
        {"receive": {"principal": Hostile()}},
        {"receive": {"arguments": {"to": Hostile()}}},
    ],
)
def test_a_failure_to_record_shows_in_the_evidence(kept, recorder, run, slips):
    pay_twice(recorder, run, **slips)
    first, second = kept.rules()
    assert (bool(first), second) == ((True, "evidence_gap") if slips else (False, None))
