"""The real Collector, from its OTLP port to its exporters."""

import json
import re
import threading
import time
from random import Random

import httpx
import pytest
import yaml

from otel_evidence.contract import names
from tests.collector.scripts import checked, conformance_cases, read_spans
from tests.services.collector import make
from tests.services.tools import ROOT, wait_for
from tests.validate.evidence import chain, decision, digests, foreign, to_spans

pytestmark = pytest.mark.service


@pytest.mark.parametrize("target", ["lint", "test"])
def test_the_go_code_passes_its_own_checks(target):
    make(target)


def pipeline(folder, **evidence):
    """Through the processor into a file, with its state in the same folder."""
    return {
        "extensions": {"file_storage": {"directory": folder}},
        "processors": {"evidence": {"wait": "200ms", "storage": "file_storage"} | evidence},
        "exporters": {"file": {"path": folder / "spans.jsonl", "append": True}},
        "service": {
            "extensions": ["file_storage"],
            "pipelines": {
                "traces": {"receivers": ["otlp"], "processors": ["evidence"], "exporters": ["file"]}
            },
        },
    }


def records(path):
    """A killed exporter may leave a torn line."""
    for line in path.read_text().splitlines() if path.exists() else ():
        try:
            yield json.loads(line)
        except json.JSONDecodeError:
            continue


def last_verdicts(folder):
    path = folder / "spans.jsonl"
    spans = read_spans(path) if any(records(path)) else []
    keys = (names.VERDICT_RESULT, names.VERDICT_RULE, names.VERDICT_STAGE)
    return {
        span.attributes[names.ACTION_ID]: tuple(map(span.attributes.get, keys))
        for span in spans
        if names.VERDICT_RESULT in span.attributes
    }


def await_verdicts_of_check(folder, spans):
    """What stood alone for a time has been taken back with a pass."""
    expected = {action_id: verdict for action_id, (verdict, _) in checked(spans, "").items()}

    def agrees():
        sent = last_verdicts(folder).items()
        return {name: each for name, each in sent if name in expected or each[1]} == expected

    wait_for(agrees, "the verdicts of check")


def many_runs(copies):
    """The conformance cases that need no policy, each copy with ids of its own."""
    ids = (names.EVENT_ID, names.PARENT_ID, names.ACTION_ID, names.RUN_ID)
    lists = (names.SOURCES, names.SOURCE_DERIVED_FROM)
    cases = [
        spans
        for spans, policy in conformance_cases().values()
        if not policy
        and all(s.attributes.get(names.RUN_ID) and s.attributes.get(names.EVENT_ID) for s in spans)
        and not any(names.RECEIPT in s.attributes or names.STAGE not in s.attributes for s in spans)
    ]
    for number, spans in enumerate(cases * copies):
        for span in spans:
            renamed = {
                name: ",".join(f"{item}.{number}" for item in value.split(","))
                for name, value in span.attributes.items()
                if name in ids + lists and isinstance(value, str) and value
            }
            yield span._replace(
                trace_id=f"{number + 1:032x}", attributes={**span.attributes, **renamed}
            )


