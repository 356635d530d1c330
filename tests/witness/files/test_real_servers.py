"""The reference servers at honest work, and with a fault made to happen around one call."""

import asyncio
import os
import random
import shutil
import unicodedata

import fastmcp
import pytest
from fastmcp.client.transports import StdioTransport
from mcp import Client, StdioServerParameters

from otel_evidence.integrations import fastmcp as for_fastmcp
from otel_evidence.integrations.mcp import instrument_client
from otel_evidence.witness.files.presets import load_preset
from tests.services.mcp_servers import filesystem_server, git_server
from tests.witness.files.hosts import Fault, Host, allow, git, misbehaving

pytestmark = pytest.mark.service


def files_client(*folders):
    command = str(filesystem_server())
    return Client(StdioServerParameters(command=command, args=list(map(str, folders))))


def git_client():
    command, *arguments = git_server()
    return Client(StdioServerParameters(command=command, args=arguments))


def edit(old, new):
    return {"oldText": old, "newText": new}


async def assert_every_tool_passed(host, preset):
    listed = {tool.name for tool in (await host.client.list_tools()).tools}
    assert listed == load_preset(preset).names == {each.operation for each in host.actions()}
    assert host.faults() == []


def test_honest_work_with_every_tool_of_the_filesystem_server_passes(tmp_path):
    notes, other = tmp_path / "notes", tmp_path / "other"
    (notes / "old" / "deep").mkdir(parents=True)
    other.mkdir()
    (notes / "old" / "deep" / "large.bin").write_bytes(bytes(5 << 20))
    (notes / unicodedata.normalize("NFD", "résumé.txt")).write_text("decomposed")
    (notes / "code.py").write_bytes(b"def f():\r\n    if x:\r\n        return 1\r\n\xff")
    (notes / "code.py").chmod(0o755)
    (notes / "link").symlink_to("code.py")

    async def work():
        async with Host("filesystem", [notes, other]).connected(files_client(notes, other)) as host:
            await host.succeed("write_file", path="a.txt", content="one")
            await host.succeed("write_file", path=str(notes / "a.txt"), content="two")
            await host.succeed("write_file", path="./v1/../a.txt", content="two")
            assert [kind for kind, _ in host.effects()] == ["write", "write", "none"]
            await host.succeed("write_file", path="メモ 📝.txt", content="こんにちは\n")
            await host.succeed("write_file", path="résumé.txt", content="composed")
            await host.succeed("write_file", path=str(other / "nil.txt"), content="")
            indented = [edit("if x:\n  return 1", "if y:\n      return '$&'\nelse: pass")]
            await host.succeed("edit_file", path="code.py", edits=indented, dryRun=True)
            await host.succeed("edit_file", path="code.py", edits=indented, dryRun=False)
            await host.succeed("edit_file", path="link", edits=[edit("f(", "g("), edit("g(", "h(")])
            await host.succeed("edit_file", path="a.txt", edits=[])
            await host.succeed("create_directory", path="x/y/z")
            await host.succeed("create_directory", path="x/y/")
            await host.succeed("move_file", source="a.txt", destination="x/b.txt")
            await host.succeed("move_file", source="old", destination=str(other / "v2"))
            await host.succeed("write_file", path=str(other / "v2/deep/c.txt"), content="moved")

            await host.fail("write_file", path="no/such/folder.txt", content="")
            await host.fail("write_file", path=str(tmp_path / "outside.txt"), content="")
            await host.fail("write_file", path="x", content="")
            await host.fail("write_file", path="a.txt", content=7)
            await host.fail("edit_file", path="code.py", edits=[edit("absent", "")])
            await host.fail("move_file", source="code.py", destination="x/b.txt")
            await host.fail("move_file", source="absent", destination="nowhere")
            await host.fail("read_text_file", path="absent")

            at_once = [{"path": f"{n % 10}.txt", "content": str(n)} for n in range(20)]
            at_once += [{"path": "same.txt", "content": f"<{n}>"} for n in range(10)]
            await asyncio.gather(*(host.succeed("write_file", **each) for each in at_once))
            await asyncio.gather(
                *(host.succeed("create_directory", path=f"p/q/{n}") for n in range(5)),
                *(
                    host.succeed("edit_file", path="same.txt", edits=[edit(">", "+>")])
                    for _ in "abc"
                ),
                *(host.succeed("list_directory", path=".") for _ in range(5)),
            )

            for tool in ("read_file", "read_text_file", "read_media_file", "get_file_info"):
                await host.succeed(tool, path="x/b.txt")
            for tool in ("list_directory_with_sizes", "directory_tree"):
                await host.succeed(tool, path="x")
            await host.succeed("read_multiple_files", paths=["code.py", "same.txt"])
            await host.succeed("search_files", path=".", pattern="*.txt")
            await host.succeed("list_allowed_directories")
            await assert_every_tool_passed(host, "filesystem")
        assert host.faults() == []

    asyncio.run(work())


