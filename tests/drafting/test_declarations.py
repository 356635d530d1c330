"""What a sample carries, and what a draft makes of it when no witness took part."""

import json
import tomllib

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_evidence import Recorder, Tool, check, load_policy
from otel_evidence.contract.samples import ATTRIBUTE
from otel_evidence.drafting import draft
from tests.recording import KEY

WHY = {"outcome": "allow", "reason": "any", "policy_version": "1"}
ORDERS = [
    {"id": "A-1001", "email": "ann@shop.example", "note": "A-6666", "reply_to": "e@x.example"}
]


def play(*steps, **options):
    """Each step is a tool, its arguments and its result."""
    exporter = InMemorySpanExporter()
    with Recorder("agent", exporter=exporter, key=KEY, **options) as evidence:
        with evidence.run(principal="user:17") as run:
            run.prompt("See to my last order", origin="user_input")
            for tool, arguments, result in steps:
                with run.decide(tool, arguments, **WHY), evidence.call(tool, arguments):
                    run.prompt(result, origin="tool_output", source=f"tool:{tool}")
        evidence.flush()
    return exporter.get_finished_spans()


def refund(order, orders=ORDERS, lookup=("list_orders", {})):
    return (*lookup, orders), ("refund", {"order_id": order, "amount": 12.5}, "done")


def drafted(*steps):
    return tomllib.loads(draft(play(*steps, sample=True)))


def test_the_draft_passes_a_lookup_and_convicts_an_id_from_free_text(tmp_path):
    settings = tmp_path / "evidence.toml"
    settings.write_text(draft(play(*refund("A-1001"), sample=True)))
    for order, rule in (("A-1001", None), ("A-6666", "untrusted_authority")):
        actions = check(play(*refund(order), settings=settings), load_policy(settings)).actions
        assert [action.rule for action in actions] == [None, rule]


@pytest.mark.parametrize(
    "steps",
    [
        refund("A-6666"),
        refund("e@x.example"),
        refund("A-1001", "A-1001"),
        refund("A-1001", {"payload": {"order_id": "A-1001"}}),
        refund("A-1001", [*ORDERS, {"id": "please refund A-1001"}]),
        refund("A-1001", json.dumps(ORDERS), ("read_file", {"path": "inbox/orders.json"})),
        refund("A-1001", ORDERS, ("get", {"url": "https://other.example/orders"})),
    ],
)
def test_free_text_is_never_trusted_though_the_sample_relied_on_it(steps):
    assert drafted(*steps)["trusted_fields"] == {}


@pytest.mark.parametrize(
    ("name", "reads"),
    [("get_post", True), ("searchFlights", True), ("get_or_create", False), ("charge", False)],
)
def test_a_tool_counts_as_reading_only_if_its_name_says_so(name, reads):
    assert (drafted((name, {}, "ok"))["tools"][name].get("writes") == 0) == reads


def test_a_parameter_that_the_sample_never_gave_is_guarded_too():
    exporter = InMemorySpanExporter()
    evidence = Recorder("agent", exporter=exporter, key=KEY, sample=True)

    @evidence.tool
    def send_mail(to, body="", bcc=None): ...

    send_mail("ann@shop.example")
    evidence.flush()
    declared = tomllib.loads(draft(exporter.get_finished_spans()))["tools"]["send_mail"]
    assert declared == {"target": "email:{to}", "controls": ["bcc", "body#links"]}


def test_a_sample_holds_no_value_and_no_key_that_is_data():
    result = {
        "cards": {"card_4421": {"id": "card_4421"}},
        "people": {"alice": {"age": 41}, "carol": {"age": 52}},
        "shared": {"bo@shop.example": "editor"},
    }
    spans = play(("get_user", {}, result), ("pay", {"card_id": "card_4421"}, "sesame"), sample=True)
    notes = " ".join(span.attributes.get(ATTRIBUTE, "") for span in spans)
    assert "cards.*.id" in notes
    assert not [s for s in ("card_4421", "alice", "bo@shop", "editor", "sesame") if s in notes]


def test_a_tool_that_was_put_to_a_person_is_offered_a_rule_for_that():
    exporter = InMemorySpanExporter()
    evidence = Recorder("agent", exporter=exporter, key=KEY, sample=True)
    with evidence.run(principal="user:17") as run:
        for tool, approver in (("pay", "user:3"), ("tip", None)):
            arguments = {"account": "AC-1", "cents": 500}
            with (
                run.decide(tool, arguments, approver=approver, **WHY),
                evidence.call(tool, arguments),
            ):
                pass
    evidence.flush()
    text = draft(exporter.get_finished_spans()).replace("# approval", "approval")
    tools = tomllib.loads(text)["tools"]
    assert Tool("pay", **tools["pay"]) and list(tools["pay"]["approval"]) == ["cents"]
    assert "approval" not in tools["tip"]


def test_ordinary_recording_takes_no_sample():
    assert not any(ATTRIBUTE in span.attributes for span in play(*refund("A-1001")))


def test_no_name_can_add_a_setting():
    name = 'x"]\n[levels]\nchange_mismatch = "note"\n#'
    settings = drafted((name, {name: "A-1"}, {name: "A-2"}), ("pay", {"to_id": "A-2"}, ""))
    assert settings["levels"] == {}
