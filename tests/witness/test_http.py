"""The middleware on a real server, and the clients that send it the token."""

import asyncio
import gzip
import re
import socket
import sqlite3
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import requests
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from otel_evidence import ConfigError, Policy, Tool, check
from otel_evidence.contract.digests import DigestKey
from otel_evidence.witness import WitnessMiddleware, carry_token, using_token
from tests.recording import KEY
from tests.services.tools import wait_for
from tests.witness.harness import PASS, TOKEN

MAPPING = """
component = "service"

[[routes]]
method = "POST"
path = "/accounts/{id}/payments"
when = { status = 208 }
kind = "none"
target = "account:{path.id}"

[[routes]]
method = "post"
path = "/accounts/{id}/payments"
target = "account:{path.id}"
change = { cents = "body.cents" }
agent_only = true

[[routes]]
method = "POST"
path = "/transfers"
target = "account:{query.to}"
change = { cents = "response.paid" }
principal = "{state.user}"

[[routes]]
method = "GET"
path = "/files/{name:path}"
target = "file:/{path.name}"

[[routes]]
method = "POST"
path = "/search"
kind = "ignore"
"""
digest = DigestKey(KEY).digest
ACME = "/accounts/acme/payments"
READ = Tool("read", target="file:{path}", writes=0)


async def answer(request):
    body = await request.body()
    request.state.user = request.query_params.get("user", "user:17")
    if "fail" in request.query_params:
        raise RuntimeError
    if paid := request.query_params.get("paid"):
        packed = gzip.compress(b'{"paid": %s}' % paid.encode())
        return StreamingResponse([packed[:9], packed[9:]], headers={"content-encoding": "gzip"})
    return Response(body, int(request.query_params.get("status", 200)))


class Service:
    def __init__(self, scene, mapping=MAPPING, endpoint=answer, recorder=None):
        self.scene = scene
        routes = [Route("/{rest:path}", endpoint, methods=["GET", "POST", "DELETE"])]
        self.app = WitnessMiddleware(
            Starlette(routes=routes),
            scene.file(mapping),
            outbox=scene.folder / "outbox.db",
            recorder=recorder or scene.recorder("service"),
        )
        scene.keep(self.app)

    def client(self):
        transport = httpx.ASGITransport(self.app, raise_app_exceptions=False)
        client = httpx.AsyncClient(transport=transport, base_url="http://service.test")
        return carry_token(client, hosts=["service.test"])

    def send(self, path, method="POST", **options):
        return asyncio.run(self.client().request(method, path, **options))

    def verdicts(self):
        self.app.close()
        return [(a.verdict, a.rule, a.stage) for a in check(self.scene.spans(), Policy()).actions]


@pytest.mark.parametrize(
    ("paths", "cents", "rule"),
    [
        ([ACME], 12, None),
        ([f"{ACME}/"], 12, None),
        ([ACME, f"{ACME}?status=208"], 12, None),
        ([f"{ACME}?status=208"], 12, None),
        ([f"{ACME}?status=429", ACME], 12, None),
        (["/search", ACME], 12, None),
        (["/transfers?to=acme&paid=12"], 12, None),
        ([ACME, ACME], 12, "duplicate_effect"),
        (["/accounts/globex/payments"], 12, "target_mismatch"),
        (["/transfers?to=globex&to=acme&paid=12"], 12, "target_mismatch"),
        ([ACME], 1200, "change_mismatch"),
        (["/transfers?to=acme&paid=1200"], 12, "change_mismatch"),
        (["/transfers?to=acme&paid=12&user=user:18"], 12, "principal_mismatch"),
        ([f"{ACME}?status=403"], 12, "missing_effect"),
        ([ACME, "/unmapped"], 12, "malformed_evidence"),
        (["/transfers?paid=12"], 12, "malformed_evidence"),
    ],
)
def test_requests_get_their_verdict(scene, paths, cents, rule):
    service = Service(scene)
    with scene.action():
        for path in paths:
            service.send(path, json={"cents": cents})
    assert [found[1:] for found in service.verdicts()] == [(rule, rule and "effect")]


