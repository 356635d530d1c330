import contextlib
import os
import pty
import subprocess

import pytest

from tests.sources import forms
from tests.sources.checking import COMMAND, check
from tests.sources.fake_backends import serving
from tests.validate import evidence

CLEAN = evidence.to_spans(evidence.chain())
WRONG = evidence.to_spans(evidence.chain(t={"operation": "delete"}))


@pytest.mark.parametrize(
    ("spans", "tail", "status"), [(CLEAN, b"", 0), (CLEAN, b'{"resou', 3), (WRONG, b'{"resou', 1)]
)
def test_damage_turns_a_pass_into_3_and_hides_no_violation(spans, tail, status, tmp_path, capsys):
    (path := tmp_path / "spans").write_bytes(forms.lines(spans) + tail)
    found, report = check(capsys, path)
    assert (found, len(report["damage"])) == (status, 1 if tail else 0)


def test_a_search_that_may_be_cut_never_passes(capsys):
    listed = {"traces": [{"traceID": "1"}, {"traceID": "2"}]}
    replies = {"search": listed, f"{1:032x}": forms.tempo(CLEAN), f"{2:032x}": {}}
    with serving(lambda request: replies[request.path.rpartition("/")[2]]) as (url, _):
        range_ = ["--since", "2026-09-21T14:00Z", "--until", "2026-09-21T15:00Z"]
        status, report = check(capsys, "--tempo", url, *range_)
    assert (status, report["summary"]["pass"]) == (3, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to read"),
        (["spans.json", "--service", "agent"], "need --jaeger or --tempo"),
        (["--jaeger", ""], "must look like http://"),
        (["--jaeger", "user:s3cret@jaeger"], "must look like http://"),
        (["--jaeger", "one", "--tempo", "other"], "not both"),
        (["--tempo", "one", "--timeout", "nan"], "--timeout"),
    ],
)
def test_wrong_usage_exits_2_with_its_cause(arguments, cause, capsys):
    status, error = check(capsys, *arguments)
    assert status == 2 and cause in error and "s3cret" not in error


def test_a_pipe_is_read_and_shows_no_progress():
    data = forms.FORMS["gzip protobuf"](WRONG)
    done = subprocess.run([*COMMAND, "check", "-"], input=data, capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_terminal_shows_progress_with_the_files_name_as_text(tmp_path):
    (tmp_path / "[bold]\x1bc").write_bytes(forms.lines(CLEAN))
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        [*COMMAND, "check", "."],
        cwd=tmp_path,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=terminal,
    ) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError), os.fdopen(screen, "rb", buffering=0) as output:
            while chunk := output.read(4096):
                shown += chunk
    assert process.returncode == 0
    assert rb"[bold]\x1bc" in shown and b"100%" in shown
