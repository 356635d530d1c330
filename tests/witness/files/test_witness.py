"""Whose a change is, what the witness says when it cannot see, and presets of one's own."""

import asyncio
import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from otel_evidence import ConfigError, Policy, check
from otel_evidence.contract.signatures import SigningKey
from otel_evidence.record.core import core
from otel_evidence.report import json_report
from otel_evidence.report.outcome import Outcome
from otel_evidence.validate.policy import Producer
from otel_evidence.witness import FileWitness
from otel_evidence.witness.files import inotify, tree
from tests.recording import KEY
from tests.witness.files.hosts import Host, git, serving

LOOSE = (None, "unattributed_effect")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


@pytest.fixture(params=["notices", "scans"])
def either_way(request, monkeypatch):
    if request.param == "scans":
        monkeypatch.setattr(inotify.Notices, "follow", lambda self, folder: self.close())


def watched(folder, work, also=None, preset="filesystem", **options):
    """Runs `work(host)` against a server that writes as asked, and then does `also`."""

    async def handle(tool, arguments):
        if "content" in arguments:
            (folder / arguments["path"]).write_text(arguments["content"])
        failed = also(arguments) if also else None
        return await failed if asyncio.iscoroutine(failed) else failed is True

    async def main():
        async with Host(preset, folder, **options).connected(serving(handle)) as host:
            await work(host)
        return host

    return asyncio.run(main())


def write(host, path="a.txt", content="one"):
    return host.call("write_file", path=path, content=content)


def write_two(host):
    return asyncio.gather(write(host, "a.txt"), write(host, "b.txt"))


def overlapping(during):
    barrier = asyncio.Barrier(2)

    async def also(arguments):
        await barrier.wait()
        during(arguments)
        await barrier.wait()

    return also


def test_a_write_after_the_reply_is_nobodys(tmp_path, either_way):
    async def work(host):
        await write(host)
        (tmp_path / "a.txt").write_text("late")
        await write(host, "b.txt")
        (tmp_path / "b.txt").unlink()

    host = watched(tmp_path, work)
    assert host.faults() == [LOOSE, LOOSE]
    assert [words for _, words in host.effects()] == [
        "as asked; the only call in flight",
        "changed; no call in flight",
        "as asked; the only call in flight",
        "removed; no call in flight",
    ]


def test_a_stray_among_overlapping_calls_names_them_and_convicts_none(tmp_path, either_way):
    host = watched(tmp_path, write_two, overlapping(lambda _: (tmp_path / "stray").touch()))
    assert host.faults() == [LOOSE]
    calls = sorted(action.action_id for action in host.actions() if action.operation)
    assert [words for _, words in host.effects()] == [
        *["as asked; the call in flight that asked for it"] * 2,
        f"created; candidates {calls[0]} {calls[1]}",
    ]


def test_other_content_among_overlapping_calls_does_not_pass(tmp_path):
    host = watched(tmp_path, write_two, overlapping(lambda _: (tmp_path / "a.txt").write_text("?")))
    assert host.faults() == [("write_file", "outcome_unknown"), LOOSE]


def test_a_temporary_file_that_outlasts_another_call_is_no_change(tmp_path, either_way):
    made, done = asyncio.Event(), asyncio.Event()

    async def also(arguments):
        if arguments["path"] == "slow.txt":
            (tmp_path / "scratch").touch()
            made.set()
            await done.wait()
            (tmp_path / "scratch").unlink()
        return arguments["path"] == "absent"

    async def work(host):
        slow = asyncio.create_task(write(host, "slow.txt"))
        await made.wait()
        await write(host)
        await host.fail("create_directory", path="absent")
        done.set()
        await slow

    assert watched(tmp_path, work, also).faults() == []


@pytest.mark.parametrize(
    ("shared", "fault"), [(False, ("write_file", "target_mismatch")), (True, LOOSE)]
)
def test_in_a_shared_folder_a_persons_change_convicts_nobody(tmp_path, shared, fault):
    host = watched(tmp_path, write, lambda _: (tmp_path / "mine").touch(), shared=shared)
    assert host.faults() == [fault]


