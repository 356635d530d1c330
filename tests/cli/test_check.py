import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from otel_evidence import EvidenceError
from otel_evidence.cli.inputs import Inputs
from otel_evidence.cli.judging import jaeger_trace_url
from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.report import markdown_report
from tests.cli.commands import saved
from tests.report.samples import chain, digest, tampered, tool_span, unwitnessed

CHECK = [sys.executable, "-m", "otel_evidence", "check"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([""], "name is empty"),
        (["--jaeger", "http://[x"], "must look like"),
        (["--report", "markdown:"], "but no file"),
    ],
)
def test_a_slip_in_an_option_gets_its_cause(cli, options, cause):
    ran = cli("check", saved(*chain("a")), *options)
    assert ran.status == 2 and cause in ran.err


@pytest.mark.parametrize(
    ("marks", "named"),
    [
        ("content,evidence.scopes,evidence.custom.a", "stripped custom.*, scopes from"),
        ("content", ""),
    ],
)
def test_it_says_which_fields_a_collector_stripped(cli, marks, named):
    first, *rest = chain("a")
    first = first._replace(attributes={**first.attributes, "otel_evidence.stripped": marks})
    ran = cli("check", saved(first, *rest))
    assert (ran.status, "stripped" in ran.out + ran.err) == (0, bool(named))
    assert named in ran.out + ran.err


def test_a_closed_standard_input_is_named(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert cli("check", "-") == (2, "", "error: standard input: is closed\n")


def test_a_report_replaces_its_file_but_adds_to_a_step_summary(cli, monkeypatch, tmp_path):
    summary, other = tmp_path / "summary", tmp_path / "other.md"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    for path in (summary, other):
        path.write_text("12 tests passed\n")
    cli("check", saved(*chain("a")), "--report", f"markdown:{summary}", "--report", other)
    assert other.read_text().startswith("## Evidence: pass")
    assert summary.read_text() == "12 tests passed\n" + other.read_text()


@pytest.mark.parametrize(("name", "is_left"), [("r.md", False), ("link.md", True), ("s.md", True)])
def test_a_report_that_breaks_off_is_removed_if_it_is_ours(cli, monkeypatch, name, is_left):
    def breaking_off(outcome):
        yield "## Evidence"
        raise EvidenceError("a worker process ended early")

    monkeypatch.setattr(markdown_report, "render", breaking_off)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "s.md")
    Path("link.md").symlink_to("elsewhere.md")
    assert cli("check", saved(*chain("a")), "--report", name).status == 2
    assert Path(name).exists() == is_left


@pytest.mark.parametrize("crowded", ["prompt", "decision", "tool", "effect"])
def test_fields_survive_200_other_attributes_or_their_stage_is_missing(cli, crowded):
    limits = SpanLimits(max_span_attributes=128)
    tracer = TracerProvider(ALWAYS_ON, span_limits=limits).get_tracer("own producer")
    spans = []
    for event in chain("a"):
        with tracer.start_span("event", attributes=event.attributes) as span:
            if event.attributes["evidence.stage"] == crowded:
                span.set_attributes({f"tool.definition.{n}": n for n in range(200)})
        spans.append(from_sdk_span(span))
    ran = cli("check", saved(*spans), "--format", "json")
    # Some versions of the SDK drop the newest attributes, and others the oldest.
    survived = all("evidence.stage" in span.attributes for span in spans)
    expected = (0, None) if survived else (3, f"missing_{crowded}")
    assert (ran.status, ran.json["actions"][0]["rule"]) == expected


def test_json_has_the_shape_of_the_contract(cli):
    ran = cli("check", saved(*tampered("a"), *chain("b")), "--format", "json")
    assert ran.status == 1
    assert ran.json["summary"] == dict(spans=8, actions=2, quarantine=0, violation=1, **{"pass": 1})
    bad, fine = ran.json["actions"]
    assert (fine["verdict"], fine["rule"], fine["stage"]) == ("pass", None, None)
    [finding] = bad.pop("findings")
    assert bad == {
        "action_id": "a",
        "verdict": "violation",
        "rule": "arguments_mismatch",
        "stage": "tool",
        "operation": "transfer",
        "run_id": "run-a",
        "principal": "user:17",
        "approver": None,
        "first_time": 1_790_000_000_000_001,
        "last_time": 1_790_000_000_000_003,
        "decided_at": 1_790_000_000_000_001,
        "ran_at": 1_790_000_000_000_002,
        "handled": None,
        "at_edge": False,
        "trace_ids": [digest("a")],
        "compared": ["arguments.digest", "operation", "principal", "targets"],
    }
    assert finding.pop("message")
    assert finding == {
        "rule": "arguments_mismatch",
        "level": "violation",
        "stage": "tool",
        "event_ids": ["a.decision", "a.tool"],
        "field": "arguments.digest",
        "approved": digest("a"),
        "observed": digest("more"),
        "changed_arguments": ["cents"],
        "details": {},
        "components": ["host", "server"],
        "trace_ids": [digest("a")],
    }


@pytest.mark.parametrize("printed", ["text", "json", "junit", "markdown", "html"])
@pytest.mark.parametrize(
    ("spans", "status"),
    [
        (chain("a"), 0),
        (tampered("a") + unwitnessed("b"), 1),
        (chain("a") + unwitnessed("b"), 3),
        ([tool_span("wipe")._replace(attributes={})], 3),
    ],
)
def test_the_exit_status_is_the_same_in_every_format(cli, spans, status, printed):
    assert cli("check", saved(*spans), "--format", printed).status == status


