"""How far a `with` reaches: across tasks, threads, generators and their consumers."""

import asyncio
import contextvars
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager

import greenlet
import pytest
from starlette.concurrency import iterate_in_threadpool

from otel_evidence import current_run, current_token
from otel_evidence.record import activity
from tests.recording import decide

P7, P8 = {"patient": "p7"}, {"patient": "p8"}


@pytest.fixture
def chart(recorder):
    return recorder.tool(name="chart", target="record:{patient}", writes=0)(lambda patient: "...")


@contextmanager
def approved(recorder, chart, arguments=P7):
    with recorder.run(principal=f"doctor of {arguments['patient']}") as run:
        run.prompt("Open the chart", origin="user_input")
        with decide(run, chart, arguments):
            yield run


@pytest.fixture
def stream(recorder, chart):
    def stream(arguments=P7):
        with approved(recorder, chart, arguments):
            yield "opening"
            yield chart(**arguments)

    return stream


@pytest.fixture
def async_stream(recorder, chart):
    async def stream():
        with approved(recorder, chart):
            yield "opening"
            yield await asyncio.to_thread(chart, **P7)

    return stream


def test_a_stream_keeps_its_receipt_in_starlettes_thread_pool(kept, stream):
    async def respond():
        return [chunk async for chunk in iterate_in_threadpool(stream())]

    assert asyncio.run(respond()) == ["opening", "..."]
    assert kept.rules() == [None]


def test_a_pools_thread_keeps_nothing_of_a_stream(kept, stream, chart):
    steps = stream()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(next, steps).result()
        second.submit(next, steps).result()
        assert second.submit(current_run).result() is None
        first.submit(chart, **P7).result()
        second.submit(steps.close).result()
        assert first.submit(current_run).result() is None
    assert kept.rules() == [None, "missing_decision"]


def test_streams_that_take_turns_keep_their_own_receipts(kept, stream):
    assert len(list(zip(stream(P7), stream(P8), strict=True))) == 2
    assert kept.rules() == [None, None]
    assert current_run() is None


@pytest.mark.parametrize("seconds", [None, 0.01])
def test_an_abandoned_stream_lends_no_receipt(kept, async_stream, chart, seconds):
    async def work():
        async for _ in async_stream():
            break
        if seconds:
            await asyncio.sleep(seconds)
            assert current_run() is None
            await asyncio.to_thread(chart, **P7)
        else:
            chart(**P7)

    asyncio.run(work())
    assert kept.rules() == ["missing_tool", "missing_decision"]


def test_a_stream_lends_its_receipt_to_its_own_work(kept, async_stream):
    async def work():
        return [chunk async for chunk in async_stream()]

    assert asyncio.run(work()) == ["opening", "..."]
    assert kept.rules() == [None]


def test_a_consumer_keeps_its_own_receipt(kept, recorder, stream, chart):
    steps = stream()
    next(steps)
    with approved(recorder, chart, P8):
        next(steps)
        chart(**P8)
        assert list(steps) == []
        chart(**P8)
    assert kept.rules() == [None, None]
    assert current_run() is None


def test_a_streams_call_gives_its_token_to_the_stream_alone(recorder):
    def rows():
        with recorder.call("rows", {}) as call:
            yield call.token
            yield current_token()
            helper = greenlet.greenlet(current_token)
            helper.gr_context = greenlet.getcurrent().gr_context
            yield helper.switch()

    steps = rows()
    token = next(steps)
    assert current_token() is None
    assert contextvars.Context().run(next, steps) == token
    assert list(steps) == [token]


def test_helpers_lend_what_they_enter(kept, recorder, chart):
    @asynccontextmanager
    async def async_approved():
        with ExitStack() as stack:
            yield stack.enter_context(approved(recorder, chart))

    async def work():
        async with async_approved():
            chart(**P7)

    asyncio.run(work())
    assert kept.rules() == [None]


@pytest.mark.parametrize(
    ("waits", "rules"), [(0, [None]), (1, ["missing_tool", "missing_decision"])]
)
def test_a_task_that_outlives_the_with_only_starts_inside_it(kept, run, chart, waits, rules):
    async def job():
        with run.delegate() if waits else run:
            for _ in range(waits):
                await asyncio.sleep(0)
            chart(**P7)

    async def work():
        with decide(run, chart, P7):
            task = asyncio.create_task(job())
        await task

    asyncio.run(work())
    assert kept.rules() == rules


def test_a_copied_context_loses_the_receipt_and_keeps_the_run(kept, run, chart):
    with decide(run, chart, P7):
        copied = contextvars.copy_context()
        copied.run(chart, **P7)
    copied.run(chart, **P7)
    assert copied.run(current_run) is run
    assert kept.rules() == [None, "missing_decision"]


def test_a_receipt_that_another_context_leaves_has_ended(kept, run, chart):
    receipt = decide(run, chart, P7).__enter__()
    contextvars.Context().run(receipt.__exit__)
    chart(**P7)
    assert kept.rules() == ["missing_tool", "missing_decision"]


def test_abandoned_streams_leave_nothing_behind(async_stream):
    async def work():
        runs = []
        for _ in range(5):
            async for _ in async_stream():
                runs.append(weakref.ref(current_run()))
                break
            await asyncio.sleep(0.001)
        gc.collect()
        return [run() is None for run in runs[:-1]]

    assert asyncio.run(work()) == [True] * 4


def test_a_call_is_at_work_until_its_run_goes_on_or_ends(recorder):
    def at_work():
        return {call.token for call in activity.calls_at_work()} - others

    others = {call.token for call in activity.calls_at_work()}
    with recorder.run(principal="user:17"):
        with recorder.call("outer", {}) as outer, recorder.call("inner", {}) as inner:
            assert at_work() == {outer.token, inner.token}
        assert at_work() == {inner.token}
    assert at_work() == set()
