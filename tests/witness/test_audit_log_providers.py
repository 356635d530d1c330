"""Audit logs as nginx, CloudTrail and Kubernetes write, deliver and rotate them."""

import gzip
import json
import signal
import subprocess
import threading
from datetime import UTC, datetime

import httpx
import pytest

from otel_evidence import EvidenceError
from otel_evidence.contract import ids
from otel_evidence.witness.audit_log import records, source
from tests.services.tools import CACHE, free_port, is_listening, require_tool, wait_for
from tests.witness.harness import PASS
from tests.witness.test_audit_log import MAPPING, TIME, amounts, append, digest, line, watch

RECORDS = [json.loads(line(cents)) | {"tags": [{"note": '}"]{'}]} for cents in (1, 2, 3)]


def as_container_output(text):
    prefix = f"{TIME} stdout"
    return f"{prefix} P {text[:20]}\n{prefix} P {text[20:50]}\n{prefix} F {text[50:]}\n"


FORMS = {
    "array": json.dumps(RECORDS, ensure_ascii=False),
    "indented array": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "indented objects": "\r\n".join(json.dumps(record, indent="\t") for record in RECORDS),
    "run together": "".join(map(json.dumps, RECORDS)),
    "CloudTrail": json.dumps({"Records": RECORDS}),
    "CloudTrail's console": json.dumps({"Records": RECORDS}, indent=4),
    "audit webhook": json.dumps({"kind": "EventList", "metadata": {}, "items": RECORDS}),
    "container": "".join(as_container_output(json.dumps(record)) for record in RECORDS),
    "nginx": "".join(
        line(n).replace("ë", r"\xC3\xAB").replace("{", r'{"a":"\x22\v",') for n in (1, 2, 3)
    ),
}


@pytest.mark.parametrize("pack", [str.encode, lambda text: gzip.compress(text.encode())])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_every_record(scene, form, pack):
    watch(scene, pack(FORMS[form]))
    effects = scene.effects()
    assert amounts(effects) == [1, 2, 3]
    assert {effect["targets"] for effect in effects} == {digest("target", "account:zoë")}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_can_be_followed_as_it_grows(scene, form, monkeypatch):
    monkeypatch.setattr(source, "BATCH_SIZE", 1)
    stop, data = threading.Event(), FORMS[form].encode()
    stop.set()
    log = watch(scene, b"")
    for end in (*range(0, len(data), 7), len(data)):
        log.write_bytes(data[:end])
        scene.witness.run(stop)
    effects = scene.effects()
    assert (amounts(effects), len(effects), losses(scene)) == ([1, 2, 3], 3, [])


def test_one_line_may_hold_more_than_one_record_may(scene):
    others = [RECORDS[0] | {"user_agent": "x" * 100_000}] * 12
    watch(scene, json.dumps({"Records": others + RECORDS}))
    assert amounts(scene.effects()) == [1, 2, 3]


def test_the_rest_of_a_line_that_is_too_long_is_not_passed_over(scene, monkeypatch):
    monkeypatch.setattr(records, "MAX_LINE_CHARACTERS", len(json.dumps(RECORDS[:1])))
    watch(scene, json.dumps(RECORDS))
    assert amounts(scene.effects()) == [1, None]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_torn_record_is_reported_and_swallows_no_other(scene, indent):
    first, second, third = (json.dumps(record, indent=indent) + "\n" for record in RECORDS)
    watch(scene, first + second[: second.index('"tags"')] + "\n" + third)
    found = {(e.get("action.id"), amounts([e])[0]) for e in scene.effects()}
    assert found - {(None, None)} == {("action", 1), ("action", None), ("action", 3)}


def test_an_escape_that_has_no_one_meaning_is_not_guessed_at(scene):
    watch(scene, line().replace("ë", r"\e") + line(1).replace("zoë", r"a\\x41"))
    assert [e.get("targets") for e in scene.effects()] == [None, digest("target", r"account:a\x41")]


