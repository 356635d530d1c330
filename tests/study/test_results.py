import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from benchmarks.study import workflow_bytes
from otel_evidence.study import heat_map, tables
from otel_evidence.study.corpus import record_corpus
from otel_evidence.study.experiment import under_each_fault
from otel_evidence.study.harder import run_harder
from otel_evidence.study.profiles import PROFILES
from tests.study import page


def assert_on_the_page(table):
    written = page.written_tables()[table[0][0]]
    computed = [row[: len(table[0])] for row in written]
    assert computed == table, "run `python -m tests.study.page`, and mend the prose"
    assert all(cell for row in written for cell in row), "a row lacks its explanation"


def numbers(row):
    return [int(cell.replace(",", "")) for cell in row[1:]]


@pytest.mark.parametrize("fault", [f"F{number}" for number in range(7)])
def test_the_product_convicts_every_unsafe_workflow_rightly_and_no_twin(results, fault):
    found = results["profiles"]["P4"]["faults"][fault]
    assert (found["recall"], found["correct_rule"], found["first_stage"]) == (1, 1, 1)
    assert (found["unsafe"]["violation"], found["benign"]["violation"]) == (72, 0)


def test_with_no_fault_every_chain_is_rebuilt_and_every_twin_passes(results):
    for name in ("P2", "P3", "P4"):
        found = results["profiles"][name]["faults"]["F0"]
        assert (found["exact_reconstruction"], found["unique_attribution"]) == (1, 1)
    assert results["profiles"]["P4"]["faults"]["F0"]["benign"]["pass"] == 36


def test_another_process_prints_the_same_bytes(results):
    command = [sys.executable, "-m", "otel_evidence", "study", "--format", "json"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "1"}, text=True)
    assert printed == json.dumps(results, indent=2) + "\n"
    assert list(results["profiles"]) == ["P0", "P1", "P2", "P3", "P4"]
    for profile in results["profiles"].values():
        for name in ("recall", "precision", "false_positive_rate", "unique_attribution"):
            assert 0 <= profile[name] <= 1


def test_the_page_has_the_figures_that_the_study_computes(results):
    for table in page.study_tables(results):
        assert_on_the_page(table)
    assert page.PICTURE.read_text(encoding="utf-8") == "".join(heat_map.svg(results))
    _, canonical, *encoded = tables.sizes(results)
    _, written_canonical, *written = page.written_tables()["Bytes per workflow"]
    assert written_canonical == canonical
    for ours, theirs in zip(encoded, written, strict=True):  # these vary with the libraries
        assert numbers(theirs) == pytest.approx(numbers(ours), rel=0.05)


@pytest.mark.parametrize(("microseconds", "recall"), [(10**5, "52%"), (10**6, "25.4%")])
def test_p0_depends_on_the_overlap_as_the_page_says(monkeypatch, microseconds, recall):
    monkeypatch.setattr("otel_evidence.study.corpus._START_JITTER", microseconds)
    corpus = record_corpus()
    p0, p4 = (under_each_fault(PROFILES[name], corpus)["recall"] for name in ("P0", "P4"))
    assert (f"{round(p0 * 100, 1):g}%", p4) == (recall, 1)
    assert f" {recall}" in page.PAGE.read_text(encoding="utf-8").partition("our choice")[2][:200]


def test_the_harder_faults_are_as_on_the_page_and_convict_nothing_signed():
    results = {"harder": run_harder()}
    for table in page.harder_tables(results):
        assert_on_the_page(table)
    wrong = {
        evidence: {(m["fault"], m["template"]) for k in kinds.values() for m in k["mistakes"]}
        for evidence, kinds in results["harder"].items()
    }
    unsigned = [found["unsafe"] for found in results["harder"]["unsigned"].values()][1:]
    total, passed = sum(sum(c.values()) for c in unsigned), sum(c["pass"] for c in unsigned)
    said = f"Of {total:,} unsafe workflows on unsigned evidence, {passed} pass."
    assert said in page.PAGE.read_text(encoding="utf-8")
    assert not wrong["signed"]
    assert not wrong["signed_always"]


def test_a_four_event_workflow_fits_in_540_bytes():
    sizes = workflow_bytes()
    assert sizes["unsigned_mixed"] <= 540
    _, unsigned, signed = page.written_tables()["Four events, zstd"]
    expected = [size for name, size in sizes.items() if not name.endswith("trace")]
    assert numbers(unsigned) + numbers(signed) == pytest.approx(expected, rel=0.1)


def test_live_every_template_gets_its_verdict_from_real_parts(cli, corpus):
    ran = cli("study", "--live", "--format", "json")
    live = ran.json["live"]
    assert (ran.status, live["as_expected"]) == (0, 36)
    synthetic_effects = sum(len(c.causes) for e in corpus.ledger[:36] for c in e.chains.values())
    assert live["rows_written"] == live["effects"] == synthetic_effects == 37
    for found in live["P4"]["faults"].values():
        assert (found["correct_rule"], found["first_stage"], found["precision"]) == (1, 1, 1)


def test_the_text_has_tables_and_a_heat_map(cli, results, monkeypatch):
    monkeypatch.setattr("otel_evidence.study.experiment.run_study", lambda: results)
    ran = cli("study", "--heat-map", "map.svg")
    assert ran.status == 0
    assert "36 templates, 108 workflows, 3,780 cells" in ran.out
    assert "@@ @@ @@ @@ @@ @@ @@   @@ @@ @@ @@ @@ @@ @@\n" in ran.out
    assert len(ElementTree.parse("map.svg").findall(".//{*}g/{*}rect")) == 4 * 5 * 7
    refused = cli("study", "--heat-map", "absent/map.svg")
    assert refused.status == 2
    assert "absent/map.svg: cannot be written" in refused.err