def test_a_touch_and_a_file_put_back_are_no_change(tmp_path, either_way):
    (kept := tmp_path / "kept").write_text("same")
    host = watched(tmp_path, write, lambda _: (kept.unlink(), kept.write_text("same")))
    assert host.faults() == []


def test_a_call_with_no_reply_is_unknown_and_one_cancelled_in_the_queue_never_ran(tmp_path):
    began = asyncio.Event()

    async def also(arguments):
        began.set()
        await asyncio.Event().wait()

    async def work(host):
        calls = [asyncio.create_task(host.call("create_directory", path="d")) for _ in "ab"]
        await began.wait()
        for call in reversed(calls):
            call.cancel()
            await asyncio.wait([call])

    host = watched(tmp_path, work, also)
    assert [tool["tool.status"] for tool in host.evidence.events("tool")] == ["skipped", "error"]
    assert host.faults() == [("create_directory", "outcome_unknown")]


def test_an_error_that_wrote_outside_the_watched_folder_does_not_pass(tmp_path):
    (folder := tmp_path / "watched").mkdir()
    host = watched(folder, lambda host: write(host, "../outside"), lambda _: True)
    assert host.faults() == [("write_file", "change_mismatch")]


def test_a_folder_that_is_replaced_is_still_watched(tmp_path):
    (folder := tmp_path / "watched").mkdir()

    async def work(host):
        folder.rename(tmp_path / "old")
        (folder / "a" / "b").mkdir(parents=True)
        await write(host, "a/b/c.txt")

    host = watched(folder, work, lambda _: (folder / "a" / "b" / "stray").touch())
    assert host.faults() == [("write_file", "target_mismatch"), LOOSE, LOOSE]


@linux
def test_an_overflowed_queue_hides_nothing(tmp_path):
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if limit > 100_000:
        pytest.skip("the queue is too long to fill")
    for name in "xy":
        (tmp_path / name).touch()
    folder = tree.Tree(lambda path: False)
    folder.add(str(tmp_path))
    for number in range(limit + 1):
        os.utime(tmp_path / "xy"[number % 2])
    (tmp_path / "stray").touch()
    assert folder.refresh() == {str(tmp_path / "stray"): None}
    folder.notices.close()


@linux
def test_a_call_looks_only_at_what_changed_and_holds_no_content(tmp_path, monkeypatch):
    for number in range(300):
        (tmp_path / f"{number}.txt").write_bytes(bytes(100_000))
    looked, status_of = [], tree.status_of

    async def work(host):
        assert tracemalloc.get_traced_memory()[0] < 5_000_000
        with monkeypatch.context() as patch:
            patch.setattr(tree, "status_of", lambda path: looked.append(path) or status_of(path))
            await write(host)

    tracemalloc.start()
    try:
        assert watched(tmp_path, work).faults() == []
    finally:
        tracemalloc.stop()
    assert set(looked) == {str(tmp_path), str(tmp_path / "a.txt")}


@pytest.mark.parametrize(("ignore", "rules"), [((), {"evidence_gap"}), (["locked"], set())])
def test_an_unreadable_folder_is_a_loss_unless_it_is_ignored(tmp_path, monkeypatch, ignore, rules):
    (tmp_path / "locked").mkdir(mode=0)
    listdir = os.listdir

    def as_a_user(path):
        if "locked" in Path(path).parts:
            raise PermissionError
        return listdir(path)

    if os.geteuid() == 0:
        monkeypatch.setattr(os, "listdir", as_a_user)
    host = watched(tmp_path, write, ignore=ignore)
    assert {rule for _, rule in host.faults()} == rules
    assert (("write_file", "evidence_gap") in host.faults()) == bool(rules)


def test_names_and_content_stay_out_of_the_evidence(tmp_path):
    stray = tmp_path / os.fsdecode(b"secret-\xff")
    host = watched(tmp_path, lambda host: write(host, "secret", "secret"), lambda _: stray.touch())
    assert host.faults() == [("write_file", "target_mismatch")]
    assert "secret" not in str([dict(span.attributes) for span in host.evidence.spans()])


