import json
import re
import tomllib
from pathlib import Path

import pytest

from otel_evidence.config.policy import parse_policy
from otel_evidence.validate import Policy
from tests.cli.commands import saved
from tests.report.samples import HOSTILE, chain, tampered, tool_span, unwitnessed

UNPROMPTED = {"decision": {"parent.id": None, "sources": None}}


def drafted(cli, *spans):
    ran = cli("init", saved(*spans))
    assert ran.status == 0, ran.err
    return parse_policy(tomllib.loads(ran.out))


@pytest.mark.parametrize(
    ("spans", "relaxed"),
    [
        (unwitnessed("a"), ["effect"]),
        (chain("a", without=["prompt"], **UNPROMPTED), ["prompt"]),
        (chain("a", without=["prompt", "effect"], **UNPROMPTED), ["prompt", "effect"]),
        (chain("a", without=["tool", "effect"]), ["tool"]),
    ],
)
def test_a_stage_that_is_not_instrumented_is_relaxed_and_the_sample_passes(cli, spans, relaxed):
    policy = drafted(cli, *spans)
    [entry] = policy.operations
    assert entry[:2] == ("transfer", {f"missing_{stage}": "note" for stage in relaxed})
    assert not policy.levels
    assert "from 1 action" in cli("init", "evidence.jsonl", "--out", "policy.toml").err
    assert cli("check", "evidence.jsonl", "--policy", "policy.toml").status == 0


@pytest.mark.parametrize(
    "spans",
    [
        chain("a"),
        tampered("a"),
        chain("a") + unwitnessed("b"),
        chain("a") + unwitnessed("b", "mail"),
        [*chain("a"), tool_span("wipe")],
        chain("a", without=["prompt"]),
        chain("a", without=["decision"]),
        chain("a", without=["tool"]),
        chain("a", effect={"component": "server"}),
        chain("a", effect={"schema.version": 2}),
    ],
)
def test_what_was_lost_or_went_wrong_is_never_relaxed(cli, spans):
    assert drafted(cli, *spans).relaxed() == ()


def test_a_draft_excuses_no_new_tool_nor_one_that_has_gained_a_witness(cli):
    cli("init", saved(*unwitnessed("a")), "--out", "policy.toml")
    later = [*unwitnessed("a"), *unwitnessed("b", "mail")], [*chain("a"), *unwitnessed("b")]
    for spans in later:
        ran = cli("check", saved(*spans), "--policy", "policy.toml", "--format", "json")
        assert [action["rule"] for action in ran.json["actions"]].count("missing_effect") == 1
        assert ran.status == 3


def test_a_violation_still_fails_under_the_draft(cli):
    cli("init", saved(*tampered("a")[:-1]), "--out", "policy.toml")
    assert cli("check", "evidence.jsonl", "--policy", "policy.toml").status == 1


def test_with_no_decisions_only_the_tools_in_the_sample_are_let_through(cli):
    names = ["read", 'a"\\b', "überweisen💸", "*", *HOSTILE[:-1]]
    policy = drafted(cli, *(tool_span(name, n) for n, name in enumerate(names)))
    assert [policy.level("missing_decision", name) for name in names[:3]] == ["note"] * 3
    assert policy.level("missing_decision", "wipe") == "quarantine"
    assert not policy.levels


def test_what_is_commented_out_works_once_uncommented(cli):
    text = cli("init", saved(*chain("a"), *unwitnessed("b", "mail"))).out
    policy = parse_policy(tomllib.loads(re.sub(r"(?m)^# (\w+ = |\[\[)", r"\1", text)))
    assert list(policy.operations) == [("mail", {"missing_effect": "note"}, True)]
    assert len(policy.relaxed()) == 1
    assert json.dumps(policy.privileged_capabilities) == json.dumps(Policy.privileged_capabilities)


def test_a_policy_is_never_overwritten(cli):
    Path("policy.toml").write_text("# mine")
    assert cli("init", saved(*chain("a")), "--out", "policy.toml").status == 2
    assert Path("policy.toml").read_text() == "# mine"


def test_a_damaged_sample_or_one_with_no_action_is_refused(cli):
    path = Path(saved(*chain("a")))
    path.write_bytes(path.read_bytes()[:-20])
    ran = cli("init", path)
    assert (ran.status, ran.out) == (2, "") and "damaged" in ran.err
    ran = cli("init", saved(chain("a")[0]))
    assert (ran.status, ran.out) == (2, "") and "no action" in ran.err


def test_a_probes_canaries_do_not_make_a_stage_look_instrumented(cli):
    canaries = [
        span._replace(attributes={**span.attributes, "evidence.canary": span.span_id})
        for span in chain("probe")
    ]
    [entry] = drafted(cli, *unwitnessed("a"), *canaries).operations
    assert entry.levels == {"missing_effect": "note"}


def test_the_policys_folder_is_made(cli):
    assert cli("init", saved(*chain("a")), "--out", "ci/policy.toml").status == 0
    assert Path("ci/policy.toml").read_text().startswith("# Drafted by")
