"""A witness's count, through failures of the exporter and restarts."""

import sys
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_evidence import EvidenceError, Policy, Recorder, check
from otel_evidence.contract.digests import DigestKey
from otel_evidence.witness import delivery
from otel_evidence.witness.audit_log.position import Position
from tests.recording import KEY
from tests.witness.test_audit_log import MAPPING, amounts, append, line

SEVEN = DigestKey(KEY).digest("change", {"cents": 7})


class Link(SpanExporter):
    """Fails a request that holds a span for which `refuses` is true."""

    def __init__(self, exporter):
        self.exporter, self.refuses = exporter, lambda attributes: False

    def export(self, spans):
        if any(self.refuses(span.attributes) for span in spans):
            return SpanExportResult.FAILURE
        return self.exporter.export(spans)


class Gateway:
    def __init__(self, scene):
        self.scene, self.link = scene, Link(scene.exporter)
        self.log = scene.file("", "audit.log")

    def pay(self, *amounts):
        for cents in amounts:
            with self.scene.action(to="acme", cents=cents) as call:
                append(self.log, line(cents, call.token, "acme"))

    def drain(self):
        """By a new witness each time, as after a restart."""
        with Recorder("gateway", key=KEY, exporter=self.link) as recorder:
            position = self.scene.folder / "position.json"
            return self.scene.watch(MAPPING, self.log, recorder, position=position).drain(0)

    def tallies(self):
        return [t for t in self.scene.events("tally") if t["component"] == "gateway"]


@pytest.fixture
def gateway(scene):
    return Gateway(scene)


def test_one_stream_goes_on_through_restarts_and_an_outage(scene, gateway):
    gateway.pay(1)
    gateway.drain()
    gateway.pay(2)
    gateway.link.refuses = lambda _: True
    with pytest.raises(EvidenceError, match="which are kept"):
        gateway.drain()
    gateway.link.refuses = lambda _: False
    gateway.pay(3)
    gateway.drain()
    assert scene.rules(Policy()) == [None] * 3
    assert len({tally["tally.stream"] for tally in gateway.tallies()}) == 1
    assert sorted(tally["tally.number"] for tally in gateway.tallies()) == [1, 2, 3, 4, 5]


def test_an_effect_that_is_sent_again_keeps_its_tally_and_counts_once(scene, gateway, monkeypatch):
    gateway.pay(1)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Position, "move", lambda *_, **__: sys.exit())
        gateway.drain()
    gateway.drain()
    first, again = scene.events("effect")
    assert first["tally.id"] == again["tally.id"]
    assert sum("tally.runs" in tally for tally in gateway.tallies()) == 1
    assert scene.rules(Policy()) == [None]


def test_a_second_write_that_is_lost_on_the_way_shows(scene, gateway):
    with scene.action() as call:
        append(gateway.log, line(12, call.token, "acme") + line(7, call.token, "acme"))
    gateway.drain()
    arrived = [span for span in scene.spans() if span.attributes.get("evidence.changes") != SEVEN]
    assert [action.rule for action in check(arrived, Policy()).actions] == ["evidence_gap"]


@pytest.mark.parametrize("room", [0, 10])
def test_an_effect_that_the_backend_refuses_is_kept(scene, gateway, monkeypatch, room):
    monkeypatch.setattr(delivery, "MAX_SET_ASIDE", room)
    gateway.link.refuses = lambda attributes: attributes.get("evidence.changes") == SEVEN
    gateway.pay(1, 7, 2)
    for _ in range(2):  # One attempt may take the refusal for an outage.
        with suppress(EvidenceError):
            gateway.drain()
    if room:
        gateway.pay(3)
        gateway.drain()
        assert sorted(amounts(scene.events("effect"))) == [1, 2, 3]
    gateway.link.refuses = lambda _: False
    gateway.drain()
    assert scene.rules(Policy()) == [None] * (4 if room else 3)
