"""The real Claude Code and Codex, through every validator."""

import json
import subprocess
import sys

import httpx
import pytest
import yaml

from otel_evidence.contract import names
from tests.collector.scripts import read_spans
from tests.collector.test_binary import await_verdicts_of_check, pipeline
from tests.serve.running import COMMAND, Endpoint, Serve, check, wait_until
from tests.services.coding_agents import TO_THE_SINK, WITH_SPANS, claude_code, codex
from tests.services.mcp_servers import filesystem_server
from tests.services.scripted_model import URL
from tests.services.tools import ROOT, require_tool

pytestmark = pytest.mark.service

SECRET = "s3cret-text"
UNBOUND = "unverifiable_binding"


def call(call_id, name, namespace=None, /, **arguments):
    named = {"namespace": namespace} if namespace else {}
    return {"id": f"call-{call_id}", "name": name, "arguments": arguments, **named}


def proxy(folder, *options):
    (watched := folder / "work/watched").mkdir(parents=True)
    watching = ["--preset", "filesystem", "--watch", str(watched), "--endpoint", URL]
    server = [require_tool("node"), str(filesystem_server()), str(watched)]
    return [*COMMAND[1:], "proxy", *watching, *options, "--", *server]


def claude_with_proxy(folder, *options, env):
    server = {"command": sys.executable, "args": proxy(folder, *options)}
    calls = [
        call("write", "Write", file_path=str(folder / "work/a.txt"), content=SECRET),
        call("refused", "Bash", command=f"touch {SECRET}"),
        call("failed", "Read", file_path=str(folder / "work/absent")),
        call(
            "proxied",
            "mcp__files__write_file",
            path=str(folder / "work/watched/b.txt"),
            content=SECRET,
        ),
        call("unlisted", "mcp__files__create_directory", path="c"),
    ]
    allowed = ["--permission-mode", "default", "--allowedTools", "Write,mcp__files__write_file"]
    servers = ["--mcp-config", json.dumps({"mcpServers": {"files": server}})]
    return claude_code(folder, calls, *allowed, *servers, env=TO_THE_SINK | env)


def claude_logs(folder):
    return claude_with_proxy(folder, "--trust-host", env={})


def claude_everything(folder):
    details = {"OTEL_LOG_TOOL_DETAILS": "1", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}
    return claude_with_proxy(folder, env=WITH_SPANS | details)


def codex_logs(folder):
    calls = [
        call("write", "exec_command", cmd=f"echo {SECRET} > a.txt"),
        call("refused", "exec_command", cmd="mkdir b"),
        call("forbidden", "exec_command", cmd="touch c"),
        call(
            "proxied",
            "write_file",
            "mcp__files",
            path=str(folder / "work/watched/b.txt"),
            content=SECRET,
        ),
    ]
    server = f"""
        [mcp_servers.files]
        command = {json.dumps(sys.executable)}
        args = {json.dumps(proxy(folder, "--trust-host"))}
        default_tools_approval_mode = "approve"
        required = true
        startup_timeout_sec = 120
    """
    rules = """\
prefix_rule(pattern=["mkdir"], decision="prompt")
prefix_rule(pattern=["touch"], decision="forbidden")
"""
    return codex(folder, calls, "--sandbox", "workspace-write", settings=server, rules=rules)


_CLAUDE = {"write": UNBOUND, "refused": None, "failed": UNBOUND, "unlisted": None}
EXPECTED = {
    claude_logs: _CLAUDE | {"proxied": None},
    claude_everything: _CLAUDE | {"proxied": UNBOUND},
    codex_logs: {
        "write": UNBOUND,
        "refused": None,
        "forbidden": "missing_decision",
        "proxied": None,
    },
}


@pytest.fixture(scope="module", params=EXPECTED, ids=lambda run: run.__name__)
def session(request, tmp_path_factory):
    """The files of an agent's OTLP requests, and the rule that each of its calls should get."""
    folder = tmp_path_factory.mktemp("agent")
    files = request.param(folder)
    assert (folder / "work/watched/b.txt").read_text() == SECRET
    return files, EXPECTED[request.param]


def spans_in(files):
    return [span for path in files for span in read_spans(path)]


def rules_by_action(files, expected):
    said = [span.attributes for span in spans_in(files) if names.LOGGED in span.attributes]
    return {e[names.ACTION_ID]: expected[e[names.CALL_ID].removeprefix("call-")] for e in said}


def send(files, url):
    for path in files:
        _, signal, encoding = path.name.split(".")
        kind = {"content-type": f"application/{'json' if encoding == 'json' else 'x-protobuf'}"}
        body = path.read_bytes()
        httpx.post(
            f"{url}/v1/{signal}", content=body, headers=kind, trust_env=False
        ).raise_for_status()