def test_reads_are_compared_and_a_write_under_a_read_only_receipt_convicts(scene):
    service = Service(scene)
    for method, path in (("GET", "/files/a/b%20c"), ("GET", "/files/d"), ("POST", ACME)):
        with scene.action(READ, path="/a/b c"):
            service.send(path, method, json={"cents": 1})
    with scene.action(Tool("look", target="account:{to}", writes=0)):
        service.send(ACME, json={"cents": 1})
    rules = [rule for _, rule, _ in service.verdicts()]
    assert rules == [None, "target_mismatch", "target_mismatch", "unapproved_write"]


def test_a_body_passes_whole_and_one_that_cannot_be_read_blocks_no_other(scene):
    service = Service(scene)
    for body in (b" " * 2_000_000 + b'{"cents": 12}', b"[" * 100_000, b"\xff"):
        with scene.action():
            assert service.send(ACME, content=body).content == body
    with scene.action():
        service.send(ACME, data={"cents": "12"})
    assert service.verdicts() == [("quarantine", "malformed_evidence", "effect")] * 3 + [PASS]


def test_a_write_with_no_token_is_reported_only_on_the_agents_routes(scene):
    service = Service(scene)
    for path in ("/transfers?to=acme&paid=12", "/unmapped", ACME):
        service.send(path, json={"cents": 12})
    assert service.verdicts() == [("quarantine", "unattributed_effect", "effect")]


@pytest.mark.parametrize(
    ("path", "reported"),
    [
        (f"{ACME}?status=503", [("unknown", digest("target", "account:acme"))]),
        (f"{ACME}?fail", [("unknown", digest("target", "account:acme"))]),
        ("/unmapped?status=500", [("unknown", None)]),
        ("/transfers?status=500", [("unknown", None)]),
        (f"{ACME}?status=429", []),
        ("/search?status=500", []),
    ],
)
def test_a_request_that_failed_may_have_written(scene, path, reported):
    service = Service(scene)
    with scene.action():
        service.send(path, json={"cents": 12})
    service.app.close()
    assert [(e["effect.kind"], e.get("targets")) for e in scene.events("effect")] == reported


def test_each_item_of_a_batch_is_a_write_with_its_own_change(scene):
    route = 'method = "POST"\npath = "/batch"\ntarget = "account:{body.items.to}"\n'
    service = Service(scene, f'{MAPPING}[[routes]]\n{route}change.cents = "body.items.sum * 100"')
    paid = [("acme", 1), ("globex", 2), ("acme", 1)]
    with scene.action():
        service.send("/batch", json={"items": [{"to": to, "sum": n} for to, n in paid]})
    service.app.close()
    assert [(e["targets"], e["changes"]) for e in scene.events("effect")] == [
        (digest("target", f"account:{to}"), digest("change", {"cents": n * 100})) for to, n in paid
    ]


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ('method = "post"', "", "routes[2].method"),
        ('"/transfers"', '"transfers"', "routes[3].path"),
        ("{name:path}", "{name:int}", "routes[4].path"),
        ("{path.name}", "{path.file}", "routes[4].target"),
        ("body.cents", "cents", "routes[2].change"),
        ("{state.user}", "{header.X-User}", "routes[3].principal"),
        ("status = 208", "code = 208", "routes[1].when"),
        ("status = 208", "status = []", "routes[1].when.status"),
        ('"ignore"', '"skip"', "routes[5].kind"),
    ],
)
def test_a_bad_mapping_is_refused_by_its_key(scene, old, new, key):
    with pytest.raises(ConfigError, match=re.escape(f"witness.toml: {key} ")):
        Service(scene, MAPPING.replace(old, new))


def effects_from_stored_outbox(scene, sample):
    script = (Path(__file__).with_name("samples") / sample).read_text()
    scene.keep(sqlite3.connect(scene.folder / "outbox.db")).executescript(script)
    service = Service(scene)
    service.send("/", "GET")
    service.app.close()
    return scene.events("effect")


