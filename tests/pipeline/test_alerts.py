import json
import subprocess
from pathlib import Path

import pytest

from tests.pipeline.shipped import FOLDER
from tests.services.tools import CACHE, require_tool

pytestmark = pytest.mark.service

# Each counter's labels, and by how much it rises in a second.
COUNTERS = [
    ("stored_bytes", 'tenant="a",class="routine"', 1),
    ("stored_bytes", 'tenant="a",class="violation"', 2),
    ("stored_bytes", 'tenant="b",class="routine"', 4),
    ("stripped_bytes", 'tenant="a",class="ordinary"', 8),
    ("late_spans", 'past="wait"', 16),
    ("verdicts", 'evidence_verdict_result="pass"', 32),
]
DAY = 86_400
# For each query of each panel, its values by their labels.
SHOWN = {
    "Stored in the last day, by tenant": [
        {'{tenant="a"}': 3 * DAY, '{tenant="b"}': 4 * DAY},
        {"evidence:daily_budget_bytes": 10 * 2**30},
    ],
    "Stored, by class": [{'{class="routine"}': 5, '{class="violation"}': 2}],
    "Stripped, by class": [{'{class="ordinary"}': 8}],
    "Late spans": [{'{past="wait"}': 16}],
    "Verdicts": [{'{evidence_verdict_result="pass"}': 32}],
    "Held in memory": [{"{}": 100}, {"{}": 200}],
}


def assert_promtool_passes(cases):
    promtool = require_tool("promtool", CACHE / "prometheus/usr/bin")
    done = subprocess.run([promtool, "test", "rules", cases], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_alerts_fire_when_they_should_and_not_otherwise():
    assert_promtool_passes(Path(__file__).with_name("alert-cases.yaml"))


@pytest.mark.parametrize(("total", "unit"), [("", ""), ("_total", "_bytes")])
def test_each_query_of_the_dashboard_shows_what_its_panel_says(tmp_path, total, unit):
    series = {f"{name}{total}{{{labels}}}": f"0+{600 * by}x150" for name, labels, by in COUNTERS}
    series |= {f"state_size{unit}": "100x150", "held_bytes": "200x150"}
    queries = [
        {
            "expr": target["expr"].replace("$__rate_interval", "1h"),
            "eval_time": "25h",
            "exp_samples": [{"labels": labels, "value": value} for labels, value in shown.items()],
        }
        for panel in json.loads((FOLDER / "dashboard.json").read_text())["panels"]
        for target, shown in zip(panel["targets"], SHOWN[panel["title"]], strict=True)
    ]
    given = [{"series": f"otelcol_evidence_{k}", "values": v} for k, v in series.items()]
    test = {"interval": "10m", "input_series": given, "promql_expr_test": queries}
    cases = {"rule_files": [str(FOLDER / "alerts.yaml")], "evaluation_interval": "1h"}
    (tmp_path / "cases.yaml").write_text(json.dumps(cases | {"tests": [test]}))

    assert_promtool_passes(tmp_path / "cases.yaml")
