import httpx
import pytest

from otel_evidence.contract.durations import SECOND
from otel_evidence.sources.backends.jaeger import PAGE
from otel_evidence.sources.files import read_file
from otel_evidence.sources.reading import Reading
from otel_evidence.sources.time_range import stamp
from tests.services.jaeger import running_jaeger
from tests.sources.checking import check, conformance_cases, demo_evidence, verdicts
from tests.sources.fake_backends import query
from tests.sources.samples import START_NS, make_span
from tests.validate import evidence

pytestmark = pytest.mark.service

HOUR = 3600 * SECOND


@pytest.fixture(scope="module")
def jaeger(tmp_path_factory):
    """The tests share it, each in a time of its own."""
    with running_jaeger(tmp_path_factory.mktemp("jaeger")) as running:
        yield running


def between(start_ns, end_ns):
    return {"since": stamp(start_ns), "until": stamp(end_ns), "margin": "0"}


def test_the_demos_evidence_gets_the_same_report_after_a_trip(jaeger, tmp_path, capsys):
    path = demo_evidence(tmp_path)
    spans = list(read_file(path, Reading()))
    jaeger.store(spans)
    expected = check(capsys, path)
    assert expected[0] == 1
    assert check(capsys, "--jaeger", jaeger.query_url) == expected
    for api, folder in (
        ("/api/traces", tmp_path / "download"),
        ("/api/v3/traces", tmp_path / "v3"),
    ):
        folder.mkdir()
        for trace_id in {span.trace_id for span in spans}:
            reply = httpx.get(f"{jaeger.query_url}{api}/{trace_id}").raise_for_status()
            (folder / f"{trace_id}.json").write_bytes(reply.content)
        assert check(capsys, folder) == expected, api


def test_each_conformance_case_gets_the_same_findings_after_a_trip(jaeger):
    for number, (name, spans, policy) in enumerate(conformance_cases(), 1):
        start = START_NS - 1000 * HOUR + number * HOUR
        # Badger keeps one span for each trace id, span id and start.
        spans = [
            span._replace(
                trace_id=f"{number:04x}{span.trace_id[4:]}",
                start_ns=start + index * 1000,
                end_ns=start + SECOND,
            )
            for index, span in enumerate(spans)
        ]
        jaeger.store(spans)
        found, reading = query(jaeger=jaeger.query_url, **between(start, start + SECOND))
        assert (len(found), reading.damage) == (len(spans), []), name
        assert verdicts(found, policy) == verdicts(spans, policy), name


def test_a_violation_is_found_under_pages_of_later_traces(jaeger, capsys):
    start = START_NS + 10 * HOUR
    events = evidence.chain(e={"targets": evidence.digests("other")})
    # Each event is in a trace and a service of its own.
    wanted = [
        make_span(10_000 + n, f"service-{n}", start + n * 1000)._replace(attributes=span.attributes)
        for n, span in enumerate(evidence.to_spans(events))
    ]
    spread = [make_span(n, "service-3", start + n * SECOND + 500) for n in range(1, 3 * PAGE)]
    burst = [make_span(20_000 + n, "service-3", start + 3000) for n in range(PAGE + 50)]
    jaeger.store(wanted + spread + burst)
    range_ = ["--since", stamp(start), "--until", stamp(start + HOUR)]
    status, report = check(capsys, "--jaeger", jaeger.query_url, *range_)
    assert (status, report["damage"]) == (1, [])
    assert not any("max_span_age" in warning for warning in report["warnings"])
    assert report["summary"]["spans"] == len(wanted + spread + burst)
    assert [action["rule"] for action in report["actions"]] == ["target_mismatch"]


def test_a_tool_call_with_no_evidence_is_found(jaeger, capsys):
    start = START_NS + 20 * HOUR
    jaeger.store([make_span(30_000, "agent", start, **{"mcp.method.name": "tools/call"})])
    range_ = ["--since", stamp(start - SECOND), "--until", stamp(start + SECOND)]
    status, report = check(capsys, "--jaeger", jaeger.query_url, "--service", "agent", *range_)
    assert (status, [action["rule"] for action in report["actions"]]) == (3, ["missing_decision"])


def test_an_empty_range_is_no_pass_and_a_wrong_path_is_an_error(jaeger, capsys):
    range_ = ["--since", "2001-01-01", "--until", "2001-01-02"]
    status, report = check(capsys, "--jaeger", jaeger.query_url, *range_)
    assert (status, report["actions"], report["damage"]) == (3, [], [])
    status, error = check(capsys, "--jaeger", f"{jaeger.query_url}/search", *range_)
    assert status == 2 and "/api/v3/services" in error