def test_a_stored_outbox_of_format_1_still_opens(scene):
    (effect,) = effects_from_stored_outbox(scene, "http-1.sql")
    assert (effect["event.id"], effect["action.id"]) == ("stored", "action")
    assert effect["changes"] == digest("change", {"cents": 12})


def test_a_stored_outbox_sends_its_effect_under_the_tally_that_counted_it(scene):
    (effect,) = effects_from_stored_outbox(scene, "http-1-tallied.sql")
    assert effect["changes"] == digest("change", {"cents": 12})
    assert effect["tally.id"] == "3cc67c9b13a5.18413e:2"
    counts = {tally["tally.number"]: tally.get("tally.runs") for tally in scene.events("tally")}
    assert {number: runs for number, runs in counts.items() if runs} == {2: "run=1!"}


@contextmanager
def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            wait_for(lambda: server.started, "the server")
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def hosts():
    """Two servers that redirect as told, and note the token that each request had."""
    seen = []

    async def hop(request):
        seen.append(request.headers.get("evidence-context"))
        first, *rest = request.query_params.getlist("to") or [None]
        if first is None:
            return JSONResponse({})
        return RedirectResponse(f"http://{first}/?" + "&".join(f"to={host}" for host in rest))

    app = Starlette(routes=[Route("/", hop)])
    with serving(app) as listed, serving(app) as other:
        yield listed, other, seen


def getter(library, listed):
    if library == "requests":
        session = carry_token(requests.Session(), hosts=[listed])
        session.trust_env = False
        return session.get
    module = pytest.importorskip(library.removesuffix(" async"))
    options = {"follow_redirects": True, "trust_env": False, "timeout": 60}

    def get(url):
        with carry_token(module.Client(**options), hosts=[listed]) as client:
            client.get(url)

    async def get_async(url):
        async with carry_token(module.AsyncClient(**options), hosts=[listed]) as client:
            await client.get(url)

    return (lambda url: asyncio.run(get_async(url))) if library.endswith("async") else get


@pytest.mark.parametrize("library", ["httpx", "httpx async", "httpx2", "httpx2 async", "requests"])
def test_the_token_goes_only_to_listed_hosts_redirects_included(hosts, library):
    listed, other, seen = hosts
    get = getter(library, listed)
    seen.clear()
    with using_token(TOKEN):
        get(f"http://{listed}/?to={listed}&to={other}&to={listed}")
        get(f"http://{other}/")
    get(f"http://{listed}/")
    assert seen == [TOKEN, TOKEN, None, TOKEN, None, None]


@pytest.mark.parametrize(
    ("url", "is_listed"),
    [
        ("https://API.example.test./x", True),
        ("http://api.example.test:8080", True),
        ("https://a.b.inner.test", True),
        ("https://tls.test", True),
        ("http://tls.test", False),
        ("https://inner.test", False),
        ("https://notinner.test", False),
        ("https://api.example.test.other.test", False),
        ("https://api.example.test@other.test", False),
        ("https://other.test/api.example.test", False),
    ],
)
def test_which_hosts_are_listed(url, is_listed):
    transport = httpx.MockTransport(lambda request: httpx.Response(200))
    client = carry_token(httpx.Client(transport=transport), hosts=["api.example.test"])
    carry_token(client, hosts=["*.inner.test", "tls.test:443"])
    with using_token(TOKEN):
        assert ("evidence-context" in client.get(url).request.headers) is is_listed


@pytest.mark.parametrize("hosts", [[], ["*"], ["https://api.example.test"], [""]])
def test_hosts_must_be_named(hosts):
    with pytest.raises(ConfigError, match="`hosts`"):
        carry_token(requests.Session(), hosts=hosts)


def test_a_servers_shutdown_delivers_what_is_left(scene):
    with serving(Service(scene).app) as host, httpx.Client(trust_env=False, timeout=60) as client:
        carry_token(client, hosts=[host])
        for cents in (12, 13):
            with scene.action(to="acme", cents=cents):
                client.post(f"http://{host}{ACME}", json={"cents": cents})
    assert scene.rules(Policy()) == [None, None]


