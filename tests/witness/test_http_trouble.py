"""The HTTP witness when its outbox, its exporter or one of its workers is in trouble."""

import asyncio
import sqlite3
import threading
import time
from contextlib import contextmanager

import httpx
import pytest

from otel_evidence import Recorder
from otel_evidence.contract import ids
from otel_evidence.witness import memory, relay
from otel_evidence.witness.http import outbox, worker
from tests.recording import KEY
from tests.services.tools import wait_for
from tests.witness.harness import PASS, Flaky
from tests.witness.test_http import ACME, Service, answer

CENTS = {"cents": 12}


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    monkeypatch.setattr(outbox, "_BUSY_SECONDS", 0.2)
    monkeypatch.setattr(worker, "_RENEW_SECONDS", 0.02)
    monkeypatch.setattr(relay, "_RETRY_SECONDS", 0.05)


@contextmanager
def locked(scene):
    other = scene.keep(sqlite3.connect(scene.folder / "outbox.db", 60, isolation_level=None))
    other.execute("BEGIN IMMEDIATE")
    yield
    other.execute("ROLLBACK")


@contextmanager
def in_flight(scene, **options):
    """A service that holds a request until the block ends."""
    arrived, released = threading.Event(), threading.Event()

    async def slowly(request):
        arrived.set()
        await asyncio.to_thread(released.wait, 60)
        return await answer(request)

    def pay():
        with scene.action():
            service.send(ACME, json=CENTS)

    service, thread = Service(scene, endpoint=slowly, **options), threading.Thread(target=pay)
    thread.start()
    assert arrived.wait(60)
    try:
        yield service
    finally:
        released.set()
        thread.join()


def flaky_recorder(scene):
    link = Flaky(scene.exporter)
    return link, Recorder("service", key=KEY, exporter=link)


def watched_until(scene):
    tallies = [t for t in scene.events("tally") if "tally.watch.kinds" in t]
    return max((tally["tally.watch.until"] for tally in tallies), default=0)


def test_with_no_outbox_to_write_the_service_answers_and_the_effect_still_leaves(scene):
    service = Service(scene)
    with locked(scene), scene.action():
        assert service.send("/accounts/globex/payments", json=CENTS).is_success
        wait_for(lambda: scene.events("effect"), "the effect")
    assert service.verdicts() == [("violation", "target_mismatch", "effect")]


def test_a_service_starts_while_its_outbox_is_locked(scene):
    Service(scene)
    with locked(scene):
        service = Service(scene)
    with scene.action():
        service.send(ACME, json=CENTS)
    assert service.verdicts() == [PASS]


def test_a_request_that_ends_while_the_outbox_is_locked_passes(scene):
    with in_flight(scene) as service:
        (lock := locked(scene)).__enter__()
    wait_for(lambda: scene.events("effect"), "the effect")
    lock.__exit__(None, None, None)
    assert service.verdicts() == [PASS]
    assert (
        not scene.keep(sqlite3.connect(scene.folder / "outbox.db"))
        .execute("SELECT * FROM evidence_requests")
        .fetchall()
    )


def test_what_memory_cannot_hold_either_is_reported_as_lost(scene, monkeypatch):
    monkeypatch.setattr(memory, "MAX_EFFECTS", 1)
    link, recorder = flaky_recorder(scene)
    with recorder:
        service = Service(scene, recorder=recorder)
        with locked(scene):
            with scene.action():
                service.send(ACME, json=CENTS)
                service.send("/accounts/globex/payments", json=CENTS)
            wait_for(
                lambda: len(next(iter(service.app._workers.values()))._memory._entries) == 2, "both"
            )
            link.is_up = True
        assert [rule for _, rule, _ in service.verdicts()] == ["evidence_gap"]


def test_a_slow_request_keeps_its_lease_while_the_exporter_is_down(scene, monkeypatch):
    monkeypatch.setattr(outbox, "LEASE_SECONDS", 1.5)
    link, recorder = flaky_recorder(scene)
    with recorder:
        with in_flight(scene, recorder=recorder) as slow:
            time.sleep(2)
            other = Service(scene)
            with scene.action():
                other.send(ACME, json=CENTS)
            link.is_up = True
            other.app.close()
        assert slow.verdicts() == [PASS, PASS]
    assert (
        len(
            {
                tally["tally.stream"]
                for tally in scene.events("tally")
                if tally["component"] == "service"
            }
        )
        == 1
    )


def test_a_request_whose_worker_died_is_an_unknown_effect_on_its_target(scene, monkeypatch):
    service = Service(scene)
    with scene.action(), monkeypatch.context() as patch:
        patch.setattr(outbox, "LEASE_SECONDS", 0)
        patch.setattr(worker.Worker, "finish", lambda self, *_: self._next_round)
        service.send(ACME, json=CENTS)
        service.app.close()
    assert [(e["effect.kind"], "targets" in e) for e in scene.events("effect")] == [
        ("unknown", True)
    ]


def test_the_watch_stops_at_a_request_that_is_in_flight_in_any_worker(scene, monkeypatch):
    monkeypatch.setattr(relay, "WATCH_EVERY_SECONDS", 0.05)
    idle = Service(scene)
    idle.send("/search")
    with in_flight(scene):
        began, seen = ids.now(), len(scene.events("tally"))
        wait_for(lambda: len(scene.events("tally")) > seen + 2, "further tallies")
        assert 0 < watched_until(scene) < began
    ended = ids.now()
    wait_for(lambda: watched_until(scene) > ended, "the watch")
    assert {t.get("tally.watch.kinds") for t in scene.events("tally")} - {None} == {"account"}


def test_a_damaged_entry_is_reported_and_blocks_no_other(scene):
    service = Service(scene)
    with scene.keep(sqlite3.connect(scene.folder / "outbox.db")) as database:
        database.execute("INSERT INTO evidence_requests VALUES ('x', 0, '[{')")
    with scene.action():
        service.send(ACME, json=CENTS)
    assert sorted(str(rule) for _, rule, _ in service.verdicts()) == ["None", "evidence_gap"]


def test_a_request_that_could_not_be_watched_is_served_and_reported(scene, monkeypatch):
    def no_thread(work):
        raise RuntimeError

    service = Service(scene)
    with monkeypatch.context() as patch:
        patch.setattr(worker, "_started", no_thread)
        assert service.send(ACME, json=CENTS).is_success
    service.send("/search")
    assert [rule for _, rule, _ in service.verdicts()] == ["evidence_gap"]


@pytest.mark.parametrize(("status", "rule"), [(429, None), (500, "outcome_unknown")])
def test_a_tool_that_was_refused_passes_and_one_whose_request_failed_does_not(scene, status, rule):
    service = Service(scene)
    with pytest.raises(httpx.HTTPStatusError), scene.action():
        service.send(f"{ACME}?status={status}", json=CENTS).raise_for_status()
    assert [found for _, found, _ in service.verdicts()] == [rule]
