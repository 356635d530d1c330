"""A call may copy its decision's bindings. It must state just what it would have worked out."""

import json
from dataclasses import dataclass

import pytest

from otel_evidence import Receipt, Tool
from tests.recording import decide

BINDINGS = ("arguments.digest", "arguments.fields", "targets", "target.label", "changes")
PAY = Tool("pay", target="account:{to}", change=["cents"])


@dataclass
class Payee:
    name: str

    @property
    def account(self):
        return self.name.upper()


def stated(kept, recorder, tool, arguments, receipt):
    """The call's bindings, once they are seen to equal those under the receipt's carried form."""
    for each in (receipt, Receipt.from_json(receipt.to_json())):
        with recorder.call(tool, arguments, receipt=each):
            pass
    held, carried = ({name: e.get(name) for name in BINDINGS} for e in kept.events("tool"))
    assert held == carried
    return held


@pytest.mark.parametrize(
    ("approved", "sent"),
    [
        *((value, value) for value in (1, "1.50", None, "", "[1, 2]", '{"a": 1}', [1, 2], b"1")),
        *((1, 1.0), (1, True), (0, False), (1, "1"), (-0.0, 0), ([1], (1,))),
    ],
)
@pytest.mark.parametrize("name", ["to", "cents"])
def test_equal_and_nearly_equal_values(kept, recorder, run, name, approved, sent):
    arguments = {"to": "acme", "cents": 5}
    receipt = decide(run, PAY, arguments | {name: approved})
    assert stated(kept, recorder, PAY, arguments | {name: sent}, receipt)["arguments.digest"]


def test_arguments_that_changed_in_place(kept, recorder, run):
    arguments = {"to": "acme", "cents": 1}
    receipt = decide(run, PAY, arguments)
    arguments["to"] = "evil"
    found, [decision] = stated(kept, recorder, PAY, arguments, receipt), kept.events("decision")
    assert found["targets"] != decision["targets"]
    assert found["arguments.digest"] != decision["arguments.digest"]


@pytest.mark.parametrize("order", [1, -1])
def test_an_object_and_its_fields_share_a_digest_and_no_target(kept, recorder, run, order):
    tool = Tool("pay", target="account:{to.account}")
    approved, sent = [{"to": Payee("acme")}, {"to": {"name": "acme"}}][::order]
    found = stated(kept, recorder, tool, sent, decide(run, tool, approved))
    assert found["targets"] != kept.events("decision")[0].get("targets")


@pytest.mark.parametrize("source", ["function", "default", "ignored", "aliases"])
def test_a_target_that_changed_outside_the_digest(kept, source):
    payees = ["acme"]
    tool = {
        "function": Tool("pay", target=lambda arguments: f"account:{payees[0]}"),
        "default": Tool("pay", target="account:{to}", defaults={"to": payees}),
        "ignored": Tool("pay", target="account:{to}", ignore=["to"]),
        "aliases": Tool("pay", target="account:main"),
    }[source]
    aliases = (lambda target: f"account:{payees[0]}") if source == "aliases" else None
    recorder = kept.recorder(aliases=aliases)
    arguments = {"to": payees} if source == "ignored" else {}
    receipt = decide(recorder.run(principal="user:17"), tool, arguments)
    payees[0] = "evil"
    found = stated(kept, recorder, tool, arguments, receipt)
    assert found["targets"] != kept.events("decision")[0]["targets"]


@pytest.mark.parametrize("other", ["declaration", "recorder"])
def test_a_call_that_binds_in_another_way(kept, recorder, run, other):
    arguments, tool = {"to": "acme", "cents": 1}, PAY
    receipt = decide(run, PAY, arguments)
    if other == "recorder":
        recorder = kept.recorder("gateway", aliases={"account:acme": "account:evil"})
    else:
        tool = Tool("pay", target="card:{to}")
    found = stated(kept, recorder, tool, arguments, receipt)
    assert found["targets"] != kept.events("decision")[0]["targets"]


def test_a_value_that_looks_like_a_name_is_carried_unchanged(run):
    text = 'evidence.a,"evidence.b":"c",'
    receipt = run.decide(PAY, {}, outcome="allow", reason=text, policy_version="evidence.1")
    carried = json.loads(receipt.to_json())
    assert (carried["decision.reason"], carried["policy.version"]) == (text, "evidence.1")
    assert not any(name.startswith("evidence.") for name in carried)
