"""A web request's write is the application's, unless a call may be behind it."""

import asyncio
import threading
from contextvars import Context

import httpx
import pytest
from flask import Flask
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import Response
from starlette.routing import Mount, Route

from otel_evidence.contract.names import HTTP_HEADER
from tests.witness.harness import CREDIT, LOOK, TOKEN, commit, rules
from tests.witness.test_database_senders import Worker, in_thread

GLOBEX = CREDIT(12, "globex")
ALARM = [None, "unattributed_effect"]


async def serve(work, headers=None):
    """One request, in a context of its own, through a middleware that moves it to a new task."""

    async def endpoint(request):
        await work()
        return Response()

    inner = Starlette(routes=[Route("/", endpoint)])
    passing = Middleware(BaseHTTPMiddleware, dispatch=lambda request, rest: rest(request))
    app = Starlette(routes=[Mount("/", inner)], middleware=[passing])
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        sent = client.get("http://app.test/", headers=headers)
        (await asyncio.create_task(sent, context=Context())).raise_for_status()


@pytest.fixture
def write(lite):
    return lambda: commit(lite.db, GLOBEX)


@pytest.mark.parametrize(("headers", "found"), [({}, [None]), ({HTTP_HEADER: TOKEN}, ALARM)])
class TestAnotherRequestDuringACall:
    @pytest.mark.parametrize("way", ["inline", "pool", "executor"])
    def test_starlette(self, lite, write, way, headers, found):
        async def plain():
            if way == "inline":
                write()
            elif way == "pool":
                await run_in_threadpool(write)
            else:
                await asyncio.get_running_loop().run_in_executor(None, write)

        async def agent():
            with lite.action(LOOK):
                await serve(plain, headers)

        asyncio.run(serve(agent))
        assert rules(lite) == found

    def test_flask(self, lite, write, headers, found):
        app = Flask("bank")
        app.add_url_rule("/", "plain", lambda: write() or "")
        with lite.action(LOOK):
            assert Context().run(app.test_client().get, "/", headers=headers).status_code == 200
        assert rules(lite) == found


def test_a_request_may_write_once_its_own_run_has_ended(lite, write):
    async def chat():
        with lite.action(LOOK):
            pass
        write()

    with lite.action(LOOK):
        asyncio.run(serve(chat))
    assert rules(lite) == [None, None]


@pytest.mark.parametrize("has_own_thread", [False, True])
def test_a_request_that_writes_for_its_own_call_does_not_pass(lite, write, has_own_thread):
    began, written = threading.Event(), threading.Event()

    def call():
        with lite.action(LOOK):
            began.set()
            written.wait()

    async def agent():
        work = (in_thread, call) if has_own_thread else (call,)
        running = asyncio.get_running_loop().run_in_executor(None, *work)
        await asyncio.to_thread(began.wait)
        write()
        written.set()
        await running

    asyncio.run(serve(agent))
    assert rules(lite) == ALARM


def test_a_thread_that_a_request_started_may_serve_the_call_of_another(lite):
    async def first():
        worker = lite.keep(Worker(lite.db))

        async def second():
            with lite.action(LOOK):
                worker.write(GLOBEX)

        await serve(second)

    asyncio.run(serve(first))
    assert rules(lite) == ALARM


@pytest.mark.parametrize(
    ("outlives", "rule"), [("request", "unattributed_effect"), ("call", "target_mismatch")]
)
def test_so_may_a_task_that_outlives_its_request_or_its_call(lite, write, outlives, rule):
    may_go, tasks = asyncio.Event(), []

    async def worker():
        await may_go.wait()
        write()

    async def start():
        tasks.append(asyncio.create_task(worker()))
        await asyncio.sleep(0)

    async def agent():
        with lite.action(LOOK):
            may_go.set()
            await tasks[0]

    async def main():
        if outlives == "request":
            await serve(start)
        else:
            with lite.action(LOOK):
                await start()
        await serve(agent)

    asyncio.run(serve(main))
    assert [found for found in rules(lite) if found] == [rule]
