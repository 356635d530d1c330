"""The official SDK's client and FastMCP's get the same through the proxy as without it."""

import asyncio
import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fastmcp
import httpx
import mcp
import pytest
from fastmcp.client.transports import StdioTransport

from tests.proxy import plain_server
from tests.proxy.hosts import PROXY, bare_environment, request, rules_of
from tests.services.tools import free_port, is_listening, wait_for

SERVER = [sys.executable, str(Path(__file__).with_name("sdk_server.py"))]
POLICY = f"{Path(__file__).with_name('policy.py')}:decide"
READS = ("count", "choose", "fail", "repeat", "hang", "await_cancellation")


@pytest.fixture(scope="module")
def url():
    port = free_port()
    with subprocess.Popen([*SERVER, str(port)]) as server:
        try:
            wait_for(lambda: is_listening(port), "the server")
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


@contextmanager
def listening(flags, url, home):
    command = [*PROXY, *flags, "--listen", "0", "--", url]
    environment = bare_environment(home)
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as proxy:
        try:
            yield proxy.stderr.readline().split()[-1]
        finally:
            proxy.terminate()
        assert proxy.communicate()[1].replace("a policy may print\n", "") == ""
    assert proxy.returncode == 0


def answer_to(params):
    fields = params.requested_schema["properties"]
    return {"approve": True} if "approve" in fields else {"colour": "red"}


def sdk_client(server, mode, home):
    async def answer(context, params):
        return mcp.types.ElicitResult(action="accept", content=answer_to(params))

    if isinstance(server, list):
        environment = bare_environment(home)
        server = mcp.StdioServerParameters(command=server[0], args=server[1:], env=environment)
    client = mcp.Client(server, mode=mode, elicitation_callback=answer)
    return client, lambda name, given, heard=None: client.call_tool(
        name, given, progress_callback=heard
    )


def fastmcp_client(server, mode, home):
    async def answer(message, response_type, params, context):
        return answer_to(params)

    if isinstance(server, list):
        options = {"keep_alive": False, "log_file": home / "errors"}
        server = StdioTransport(server[0], server[1:], bare_environment(home), **options)
    client = fastmcp.Client(server, mode=mode, elicitation_handler=answer)
    return client, lambda name, given, heard=None: client.call_tool_mcp(
        name, given, progress_handler=heard
    )


async def converse(client, call, folder, contents):
    progress, has_begun = [], asyncio.Event()

    async def hear(*news):
        progress.append(news)
        has_begun.set()

    async with asyncio.timeout(120), client:
        seen = [await client.list_tools()]
        hanging = asyncio.create_task(call("hang", {}, hear))
        await has_begun.wait()
        hanging.cancel()
        with suppress(asyncio.CancelledError):
            await hanging
        seen += [await call("await_cancellation", {}), await call("count", {}, hear)]
        seen += [await call(name, {}) for name in ("choose", "fail")]
        seen.append(await call("repeat", {"text": "é" * 100_000}))
        seen.append(await client.read_resource("note://first"))
        seen.append(await client.get_prompt("greet", {"name": "Ann"}))
        for number, content in enumerate(contents):
            seen.append(
                await call("write_file", {"path": f"{folder}/{number}", "content": content})
            )
    return seen, sorted(progress)


def compare(connect, mode, direct, proxied, home, folder):
    """Through the proxy, a policy asks about the first write and modifies the second."""
    (elsewhere := home / "direct").mkdir(exist_ok=True)
    expected = asyncio.run(converse(*connect(direct, mode, home), elsewhere, ["ask", "modified"]))
    seen = asyncio.run(converse(*connect(proxied, mode, home), folder, ["ask", "modify"]))
    assert seen == expected
    assert len(seen[1]) == 4


@pytest.fixture
def flags(watching, tmp_path):
    (tmp_path / "tools.toml").write_text("".join(f"tools.{name}.writes = 0\n" for name in READS))
    return [*watching, "--tools", str(tmp_path / "tools.toml"), "--decide", POLICY]


each_client = pytest.mark.parametrize(
    ("connect", "mode"),
    [
        (sdk_client, "auto"),
        pytest.param(sdk_client, "legacy", marks=pytest.mark.service),
        pytest.param(fastmcp_client, "auto", marks=pytest.mark.service),
        pytest.param(fastmcp_client, "legacy", marks=pytest.mark.service),
    ],
)


def assert_all_pass(report):
    assert sorted(rules_of(report)) == sorted((n, "pass") for n in (*READS, *["write_file"] * 2))


@each_client
def test_a_server_on_stdio(connect, mode, flags, tmp_path, folder, checked):
    compare(connect, mode, SERVER, [*PROXY, *flags, "--", *SERVER], tmp_path, folder)
    assert_all_pass(checked())


@each_client
def test_an_http_server_for_a_host_on_stdio(connect, mode, url, flags, tmp_path, folder, checked):
    compare(connect, mode, url, [*PROXY, *flags, "--", url], tmp_path, folder)
    assert_all_pass(checked())


@each_client
def test_an_http_server_for_a_host_on_http(connect, mode, url, flags, tmp_path, folder, checked):
    with listening(flags, url, tmp_path) as own:
        compare(connect, mode, url, own, tmp_path, folder)
    assert_all_pass(checked())


def test_http_errors_are_the_servers_own_and_no_redirect_leaves_the_proxy(url, tmp_path):
    with listening([], url, tmp_path) as own, httpx.Client(trust_env=False) as client:
        for options in ({"content": b"not JSON"}, {"json": {}, "headers": {"mcp-session-id": "x"}}):
            direct, proxied = (client.post(each, **options) for each in (url, own))
            assert (proxied.status_code, proxied.text) == (direct.status_code, direct.text)
            assert proxied.is_client_error
        assert client.post(f"{own}/").next_request.url == own
        assert client.post(own, headers={"host": "other.test"}).status_code == 421


class PlainHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("x-heard", self.headers["authorization"])
        self.end_headers()
        self.wfile.write(json.dumps(plain_server.serve(request)).encode())

    def log_message(self, *_):
        pass


def test_json_replies_and_batches_over_http(watching, folder, tmp_path, checked):
    def write(content):
        return request(content, "write_file", {"path": f"{folder}/{content}", "content": content})

    with ThreadingHTTPServer(("127.0.0.1", 0), PlainHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp"
        with httpx.Client(trust_env=False, headers={"authorization": "Bearer a"}) as client:
            with listening([*watching, "--trust-host"], url, tmp_path) as own:
                whole = client.post(own, json=[write("a"), write("b")])
            with listening([*watching, "--decide", POLICY], url, tmp_path) as own:
                parted = client.post(own, json=[write("deny"), write("c")])
        server.shutdown()
    assert [reply["id"] for reply in whole.json()] == ["a", "b"]
    assert whole.headers["x-heard"] == "Bearer a"
    refused, [sent] = map(json.loads, re.findall("data: (.*)", parted.text))
    assert (refused["id"], refused["result"]["isError"], sent["id"]) == ("deny", True, "c")
    assert sorted(path.name for path in folder.iterdir()) == ["a", "b", "c"]
    assert rules_of(checked()) == [("write_file", "pass")] * 4


def test_a_server_that_is_down_gives_the_host_an_error(start, checked):
    host = start("--trust-host", server=[f"http://127.0.0.1:{free_port()}/mcp"])
    reply = host.exchange({"id": 1, "method": "tools/call", "params": {"name": "pay"}})
    assert "the connection to the server failed" in reply["error"]["message"]
    host.close()
    assert rules_of(checked()) == [("pay", "outcome_unknown")]
