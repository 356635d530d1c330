"""The proxy changes nothing between a host and a server on stdio, but for the context."""

import json
import re
import signal
import subprocess

import pytest

from otel_evidence.otlp.receiver import Receiver
from otel_evidence.validate import validate
from tests.proxy.hosts import PLAIN_SERVER, PROXY, bare_environment, request, rules_of
from tests.services.tools import wait_for

CONTEXT = "otel-evidence/context"


def got(reply):
    return (reply.get("result") or reply["params"])["got"].encode("latin-1")


def test_whatever_is_no_tool_call_passes_byte_for_byte_both_ways(start):
    host = start("--trust-host")
    lines = [
        b'{ "id" : 1, "method":"x/unknown", "params":{"n":1.10,"big":123456789012345678901234}}\n',
        b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":{"a":1}}}\r\n',
        b'{"jsonrpc":"2.0","id":"theirs","result":{"action":"accept"}}\n',
        b"not JSON \xff\xfe\n",
        b"\n",
        b'{"id":2,"method":"tools/call","params":{"name":7}}\n',
        b'{"id":3,"method":"ping","params":{"huge":"%s"}}\n' % (b"x" * 20_000_000),
    ]
    for line in lines:
        assert got(host.exchange(line)) == line
    said = [b"a banner \xff\n", b'{ "method": "notifications/progress", "n": 1.10 }\r\n', b"[]\n"]
    host.send(request(4, "say", {"text": b"".join(said).decode("latin-1")}))
    assert [host.process.stdout.readline() for _ in said] == said
    assert host.receive()["id"] == 4


def test_a_call_gains_the_context_and_keeps_its_spelling(start, checked):
    host = start("--trust-host")
    arguments = b'{"n": 1.10, "big":123456789012345678901234, "half":"\\ud800", "e":"\xc3\xa9\xff"}'
    line = b'{"id":7,"method":"tools\\/call","params":{"_meta":{"progressToken":1.0},'
    line += b'"name":"look","arguments":%s},"extra":[1e2]}\n' % arguments
    assert re.sub(rb',"otel-evidence/context":"v1~[^"]+"', b"", got(host.exchange(line))) == (line)
    assert CONTEXT in json.loads(host.call("look", _meta=None)["got"])["params"]["_meta"]
    host.close()
    assert rules_of(checked()) == [("look", "missing_effect")] * 2


def test_a_batch_stays_one_and_its_calls_are_recorded(start, watching, folder, checked):
    host = start(*watching, "--trust-host")
    writes = [request(n, "write_file", {"path": f"{folder}/{n}", "content": "x"}) for n in (1, 2)]
    replies = host.exchange([writes[0], {"id": "p", "method": "ping"}, writes[1]])
    assert [reply["id"] for reply in replies] == [1, "p", 2]
    # The second write to one path waits for the first, so it follows in a batch of its own.
    twice = [request(n, "write_file", {"path": f"{folder}/a", "content": str(n)}) for n in (3, 4)]
    assert [reply["id"] for reply in host.exchange(twice) + host.receive()] == [3, 4]
    host.close()
    assert rules_of(checked()) == [("write_file", "pass")] * 4


def test_a_cancelled_call_keeps_its_write_and_frees_its_path(start, watching, folder, checked):
    host, path = start(*watching, "--trust-host"), str(folder / "a")
    host.send(request(1, "write_file", {"path": path, "content": "never reply"}))
    cancel = {"method": "notifications/cancelled", "params": {"requestId": 1}}
    assert json.loads(got(host.exchange(cancel))) == cancel
    host.call("write_file", {"path": path, "content": "again"})
    host.close()
    assert rules_of(checked()) == [("write_file", "pass")] * 2