def rules_in(report):
    return {action["action_id"]: action["rule"] for action in report["actions"]}


def test_each_call_is_one_action_with_its_decision(session):
    files, expected = session
    report = check(*files)
    assert len(report["actions"]) == len(expected)
    assert rules_in(report) == rules_by_action(files, expected)
    assert not report["damage"]


def test_the_agents_log_and_the_witnessed_write_are_one_action(session):
    events = [span.attributes for span in spans_in(session[0])]
    (write,) = (event for event in events if event.get(names.EFFECT_KIND) == "write")
    joined = [e for e in events if e.get(names.ACTION_ID) == write[names.ACTION_ID]]
    logged = {(e[names.STAGE], e[names.CALL_ID]) for e in joined if names.LOGGED in e}
    # Codex logs no decision for a tool that its settings approve.
    stages = ["tool"] if "forbidden" in session[1] else ["decision", "tool"]
    assert logged == {(stage, "call-proxied") for stage in stages}


def test_serve_agrees_and_stores_no_content(session, tmp_path):
    files, expected = session
    wanted = rules_by_action(files, expected)
    with (
        Endpoint() as verdicts,
        Serve(tmp_path / "store.db", "--wait", "1s", "--verdicts", verdicts.url) as serve,
    ):
        send(files, serve.urls["http"])
        wait_until(lambda: verdicts.last_rules() == wanted)
    assert rules_in(check(tmp_path / "store.db")) == wanted
    assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_the_collector_agrees_and_makes_the_same_spans(session, tmp_path, new_collector):
    files, _ = session
    configuration = pipeline(tmp_path)
    configuration["exporters"]["file/logs"] = {"path": tmp_path / "logs.jsonl"}
    logs = {"receivers": ["otlp"], "processors": ["evidence"], "exporters": ["file/logs"]}
    configuration["service"]["pipelines"]["logs"] = logs
    collector = new_collector(configuration).start()
    send(files, collector.http_url)
    await_verdicts_of_check(tmp_path, spans_in(files))
    collector.stop()
    for stored in (tmp_path / "spans.jsonl", tmp_path / "logs.jsonl"):
        assert logged_in([stored]) == logged_in(files)
        assert SECRET not in stored.read_text()


def logged_in(files):
    return {span.span_id: span for span in spans_in(files) if names.LOGGED in span.attributes}


def test_a_stock_collector_strips_nothing_that_serve_reads(session, tmp_path, new_collector):
    shipped = yaml.safe_load((ROOT / "collector-config/serve.yaml").read_text())
    logs = {"receivers": ["otlp"], "processors": ["transform/content"], "exporters": ["file"]}
    collector = new_collector(
        {
            "processors": {"transform/content": shipped["processors"]["transform/content"]},
            "exporters": {"file": {"path": tmp_path / "logs.jsonl"}},
            "service": {"pipelines": {"logs": logs}},
        }
    ).start()
    send([path for path in session[0] if ".logs." in path.name], collector.http_url)
    collector.stop()
    assert logged_in([tmp_path / "logs.jsonl"]) == logged_in(session[0])


def test_run_judges_claude_code_over_grpc_and_init_relaxes_it(tmp_path):
    evidence, settings = tmp_path / "evidence.jsonl", tmp_path / "evidence.toml"
    claude_code(
        tmp_path,
        [call("write", "Write", file_path=str(tmp_path / "work/a.txt"), content=SECRET)],
        *("--permission-mode", "default", "--allowedTools", "Write"),
        env={"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_LOG_TOOL_DETAILS": "1"},
        under=[*COMMAND, "run", "--out", evidence, "--"],
        status=3,
    )
    assert list(rules_in(check(evidence)).values()) == [UNBOUND]
    assert SECRET not in evidence.read_text()
    subprocess.run([*COMMAND, "init", evidence, "--out", settings], check=True)
    assert list(rules_in(check(evidence, "--policy", settings)).values()) == [None]


def test_run_judges_codex(tmp_path):
    evidence = tmp_path / "evidence.jsonl"
    endpoint = "otel.exporter.otlp-http.endpoint=$OTEL_EXPORTER_OTLP_ENDPOINT/v1/logs"
    under = [*COMMAND, "run", "--out", evidence, "--", "sh", "-c", f'"$@" -c "{endpoint}"', "sh"]
    codex(tmp_path, [call("list", "exec_command", cmd="ls")], under=under, status=3)
    assert list(rules_in(check(evidence)).values()) == [UNBOUND]
