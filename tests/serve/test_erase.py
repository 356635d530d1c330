"""`erase`, as a user runs it."""

import shutil

import pytest

from otel_evidence.cli.app import main
from otel_evidence.contract.digests import DigestKey
from tests.serve.days import counted, rules_of, sql
from tests.serve.test_store import SAMPLE, start  # noqa: F401
from tests.validate.evidence import edit, effect, prompt, tally, to_spans

ALICE, KEY = "alice@example.com", bytes(range(32))


@pytest.fixture
def erase(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("OTEL_EVIDENCE_KEY", raising=False)

    def erase(*flags, person=ALICE):
        with pytest.raises(SystemExit) as stop:
            main(["erase", str(tmp_path / "evidence.db"), "--principal", person, *flags])
        return stop.value.code, "".join(capsys.readouterr())

    return erase


@pytest.fixture
def service(start):  # noqa: F811
    service = start()
    memory = prompt("m", run_id="r5", source_origin="memory", memory_owner=ALICE)
    service.take(100, counted(1, "privileged", principal=ALICE))
    service.take(101, counted(2, "privileged", decision_approver=ALICE))
    service.take(102, counted(3, "privileged", principal=f"m{ALICE[1:]}"))
    service.take(103, counted(4, "routine") + counted(5, "routine") + to_spans([memory]))
    service.take(150)
    return service


def has_copy(folder, text=ALICE):
    return any(text.encode() in path.read_bytes() for path in folder.iterdir())


def test_it_removes_the_persons_runs_and_no_other(service, erase, tmp_path):
    before = service.verdicts()
    assert "stop it" in erase()[1]
    service.store.close()
    assert "Would erase 3 runs" in erase("--dry-run")[1]
    assert has_copy(tmp_path)
    status, said = erase()
    assert status == 0
    assert "run r2: privileged, 4 spans, as approver" in said
    assert not any(has_copy(tmp_path, text) for text in (ALICE, "a1-0", "a2-0"))
    service.restart(160)
    service.take(300)
    assert service.verdicts() == [each for each in before if each[0] in ("a3-0", "a4-0")]
    outcome = service.check()
    assert (outcome.exit_status, rules_of(outcome)) == (0, {"a3-0": None, "a4-0": None})
    assert outcome.history.erased_runs == ["r1", "r2", "r5"]


@pytest.mark.parametrize(("run_id", "cause"), [("r1", "r1 was erased"), ("r9", "no action's id")])
def test_explain_says_that_a_run_was_erased(service, erase, capsys, run_id, cause):
    service.store.close()
    erase()
    with pytest.raises(SystemExit):
        main(["explain", run_id, str(service.path)])
    assert cause in capsys.readouterr().err


def test_it_leaves_nothing_in_the_log_of_a_killed_serve(service, erase, tmp_path_factory, tmp_path):
    killed = shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy") / "killed")
    service.store.close()
    shutil.copytree(killed, tmp_path, dirs_exist_ok=True)
    assert ALICE.encode() in (tmp_path / "evidence.db-wal").read_bytes()
    assert erase()[0] == 0
    assert not has_copy(tmp_path)


@pytest.mark.parametrize("is_judged", [True, False])
def test_a_violation_needs_a_flag(service, erase, tmp_path, is_judged):
    service.engine.take(counted(6, "violation", principal=ALICE), 1)
    if is_judged:
        service.take(200)
    service.store.close()
    status, said = erase()
    assert (status, "r6; give --include-violations" in said) == (2, True)
    assert sql(service.path, "SELECT * FROM erased_runs") == []
    assert erase("--include-violations")[0] == 0
    assert not has_copy(tmp_path)
    assert service.check().exit_status == 0


def test_a_write_with_no_run_goes_with_its_action(service, erase):
    *first, _, _ = counted(6, "privileged", principal=ALICE)
    loose = edit(effect("loose", parent_id="t6-0"), run_id=None, action_id=None, tally_id="x:1")
    service.take(200, first + to_spans([loose | {"trace": 7}, tally("x:1", "=1!", trace=99)]))
    service.store.close()
    assert erase()[0] == 0
    assert service.check().exit_status == 0


def test_pseudonyms_need_the_key(service, erase, tmp_path, monkeypatch):
    key = DigestKey(KEY)
    pseudonym = key.digest("content", ALICE)
    service.take(200, counted(6, "routine", principal=pseudonym, key_id=key.id))
    service.store.close()
    status, said = erase()
    assert (status, "--key-file" in said) == (3, True)
    monkeypatch.setenv("OTEL_EVIDENCE_KEY", KEY.hex())
    assert "run r6" in erase()[1]
    assert not has_copy(tmp_path, pseudonym)


def test_it_takes_a_store_of_format_1_and_makes_none(erase, tmp_path):
    assert erase()[0] == 2
    assert list(tmp_path.iterdir()) == []
    shutil.copy(SAMPLE, tmp_path / "evidence.db")
    status, said = erase()
    assert status == 0 and said.startswith("Erased 0 runs, with 0 spans.\nNo run names this person")
