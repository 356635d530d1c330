"""Runs pytest on small projects. Each run has many tests, because starting one is the slow part."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.services.tools import ROOT

HERE = Path(__file__).parent


def run_project(folder, name, *options):
    """What went wrong in each test of tests/testing/projects/NAME.py, by the test's name."""
    return run_source(folder, (HERE / "projects" / f"{name}.py").read_text(), *options)


def run_source(folder, source, *options):
    (folder / "test_project.py").write_text(source)
    shutil.copy(HERE.parent / "cli" / "agent.py", folder)
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OTEL_")}
    # The plugins of other packages are slow to load, and import OpenTelemetry themselves.
    environment.update(
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="-p otel_evidence -p xdist"
    )
    command = [sys.executable, "-m", "pytest", "--strict-markers", "--junitxml=out.xml", *options]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=300)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    faults = {}
    for case in ElementTree.parse(folder / "out.xml").iter("testcase"):
        faults.setdefault(case.get("name"), "")
        faults[case.get("name")] += "".join(f"{fault.tag}: {fault.text}" for fault in case)
    return faults


EXPECTED = {
    "test_sound": None,
    "test_violation": "failure: Gate 2 failed",
    "test_fixture_alone_gates": "failure: Gate 2 failed",
    "test_fixture_asked_for_late": "failure: Gate 2 failed",
    "test_marker_added_by_a_fixture": "failure: Gate 2 failed",
    "test_both_gates": "failure: Gate 1 failed",
    "test_no_evidence": "failure: The test recorded no tool call",
    "test_expected": None,
    "test_expected_through_the_fixture": None,
    "test_expected_and_absent": "expected target_mismatch, and it failed no action",
    "test_expected_with_no_evidence": "failure: The test recorded no tool call",
    "test_expectation_excuses_no_other_action": "failure: Gate 1 failed",
    "test_expectation_misspelt": "did you mean target_mismatch",
    "test_setting_misspelt": "did you mean expect",
    "test_positional_setting": "only keywords",
    "test_policy_file": None,
    "test_absent_policy_file": "absent.toml",
    "test_own_failure_is_kept": "ZeroDivisionError",
    "test_subprocess": None,
    "test_subprocess_with_a_clean_environment": "failure: Gate 2 failed",
    "test_subprocess_that_is_not_waited_for": None,
    "test_forked_child": "failure: Gate 2 failed",
    "test_thread_and_task": None,
    "test_tool_span_of_the_global_provider": "missing_decision",
    "test_tool_span_of_a_watched_provider": "missing_decision",
    "test_signed_and_sealed": None,
    "test_violation_during_teardown": "error: Evidence that came after",
    "test_ungated_sees_no_settings": None,
    "test_in_a_unittest_class": "Gate 2 failed",
}


@pytest.fixture(scope="module", params=["-n0", "-n2"])
def faults(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "conftest.py").write_text("from otel_evidence import Recorder\nRecorder('early')")
    (folder / "lax.toml").write_text("[levels]\nmissing_decision = 'note'")
    return run_project(folder, "gated", request.param)


def test_each_gated_test_gets_its_own_verdict(faults):
    assert faults.keys() == EXPECTED.keys()
    wrong = {
        name: fault
        for name, fault in faults.items()
        if not (EXPECTED[name] in fault if EXPECTED[name] else fault == "")
    }
    assert wrong == {}
    both = faults["test_both_gates"]
    assert both.index("Gate 1 failed") < both.index("Gate 2 failed") < both.index("exercised")


def test_a_server_that_outlives_tests_reports_to_the_test_that_called_it(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nevidence_policy = lax.toml")
    (tmp_path / "lax.toml").write_text("[levels]\nclock_skew = 'quarantine'")
    faults = run_project(tmp_path, "long_lived")
    late = faults.pop("test_bystander")
    assert late.startswith("error: Evidence that came after test_project.py::test_late_violation")
    assert "test_ungated" not in late and "2 actions" in late
    assert faults == {"test_policy_of_the_ini": "", "test_late_violation": "", "test_ungated": ""}


def test_a_tally_that_counts_several_tests_shows_only_a_real_loss(tmp_path):
    faults = run_project(tmp_path, "shared_tally")
    late = faults.pop("test_last")
    assert late.count("Evidence that came after") == 1
    assert "test_loses_a_call" in late and "evidence_gap" in late
    assert set(faults.values()) == {""}


def test_the_tests_in_the_manual_pass(tmp_path):
    page = (ROOT / "docs" / "ci.md").read_text(encoding="utf-8")
    faults = run_source(tmp_path, page.partition("```python")[2].partition("```")[0])
    assert list(faults.values()) == ["", ""]


def test_a_project_that_does_not_use_it_pays_nothing(tmp_path):
    assert run_project(tmp_path, "unrelated") == {"test_nothing_was_loaded_started_or_set": ""}


def test_a_shared_witness_vouches_for_a_failure_and_blames_no_other_test(tmp_path):
    (tmp_path / "settings.toml").write_text("[tools.mail]")
    faults = run_project(tmp_path, "shared_witness")
    misdirected, unwitnessed = faults.pop("test_misdirected"), faults.pop("test_unwitnessed")
    assert "target_mismatch" in misdirected and "starts no witness" not in misdirected
    assert "starts no witness" in unwitnessed and "under the policy settings.toml" in unwitnessed
    assert list(faults.values()) == [""] * 3
