"""Audit logs as they are really saved, read once or followed."""

import gzip
import json
import os
import re
import shutil
import threading
from datetime import UTC, datetime
from pathlib import Path

import pytest
from dateutil import tz

from otel_evidence import ConfigError, EvidenceError, Recorder, Tool
from otel_evidence.contract.digests import DigestKey
from otel_evidence.witness.audit_log.spellings import read_number, read_time
from otel_evidence.witness.effects import UnmappableError
from tests.recording import KEY
from tests.services.tools import wait_for
from tests.witness.harness import PASS, TOKEN, Flaky

MAPPING = """
component = "gateway"

[log]
token = "user_agent"
time = "time"

[[events]]
when = { result = "replayed" }
kind = "none"
target = "account:{account}"

[[events]]
when = { result = "4*" }
kind = "ignore"

[[events]]
when = { result = ["ok", 200] }
target = "account:{account}"
change = ["cents"]
"""
TIME = "2026-03-04T05:06:07Z"
MOMENT = datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)
HEADER = "time,account,cents,result,user_agent\n"
ROW = f"{TIME},zoë,1200,ok,sdk/1 ({TOKEN})\n"
CSV = HEADER + ROW
digest = DigestKey(KEY).digest


def line(cents=1200, token=TOKEN, account="zoë", result="ok"):
    fields = {"time": TIME, "account": account, "cents": cents, "result": result}
    return json.dumps(fields | {"user_agent": token}, ensure_ascii=False) + "\n"


def watch(scene, content, mapping=MAPPING, **options):
    log = scene.folder / "audit.log"
    log.write_bytes(content if isinstance(content, bytes) else content.encode())
    scene.watch(mapping, log, **options)
    return log


def append(log, text):
    with log.open("ab") as file:
        file.write(text.encode())


def amounts(effects):
    """The cents of each distinct effect. None is one that could not be mapped."""
    known = {digest("change", {"cents": cents}): cents for cents in (*range(10), 1200)}
    return [known.get(e.get("changes")) for e in {e["event.id"]: e for e in effects}.values()]


@pytest.mark.parametrize(
    "content",
    [
        line(),
        line().strip(),
        "# exported today\n\n" + line() + "\n",
        "[\n" + line().strip() + ",\n]\n",
        line().replace("user_agent", "User-Agent").replace("~", "%7E"),
        line().encode("utf-16"),
        gzip.compress(line().encode(), mtime=0),
        CSV,
        CSV.strip(),
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " | "),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + CSV).encode("utf-16-be"),
        "sep=;\nPayments, March;;\n;;;;\n" + CSV.replace(",", ";") + ";;;;\n\nTotal;;1200\n",
        "Time,ACCOUNT,Cents,Result,User Agent\n" + ROW.replace("ok", "OK"),
        CSV + HEADER,
        CSV.replace("1200", '"1,200.00"').replace(",ok", ",200.0"),
        CSV.replace("sdk/1", '"sdk\n""1""').replace(")", ')"'),
        CSV.replace(TIME, "4 Mar 2026 6:06:07 AM +0100"),
    ],
    ids=range(22),
)
def test_every_form_gives_the_same_effect(scene, content):
    watch(scene, content)
    (effect,) = scene.effects()
    assert effect["action.id"] == "action"
    assert effect["time"] == MOMENT.timestamp() * 1e6
    assert effect["targets"] == digest("target", "account:zoë")
    assert effect["changes"] == digest("change", {"cents": 1200})


@pytest.mark.parametrize(
    ("records", "rule"),
    [
        ([{}], None),
        ([{"result": 429}, {}, {"result": "replayed"}], None),
        ([{}, {}], "duplicate_effect"),
        ([{"account": "globex"}], "target_mismatch"),
        ([{"cents": 1200}], "change_mismatch"),
        ([{"result": 403}], "missing_effect"),
        ([{}, {"result": "unheard of"}], "malformed_evidence"),
    ],
)
def test_records_get_their_verdict(scene, records, rule):
    with scene.action() as call:
        usual = {"token": call.token, "account": "acme", "cents": 12}
    watch(scene, line(token="curl/8") + "".join(line(**usual | each) for each in records))
    assert [found[1:] for found in scene.verdicts()] == [(rule, rule and "effect")]


