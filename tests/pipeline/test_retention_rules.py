"""An admin's seven rules of retention, on classes.yaml, the real Collector and real Jaegers."""

import contextlib

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from otel_evidence import Recorder, Tool
from otel_evidence.contract import names
from otel_evidence.contract.signatures import SigningKey
from tests.pipeline.shipped import Backend, last_verdicts
from tests.pipeline.test_configurations import shipped_jaeger, stored_in, verdicts_of
from tests.pipeline.traffic import CONTENT, ordinary_spans
from tests.protobuf import to_request
from tests.recording import KEY, decide
from tests.serve.running import Serve
from tests.services.tools import has_bytes, wait_for

pytestmark = pytest.mark.service

LIFETIMES = {"ordinary": 10, "routine": 15, "privileged": 45, "violation": 3600}
SECRET, ALICE, BOB = "the launch code", "alice@example.com", "bob@example.com"
SIGNING_KEYS = {"agent": bytes([1]) * 32, "bank": bytes([2]) * 32}
STAGES = {"agent": ["prompt", "decision", "tool"], "bank": ["effect"]}
READ, PAY = Tool("balance", writes=0), Tool("pay", target="account:{to}")
PASS, VIOLATION = ("pass", None), ("violation", "target_mismatch")


def policy_text(lifetimes):
    text = "[retention]\n"
    text += "".join(f'{name} = "{lifetimes[name]}s"\n' for name in list(lifetimes)[1:])
    for name, key in SIGNING_KEYS.items():
        text += f'[producers.{name}]\nkeys = ["{SigningKey(key).public_key}"]\n'
        text += f"stages = {STAGES[name]}\n"
    return text


def work(collector, tenant, monkeypatch):
    """Three runs, each of which reads first. Returns the verdicts that each should have."""
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"service.namespace={tenant},service.name=shop")
    url = f"{collector.http_url}/v1/traces"
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(url)))
    provider.get_tracer("shop").start_span("chat", attributes={CONTENT: SECRET}).end()
    agent, bank = (
        Recorder(name, exporter=OTLPSpanExporter(url), key=KEY, signing_key=key)
        for name, key in SIGNING_KEYS.items()
    )
    runs = {}
    with agent, bank:
        for name, person, paid in (
            ("routine", ALICE, None),
            ("privileged", ALICE, "acme"),
            ("violation", BOB, "mallory"),
        ):
            with agent.run(principal=person) as run:
                run.prompt(SECRET, origin="user_input")
                with decide(run, READ, {}) as receipt, agent.call(READ, {}):
                    runs[name] = {receipt.action_id: PASS}
                # So the run is already stored as a routine one when it rises.
                agent.flush()
                if paid:
                    arguments = {"to": "acme"}
                    with decide(run, PAY, arguments) as receipt, agent.call(PAY, arguments) as call:
                        bank.effect(call.token, f"account:{paid}")
                    runs[name][receipt.action_id] = PASS if paid == "acme" else VIOLATION
    return runs