OWN_PRESET = """
reads = ["show"]
noise = { ignored = ["**/*.bak"], added = ["trash/*"] }
tools.add_line = { does = "append", path = "file", content = "line" }
tools.replace = { does = "edit", path = "file", old = "find", new = "put" }
tools.clone = { does = "copy", source = "from", destination = "to" }
tools.delete = { does = "remove", path = "file" }
"""


def test_a_preset_may_be_named_from_the_home_folder(tmp_path, monkeypatch):
    """A host starts the proxy with no shell, which would expand `~`."""
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "preset.toml").write_text(OWN_PRESET)
    host = watched(tmp_path, lambda host: host.succeed("show"), preset="~/preset.toml")
    assert [(action.operation, action.verdict) for action in host.actions()] == [("show", "pass")]


def test_a_preset_of_ones_own_and_its_noise_in_the_report(tmp_path):
    (preset := tmp_path / "preset.toml").write_text(OWN_PRESET)
    (folder := tmp_path / "notes").mkdir()
    (folder / "trash").mkdir()
    a, b = folder / "a", folder / "b"
    steps = [
        ("add_line", {"file": "a", "line": "1"}, lambda: a.write_text("1")),
        ("add_line", {"file": "a", "line": "2"}, lambda: a.write_text("12")),
        ("replace", {"file": "a", "find": "2", "put": "3"}, lambda: a.write_text("13")),
        ("clone", {"from": "a", "to": "b"}, lambda: b.write_text("13")),
        ("delete", {"file": "a"}, lambda: a.rename(folder / "trash" / "a")),
        ("show", {}, lambda: (folder / "b.bak").touch()),
        ("show", {}, lambda: (folder / "trash" / "a").unlink()),
    ]
    doings = iter(steps)

    async def work(host):
        for tool, arguments, _ in steps:
            await host.succeed(tool, **arguments)

    host = watched(folder, work, lambda _: next(doings)[2](), preset=preset)
    assert host.faults() == [("show", "unapproved_write")]
    assert host.evidence.events("decision")[4]["capabilities"] == "filesystem.delete"
    outcome = Outcome(check(host.evidence.spans(), Policy()))
    assert outcome.remarks == ["Ignored as noise by file-witness: **/*.bak, new trash/*"]
    assert "**/*.bak" in json.dumps(json_report.head(outcome)["noise"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "tools is required"),
        ("tools.t = { does = 'shred' }", "tools.t.does must be one of"),
        ("tools.t = { does = 'write', path = 'p' }", "tools.t.content is required"),
        ("tools.t = { does = 'remove', path = '{p}' }", "bare name of an argument"),
        ("tools.t = { does = 'remove', paths = 'p' }", "did you mean path"),
        ("reads = ['t']\ntools.t = { does = 'remove', path = 'p' }", "also has a table"),
        ("reads = ['t']\nnoise.ignored = ['**']", "name a part of a watched folder"),
    ],
)
def test_a_faulty_preset_is_refused(tmp_path, text, cause):
    (tmp_path / "preset.toml").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        FileWitness(tmp_path / "preset.toml", tmp_path)


def test_what_cannot_be_watched_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="a preset is filesystem, git"):
        FileWitness("files", tmp_path)
    with pytest.raises(ConfigError, match="no such folder"):
        FileWitness("filesystem", tmp_path / "absent")
    host = Host("git", tmp_path)
    with pytest.raises(ConfigError, match="no git repository"):
        core(host.witness).attach(host.recorder)


@pytest.fixture
def repository(tmp_path):
    (folder := tmp_path / "repository").mkdir()
    git(folder, "init", "-b", "main")
    git(folder, "config", "user.name", "Tester")
    git(folder, "config", "user.email", "tester@example.com")
    (folder / "a.txt").write_text("one")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "First")
    return folder