@pytest.mark.parametrize(
    ("approved", "cell", "rule"),
    [
        (True, "TRUE", None),
        ("true", "true", None),
        ("False", "False", None),
        (True, "false", "change_mismatch"),
        ("true", "false", "change_mismatch"),
    ],
)
def test_a_cell_that_says_true_is_a_boolean_or_that_word(scene, approved, cell, rule):
    with scene.action(to="acme", cents=approved) as call:
        watch(scene, f"{HEADER}{TIME},acme,{cell},ok,{call.token}\n")
    assert [found[1] for found in scene.verdicts()] == [rule]


def test_the_token_may_be_nested_and_an_id_makes_repeats_one(scene):
    with scene.action() as call:
        record = json.loads(line(12, account="acme"))
        record |= {"id": 7, "request": {"Headers": {"Evidence-Context": [call.token]}}}
    mapping = MAPPING.replace('"user_agent"', '"request.headers.evidence-context"\nid = "id"')
    watch(scene, (json.dumps(record) + "\n") * 2, mapping)
    assert scene.verdicts() == [PASS]


def test_a_record_with_no_token_is_reported_where_the_log_is_the_agents(scene):
    watch(scene, line(token=None), MAPPING + "agent_only = true")
    assert scene.verdicts() == [("quarantine", "unattributed_effect", "effect")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (line(1) + line()[:-9] + "\n" + line(2), "not a JSON object"),
        (line(1) + line(account="x" * 2**20) + line(2), "over 1 MiB"),
        (line(1) + line(account=None) + line(2), "no value for the target"),
        (line(1) + line("[" * 400_000, result="[" * 400_000) + line(2), "nested too deeply"),
        (line(1) + line().replace("1200", "1e" + "9" * 30) + line(2), "not a JSON object"),
        (line(1) + line(None) + line(2), "no value for the change"),
        (line(1).encode() + line().encode("cp1252") + line(2).encode(), "set log.encoding"),
        (ROW.replace("1200", "1,200"), "do not fit the header"),
        (ROW.replace("1200,", ""), "fewer cells"),
        (ROW.replace("zoë", '"zoë'), "do not fit the header"),
        (ROW.replace("1200", "1.200"), "set log.decimal"),
        (ROW.replace(TIME, "04/03/2026 05:06"), "set log.date_order"),
    ],
    ids=range(12),
)
def test_a_record_that_cannot_be_mapped_is_reported_and_blocks_no_other(
    scene, caplog, content, cause
):
    is_csv = content[:1] not in ("{", b"{")
    if is_csv:
        content = HEADER + ROW.replace("1200", "1") + content + ROW.replace("1200", "2")
    watch(scene, content)
    assert amounts(scene.effects()) == [1, None, 2]
    assert re.search(f"audit.log, line {2 + is_csv}: .*{cause}", caplog.text)
    assert "zo" not in caplog.text.partition("audit.log")[2]


def test_options_settle_what_is_ambiguous(scene):
    options = 'date_order = "dmy"\ndecimal = ","\ntimezone = "Europe/Berlin"\nencoding = "cp1252"'
    content = CSV.replace("1200", "1.200").replace(TIME, "04/03/2026 06:06:07").encode("cp1252")
    watch(scene, content, MAPPING.replace("[log]", f"[log]\n{options}"))
    assert [effect["time"] for effect in scene.effects()] == [MOMENT.timestamp() * 1e6]
    assert amounts(scene.effects()) == [1200]


@pytest.mark.parametrize(
    ("text", "order"),
    [
        *((text, None) for text in (1772600767, "1772600767000", 1772600767.0, 1772600767 * 10**9)),
        ("20260304050607", None),
        ("2026/03/04 05:06:07", "dmy"),
        ("[04/Mar/2026:06:06:07 +0100]", None),
        ("Wed, 04 Mar 2026 05:06:07 GMT", None),
        ("March 4, 2026 07:06:07 GMT+2", None),
        ("3/4/26 5:06:07 AM", "mdy"),
        ("04.03.2026 05:06:07", "dmy"),
        ("46085.212581", None),
    ],
)
def test_spellings_of_a_time(text, order):
    assert read_time(text, order, None) == MOMENT


def test_a_date_that_has_one_reading_needs_no_order():
    berlin = tz.gettz("Europe/Berlin")
    for text in ("13/03/2026 01:00", "03/13/2026 01:00 CET"):
        assert read_time(text, None, berlin) == datetime(2026, 3, 13, tzinfo=UTC)