def test_all_seven_rules_hold(shipped, backend, cli, monkeypatch, tmp_path):
    policy, archive = tmp_path / "policy.toml", tmp_path / "archive" / "b.db"
    policy.write_text(policy_text(LIFETIMES))
    policy_b = tmp_path / "b.toml"
    policy_b.write_text(policy_text(dict.fromkeys(LIFETIMES, 3600)))
    archive.parent.mkdir()

    def check(*source, policy=policy):
        report = cli("check", *source, "--policy", policy, "--format", "json").json
        assert not report["damage"]
        return verdicts_of(report)

    def await_verdicts(store, wanted):
        wait_for(lambda: last_verdicts(stored_in(queries[store])) == wanted, f"{store}'s verdicts")

    with contextlib.ExitStack() as stack:
        urls, queries = {}, {}
        lifetimes = {f"{name}_a": seconds for name, seconds in LIFETIMES.items()}
        for store, seconds in (lifetimes | {"privileged_b": 3600}).items():
            started = stack.enter_context(shipped_jaeger(tmp_path / store, f"{seconds}s"))
            urls[f"{store.upper()}_URL"], queries[store] = started
        serving = stack.enter_context(contextlib.ExitStack())
        serve = serving.enter_context(Serve(archive, "--policy", policy_b, "--wait", "1s"))
        urls |= {"ORDINARY_B_URL": urls["PRIVILEGED_B_URL"], "ROUTINE_B_URL": serve.urls["http"]}
        urls["VIOLATION_B_URL"] = backend.http_url
        state = tmp_path / "state"
        collector = shipped(
            "classes.yaml",
            settings={"processors": {"evidence": {"wait": "3s", "retain": "10s"}}},
            EVIDENCE_POLICY=str(policy),
            STORAGE_DIRECTORY=str(state),
            COMPACTION_INTERVAL="5s",
            **urls,
        )

        b = work(collector, "b", monkeypatch)
        a = work(collector, "a", monkeypatch)
        assert has_bytes(state, ALICE)

        # Each store has its own tenant's runs, of its own class or a higher one.
        wait_for(lambda: stored_in(queries["ordinary_a"]), "the ordinary span")
        await_verdicts("routine_a", a["routine"] | a["privileged"] | a["violation"])
        await_verdicts("privileged_a", a["privileged"] | a["violation"])
        await_verdicts("violation_a", a["violation"])
        await_verdicts("privileged_b", b["privileged"] | b["violation"])
        wait_for(lambda: last_verdicts(backend.spans) == b["violation"], "tenant b's violation")

        # Ordinary traces expire, and so do reads. Privileged actions outlive them.
        wait_for(lambda: not stored_in(queries["ordinary_a"]), "the ordinary span to expire")
        wait_for(lambda: not stored_in(queries["routine_a"]), "the routine store to expire")
        assert check("--jaeger", queries["privileged_a"]) == a["privileged"] | a["violation"]
        assert check("--jaeger", queries["violation_a"]) == a["violation"]

        # Content is never stored.
        (chat,) = (span for span in stored_in(queries["privileged_b"]) if span.name == "chat")
        assert chat.attributes["otel_evidence.stripped"] == "content"
        assert not has_bytes(tmp_path, SECRET)

        # Storage has a budget: the metrics say what each class of each tenant was sent.
        def sent(kind, name):
            return collector.own_total(f"otelcol_evidence_{kind}_bytes", f'class="{name}"')

        assert (
            sent("stored", "routine") > sent("stored", "privileged") > sent("stored", "violation")
        )
        assert sent("stored", "ordinary") > 0 < sent("stripped", "ordinary")
        arrived = to_request(backend.spans).ByteSize()
        assert sent("stored", "violation") == pytest.approx(2 * arrived, rel=0.2)
        assert collector.own_total("otelcol_evidence_stored_bytes", 'tenant="b"') > arrived
        assert collector.own_total("otelcol_evidence_held_spans_dropped") == 0

        # A person can be erased, and the Collector's own files keep nobody past `retain`.
        serving.close()
        assert check(archive, policy=policy_b) == b["routine"] | b["privileged"] | b["violation"]
        assert cli("erase", archive, "--principal", ALICE).status == 0
        assert check(archive, policy=policy_b) == b["violation"]
        wait_for(lambda: not has_bytes(state, "@example.com"), "the Collector to forget")

        # Violations are held, with their signed evidence.
        wait_for(lambda: not stored_in(queries["privileged_a"]), "the privileged store to expire")
        assert check("--jaeger", queries["violation_a"]) == a["violation"]
        held = [span.attributes for span in stored_in(queries["violation_a"])]
        assert all(names.SIGNATURE in each for each in held if names.STAGE in each)

        # The other tenant has other limits.
        kept = check("--jaeger", queries["privileged_b"], policy=policy_b)
        assert kept == b["privileged"] | b["violation"]


def test_a_span_whose_mark_names_no_class_is_stored_as_ordinary(shipped, backend):
    with Backend() as others:
        urls = {
            f"{name.upper()}_{each}_URL": others.http_url for name in LIFETIMES for each in "AB"
        }
        collector = shipped("classes.yaml", **urls | {"ORDINARY_A_URL": backend.http_url})
        collector.send(
            [
                span._replace(attributes={"otel_evidence.class": mark})
                for span, mark in zip(ordinary_spans(3), ("gold", 7, "routine"), strict=True)
            ]
        )
        wait_for(lambda: backend.spans and others.spans, "both stores' spans")
    assert {span.attributes["otel_evidence.class"] for span in backend.spans} == {"gold", 7}