def test_standard_error_and_the_exit_status_are_the_servers(start, checked):
    host = start("--trust-host")
    host.send(request(1, "exit", {"status": 7}))
    assert host.process.wait() == 7
    assert host.close() == "the last words\n"
    assert rules_of(checked()) == [("exit", "outcome_unknown")]


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGUSR1, 41), (signal.SIGTERM, -signal.SIGTERM)]
)
def test_a_signal_reaches_the_server_and_the_evidence_is_kept(
    start, watching, checked, number, status
):
    host = start(*watching, "--trust-host")
    host.call("read_file")
    host.process.send_signal(number)
    assert host.process.wait() == status
    assert rules_of(checked()) == [("read_file", "pass")]


def test_it_takes_files_for_pipes_and_ends_with_a_server_that_leaves_a_child(tmp_path):
    (tmp_path / "in").write_text(json.dumps(request(1, "look", {})))
    # The child holds the server's output open until the test closes this pipe.
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as lasting:
        script = f'tail --pid={lasting.pid} -f /dev/null & "$@"'
        with (tmp_path / "in").open() as given, (tmp_path / "out").open("w") as taken:
            command = [*PROXY, "--", "sh", "-c", script, "sh", *PLAIN_SERVER]
            environment = bare_environment(tmp_path)
            subprocess.run(command, stdin=given, stdout=taken, env=environment, timeout=120)
    assert json.loads((tmp_path / "out").read_text())["id"] == 1


def test_the_server_works_on_when_nothing_can_be_recorded(start, watching, folder, tmp_path):
    (tmp_path / ".local").write_text("in the way")
    host = start(*watching, "--trust-host")
    host.call("write_file", {"path": str(folder / "a"), "content": "x"})
    errors = host.close()
    assert ((folder / "a").read_text(), host.process.returncode) == ("x", 0)
    assert "evidence cannot be written" in errors
    assert re.search(r"dropped \d+ evidence events", errors)


def test_a_call_that_cannot_be_read_is_passed_on_and_reported(start, watching, checked):
    host = start(*watching, "--trust-host")
    host.call("read_file")
    line = b'{"id":1,"method":"tools/call","params":{"name":"write_file",}}\n'
    assert got(host.exchange(line)) == line
    host.close()
    assert rules_of(checked()) == [("read_file", "evidence_gap")]


def test_evidence_goes_to_an_endpoint_and_no_key_to_the_server(start, watching):
    spans = []
    with Receiver(spans.extend) as receiver:
        keys = {"OTEL_EVIDENCE_KEY": "5e" * 32, "OTEL_EVIDENCE_SIGNING_KEY": "6f" * 32}
        host = start(*watching, "--trust-host", "--endpoint", receiver.http_url, OWN="1", **keys)
        names = host.call("environment")["names"]
        host.call("read_file")
        host.close()
    assert "OWN" in names
    assert not [name for name in names if name.startswith("OTEL_")]
    assert validate(spans).actions[-1].verdict == "pass"


def test_its_own_files_in_a_watched_folder_are_no_effects(start, tmp_path, checked):
    host = start("--preset", "filesystem", "--watch", "~", "--trust-host", "--out", "~/log/e.jsonl")
    host.call("write_file", {"path": str(tmp_path / "a"), "content": "PRIVATE"})
    wait_for((tmp_path / "log/e.jsonl").exists, "the first export")
    host.close()
    assert rules_of(checked("log/e.jsonl")) == [("write_file", "pass")]
    assert "PRIVATE" not in (tmp_path / "log/e.jsonl").read_text()
    assert (tmp_path / ".local/state/otel-evidence/evidence.key").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("flags", "server", "cause"),
    [
        ([], ["no-such-server"], "no-such-server: cannot be started"),
        (["--preset", "git"], PLAIN_SERVER, "--preset needs --watch"),
        (["--decide", "absent.py:decide"], PLAIN_SERVER, "cannot load absent.py:decide"),
    ],
)
def test_a_bad_command_line_names_its_cause(start, flags, server, cause):
    host = start(*flags, server=server)
    assert cause in host.close()
    assert (host.process.returncode, host.rest) == (2, b"")