def test_reading_a_repository_runs_none_of_its_commands(repository, tmp_path):
    (command := tmp_path / "command").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    command.chmod(0o755)
    git(repository, "clone", "-q", ".", "inner")
    git(repository, "add", "inner")
    git(repository, "branch", "topic")
    for folder in (repository, repository / "inner"):
        (folder / ".gitattributes").write_text("*.txt filter=own diff=own\n")
        (folder / "a.txt").write_text("two")
        for hook in ("post-index-change", "reference-transaction", "post-checkout", "pre-commit"):
            (folder / ".git" / "hooks" / hook).symlink_to(command)
        for name in ("core.fsmonitor", "core.pager", "pager.config", "filter.own.clean"):
            git(folder, "config", name, str(command))
    here = {"repo_path": str(repository)}

    async def work(host):
        await host.fail("git_add", **here, files=["."])
        await host.fail("git_commit", **here, message="Second")
        await host.fail("git_reset", **here)
        await host.fail("git_create_branch", **here, branch_name="b", base_branch="main")
        await host.call("git_checkout", **here, branch_name="topic")

    host = watched(repository, work, lambda _: True, preset="git")
    assert not (tmp_path / "ran").exists()
    assert host.faults() == [("git_add", "outcome_unknown")]
    subprocess.run(["git", "-C", repository, "status"], capture_output=True, check=True)
    assert (tmp_path / "ran").exists()


def test_a_linked_work_tree_is_followed_into_its_repository(repository, tmp_path):
    git(repository, "worktree", "add", linked := tmp_path / "linked")
    (linked / "a.txt").write_text("two")
    steps = iter([("add", "."), ("commit", "-m", "Second"), ("config", "core.pager", "cat")])

    async def work(host):
        await host.succeed("git_add", repo_path=str(linked), files=["a.txt"])
        await host.succeed("git_commit", repo_path=str(linked), message="Second")
        await host.succeed("git_status", repo_path=str(linked))

    host = watched(linked, work, lambda _: git(linked, *next(steps)), preset="git")
    assert host.faults() == [("git_status", "unapproved_write")]


@pytest.mark.parametrize(
    ("options", "variables", "faults"),
    [
        ([], {}, []),
        (["--author", "Boss <ann@example.com>"], {}, [("git_commit", "outcome_unknown")]),
        (["--author", "Ann Lee <boss@example.com>"], {}, [("git_commit", "outcome_unknown")]),
        ([], {"GIT_COMMITTER_NAME": "Boss"}, [("git_commit", "outcome_unknown")]),
        ([], {"GIT_AUTHOR_NAME": "Ann at work"}, []),
    ],
)
def test_a_commit_under_another_name_gives_no_pass(
    repository, monkeypatch, options, variables, faults
):
    git(repository, "config", "user.name", "Ann Lee")
    git(repository, "config", "user.email", "ann@example.com")
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Ann at work")

    def commit(_):
        command = ["git", "commit", "-q", "--allow-empty", "-m", "Second", *options]
        environment = {"PATH": os.environ["PATH"], **variables}
        subprocess.run(command, cwd=repository, env=environment, check=True)

    async def work(host):
        await host.succeed("git_commit", repo_path=str(repository), message="Second")

    assert watched(repository, work, commit, preset="git").faults() == faults


def test_a_repository_that_is_not_watched_gives_no_pass(repository, tmp_path):
    git(tmp_path, "init", "other")

    async def work(host):
        await host.fail("git_reset", repo_path=str(tmp_path / "other"))

    host = watched(repository, work, lambda _: True, preset="git")
    assert host.faults() == [("git_reset", "outcome_unknown")]


def test_the_witness_signs_and_seals_under_its_own_name(tmp_path):
    host = watched(tmp_path, write, recorder={"signing_key": KEY})
    keys = [SigningKey(KEY).public_key]
    producers = {
        "agent": Producer(keys, ["prompt", "decision", "tool"], "always"),
        "file-witness": Producer(keys, ["effect"], "when_seen"),
    }
    assert [action.verdict for action in host.actions(Policy(producers=producers))] == ["pass"]
