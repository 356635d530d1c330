"""Whatever goes wrong, nothing passes, and no file and no process is left."""

import os
import resource
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from otel_evidence.sources.writing import to_json_line
from otel_evidence.spill import judging
from otel_evidence.spill.cores import usable_cores
from otel_evidence.spill.scratch import Scratch
from tests.cli.commands import cli, saved  # noqa: F401
from tests.report.samples import chain, tool_span
from tests.spill.forcing import WITH_WORKERS, forced

SPANS = [span for n in range(20) for span in chain(f"good{n}")]
# Prints a line once a worker has stored a chunk.
_FORCED = """
import os
from otel_evidence.cli import main
from otel_evidence.spill import intake, stored
from otel_evidence.spill.piles import Effort
intake.default_effort = lambda: Effort(2, 0, batch_spans=5, block_bytes=3000)
parent, write = os.getpid(), stored.Stored.write
def noisy(*arguments):
    if os.getpid() != parent:
        os.write(1, b"stored\\n")
    return write(*arguments)
stored.Stored.write = noisy
main()
"""


def test_a_small_input_starts_no_process_and_makes_no_file(cli, monkeypatch):  # noqa: F811
    monkeypatch.setenv("TMPDIR", "absent")
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("it started a process"))
    assert cli("find", saved(*SPANS), "--out", "excerpt").status == 0


def test_a_folder_that_cannot_be_used_is_named(cli, monkeypatch):  # noqa: F811
    monkeypatch.setenv("TMPDIR", "absent")
    with forced(WITH_WORKERS):
        status, out, err = cli("check", saved(*SPANS))
    assert (status, out) == (2, "")
    assert "absent cannot hold them: No such file or directory" in err


def test_a_file_that_cannot_grow_is_an_error(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", _FORCED, "check", saved(*SPANS, name=tmp_path / "evidence")],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000)),
    )
    assert done.returncode == 2
    assert "cannot hold them: File too large; free some room there, or set TMPDIR" in done.stderr
    assert "PASS" not in done.stdout


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "a worker process ended early"),
        (lambda: bytearray(1 << 60), "out of memory"),
        (lambda: 1 / 0, "otel-evidence itself failed"),
    ],
)
def test_a_worker_that_fails_gives_no_verdict(cli, monkeypatch, mishap, message):  # noqa: F811
    parent, judge = os.getpid(), judging.judge_group
    monkeypatch.setattr(
        judging, "judge_group", lambda *given: judge(*given) if os.getpid() == parent else mishap()
    )
    with forced(WITH_WORKERS):
        status, out, err = cli("check", saved(*SPANS))
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing(tmp_path, stop):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", _FORCED, "check", "-"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        **pipes,
    ) as process:
        process.stdin.write(b"".join(to_json_line([span]) for span in SPANS * 4))
        process.stdin.flush()
        assert process.stdout.readline() == b"stored\n"
        links = Path(f"/proc/{process.pid}/fd").iterdir()
        files = [link for link in links if str(tmp_path) in os.path.realpath(link)]
        assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
        process.send_signal(stop)
        process.stdin.close()  # Python hears of a signal between two reads only after the second.
        # The workers have this pipe too, so it ends only when they all have.
        assert b"PASS" not in process.stdout.read()
    assert process.returncode not in (0, 1, 3)
    assert not list(tmp_path.iterdir())


def test_a_ctrl_c_while_workers_start_is_not_lost(tmp_path):
    interrupt = "lambda: signal.raise_signal(signal.SIGINT)"
    hook = f"import os, signal; os.register_at_fork(after_in_parent={interrupt})"
    done = subprocess.run(
        [sys.executable, "-c", hook + _FORCED, "check", saved(*SPANS, name=tmp_path / "evidence")],
        capture_output=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    assert (done.returncode, done.stdout) == (130, b"")


def test_no_content_reaches_the_disk(cli, monkeypatch):  # noqa: F811
    written, append = [], Scratch.append
    monkeypatch.setattr(Scratch, "append", lambda f, data: written.append(data) or append(f, data))
    content = {"gen_ai.tool.call.arguments": "the secret"}
    spans = [s._replace(attributes=s.attributes | content) for s in (*SPANS, tool_span("search"))]
    with forced(WITH_WORKERS._replace(cores=1)):
        cli("find", saved(*spans), "--out", "excerpt")
    assert b"good7" in b"".join(written)
    assert b"secret" not in b"".join(written)


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 6),
        ("3:cpu:/docker/1", {"cpu/cpu.cfs_quota_us": "200", "cpu/cpu.cfs_period_us": "100"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 6),
    ],
)
def test_cores_are_those_that_the_container_allows(tmp_path, monkeypatch, groups, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(6)), raising=False)
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **texts}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cores(tmp_path) == expected