def test_an_abbreviation_must_be_the_zones_own_and_settles_the_hour_that_comes_twice():
    berlin = tz.gettz("Europe/Berlin")
    assert read_time("2026-10-25 02:30 CEST", None, berlin).hour == 0
    assert read_time("2026-10-25 02:30 CET", None, berlin).hour == 1
    for text in ("2026-03-04 05:06 PST", "2026-03-04 05:06 CEST", "2026-10-25 02:30"):
        with pytest.raises(UnmappableError):
            read_time(text, None, berlin)


@pytest.mark.parametrize(
    "text", [None, "", "soon", "12", "Mar 4 05:06:07", "3/4/2026", "2026-03-04 05:06 IST", "9" * 99]
)
def test_a_time_is_never_guessed(text):
    with pytest.raises(UnmappableError):
        read_time(text, None, None)


@pytest.mark.parametrize(
    ("text", "read"),
    [
        *((text, "1234.5") for text in ("1234.5", "1,234.5", "1.234,5", "1 234,5", "1'234.5")),
        ("-1,234,567", "-1234567"),
        ("0,125", "0.125"),
        ("1.234567E+06", "1234567"),
        *((text, text) for text in ("007", "1.2.3", "10.0.0.1", "A-12", "+15551234", "12 apples")),
        *((text, text) for text in ("€12", "12 JPY", "INV 1001", "555 123 456", "(12)", "12-")),
    ],
)
def test_spellings_of_a_number(text, read):
    assert read_number(text, None, "cents") == read


@pytest.mark.parametrize(
    ("cell", "cents"), [("1 200,00 €", 1200), ("€1'200", 1200), ("$1200", None)]
)
def test_only_the_currency_that_the_mapping_names_is_left_out(scene, cell, cents):
    mapping = MAPPING.replace("[log]", '[log]\ndecimal = ","\ncurrency = "€"')
    watch(scene, CSV.replace("1200", f'"{cell}"'), mapping)
    assert amounts(scene.effects()) == [cents]


@pytest.mark.parametrize("text", ["1,234", "1.234", "1.23457E+11", "#DIV/0!"])
def test_a_number_is_never_guessed(text):
    with pytest.raises(UnmappableError, match="cents"):
        read_number(text, None, "cents")


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ('token = "user_agent"', "", "log.token"),
        ("[log]", '[log]\ndate_order = "day"', "log.date_order"),
        ("[log]", '[log]\ntimezone = "Mars/Base"', "log.timezone"),
        ("[log]", '[log]\nencoding = "rot13"', "log.encoding"),
        ("[log]", '[log]\nid = "request"', "log.id"),
        ('["cents"]', '["amount"]', "events[3].change"),
        ('result = "4*"', 'status = "4*"', "events[2].when"),
    ],
)
def test_a_bad_mapping_is_refused_by_its_key(scene, old, new, key):
    with pytest.raises(ConfigError, match=re.escape(f"witness.toml: {key} ")):
        watch(scene, CSV, MAPPING.replace(old, new))
        scene.witness.drain()


@pytest.mark.parametrize("content", ["a,b\n1,2\n", '127.0.0.1 - - [04/Mar/2026] "GET /" 200\n'])
def test_a_file_of_another_form_is_refused(scene, content):
    watch(scene, content)
    with pytest.raises(ConfigError, match=r"audit\.log: has neither"):
        scene.witness.drain()


def by_renaming(log):
    log.rename(log.with_name("audit.log.1"))


def by_copying(log):
    shutil.copy(log, log.with_name("audit-2026-03-04.log"))
    log.write_bytes(b"")


