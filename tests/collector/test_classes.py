"""What the real Collector holds for the classes, and what its state files keep afterwards."""

import pytest

from otel_evidence.contract import names
from tests.cli.commands import saved
from tests.collector.scripts import read_spans
from tests.collector.test_binary import last_verdicts, pipeline
from tests.pipeline.test_configurations import verdicts_of
from tests.pipeline.traffic import checked, real_actions
from tests.serve.running import check
from tests.services.tools import has_bytes, wait_for

pytestmark = pytest.mark.service

ADDRESS = "alice@example.com"


def test_each_class_is_judged_alike_under_every_rule_though_the_collector_was_killed(
    new_collector, tmp_path
):
    spans, collector = real_actions(), new_collector(pipeline(tmp_path, wait="3s", classes=True))
    whole = checked(spans)
    collector.start().send([span for span in spans if span.attributes.get(names.STAGE) == "prompt"])
    collector.kill()

    collector.start().send([span for span in spans if span.attributes.get(names.STAGE) != "prompt"])

    wait_for(lambda: {k: v[:2] for k, v in last_verdicts(tmp_path).items()} == whole, "verdicts")
    collector.stop()
    stored = read_spans(tmp_path / "spans.jsonl")
    for name, results in (("privileged", "quarantine violation"), ("violation", "violation")):
        store = [span for span in stored if span.attributes.get("otel_evidence.class") == name]
        found = verdicts_of(check(saved(*store, name=tmp_path / f"{name}.jsonl")))
        due = {action for action, (result, _) in whole.items() if result in results}
        assert due <= found.keys()
        assert found.items() <= whole.items()
    assert len(found) < len(whole)


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_address_is_gone_after_retain(new_collector, tmp_path, is_killed):
    state, spans = tmp_path / "state", real_actions()
    state.mkdir()
    configuration = pipeline(tmp_path, retain="3s", classes=True)
    configuration["extensions"]["file_storage"]["directory"] = state
    collector = new_collector(configuration).start()
    for span in spans:
        if "evidence.principal" in span.attributes:
            span.attributes["evidence.principal"] = ADDRESS
        # A run is held for as long as one of its receipts could still be used.
        if "evidence.decision.expires" in span.attributes:
            span.attributes["evidence.decision.expires"] = 1

    def is_stored():
        """On a busy machine it may be gone before it is looked for, and is then sent again."""
        collector.send(spans)
        return has_bytes(state, ADDRESS)

    wait_for(is_stored, "the address in the state")
    if is_killed:
        collector.kill()
        collector.start()
    wait_for(lambda: not has_bytes(state, ADDRESS), "the address to go")
    assert last_verdicts(tmp_path)
    collector.stop()
    assert "compacted" not in collector.log
