"""From a declaration, through the recorder, to the verdict on what a witness saw."""

import contextlib
from datetime import timedelta

import pytest

from otel_evidence import CallRefusedError, ConfigError, Policy, Tool
from otel_evidence.config.tools import load_tools
from otel_evidence.contract import ids
from otel_evidence.contract.tallies import Watch
from otel_evidence.record.core import core
from otel_evidence.record.defaults import read_schema
from otel_evidence.record.tools import with_schema
from tests.recording import decide

MOVE = Tool(
    "move",
    effects=[
        {"target": "account:{source}", "change": {"cents": "-cents"}},
        {"target": "account:{to}", "change": ["cents"]},
    ],
)
MOVE_BY_FUNCTION = Tool(
    "move",
    target=["account:{source}", "account:{to}"],
    change=lambda arguments: [{"cents": -100}, {"cents": 100}],
)
PAY = Tool("pay", target="account:{to}", change=["cents"])
PAY_ALL = Tool("pay_all", target="account:{payments.to}", change={"cents": "payments.cents"})


@pytest.fixture
def judge(kept, recorder, run):
    """The deciding rule of one call, in which a witness sees these accounts change by so much."""
    witness = kept.recorder("witness")

    def judge(tool, arguments, *seen, served=None, **options):
        with decide(run, tool, arguments), recorder.call(served or tool, arguments) as call:
            for target, change in seen:
                is_short = isinstance(change, int)
                target = f"account:{target}" if is_short else target
                witness.effect(
                    call.token, target, change={"cents": change} if is_short else change, **options
                )
        return kept.rules(Policy())[-1]

    return judge


@pytest.mark.parametrize("tool", [MOVE, MOVE_BY_FUNCTION])
@pytest.mark.parametrize(
    ("seen", "rule"),
    [
        ([("a", -100), ("b", 100)], None),
        ([("a", 100), ("b", -100)], "change_mismatch"),
        ([("a", 100), ("b", 100)], "change_mismatch"),
        ([("a", -100)], "missing_effect"),
        ([("a", -100), ("b", 100), ("b", 100)], "duplicate_effect"),
        ([(["account:b", "account:a"], [{"cents": 100}, {"cents": -100}])], None),
        ([(["account:a", "account:b"], [{"cents": 100}, {"cents": -100}])], "change_mismatch"),
    ],
)
def test_a_transfer_runs_one_way(judge, tool, seen, rule):
    assert judge(tool, {"source": "a", "to": "b", "cents": "100"}, *seen) == rule


@pytest.mark.parametrize(
    ("seen", "rule"),
    [
        ([("a", 1), ("a", 1), ("a", 2), ("b", 3)], None),
        ([("a", 1), ("a", 2), ("b", 3)], "missing_effect"),
        ([("a", 1), ("a", 2), ("a", 2), ("b", 3)], "duplicate_effect"),
        ([("a", 1), ("a", 1), ("a", 3), ("b", 2)], "change_mismatch"),
    ],
)
def test_each_write_of_a_batch_counts(judge, seen, rule):
    payments = [{"to": to, "cents": cents} for to, cents in zip("aaab", (1, 1, 2, 3), strict=True)]
    assert judge(PAY_ALL, {"payments": payments}, *seen) == rule


def test_a_target_that_one_report_names_twice_was_written_twice(judge):
    twice = ["account:a", "account:a"], {"cents": 1}
    assert judge(PAY, {"to": "a", "cents": 1}, twice) == "duplicate_effect"
    assert judge(PAY, {"to": ["a", "a"], "cents": 1}, twice) is None


def test_each_target_is_asked_for_although_the_hop_has_no_declaration(judge):
    arguments, undeclared = {"to": ["a", "b"], "cents": 1}, Tool("pay")
    assert judge(PAY, arguments, ("a", 1), ("b", 1), served=undeclared) is None
    assert judge(PAY, arguments, ("a", 1), served=undeclared) == "missing_effect"


