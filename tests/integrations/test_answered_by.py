"""`answered_by` reaches as far as a receipt does, in streams too."""

import asyncio
import contextvars

from otel_evidence import current_run, current_token
from otel_evidence.integrations import answered_by
from otel_evidence.integrations._answers import who_answered
from otel_evidence.witness import using_token
from tests.recording import decide


def stream(person):
    with answered_by(person), using_token(None):  # Neither may raise as it ends.
        yield who_answered("c1")
        yield who_answered("c1")


def test_a_stream_keeps_its_person_when_each_step_has_another_context():
    steps = stream("ann")
    named = [contextvars.copy_context().run(next, steps, "end") for _ in range(3)]
    assert named == ["ann", "ann", "end"]


def test_streams_lend_their_people_neither_to_each_other_nor_to_their_consumer():
    def consume():
        pairs = zip(stream("ann"), stream("bob"), strict=True)
        return [(*pair, who_answered("c1")) for pair in pairs], who_answered("c1")

    assert contextvars.copy_context().run(consume) == ([("ann", "bob", None)] * 2, None)


def test_the_innermost_person_counts_on_either_side_of_a_run(kept):
    with answered_by("ann"), kept.recorder().run(principal="user:17") as run:
        with answered_by({"c1": "bob"}):
            assert (who_answered("c1"), who_answered("c2"), current_run()) == ("bob", None, run)
        assert who_answered("c1") == "ann"
    assert (who_answered("c1"), current_run()) == (None, None)


def test_it_does_not_lengthen_the_life_of_a_receipt(kept):
    recorder = kept.recorder()
    look = recorder.tool(name="look", writes=0)(current_token)

    async def late():
        with answered_by("ann"):
            look()
            await asyncio.sleep(0.01)
            look()

    async def main():
        with recorder.run(principal="user:17") as run:
            run.prompt("Look", origin="user_input")
            with decide(run, look, {}):
                task = asyncio.create_task(late())
                await asyncio.sleep(0)
            await task

    asyncio.run(main())
    assert kept.rules() == [None, "missing_decision"]
