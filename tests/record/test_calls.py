import asyncio
import contextvars
import inspect
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from otel_evidence import ConfigError, Policy, Receipt, Tool, check, current_token
from tests.recording import KEY, OTHER_KEY, UNWITNESSED, decide

PAY = {"to": "acme", "cents": 1200}


def test_an_approved_and_witnessed_call_passes(kept, recorder, run):
    bank = kept.recorder("bank")

    @recorder.tool(target="account:{to}", change=["cents"])
    def transfer(to, cents):
        bank.effect(current_token(), f"account:{to}", change={"cents": str(cents)})

    with decide(run, transfer, PAY):
        transfer(**PAY)
    [action] = check(kept.spans()).actions
    assert action.verdict == "pass"
    assert {"arguments.digest", "changes", "principal", "targets"} <= set(action.compared)


def test_positional_arguments_and_defaults_change_nothing(kept, run, transfer):
    with decide(run, transfer, PAY):
        assert transfer("acme", 1200) == "paid 1200"
    assert kept.rules() == [None]


def test_a_changed_argument_is_named(kept, run, transfer):
    with decide(run, transfer, PAY | {"memo": "rent"}):
        transfer(**PAY, memo="gift")
    [action] = check(kept.spans(), UNWITNESSED).actions
    assert (action.rule, action.stage) == ("arguments_mismatch", "tool")
    assert list(action.findings[0].changed_arguments) == ["memo"]


def test_arguments_are_bound_before_the_tool_edits_them(kept, recorder, run):
    @recorder.tool(writes=0)
    def drain(items):
        items.clear()

    with decide(run, drain, {"items": [1, 2]}):
        drain([1, 2])
    assert kept.rules() == [None]


@pytest.mark.parametrize("link", ["follows", "call_id"])
@pytest.mark.parametrize(("answer", "rule"), [("allow", None), ("deny", "denied_action")])
def test_an_answer_joins_the_action_that_asked(kept, run, transfer, link, answer, rule):
    asked = decide(run, transfer, PAY, "ask", call_id="c1")
    option = {"follows": asked} if link == "follows" else {"call_id": "c1"}
    with decide(run, transfer, PAY, answer, approver="user:17", **option):
        transfer(**PAY)
    assert kept.rules() == [rule]


def test_a_call_id_that_comes_again_is_a_new_action(kept, recorder, run, transfer):
    for _ in range(2):
        decide(run, transfer, PAY, call_id="call_0")
        with recorder.call(transfer, PAY, call_id="call_0"):
            transfer(**PAY)
    assert kept.rules() == [None, None]


@pytest.mark.parametrize(("cents", "rule"), [(500, None), (1200, "arguments_mismatch")])
def test_modify_binds_the_modified_values(kept, run, transfer, cents, rule):
    with decide(run, transfer, PAY | {"cents": 500}, "modify"):
        transfer("acme", cents)
    assert kept.rules() == [rule]


def test_a_receipt_serves_once_but_a_failure_may_be_retried(kept, recorder, run):
    failures = [ConnectionError("down")]

    @recorder.tool(target="account:{to}")
    def flaky(to):
        if failures:
            raise failures.pop()

    with decide(run, flaky, {"to": "acme"}):
        with pytest.raises(ConnectionError):
            flaky("acme")
        flaky("acme")
        assert kept.rules() == [None]
        flaky("acme")
    assert kept.rules() == ["receipt_reused"]


def test_a_tool_inside_an_approved_one_does_not_inherit_its_receipt(kept, recorder, run, transfer):
    @recorder.tool(writes=0)
    def lookup():
        transfer(**PAY)

    with decide(run, lookup, {}):
        lookup()
    assert kept.rules() == [None, "missing_decision"]


def test_under_a_hook_the_decorator_only_declares(kept, recorder, run):
    @recorder.tool(target="account:{to}")
    def transfer(to, cents, again=False):
        if again:
            transfer(to, cents)

    for sent, again in [
        ({"to": "acme", "cents": "5"}, False),
        ({"to": "acme", "cents": "6"}, True),
    ]:
        with decide(run, "transfer", sent), recorder.call("transfer", sent):
            transfer(to="acme", cents=int(sent["cents"]), again=again)
    assert kept.rules() == [None, None, "missing_decision"]
    assert len(kept.events("tool")) == 3