def test_a_batch_may_be_bound_whole_on_either_side(judge):
    arguments = {"payments": [{"to": "a", "cents": 1}, {"to": "b", "cents": 2}]}
    whole = {"cents": [1, 2]}
    assert judge(PAY_ALL, arguments, ("account:a", whole), ("account:b", whole)) is None
    as_a_whole = Tool("pay_all", target="account:{payments.to}", change=lambda _: whole)
    assert judge(as_a_whole, arguments, ("a", 1), ("b", 2), batch=whole) is None
    assert judge(PAY_ALL, arguments, ("b", 1), ("a", 2), batch=whole) == "change_mismatch"


def test_changes_that_cannot_be_paired_do_not_pass(judge, caplog):
    tool = Tool("pay", target="account:{to}", change=lambda _: [{"cents": 1}, {"cents": 2}])
    seen = [("a", 1), ("b", 2), ("c", 2)]
    assert judge(tool, {"to": ["a", "b", "c"]}, *seen) == "unverifiable_binding"
    assert "declare `effects`" in caplog.text


def test_a_refund_is_declared_in_toml(judge, tmp_path):
    (tmp_path / "tools.toml").write_text("""
        [tools.refund]
        effects = [
          { target = "refund:{order}", change = ["cents"] },
          { target = "order:{order}", change = { status = { value = "refunded" } } },
          { target = "log:{order}", writes = 2 },
        ]""")
    (refund,) = load_tools(tmp_path / "tools.toml")
    others = ("refund:7", {"cents": 5}), ("log:7", {"line": "x"}), ("log:7", ())
    arguments = {"order": 7, "cents": 5}
    assert judge(refund, arguments, *others, ("order:7", {"status": "refunded"})) is None
    assert judge(refund, arguments, *others, ("order:7", {"status": "void"})) == "change_mismatch"
    assert judge(refund, arguments, *others) == "missing_effect"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"effects": [{"target": "a:{b}"}], "target": "a:{b}"}, "goes with no"),
        ({"effects": [{"change": ["cents"]}]}, "effect 1 needs a `target`"),
        ({"effects": [{"target": "a:{b}", "chnage": []}]}, "not 'chnage'"),
        ({"effects": [{"target": "a:{b}", "writes": 0}]}, "1 or more"),
        ({"effects": "a:{b}"}, "a list of tables"),
        ({"change": {"cents": 5}}, "the term 'cents'"),
    ],
)
def test_a_wrong_declaration_is_refused(options, cause):
    with pytest.raises(ConfigError, match=cause):
        Tool("pay", **options)


@pytest.mark.parametrize(
    ("given", "stored", "rule"),
    [
        ({"a": 1}, '{"a":1}', None),
        ('{"a": 1}', {"a": 1}, None),
        ('{"a": 1}', '{"a": 1}', None),
        (b"ab", "6162", None),
        ({"a": 1}, '{"a": 2, "a": 1}', "change_mismatch"),
        (b"ab", "6163", "change_mismatch"),
    ],
)
def test_a_value_is_spelled_alike_on_both_sides(judge, given, stored, rule):
    assert judge(PAY, {"to": "a", "cents": given}, ("account:a", {"cents": stored})) == rule


def test_text_is_a_list_only_where_the_schema_says_so(judge):
    arguments = {"to": '["a", "b"]', "cents": 1}
    assert judge(PAY, arguments, ('["a", "b"]', 1)) is None
    assert judge(PAY, arguments, ("a", 1), ("b", 1)) == "target_mismatch"
    listing = with_schema(PAY, read_schema({"properties": {"to": {"type": "array"}, "cents": {}}}))
    assert judge(listing, arguments, ("a", 1), ("b", 1), served=PAY) is None
    assert judge(listing, arguments, ("a", 1), served=PAY) == "missing_effect"


def test_a_schemas_default_is_approved_only_if_the_schema_is_trusted(judge):
    schema = {"properties": {"to": {}, "cents": {"default": 5}}}
    trusted, foreign = (with_schema(PAY, read_schema(schema, trust)) for trust in (True, False))
    assert judge(trusted, {"to": "a"}, ("a", 5), served=PAY) is None
    assert judge(trusted, {"to": "a"}, ("a", 6)) == "change_mismatch"
    assert judge(trusted, {"to": "a"}, ("account:a", {"cents": None})) == "missing_effect"
    assert judge(foreign, {"to": "a"}, ("a", 5)) == "change_mismatch"


