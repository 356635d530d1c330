"""Approvals that each framework's own mechanism gives."""

import pytest

from otel_evidence import CallRefusedError, Policy, check
from otel_evidence.contract.signatures import SigningKey
from otel_evidence.integrations import answered_by
from otel_evidence.validate.policy import Producer
from tests.integrations.frameworks.bank import pay
from tests.integrations.frameworks.drivers import EVERY_WAY
from tests.integrations.frameworks.with_langgraph import InterruptInTool
from tests.integrations.frameworks.with_openai_agents import OpenAiAgents
from tests.recording import KEY, decide

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("framework", EVERY_WAY)]


async def pause(bank, agent):
    with bank.evidence.run(principal="user:17") as run:
        paused = await agent.start("Pay the invoice.")
    return paused, run.to_json()


async def answer(bank, agent, state, saved, **answers):
    with bank.evidence.resume(saved), answered_by("user:9"):
        return await agent.resume(state, answers)


async def test_a_call_that_waits_passes_and_is_not_allowed(bank, framework):
    paused, _ = await pause(bank, framework(bank, [[pay()]], approve=["transfer"]))
    assert (paused.waiting, bank.payments(), bank.faults()) == (["c1"], [], [])
    assert bank.decisions()[-1] == ("ask", "approval_required", None)


async def test_an_approval_is_the_receipt(bank, framework):
    agent = framework(bank, [[pay(cents="1200")]], approve=["transfer"])
    paused, saved = await pause(bank, agent)
    await answer(bank, agent, paused.state, saved, c1=True)
    assert (bank.payments(), bank.faults()) == ([("acme", 1200)], [])
    assert bank.decisions()[-1] == ("allow", "approved", "user:9")
    [action] = bank.actions()
    assert {"arguments.digest", "targets", "changes", "principal"} <= set(action.compared)


async def test_an_approval_names_nobody_unless_the_application_does(bank, framework):
    agent = framework(bank, [[pay()]], approve=["transfer"])
    with bank.evidence.run(principal="user:17"):
        await agent.resume((await agent.start("Pay.")).state, {"c1": True})
    assert (bank.decisions()[-1], bank.faults()) == (("allow", "approved", None), [])


async def test_parallel_calls_each_get_their_own_answer(bank, framework):
    calls = [pay("acme", 1, "c1"), pay("globex", 2, "c2"), pay("initech", 3, "c3")]
    agent = framework(bank, [calls], approve=["transfer"])
    paused, saved = await pause(bank, agent)
    assert paused.waiting == ["c1", "c2", "c3"]
    with bank.evidence.resume(saved), answered_by({"c1": "ann", "c2": "bo", "c3": "cy"}):
        await agent.resume(paused.state, {"c1": True, "c2": False, "c3": True})
    assert (bank.payments(), bank.faults()) == ([("acme", 1), ("initech", 3)], [])
    assert {decision for decision in bank.decisions() if decision[2]} == {
        ("allow", "approved", "ann"),
        ("deny", "rejected", "bo"),
        ("allow", "approved", "cy"),
    }


async def test_an_edit_is_what_is_approved(bank, framework):
    if not framework.can_edit:
        pytest.skip("its approvers cannot edit a call")
    agent = framework(bank, [[pay()]], approve=["transfer"])
    paused, saved = await pause(bank, agent)
    await answer(bank, agent, paused.state, saved, c1={"to": "acme", "cents": 5})
    assert (bank.payments(), bank.faults()) == ([("acme", 5)], [])
    assert bank.decisions()[-1] == ("modify", "edited", "user:9")


async def test_a_change_to_the_stored_call_is_a_mismatch(bank, framework):
    agent = framework(bank, [[pay(memo="tulips")]], approve=["transfer"])
    paused, saved = await pause(bank, agent)
    await answer(bank, agent, agent.tamper(paused.state, "tulips", "orchid"), saved, c1=True)
    assert (bank.payments(), bank.faults()) == ([("acme", 1200)], [("arguments_mismatch", "tool")])


async def test_a_change_by_another_hook_is_a_mismatch(bank, framework):
    if issubclass(framework, OpenAiAgents):
        pytest.skip("it has no hook that changes a call")
    # A tool that asks for itself is shown the call only after the hook has first run.
    changes = iter([{}] if framework is InterruptInTool else [])
    agent = framework(
        bank,
        [[pay()]],
        approve=["transfer"],
        meddle=lambda arguments: arguments | next(changes, {"to": "mallory"}),
    )
    paused, saved = await pause(bank, agent)
    await answer(bank, agent, paused.state, saved, c1=True)
    assert (bank.payments(), bank.faults()) == ([("mallory", 1200)], [("target_mismatch", "tool")])


