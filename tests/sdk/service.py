"""One job, served by WSGI, ASGI, Celery and FastMCP. It has no code that flushes."""

import os
import sys
import time
from pathlib import Path

from otel_evidence import Recorder, Tool
from otel_evidence.sdk import backlog, lifetime

# Nothing leaves by the clock, so whatever arrives was sent because the process ended.
backlog.DELAY_SECONDS = lifetime.ABRUPT_SECONDS = 600
LOOK = Tool("look", writes=0)
evidence = Recorder("service")


def work(name):
    """Each call that begins leaves a file that names its run. Nobody approved the slow one."""
    with evidence.run(principal="user:17") as run:
        run.prompt("Look", origin="user_input")
        if name == "slow":
            with evidence.call(LOOK, {}):
                Path(f"{name}.{run.id}.call").touch()
                time.sleep(600)
        approval = {"outcome": "allow", "reason": "asked", "policy_version": "1"}
        with run.decide(LOOK, {}, **approval), evidence.call(LOOK, {}):
            Path(f"{name}.{run.id}.call").touch()


def wsgi(request, start_response):
    work(request["PATH_INFO"].strip("/"))
    start_response("200 OK", [])
    return [b"done"]


async def asgi(scope, receive, send):
    import anyio.to_thread

    if scope["type"] == "http":
        await anyio.to_thread.run_sync(work, scope["path"].strip("/"), abandon_on_cancel=True)
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": b"done"})


def serve_celery(names, options):
    import celery

    app = celery.Celery("service", broker="filesystem://")
    Path("queue").mkdir()
    folders = {"data_folder_in": "queue", "data_folder_out": "queue", "control_folder": "control"}
    app.conf.broker_transport_options = folders | {"polling_interval": 0.1}
    job = app.task(name="job")(work)
    for name in names.split(","):
        job.delay(name)
    quiet = ["--without-mingle", "--without-gossip", "--without-heartbeat"]
    app.worker_main(["worker", "--concurrency", "2", *quiet, *options])


def serve_fastmcp(port):
    import fastmcp

    server = fastmcp.FastMCP("service")

    @server.tool
    def job(name: str) -> None:
        work(name)

    options = {"transport": "http", "host": "127.0.0.1", "port": int(port)} if port else {}
    server.run(show_banner=False, **options)


if os.environ.get("WARM_UP"):  # The parent has a thread and a connection before it forks.
    work("warm")
    evidence.flush()

if __name__ == "__main__":
    if sys.argv[1] == "celery":
        serve_celery(sys.argv[2], sys.argv[3:])
    else:
        serve_fastmcp(sys.argv[2])