def by_compressing(log):
    log.with_name("audit.log.1.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()


@pytest.mark.parametrize("rotate", [by_renaming, by_copying, by_compressing])
@pytest.mark.parametrize("is_csv", [False, True])
def test_a_rotation_while_it_was_stopped_loses_and_repeats_nothing(scene, caplog, rotate, is_csv):
    def rows(*cents):
        return "".join(ROW.replace("1200", str(c)) if is_csv else line(c) for c in cents)

    history = scene.folder / "audit.log.9"
    history.write_text(line(9))
    os.utime(history, (0, 0))
    position = scene.folder / "position.json"
    log = watch(scene, HEADER * is_csv + rows(1), position=position)
    assert scene.witness.drain() == 1
    append(log, rows(2))
    rotate(log)
    append(log, HEADER * is_csv + rows(3, 4, 5))
    assert scene.watch(MAPPING, log, position=position).drain() == 4
    assert scene.watch(MAPPING, log, position=position).drain() == 0
    assert amounts(scene.effects()) == [1, 2, 3, 4, 5]
    assert not caplog.text


def test_it_follows_through_rotation_truncation_and_half_a_line(scene, caplog):
    def expect(*cents):
        wait_for(lambda: amounts(scene.events("effect")) == list(cents), f"the effects {cents}")

    log, stop = watch(scene, line(1) + line(2)[:30]), threading.Event()
    thread = threading.Thread(target=scene.witness.run, args=[stop])
    thread.start()
    try:
        expect(1)
        append(log, line(2)[30:])
        expect(1, 2)
        by_renaming(log)
        append(log, line(3))
        expect(1, 2, 3)
        append(log.with_name("audit.log.1"), line(4))  # from a writer that has not reopened it
        expect(1, 2, 3, 4)
        append(log, line(5))
        expect(1, 2, 3, 4, 5)
        log.write_bytes(b"\0" * 500 + line(6).encode() + line(7).encode())
        expect(1, 2, 3, 4, 5, 6, 7)
    finally:
        stop.set()
        thread.join()
    assert len(scene.events("effect")) == 7
    assert "was truncated or replaced" in caplog.text


def test_half_a_csv_row_waits_for_its_rest(scene):
    stop = threading.Event()
    stop.set()
    log = watch(scene, f"time,user_agent,result,account,cents\n{TIME},{TOKEN},ok,acme,12")
    scene.witness.run(stop)
    append(log, "00\n")
    assert amounts(scene.effects()) == [1200]


def test_the_position_moves_only_once_delivered(scene):
    position = scene.folder / "position.json"
    with Recorder("gateway", key=KEY, exporter=Flaky(scene.exporter)) as recorder:
        log = watch(scene, line(1), recorder=recorder, position=position)
        with pytest.raises(EvidenceError, match="which are kept"):
            scene.witness.drain(timeout=0)
    assert scene.watch(MAPPING, log, position=position).drain() == 1


def test_a_stored_position_of_format_1_still_opens(scene):
    position = shutil.copy(Path(__file__).with_name("samples") / "position-1.json", scene.folder)
    watch(scene, line(1) + line(2), position=position)
    assert amounts(scene.effects()) == [2]


def test_a_stored_position_goes_on_with_its_tallies(scene):
    sample = Path(__file__).with_name("samples") / "position-1-tallied.json"
    watch(scene, line(1) + line(2), position=shutil.copy(sample, scene.folder))
    (effect,) = scene.effects()
    assert (amounts([effect]), effect["tally.id"]) == ([2], "3cc67c9b13a5.92c0f3:3")


def test_a_file_that_is_no_position_is_not_overwritten(scene):
    with pytest.raises(ConfigError, match="is not a saved position"):
        watch(scene, line(), position=scene.file("notes", "notes.txt"))


OTHER_TOKEN = TOKEN.replace("action", "other")


def test_a_star_needs_a_value(scene):
    failures = '[[events]]\nwhen = { error = "*" }\nkind = "ignore"\n\n[[events]]'
    failed = line(2).replace("{", '{"error": "denied", ')
    watch(scene, line(1) + failed, MAPPING.replace("[[events]]", failures, 1))
    assert amounts(scene.effects()) == [1]


def test_a_token_in_a_field_that_the_mapping_does_not_name_is_not_passed_over(scene, caplog):
    lines = line(1) + line(2, result="404") + line(3, token="curl")
    watch(scene, lines, MAPPING.replace('"user_agent"', '"agent"'))
    assert [(e["action.id"], "targets" in e) for e in scene.effects()] == [("action", False)]
    assert "log.token" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        line(1)[:-3] + line(2, OTHER_TOKEN),
        f'{{"r": [{line(1)[:-1]}, {line(2, OTHER_TOKEN)[:-1]}]}}\n',
        line(1, f"{TOKEN} {OTHER_TOKEN}"),
    ],
)
def test_a_record_with_several_tokens_quarantines_each_action(scene, content):
    watch(scene, content)
    found = [(effect["action.id"], "targets" in effect) for effect in scene.effects()]
    assert found == [("action", False), ("other", False)]


def test_a_record_that_cannot_be_mapped_is_not_taken_for_a_write(scene):
    with scene.action(Tool("look", target="account:{to}", writes=0)) as call:
        watch(scene, line(token=call.token, result="listed"))
    assert scene.verdicts() == [("quarantine", "malformed_evidence", "effect")]
