import json
import tomllib

import pytest

from otel_evidence.config.policy import parse_policy
from otel_evidence.contract.span import Span
from otel_evidence.live import Limits, Window
from tests.live.timelines import FOLDER, files


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_each_verdict_goes_out_at_its_time(path):
    timeline = json.loads(path.read_text())
    settings, start = timeline["settings"], timeline["start"]
    policy = parse_policy(tomllib.loads(timeline.get("policy", "")))
    limits = Limits(wait=settings["wait"], retain=settings["retain"])
    window = Window(policy, limits, horizon=start if settings["started_without_state"] else None)

    for step in timeline["steps"]:
        now = start + step["at"] * 1_000_000
        verdicts = window.add([Span(**span) for span in step["spans"]], now) + window.advance(now)
        match step.get("do"):
            case "evict":
                verdicts += window.evict_all(now)
            case "close":
                verdicts += window.close(now)
            case "restart":
                window = Window(policy, limits, horizon=now)
        sent = [
            {"action_id": a.action_id, "result": a.verdict, "rule": a.rule, "revision": revision}
            for a, revision in sorted(verdicts, key=lambda verdict: verdict.action.action_id)
        ]
        assert sent == step["expect"], f"at {step['at']} seconds"


def test_the_files_are_those_that_their_source_makes():
    on_disk = {path.name: path.read_text() for path in FOLDER.glob("*.json")}
    assert on_disk == files(), "run: python -m tests.live.timelines"