@pytest.mark.parametrize(("spans", "status"), [(chain("a"), 3), (tampered("a"), 1)])
def test_a_torn_file_is_judged_on_the_rest_and_never_passes(cli, spans, status):
    path = Path(saved(*spans, tool_span("wipe")))
    path.write_bytes(path.read_bytes()[:-20])
    ran = cli("check", path, "--format", "json")
    assert (ran.status, ran.json["summary"]["actions"]) == (status, 1)
    assert ran.json["verdict"] != "pass"
    assert "evidence.jsonl" in ran.json["damage"][0]


@pytest.mark.parametrize("command", [["check"], ["explain", "a"], ["init"]])
@pytest.mark.parametrize(
    "content", [None, b"", b"\n\n", b'{"resourceSpans": [{"sco', b'{"unknown": []}', b"\x89PNG\0\1"]
)
def test_an_unusable_file_is_named_and_exits_2(cli, command, content):
    if content is not None:
        Path("odd.json").write_bytes(content)
    ran = cli(*command, "odd.json")
    assert (ran.status, ran.out) == (2, "")
    assert "odd.json: " in ran.err


@pytest.mark.parametrize(
    ("policy", "cause"),
    [("[levels", "line"), ("skew = 1", "skew"), ("[levels]\nmissing_efect = 'note'", "did you")],
)
def test_a_bad_policy_is_named_with_the_cause(cli, policy, cause):
    Path("policy.toml").write_text(policy + "\n")
    ran = cli("check", saved(*chain("a")), "--policy", "policy.toml")
    assert ran.status == 2
    assert "policy.toml" in ran.err and cause in ran.err


def test_a_report_spoils_no_folder_of_evidence(cli, tmp_path):
    path = saved(*chain("a"), name=tmp_path / "spans.json")
    before = path.read_bytes()
    assert cli("check", tmp_path, "--report", path).status == 2
    assert cli("check", tmp_path, "--report", tmp_path / "report.html").status == 0
    assert path.read_bytes() == before


def test_one_check_writes_several_reports(cli):
    wanted = ["out/r.html", "out/r.xml", "r.json", "markdown:summary"]
    ran = cli("check", saved(*tampered("a")), *(f"--report={name}" for name in wanted))
    assert ran.status == 1 and "VIOLATION" in ran.out
    starts = [
        Path(name).read_text()[:5] for name in ("out/r.html", "out/r.xml", "r.json", "summary")
    ]
    assert starts == ["<!doc", "<?xml", '{"sum', "## Ev"]


@pytest.mark.parametrize(
    "report", ["./spans.json", "other.jsonl", "text:spans.json/below", "html:.", "json:link"]
)
def test_a_report_that_cannot_be_written_exits_2_and_spoils_no_evidence(cli, report):
    before = Path(saved(*chain("a"), name="spans.json")).read_bytes()
    Path("link").symlink_to("spans.json")
    assert cli("check", "spans.json", "--report", report).status == 2
    assert Path("spans.json").read_bytes() == before


@pytest.mark.parametrize("url", ["javascript:alert('{trace_id}')", "https://traces.invalid/"])
def test_a_trace_url_must_be_a_web_address_with_a_place_for_the_id(cli, url):
    assert cli("check", saved(*chain("a")), "--trace-url", url).status == 2


def test_links_to_jaeger_hold_no_password():
    inputs = Inputs(jaeger="https://me:secret@traces.invalid:8443/jaeger/?token=secret")
    assert jaeger_trace_url(inputs) == "https://traces.invalid:8443/jaeger/trace/{trace_id}"


def test_colour_is_for_terminals_and_can_be_forced_or_refused(cli, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    path = saved(*tampered("a"))
    assert "\x1b" not in cli("check", path).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[1;31mVIOLATION" in cli("check", path).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in cli("check", path).out


def test_a_console_that_cannot_show_a_name_gets_its_escapes(tmp_path):
    path = saved(*tampered("a", "转账"), name=tmp_path / "e.jsonl")
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*CHECK, path], capture_output=True, env=environment)
    assert (done.returncode, done.stderr) == (1, b"")
    assert rb"\u8f6c\u8d26" in done.stdout


def test_a_reader_that_hangs_up_changes_no_verdict(tmp_path):
    path = saved(*unwitnessed("a"), name=tmp_path / "e.jsonl")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*CHECK, path], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (3, b"")


def test_checking_a_file_loads_no_library_of_another_job(tmp_path):
    path = saved(*chain("a"), name=tmp_path / "e.jsonl")
    command = [sys.executable, "-X", "importtime", *CHECK[1:], path, "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "orjson" in loaded
    assert not loaded & {"grpc", "httpx", "jinja2", "rich.console", "opentelemetry.sdk.trace"}


def test_the_outside_cases_get_their_verdicts(cli, outside_samples):
    expected = json.loads((outside_samples / "cases" / "expected.json").read_text())
    assert expected
    for name, wanted in expected.items():
        ran = cli("check", outside_samples / "cases" / f"{name}.jsonl", "--format", "json")
        assert any(action.items() >= wanted.items() for action in ran.json["actions"]), name


@pytest.mark.parametrize(
    ("capture", "calls"), [("mcp-sdk-stdio", 5), ("fastmcp-stdio", 3), ("pydantic-ai-approval", 3)]
)
def test_each_call_in_a_trace_with_no_evidence_misses_its_receipt(
    cli, outside_samples, capture, calls
):
    ran = cli("check", outside_samples / "captures" / f"{capture}.jsonl", "--format", "json")
    assert ran.status == 3
    assert [action["rule"] for action in ran.json["actions"]] == ["missing_decision"] * calls