def test_verdicts_equal_those_of_check_across_a_restart(new_collector, tmp_path):
    spans = list(many_runs(1))
    Random(0).shuffle(spans)
    collector = new_collector(pipeline(tmp_path)).start()
    collector.send(spans[: len(spans) // 2])
    collector.stop()
    collector.start().send(spans[len(spans) // 2 :])

    await_verdicts_of_check(tmp_path, spans)
    assert len(last_verdicts(tmp_path)) > 100


def test_nothing_acknowledged_is_lost_to_a_kill_under_load(new_collector, tmp_path):
    spans = list(many_runs(3))
    Random(0).shuffle(spans)
    waiting = [spans[start : start + 20] for start in range(0, len(spans), 20)]
    half = len(waiting) // 2
    collector = new_collector(pipeline(tmp_path)).start()

    def kill_midway():
        wait_for(lambda: len(waiting) <= half, "half of the requests")
        collector.kill()

    killer = threading.Thread(target=kill_midway)
    killer.start()
    with pytest.raises(httpx.TransportError):
        while True:
            # The last request is sent again until the kill, so that this always comes under load.
            collector.send(waiting[-1])
            if len(waiting) > half // 2:
                waiting.pop()
    killer.join()
    with (tmp_path / "spans.jsonl").open("a") as file:
        file.write("\n")
    collector.start().send([span for request in waiting for span in request])

    await_verdicts_of_check(tmp_path, spans)


def recent(events):
    now = time.time_ns() // 1000
    times = {names.TIME: now, names.DECISION_EXPIRES: now + 300_000_000}
    return to_spans([event | {k: v for k, v in times.items() if k in event} for event in events])


def test_a_restart_without_storage_gives_state_lost(new_collector, tmp_path):
    collector = new_collector(pipeline(tmp_path, storage=None)).start()
    collector.send(recent(chain()[:2]))
    collector.kill()
    collector.start().send(recent(chain()[2:]))

    sent = wait_for(lambda: last_verdicts(tmp_path), "a verdict")
    assert sent == {"a": ("quarantine", "state_lost", "decision")}


@pytest.mark.parametrize("behind_processor", [False, True])
def test_a_verdict_is_a_log_record_and_a_count(new_collector, tmp_path, behind_processor):
    configuration = pipeline(tmp_path)
    own = {"wait": "200ms", "storage": "file_storage"}
    configuration["connectors"] = {"evidence": {"judge": False} if behind_processor else own}
    pipelines = configuration["service"]["pipelines"]
    pipelines["traces"]["processors"] = ["evidence"] if behind_processor else []
    pipelines["traces"]["exporters"].append("evidence")
    for signal in ("logs", "metrics"):
        configuration["exporters"][f"file/{signal}"] = {"path": tmp_path / signal}
        pipelines[signal] = {"receivers": ["evidence"], "exporters": [f"file/{signal}"]}
    collector = new_collector(configuration).start()
    collector.send(to_spans([*chain(e={"targets": digests("other")}), foreign("delete", 1)]))

    def logged():
        scopes = (each["resourceLogs"][0]["scopeLogs"][0] for each in records(tmp_path / "logs"))
        return sorted(record["severityText"] for scope in scopes for record in scope["logRecords"])

    wait_for(lambda: len(logged()) > 1, "two log records")
    assert 'evidence_verdict_rule="target_mismatch"} 1' in collector.own_metrics()
    collector.stop()
    assert logged() == ["ERROR", "WARN"]
    *_, last = records(tmp_path / "metrics")
    points = last["resourceMetrics"][0]["scopeMetrics"][0]["metrics"][0]["sum"]["dataPoints"]
    counts = {p["attributes"][-1]["value"]["stringValue"]: int(p["asInt"]) for p in points}
    assert {rule: n for rule, n in counts.items() if n} == {
        "target_mismatch": 1,
        "missing_decision": 1,
    }


def test_what_is_stored_has_no_content_and_no_personal_value(new_collector, tmp_path):
    retention = {"strip_personal": True, "give_up_rules": ["principal_mismatch", "foreign_memory"]}
    collector = new_collector(pipeline(tmp_path, retention=retention)).start()
    events = chain(t={"principal": "mallory"})
    events[1] = decision(decision_approver="carol") | {"gen_ai.input.messages": "the secret"}
    collector.send(to_spans(events))
    collector.stop()

    assert last_verdicts(tmp_path) == {"a": ("violation", "principal_mismatch", "tool")}
    stored = tmp_path / "spans.jsonl"
    assert not any(word in stored.read_text() for word in ('"ann"', "mallory", "carol", "secret"))
    assert checked(read_spans(stored), "")["a"][0] == ("pass", None, None)


def test_the_binary_refuses_what_it_cannot_honour(new_collector, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('[rules.budget]\npython = "budget.py:Budget"\n')
    refusal = new_collector(pipeline(tmp_path, policy=policy)).validate()
    assert f"{policy}: rules.budget is a Python rule" in refusal

    refusal = new_collector(pipeline(tmp_path, retention={"strip_fields": ["scopes"]})).validate()
    assert "give_up_rules: [missing_effect, target_mismatch, unverifiable_binding]" in refusal


def test_the_binary_takes_the_settings_in_the_manual(new_collector, tmp_path):
    page = (ROOT / "docs" / "collector.md").read_text()
    _, whole, retention = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", page, re.DOTALL))
    whole["extensions"]["file_storage"]["directory"] = tmp_path
    whole["processors"]["evidence"] |= retention["processors"]["evidence"]
    assert new_collector(whole).validate() is None