@pytest.mark.parametrize(("received", "rule"), [("acme", None), ("evil", "target_mismatch")])
def test_a_server_binds_what_it_received(kept, recorder, run, received, rule):
    tool = Tool("transfer", target="account:{to}")
    server = kept.recorder("server", tools=[tool])
    with decide(run, tool, PAY), recorder.call(tool, PAY) as call:
        sent = {"token": call.token, "receipt": call.receipt.to_json()}
        with server.receive("transfer", PAY | {"to": received}, **sent):
            pass
    assert kept.rules() == [rule]
    [hop] = [event for event in kept.events("tool") if event["component"] == "server"]
    assert "principal" not in hop
    assert "delegation.depth" not in hop


@pytest.mark.parametrize("token", [None, "", "v1~a~b", "v2~a~b~c~d", "v1~a~b~c~d'; --", 7])
def test_a_call_with_no_usable_token_has_no_decision(kept, recorder, token):
    with recorder.receive("transfer", PAY, token=token, receipt="{"):
        pass
    assert kept.rules() == ["missing_decision"]


def test_threads_and_tasks_keep_their_own_receipts(kept, recorder, transfer):
    @recorder.tool(target="account:{to}")
    async def pay_later(to):
        await asyncio.sleep(0)

    def in_thread(n):
        with recorder.run(principal=f"user:{n}") as run:
            run.prompt("Pay", origin="user_input")
            with decide(run, transfer, {"to": f"a{n}", "cents": n}):
                time.sleep(0.001)
                transfer(f"a{n}", n)

    async def in_task(run, n):
        with run, decide(run, pay_later, {"to": f"a{n}"}):
            await asyncio.sleep(0)
            await pay_later(f"a{n}")

    async def in_tasks():
        run = recorder.run(principal="user:0")
        run.prompt("Pay all", origin="user_input")
        await asyncio.gather(*(in_task(run, n) for n in range(20)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(in_thread, range(20)))
    asyncio.run(in_tasks())
    assert kept.rules() == [None] * 40


def test_a_generator_is_one_call_and_its_consumer_is_outside_it(kept, recorder, run):
    @recorder.tool(writes=0)
    def rows(n):
        for _ in range(n):
            yield current_token()
        return "done"

    @recorder.tool(writes=0)
    async def async_rows(n):
        for _ in range(n):
            yield current_token()

    async def consume():
        return [(inside, current_token()) async for inside in async_rows(2)]

    assert inspect.isgeneratorfunction(rows)
    with decide(run, rows, {"n": 2}):
        seen = [(inside, current_token()) for inside in rows(2)]
    with decide(run, async_rows, {"n": 2}):
        seen += asyncio.run(consume())
    with decide(run, rows, {"n": 5}):
        abandoned = rows(5)
        next(abandoned)
    abandoned.close()
    assert [(bool(inside), outside) for inside, outside in seen] == [(True, None)] * 4
    assert kept.rules() == [None] * 3


def test_a_method_does_not_bind_its_object(kept, recorder, run):
    class Bank:
        @recorder.tool(target="account:{to}", ignore=["connection"])
        def transfer(self, to, connection):
            return self

    bank = Bank()
    with decide(run, bank.transfer, {"to": "acme"}):
        assert bank.transfer("acme", object()) is bank
    assert kept.rules() == [None]


@pytest.mark.parametrize(("max_depth", "rule"), [(2, None), (1, "delegation_exceeded")])
def test_a_sub_agent_is_held_to_its_depth(kept, recorder, transfer, max_depth, rule):
    with recorder.run(principal="user:17", max_depth=max_depth) as run:
        run.prompt("Pay acme", origin="user_input")
        with run.delegate() as helper, helper.delegate() as deeper, decide(deeper, transfer, PAY):
            transfer(**PAY)
    assert kept.rules() == [rule]


def test_a_receipt_is_no_good_to_a_sub_agent_or_another_principal(kept, recorder, run, transfer):
    with decide(run, transfer, PAY), run.delegate():
        transfer(**PAY)
    saved = decide(run, transfer, PAY).to_json()
    with recorder.run(principal="user:18"), Receipt.from_json(saved):
        transfer(**PAY)
    assert kept.rules() == ["delegation_exceeded", "principal_mismatch"]


def test_an_alias_is_the_target_that_it_stands_for(kept):
    agent = kept.recorder(aliases={"email:Sales@Acme.example": "email:ann@acme.example"})
    with agent.run(principal="user:17") as run:
        run.prompt("Write to sales", origin="user_input")
        tool, arguments = Tool("send", target="email:{to}"), {"to": ["sales@acme.example"]}
        with decide(run, tool, arguments), agent.call(tool, arguments) as call:
            kept.recorder("mail").effect(call.token, "email:Ann <ANN@acme.example>")
    assert kept.rules(Policy()) == [None]


@pytest.mark.parametrize(
    ("ring", "rule"), [([OTHER_KEY, KEY], None), (OTHER_KEY, "unverifiable_binding")]
)
def test_a_rotation_breaks_no_action_under_way(kept, recorder, run, transfer, ring, rule):
    with decide(run, transfer, PAY), recorder.call(transfer, PAY) as call:
        kept.recorder("bank", key=ring).effect(call.token, "account:acme", change={"cents": 1200})
    assert kept.rules(Policy()) == [rule]


def test_seeding_the_random_module_repeats_no_id(kept, run, transfer):
    for _ in range(2):
        random.seed(10)
        with decide(run, transfer, PAY):
            transfer(**PAY)
    assert kept.rules() == [None, None]
    assert len({span.context.span_id for span in kept.spans()}) == len(kept.spans()) > 5


def test_long_values_that_differ_at_the_end_still_differ(kept, recorder):
    long = "x" * 2999
    tool = Tool("read", target="path:/{name}", writes=0)
    with recorder.run(principal=long + "a") as run:
        run.prompt("Read", origin="user_input")
        with decide(run, tool, {"name": long + "a"}), recorder.call(tool, {"name": long + "b"}):
            pass
        receipt = decide(run, tool, {"name": "n"})
    with recorder.run(principal=long + "b"), receipt, recorder.call(tool, {"name": "n"}):
        pass
    assert kept.rules() == ["target_mismatch", "principal_mismatch"]
    assert max(len(str(v)) for span in kept.spans() for v in span.attributes.values()) <= 2048


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"target": "account:{too}"}, "has no parameter 'too'"),
        ({"change": ["amount"]}, "has no parameter 'amount'"),
        ({"target": "account:{to"}, "is broken"),
        ({"target": "account:{to!r}"}, "only names in braces"),
        ({"writes": -1}, "whole number"),
        ({"capabilities": ["a,b"]}, "comma"),
    ],
)
def test_a_bad_declaration_is_refused_at_once(recorder, options, complaint):
    with pytest.raises(ConfigError, match=complaint):
        recorder.tool(**options)(lambda to: None)