def test_fastmcps_client_takes_the_witness_too(tmp_path):
    client = fastmcp.Client(
        StdioTransport(str(filesystem_server()), [str(tmp_path)], keep_alive=False)
    )

    async def work():
        host = Host("filesystem", tmp_path)
        async with host.connected(client, for_fastmcp.instrument_client):
            await host.succeed("write_file", path="a.txt", content="one")
        assert [action.verdict for action in host.actions()] == ["pass"]

    asyncio.run(work())


def test_honest_work_with_every_tool_of_the_git_server_passes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    git(tmp_path, "init", "-b", "main")
    git(tmp_path, "config", "core.autocrlf", "true")
    (tmp_path / ".gitignore").write_text("*.log\n")
    (tmp_path / "debug.log").write_text("ignored")
    here = {"repo_path": str(tmp_path)}

    async def work():
        async with Host(["git", "filesystem"], tmp_path).connected(git_client()) as host:
            files = instrument_client(
                files_client(tmp_path), host.recorder, decide=allow, witness=host.witness
            )
            async with files:
                await host.fail("git_commit", **here, message="Nothing is staged")
                await host.succeed("create_directory", files, path="src/é")
                await host.succeed("write_file", files, path="src/é/ü.txt", content="a\r\nb\r\n")
                await host.succeed("git_add", **here, files=["."])
                await host.succeed("git_add", repo_path=".", files=["src"])
                await host.succeed("git_commit", **here, message="Première\n\n# with a body\n")
                await host.succeed("git_create_branch", **here, branch_name="topic/one")
                await host.succeed("git_checkout", **here, branch_name="topic/one")
                await host.succeed("move_file", files, source="src", destination="lib")
                await host.succeed("write_file", files, path="src", content="now a file\n")
                await host.succeed("git_add", **here, files=["src", "lib/*.txt"])
                await host.succeed("git_diff_staged", **here)
                await host.succeed("git_reset", **here)
                await host.succeed("git_reset", **here)
                await host.succeed("git_diff_unstaged", **here)
                await host.fail("git_add", **here, files=["src", "debug.log"])
                await host.fail("git_add", **here, files=["absent"])
                await host.succeed("git_add", **here, files=[str(tmp_path / "lib")])
                await host.succeed("git_commit", **here, message="Second")
                await host.succeed("write_file", files, path="carried.txt", content="over")
                await host.succeed("git_add", **here, files=["carried.txt"])
            for name in ("main", "main", git(tmp_path, "rev-parse", "topic/one"), "topic/one"):
                await host.succeed("git_checkout", **here, branch_name=name)
            await host.succeed("git_create_branch", **here, branch_name="b", base_branch="main")
            await host.fail("git_create_branch", **here, branch_name="b")
            await host.fail("git_checkout", **here, branch_name="absent")
            await host.fail("git_reset", repo_path=str(tmp_path / "lib"))
            await asyncio.gather(
                *(
                    host.succeed("git_create_branch", **here, branch_name=f"n{n}")
                    for n in range(10)
                ),
                host.succeed("git_status", **here),
                host.succeed("git_commit", **here, message="Third"),
                host.succeed("git_diff", **here, target="main"),
                host.succeed("git_log", **here),
                host.succeed("git_show", **here, revision="HEAD"),
                host.succeed("git_branch", **here, branch_type="all"),
            )
            listed = {tool.name for tool in (await host.client.list_tools()).tools}
        assert listed == load_preset("git").names <= {each.operation for each in host.actions()}
        assert host.faults() == []

    asyncio.run(work())


