"""An excuse that needs the whole input never lets a live validator pass what `check` does not."""

import pytest

from otel_evidence.config.policy import parse_policy
from otel_evidence.live import Window
from otel_evidence.validate import validate
from tests.report.samples import chain, unwitnessed
from tests.validate.evidence import at


@pytest.mark.parametrize(
    ("until_witnessed", "other_run", "checked", "live"),
    [
        (True, chain, "quarantine", "quarantine"),
        (True, unwitnessed, "pass", "quarantine"),
        (False, chain, "pass", "pass"),
    ],
)
def test_only_a_lasting_excuse_holds_live(until_witnessed, other_run, checked, live):
    entry = {"match": "transfer", "levels": {"missing_effect": "note"}}
    policy = parse_policy({"operations": [entry | {"until_witnessed": until_witnessed}]})
    spans, window = [*unwitnessed("a"), *other_run("b")], Window(policy)
    [action] = validate(unwitnessed("a")).actions
    verdicts = [*window.add(spans, at(0)), *window.close(at(1000))]
    for actions, expected in (
        (validate(spans, policy).actions, checked),
        ([verdict.action for verdict in verdicts], live),
    ):
        assert {a.action_id: a.verdict for a in actions}[action.action_id] == expected
