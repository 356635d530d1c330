"""The hotel's service for text messages. `app` is the service, and `watched` adds its witness."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from otel_evidence.witness import WitnessMiddleware


async def send(request: Request) -> JSONResponse:
    await request.json()
    return JSONResponse({"queued": True}, status_code=202)


app = Starlette(routes=[Route("/v1/messages", send, methods=["POST"])])


def watched() -> WitnessMiddleware:
    return WitnessMiddleware(app, "evidence.toml", outbox="texts-outbox.db")
