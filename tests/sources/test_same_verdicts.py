import pytest

from otel_evidence.sources.files import read_file
from otel_evidence.sources.reading import Reading
from tests.sources.checking import check, conformance_cases, demo_evidence, verdicts
from tests.sources.fake_backends import serving, tempo_api
from tests.sources.forms import FORMS
from tests.sources.samples import read_bytes


def test_the_demos_evidence_gets_the_same_report_from_every_form_and_from_tempo(tmp_path, capsys):
    path = demo_evidence(tmp_path)
    spans = list(read_file(path, Reading()))
    status, report = expected = check(capsys, path)
    assert status == 1
    assert {action["verdict"] for action in report["actions"]} == {
        "pass",
        "quarantine",
        "violation",
    }
    for name, write in FORMS.items():
        path.write_bytes(write(spans))
        assert check(capsys, path) == expected, name
    with serving(tempo_api(spans)) as (url, _):
        assert check(capsys, "--tempo", url) == expected


@pytest.fixture(scope="module")
def cases():
    return [(*case, verdicts(*case[1:])) for case in conformance_cases()]


# One form for each reader of attributes. The others differ in their bytes alone.
@pytest.mark.parametrize("form", ["protobuf", "snake case", "console", "jaeger download"])
def test_each_conformance_case_gets_the_same_findings(form, cases):
    assert cases
    for name, spans, policy, expected in cases:
        # The console exporter writes a span's two ids together or not at all.
        if spans and (form != "console" or all(span.span_id for span in spans)):
            assert verdicts(read_bytes(FORMS[form](spans))[0], policy) == expected, name