def test_a_hook_stands_for_one_execution(kept, recorder, run, transfer):
    with decide(run, transfer, PAY), recorder.call(transfer, PAY):
        transfer(**PAY)
        transfer("evil", 1)
    with decide(run, transfer, PAY), recorder.call(transfer, PAY):
        later = contextvars.copy_context()
    later.run(transfer, "late", 1)
    assert kept.rules() == [None, "missing_decision", None, "missing_decision"]


def test_a_function_that_returns_a_coroutine_is_recorded_as_it_runs(kept, recorder, run):
    async def work():
        raise LookupError(current_token())

    tool = recorder.tool(name="read", writes=0)(lambda: work())
    with decide(run, tool, {}):
        awaitable = tool()
    with pytest.raises(LookupError, match="v1~"):
        asyncio.run(awaitable)
    assert [event["tool.status"] for event in kept.events("tool")] == ["error"]
    assert kept.rules() == [None]


def test_a_receipt_keeps_its_run_and_its_depth(kept, recorder, run, transfer):
    with decide(run, transfer, PAY), recorder.run(principal=run.principal):
        transfer(**PAY)
    shallow = recorder.run(principal="user:17", max_depth=0)
    shallow.prompt("Pay", origin="user_input")
    with ThreadPoolExecutor(1) as thread:
        thread.submit(decide(shallow.delegate(), transfer, PAY).__enter__).result()
        thread.submit(transfer, **PAY).result()
    assert kept.rules() == ["missing_parent", "delegation_exceeded"]


def test_a_bare_decorator_takes_the_declaration_that_is_there(kept):
    recorder = kept.recorder(tools=[Tool("pay", target="account:{to}")])
    recorder.tool(name="pay")(lambda to="acme": None)(to="acme")
    recorder.call("pay", {}).__enter__().__exit__(None)
    assert len({event["targets"] for event in kept.events("tool")}) == 1


def test_two_calls_that_share_an_id_stay_apart(kept, run, transfer):
    calls = [PAY, PAY | {"cents": 5}]
    for receipt, sent in [(decide(run, transfer, c, call_id="call_0"), c) for c in calls]:
        with receipt:
            transfer(**sent)
    assert kept.rules() == [None, None]


def test_a_kind_that_an_argument_supplies_is_no_label(kept, run):
    decide(run, Tool("read", target="{name}"), {"name": "jane:2026"})
    assert "target.label" not in kept.events("decision")[0]