@pytest.mark.parametrize(
    ("known", "real", "sent", "rule"),
    [
        ({"masked": True}, False, {}, "arguments_mismatch"),
        ({"masked": True}, True, {}, None),
        ({"masked": True}, False, {"masked": True}, None),
        ({"masked": True}, True, {"masked": False}, "arguments_mismatch"),
        ({}, False, {}, None),
        ({"masked": "PT1H"}, timedelta(hours=1), {}, None),
        ({"masked": timedelta(hours=2)}, timedelta(hours=1), {}, "arguments_mismatch"),
        ({"masked": True}, object(), {}, None),
    ],
)
@pytest.mark.parametrize("enforce", [False, True])
def test_the_defaults_that_run_are_the_approved_ones(kept, enforce, known, real, sent, rule):
    recorder = kept.recorder(enforce=enforce)

    @recorder.tool(writes=0)
    def export(number, masked=real): ...

    refusal = enforce and rule
    with recorder.run(principal="user:17") as run:
        run.prompt("Export 7", origin="user_input")
        with (
            decide(run, Tool("export", writes=0, defaults=known), {"number": 7}),
            pytest.raises(CallRefusedError, match=rule) if refusal else contextlib.nullcontext(),
        ):
            export(7, **sent)
    assert kept.rules() == [None if refusal else rule]


def test_a_default_that_the_tool_fills_is_still_the_same(kept, recorder, run):
    @recorder.tool(writes=0)
    def look_up(name, seen=[]):  # noqa: B006
        seen.append(name)

    for receipt in [decide(run, look_up, {"name": "a"}) for _ in range(2)]:
        with receipt:
            look_up("a")
    assert kept.rules() == [None, None]


@pytest.mark.parametrize(
    ("watched", "rule"),
    [(["account", "table"], None), (["account"], "outcome_unknown"), (None, "outcome_unknown")],
)
def test_a_failure_passes_only_where_a_witness_watched(kept, recorder, run, watched, rule):
    tool, since = Tool("pay", target="account:{to}", scope="table:fees"), ids.now()
    with (
        pytest.raises(TimeoutError),
        decide(run, tool, {"to": "a"}),
        recorder.call(tool, {"to": "a"}),
    ):
        raise TimeoutError
    if watched:
        core(kept.recorder("witness")).producer.send_tally(Watch(watched, since, ids.now()))
    assert kept.rules(Policy()) == [rule]


def test_a_kind_that_an_argument_supplies_stays_off_the_span(kept, recorder, run):
    with pytest.raises(TimeoutError), recorder.call(Tool("pay", target="{to}"), {"to": "ann:1"}):
        raise TimeoutError
    assert "ann" not in str(kept.events("tool"))


SWITCH = Tool("switch", target="account:{to}", change=["active", "seats"])


@pytest.mark.parametrize(
    ("approved", "stored", "rule"),
    [
        (True, [True], None),
        (True, [1], None),
        (False, [0], None),
        (True, [0], "change_mismatch"),
        (True, [2], "change_mismatch"),
        (1, [True], "change_mismatch"),
        (True, [1, 1], "duplicate_effect"),
        (True, [True, 1], "duplicate_effect"),
        (True, [], "missing_effect"),
    ],
)
def test_a_boolean_may_be_stored_as_a_number(judge, approved, stored, rule):
    seen = [("account:a", {"active": each, "seats": 1}) for each in stored]
    assert judge(SWITCH, {"to": "a", "active": approved, "seats": 1}, *seen) == rule


def test_a_boolean_as_a_number_does_not_go_to_another_target(judge):
    tool = Tool("switch_all", target="account:{rows.to}", change={"active": "rows.active"})
    rows = [{"to": "a", "active": True}, {"to": "b", "active": False}]
    swapped = ("account:a", {"active": 0}), ("account:b", {"active": 1})
    assert judge(tool, {"rows": rows}, *swapped) == "change_mismatch"


@pytest.mark.parametrize(("stored", "rule"), [(1, None), (0, "change_mismatch")])
def test_a_boolean_may_be_a_number_throughout_a_scope(judge, stored, rule):
    tool = Tool("switch_table", scope="table:accounts", change=["active"])
    seen = [(f"account:{name}", {"active": stored}) for name in "ab"]
    assert judge(tool, {"active": True}, *seen, scope="table:accounts") == rule