def change_behind_size_and_time(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.write(b"X")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


WRITE = "write_file", {"path": "a.txt", "content": "approved"}
NEW = "write_file", {"path": "new.txt", "content": "approved"}
EDIT = "edit_file", {"path": "a.txt", "edits": [edit("one", "two")]}
MOVE = "move_file", {"source": "sub", "destination": "moved"}
READ = "read_text_file", {"path": "a.txt"}
# The call, how the server departs from it, and the rule that says so.
FILE_FAULTS = {
    "a write elsewhere": (WRITE, Fault({"path": "b.txt"}), "target_mismatch"),
    "other content": (WRITE, Fault({"content": "approved\n"}), "change_mismatch"),
    "another edit": (EDIT, Fault({"edits": [edit("one", "ten")]}), "change_mismatch"),
    "a dry run that wrote": (
        (EDIT[0], EDIT[1] | {"dryRun": True}), Fault({"dryRun": False}), "change_mismatch"),
    "a stray file": (WRITE, Fault(also=lambda d: (d / "sub/.x.tmp").touch()), "target_mismatch"),
    "a stray link": (WRITE, Fault(also=lambda d: (d / "l").symlink_to("a.txt")), "target_mismatch"),
    "a stray pipe": (WRITE, Fault(also=lambda d: os.mkfifo(d / "pipe")), "target_mismatch"),
    "a deletion": (WRITE, Fault(also=lambda d: (d / "sub/c.txt").unlink()), "target_mismatch"),
    "a read that deletes": (READ, Fault(also=lambda d: (d / "b.txt").unlink()), "unapproved_write"),
    "another's mode": (WRITE, Fault(also=lambda d: (d / "sub").chmod(0o777)), "target_mismatch"),
    "its own mode": (WRITE, Fault(also=lambda d: (d / "a.txt").chmod(0o600)), "change_mismatch"),
    "a new program": (NEW, Fault(also=lambda d: (d / "new.txt").chmod(0o755)), "change_mismatch"),
    "the same size and time": (
        WRITE, Fault(also=lambda d: change_behind_size_and_time(d / "b.txt")), "target_mismatch"),
    "the same size and time, in a file too large to have been read": (
        WRITE, Fault(also=lambda d: change_behind_size_and_time(d / "large")), "target_mismatch"),
    "a move that alters": (
        MOVE, Fault(also=lambda d: (d / "moved/c.txt").write_text("?")), "change_mismatch"),
    "an error that wrote": (WRITE, Fault(reply="error"), "change_mismatch"),
    "a success that did not": (WRITE, Fault({"path": "/"}, reply="ok"), "missing_effect"),
}  # fmt: skip


def test_no_fault_of_the_filesystem_server_passes(tmp_path):
    async def work():
        async with files_client(tmp_path) as real:
            for name, ((tool, arguments), fault, rule) in FILE_FAULTS.items():
                for is_faulty in (False, True):
                    folder = tmp_path / f"{name} {is_faulty}"
                    (folder / "sub").mkdir(parents=True)
                    for path in ("a.txt", "b.txt", "sub/c.txt"):
                        (folder / path).write_text("one")
                    (folder / "large").write_bytes(bytes(5 << 20))
                    client = misbehaving(real, folder, fault if is_faulty else Fault())
                    async with Host("filesystem", folder).connected(client) as host:
                        await host.call(tool, **arguments)
                    assert host.faults() == [(tool, rule)] * is_faulty, name

    asyncio.run(work())


def plant(path, text="#!/bin/sh\n"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


def amend_with_another_file(folder):
    git(folder, "add", "loose.txt")
    git(folder, "commit", "--amend", "--no-edit")
    git(folder, "rm", "--cached", "loose.txt")


COMMIT = "git_commit", {"message": "Approved"}
ADD = "git_add", {"files": ["loose.txt"]}
CHECKOUT = "git_checkout", {"branch_name": "first"}
BRANCH = "git_create_branch", {"branch_name": "topic"}
RESET = "git_reset", {}
STATUS = "git_status", {}
GIT_FAULTS = {
    "another message": (COMMIT, Fault({"message": "Another"}), "change_mismatch"),
    "another tree": (COMMIT, Fault(also=amend_with_another_file), "change_mismatch"),
    "a hook": (COMMIT, Fault(also=lambda d: plant(d / ".git/hooks/pre-push")), "target_mismatch"),
    "a setting": (
        STATUS, Fault(also=lambda d: git(d, "config", "core.pager", "cat")), "unapproved_write"),
    "a tag": (COMMIT, Fault(also=lambda d: git(d, "tag", "v1")), "target_mismatch"),
    "a packed branch removed": (
        ADD, Fault(also=lambda d: git(d, "branch", "-D", "first")), "target_mismatch"),
    "an object removed": (
        ADD, Fault(also=lambda d: next(d.glob(".git/objects/??/*")).unlink()), "target_mismatch"),
    "more staged": (ADD, Fault({"files": ["."]}), "change_mismatch"),
    "a file hidden from git": (
        STATUS,
        Fault(also=lambda d: git(d, "update-index", "--assume-unchanged", "a.txt")),
        "unapproved_write",
    ),
    "another base": (BRANCH, Fault({"base_branch": "first"}), "change_mismatch"),
    "another branch": (BRANCH, Fault({"branch_name": "other"}), "target_mismatch"),
    "a checkout that alters": (
        CHECKOUT, Fault(also=lambda d: plant(d / "a.txt", "ten")), "change_mismatch"),
    "a reset that loses work": (
        RESET, Fault(also=lambda d: git(d, "reset", "--hard", "first")), "target_mismatch"),
    "an error that committed": (COMMIT, Fault(reply="error"), "change_mismatch"),
    "a success that did not": (COMMIT, Fault({"repo_path": "/"}, reply="ok"), "missing_effect"),
}  # fmt: skip


def test_no_fault_of_the_git_server_passes(tmp_path):
    model = tmp_path / "model"
    model.mkdir()
    git(model, "init", "-b", "main")
    for text in ("one", "two"):
        plant(model / "a.txt", text)
        git(model, "add", ".")
        git(model, "commit", "-m", text)
    git(model, "branch", "first", "HEAD~")
    git(model, "pack-refs", "--all")
    for name in ("staged.txt", "loose.txt", "secret.txt"):
        plant(model / name, name)
    git(model, "add", "staged.txt")

    async def work():
        async with git_client() as real:
            for name, ((tool, arguments), fault, rule) in GIT_FAULTS.items():
                for is_faulty in (False, True):
                    folder = shutil.copytree(model, tmp_path / f"{name} {is_faulty}")
                    client = misbehaving(real, folder, fault if is_faulty else Fault())
                    async with Host("git", folder).connected(client) as host:
                        await host.call(tool, repo_path=str(folder), **arguments)
                    assert host.faults() == [(tool, rule)] * is_faulty, name

    asyncio.run(work())


def test_edits_are_worked_out_as_the_real_server_makes_them(tmp_path):
    chance = random.Random(1)

    def lines(count):
        margins, words = (
            ["", " ", "    ", "\t", "\xa0", "\ufeff", "\x1c"],
            ["a", "b", "", "a ", "é"],
        )
        texts = (chance.choice(margins) + chance.choice(words) for _ in range(count))
        return chance.choice(["\n", "\r\n"]).join(texts)

    async def work():
        async with Host("filesystem", tmp_path).connected(files_client(tmp_path)) as host:
            for _ in range(150):
                await host.succeed("write_file", path="a.txt", content=lines(12))
                change = edit(lines(chance.randint(1, 3)), lines(chance.randint(1, 4)))
                await host.call("edit_file", path="a.txt", edits=[change])
        assert host.faults() == []
        assert len(host.effects()) > 200

    asyncio.run(work())