DRY_RUN = """component = "service"
[[routes]]
method = "POST"
path = "/accounts/{id}/payments"
when = { %s }
%s
[[routes]]
method = "POST"
path = "/accounts/{id}/payments"
%s
"""
IGNORE, WRITE = 'kind = "ignore"', 'target = "account:{path.id}"'


@pytest.mark.parametrize(
    ("when", "first", "second", "query", "body", "rule"),
    [
        ("query.dry = true", IGNORE, WRITE, "dry=true", b"", None),
        ("query.dry = true", IGNORE, WRITE, "dry=true&dry=false", b"", "unapproved_write"),
        ("query.dry = false", WRITE, IGNORE, "dry=true&dry=false", b"", "unapproved_write"),
        ('query.dry = "*"', IGNORE, WRITE, "", b"", "unapproved_write"),
        ('query.dry = ""', WRITE, IGNORE, "", b"", "unapproved_write"),
        ('body.op = "pay"', WRITE, IGNORE, "", b'{"op": "look"}', None),
        ('body.op = "pay"', WRITE, IGNORE, "", b"<op>pay</op>", "malformed_evidence"),
        ('body.op = "pay"', WRITE, IGNORE, "status=400", b"<op>pay</op>", None),
        ("query.dry = true", IGNORE, WRITE, "status=302", b"", "malformed_evidence"),
        ("status = 302", WRITE, IGNORE, "status=302", b"", "unapproved_write"),
    ],
)
def test_no_condition_hides_a_write(scene, when, first, second, query, body, rule):
    service = Service(scene, DRY_RUN % (when, first, second))
    with scene.action(Tool("look", target="account:{to}", writes=0)):
        service.send(f"{ACME}?{query}", content=body)
    assert [found for _, found, _ in service.verdicts()] == [rule]


def test_a_route_may_leave_out_the_root_path(scene):
    service = Service(scene)
    transport = httpx.ASGITransport(service.app, root_path="/api")
    client = carry_token(httpx.AsyncClient(transport=transport), hosts=["service.test"])
    with scene.action():
        asyncio.run(client.post(f"http://service.test/api{ACME}", json={"cents": 12}))
    assert service.verdicts() == [PASS]


@pytest.mark.parametrize(
    ("parts", "rule"),
    [
        ([("cents", (None, "12"))], None),
        ([("scan", ("zoë.png", b"\xff\r\n\r\n--")), ("cents", (None, "12"))], None),
        ([("cents", (None, "1200"))], "change_mismatch"),
        ([("cents", (None, "12")), ("cents", (None, "1200"))], "change_mismatch"),
        ([("cents", (None, "12")), ("cents", ("cents.txt", b"1200"))], "change_mismatch"),
        ([("cents", (None, "12", "text/plain; charset=utf-16"))], "malformed_evidence"),
        (
            [("cents", (None, "12", None, {"Content-Transfer-Encoding": "base64"}))],
            "malformed_evidence",
        ),
    ],
)
def test_a_multipart_form_is_read(scene, parts, rule):
    service = Service(scene)
    with scene.action():
        service.send(ACME, files=parts)
    assert [found[1] for found in service.verdicts()] == [rule]


@pytest.mark.parametrize(
    ("ending", "rule"),
    [
        (b"\r\n--b--", None),
        (b"", "malformed_evidence"),
        (b"\r\n--b--\r\n--b", "malformed_evidence"),
    ],
)
def test_a_multipart_form_must_end_at_its_last_boundary(scene, ending, rule):
    service = Service(scene)
    body = b'--b\r\nContent-Disposition: form-data; name="cents"\r\n\r\n12' + ending
    with scene.action():
        service.send(
            ACME, content=body, headers={"content-type": "multipart/form-data; boundary=b"}
        )
    assert [found[1] for found in service.verdicts()] == [rule]