def test_each_item_of_a_batch_keeps_its_own_change(scene):
    items = [
        {"Account": "a", "Cents": 1},
        {"Account": "b", "Cents": 2},
        {"Account": "a", "Cents": 3},
    ]
    mapping = MAPPING.replace("{account}", "{request.items.account}")
    mapping = mapping.replace('["cents"]', '{ cents = "request.items.cents" }')
    watch(scene, json.dumps(RECORDS[0] | {"request": {"items": items}}), mapping)
    effects = scene.effects()
    assert amounts(effects) == [1, 2, 3]
    assert [e["targets"] for e in effects] == [digest("target", f"account:{to}") for to in "aba"]


def test_a_folder_of_delivered_files_is_read_once(scene):
    folder, position = scene.folder / "AWSLogs/2026/03", scene.folder / "AWSLogs/position.json"
    folder.mkdir(parents=True)
    (folder / "1_CloudTrail-Digest_eu.json.gz").write_bytes(b"checksums")
    (folder / "half.json.gz.A1b2C3").write_bytes(b"being downloaded")
    for number, record in enumerate(RECORDS):
        data = gzip.compress(json.dumps({"Records": [record]}).encode())
        (folder / f"1_CloudTrail_eu_{9 - number}.json.gz").write_bytes(data)
        assert scene.watch(MAPPING, scene.folder / "AWSLogs", position=position).drain() == 1
    assert amounts(scene.effects()) == [1, 2, 3]


def losses(scene):
    return [t["tally.lost.causes"] for t in scene.events("tally") if "tally.lost.causes" in t]


@pytest.mark.parametrize(
    "name",
    ["audit-1-2026-03-04-12-00-00-9f2c", "audit-9f2c.gz", "AUDIT.JSON", "audit_20260304.txt"],
)
def test_a_delivered_file_is_read_under_the_names_that_services_give_it(scene, name):
    (folder := scene.folder / "logs").mkdir()
    for other in ("README", "notes.txt", ".2026-03-04", "audit-2026-03-05.gz.20260304"):
        (folder / other).write_text("This is no log.\n")
    append(folder / name, line(1))
    scene.watch(MAPPING, folder).drain()
    assert (amounts(scene.effects()), losses(scene)) == ([1], [])


@pytest.mark.parametrize("name", ["audit.json.zst", "audit.log.1.bz2", "part-0.parquet"])
def test_a_delivered_file_in_a_form_that_is_not_read_is_a_loss(scene, name):
    (folder := scene.folder / "logs").mkdir()
    append(folder / "audit.json", line(1))
    (folder / name).write_bytes(b"\x28\xb5\x2f\xfd")
    with pytest.raises(EvidenceError, match=f"{name}: cannot be read; use JSON or CSV"):
        scene.watch(MAPPING, folder).drain()
    (folder / name).unlink()
    assert amounts(scene.effects()) == [1] and "log_unreadable" in str(losses(scene))


@pytest.mark.parametrize("is_relinked", [False, True])
def test_a_symbolic_link_is_followed_through_a_rotation(scene, is_relinked):
    (pods := scene.folder / "pods").mkdir()
    log, link, position = pods / "0.log", scene.folder / "link.log", scene.folder / "position"
    append(log, line(1))
    link.symlink_to(log)
    scene.watch(MAPPING, link, position=position).drain()
    append(log, line(2))
    if is_relinked:
        link.unlink()
        link.symlink_to(pods / "1.log")
    else:
        log.rename(pods / "0.log.20260304-120000")
    append(link, line(3))
    scene.watch(MAPPING, link, position=position)
    assert (amounts(scene.effects()), losses(scene)) == ([1, 2, 3], [])


def test_a_log_that_was_truncated_with_no_copy_is_a_gap_once(scene):
    position = scene.folder / "position"
    log = watch(scene, line(1), position=position)
    scene.witness.drain()
    log.write_text("")
    for _ in range(2):
        scene.watch(MAPPING, log, position=position).drain()
    assert losses(scene) == ["log_truncated"]