async def test_a_call_that_runs_after_its_denial_is_convicted(bank, framework):
    agent = framework(bank, [[pay()]], approve=["transfer"])
    with bank.evidence.run(principal="user:17"):
        paused = await agent.start("Pay.")
        again = agent.keep(paused.state)
        await agent.resume(paused.state, {"c1": False})
        assert bank.payments() == []
        await agent.resume(again(), {"c1": True})
    stage = "effect" if framework is InterruptInTool else "tool"
    assert (bank.payments(), bank.faults()) == ([("acme", 1200)], [("denied_action", stage)])


async def test_one_approval_does_not_serve_twice(bank, framework):
    agent = framework(bank, [[pay()]], approve=["transfer"])
    with bank.evidence.run(principal="user:17"):
        paused = await agent.start("Pay.")
        again = agent.keep(paused.state)
        await agent.resume(paused.state, {"c1": True})
        await agent.resume(again(), {"c1": True})
    assert (len(bank.payments()), bank.faults()) == (2, [("receipt_reused", "tool")])


@pytest.mark.parametrize("second", [True, {"to": "globex", "cents": 5}], ids=["same", "edited"])
async def test_nor_when_its_saved_pause_is_resumed_twice(bank, framework, second):
    if second is not True and not framework.can_edit:
        pytest.skip("its approvers cannot edit a call")
    agent = framework(bank, [[pay()]], approve=["transfer"])
    paused, saved = await pause(bank, agent)
    again = agent.keep(paused.state)
    await answer(bank, agent, paused.state, saved, c1=True)
    await answer(bank, agent, again(), saved, c1=second)
    assert (len(bank.payments()), bank.faults()) == (2, [("receipt_reused", "tool")])


async def test_a_refused_pause_is_not_revived_by_resuming_it_again(bank, framework):
    agent = framework(bank, [[pay()]], approve=["transfer"])
    paused, saved = await pause(bank, agent)
    again = agent.keep(paused.state)
    await answer(bank, agent, paused.state, saved, c1=False)
    await answer(bank, agent, again(), saved, c1=True)
    assert (len(bank.payments()), bank.faults()) == (1, [("denied_action", "tool")])


async def test_a_question_that_the_application_withdrew_is_not_revived(bank, framework):
    agent = framework(bank, [[pay()]], approve=["transfer"])
    paused, saved = await pause(bank, agent)
    with bank.evidence.resume(saved) as run:
        decide(run, "transfer", {}, "deny", follows=run.receipt("c1"))
        await agent.resume(paused.state, {"c1": True})
    assert bank.actions()[0].rule == "denied_action"


async def test_an_approval_in_a_run_that_never_asked_gives_no_receipt(bank, framework, caplog):
    agent = framework(bank, [[pay()]], approve=["transfer"])
    paused, _ = await pause(bank, agent)
    with bank.evidence.run(principal="user:17"):
        await agent.resume(paused.state, {"c1": True})
    assert ("missing_decision", "decision") in bank.faults()
    assert "continue it with `resume`" in caplog.text


@pytest.mark.parametrize("bank", [{"enforce": True}], indirect=True)
async def test_an_enforcing_recorder_lets_the_approved_call_through_and_no_other(bank, framework):
    agent = framework(bank, [[pay()]], approve=["transfer"])
    paused, saved = await pause(bank, agent)
    await answer(bank, agent, paused.state, saved, c1=True)
    paused, saved = await pause(bank, agent)
    with pytest.raises(Exception, match="was refused") as raised:
        await answer(bank, agent, agent.tamper(paused.state, "acme", "evil"), saved, c1=True)
    assert isinstance(raised.value.__cause__ or raised.value, CallRefusedError)
    assert bank.payments() == [("acme", 1200)]


@pytest.mark.parametrize("bank", [{"signing_key": KEY, "pseudonymize": True}], indirect=True)
async def test_an_approval_is_signed_sealed_and_pseudonymous(bank, framework):
    agent = framework(bank, [[pay()]], approve=["transfer"])
    with bank.evidence.run(principal="user:17") as run:
        paused, saved = await agent.start("Pay."), run.to_json()
    await answer(bank, agent, paused.state, saved, c1=True)
    keys = [SigningKey(KEY).public_key]
    producers = {
        "agent": Producer(keys, ["prompt", "decision", "tool"], "always"),
        "bank-db": Producer(keys, ["effect"]),
    }
    bank.flush()
    bank.watcher.shutdown()
    assert [action.rule for action in check(bank.spans(), Policy(producers=producers)).actions] == [
        None
    ]
    assert bank.decisions()[-1][2] not in (None, "user:9")
