"""A host may end its proxy with SIGKILL. Calls that are lost with it leave a gap."""

from otel_evidence.contract import names
from otel_evidence.otlp.receiver import Receiver
from otel_evidence.validate import validate
from tests.proxy.hosts import request, rules_of
from tests.services.tools import wait_for


def kill(host):
    host.process.kill()
    host.close()


def test_a_session_that_is_killed_in_a_call_does_not_vanish(start, watching, folder, checked):
    honest = start(*watching, "--trust-host")
    honest.call("write_file", {"path": str(folder / "a"), "content": "text"})
    honest.close()
    killed = start(*watching, "--trust-host")
    killed.send(request(1, "write_file", {"path": str(folder / "b"), "content": "never reply"}))
    wait_for((folder / "b").exists, "the write")
    kill(killed)
    rules = [rule for _, rule in rules_of(checked())]
    assert rules[0] == "pass"
    assert "evidence_gap" in rules


def holes_in(spans):
    fields = [span.attributes for span in spans]
    own = [each for each in fields if each[names.COMPONENT] == "mcp-proxy"]
    numbers = {each[names.TALLY_NUMBER] for each in own if names.TALLY_NUMBER in each}
    return set(range(1, max(numbers, default=0))) - numbers


def test_at_an_endpoint_a_long_call_always_leaves_a_hole_but_none_that_lasts(
    start, watching, folder
):
    spans = []
    with Receiver(spans.extend) as receiver:
        host = start(*watching, "--trust-host", "--endpoint", receiver.http_url)
        host.call("write_file", {"path": str(folder / "a"), "content": "text"})
        wait_for(lambda: [a.verdict for a in validate(spans).actions] == ["pass"], "a pass")
        host.send(request(9, "write_file", {"path": str(folder / "b"), "content": "never reply"}))
        wait_for(lambda: holes_in(spans), "a hole")
        first = min(holes_in(spans))
        wait_for(lambda: first not in holes_in(spans), "the hole to be filled")
        kill(host)
    assert "evidence_gap" in [action.rule for action in validate(spans).actions]


def test_a_wrong_write_just_before_a_kill_does_not_pass(start, watching, folder, checked):
    host = start(*watching, "--trust-host")
    host.call("write_file", {"path": str(folder / "a"), "content": "write other"})
    kill(host)
    assert checked()["verdict"] != "pass"


def test_an_idle_proxy_passes_while_it_runs_and_once_it_is_killed(start, watching, folder, checked):
    host, expected = start(*watching, "--trust-host"), []
    for name in "ab":
        host.call("write_file", {"path": str(folder / name), "content": "text"})
        expected.append(("write_file", "pass"))
        wait_for(lambda: rules_of(checked()) == expected, "the call's evidence")
    kill(host)
    assert rules_of(checked()) == expected