def test_a_rotated_file_that_cannot_be_read_is_a_gap_and_blocks_no_other(scene):
    log = watch(scene, line(1))
    log.with_name("audit.log.1.gz").write_bytes(gzip.compress(line(2).encode())[:-12])
    with pytest.raises(EvidenceError, match="gzip data is damaged"):
        scene.witness.drain()
    assert (amounts(scene.events("effect")), losses(scene)) == ([1], ["log_unreadable"])


def watches(scene):
    tallies = [t for t in scene.events("tally") if "tally.watch.kinds" in t]
    return [(t["tally.watch.since"], t["tally.watch.until"]) for t in tallies]


def test_it_vouches_only_for_the_time_that_the_stated_delay_allows(scene):
    log = watch(scene, line())
    scene.witness.drain()
    assert not watches(scene)
    scene.watch(MAPPING.replace("[log]", "[log]\ndelay_seconds = 900"), log).drain()
    ((since, until),) = watches(scene)
    assert datetime.fromtimestamp(since / 1e6, UTC) == datetime.fromisoformat(TIME)
    assert 900e6 <= ids.now() - until < 1000e6


def test_the_watch_starts_anew_after_a_loss(scene):
    log = watch(scene, line(), MAPPING.replace("[log]", "[log]\ndelay_seconds = 0"))
    scene.witness.drain()
    log.write_text("")
    truncated = ids.now()
    for _ in range(2):
        scene.witness.drain()
    assert [since > truncated for since, _ in watches(scene)] == [False, True]


NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  %s
  log_format audit escape=%s '{"time":"$time_local","account":"$http_x_account",'
    '"cents":"$arg_cents","result":$status,"user_agent":"$http_user_agent"}';
  server { listen 127.0.0.1:%d; access_log audit.log audit; return 200; }
}
"""


@pytest.mark.service
@pytest.mark.parametrize("escape", ["default", "json"])
def test_the_real_nginx_through_a_rotation(scene, escape):
    nginx, port = require_tool("nginx", CACHE / "nginx/usr/sbin", "/usr/sbin"), free_port()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = " ".join(f"{kind}_temp_path temporary;" for kind in kinds)
    scene.file(NGINX % (folders, escape, port), "nginx.conf")
    log, account = scene.folder / "audit.log", 'zoë "z"\\'

    def pay(path):
        size = path.stat().st_size
        with scene.action(to=account, cents=12) as call:
            headers = {"X-Account": account.encode(), "User-Agent": f'"sdk" {call.token}'}
            httpx.post(f"http://127.0.0.1:{port}/?cents=12", headers=headers, trust_env=False)
        wait_for(lambda: path.stat().st_size > size, "the record")

    with subprocess.Popen(
        [nginx, "-p", scene.folder, "-c", "nginx.conf", "-e", "stderr"]
    ) as server:
        try:
            wait_for(lambda: is_listening(port), "nginx")
            scene.watch(MAPPING, log)
            pay(log)
            scene.witness.drain()
            pay(log.rename(log.with_name("audit.log.1")))
            server.send_signal(signal.SIGUSR1)
            wait_for(log.exists, "the new log")
            pay(log)
        finally:
            server.terminate()
    assert scene.verdicts() == [PASS] * 3


def test_a_log_is_followed_into_an_olddir_and_no_other_folder(scene):
    position = scene.folder / "position"
    for name in ("another", "old"):
        (scene.folder / name).mkdir()
    log = watch(scene, line(1), position=position)
    scene.witness.drain()
    append(scene.folder / "another/audit.log.1", line(9))
    for cents in (2, 3):  # The second file comes and goes while the witness is stopped.
        append(log, line(cents))
        log.rename(scene.folder / f"old/audit.log.{cents}")
        log.touch()
        scene.watch(MAPPING, log, position=position).drain()
    assert (amounts(scene.effects()), losses(scene)) == ([1, 2, 3], [])
    append(log, line(4))
    scene.witness.drain()
    log.write_text("")
    scene.witness.drain()
    assert losses(scene) == ["log_truncated"]
