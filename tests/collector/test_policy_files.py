"""The Collector takes the policy files that `check` takes, and no others."""

import subprocess
import tomllib

import orjson
import pytest

from otel_evidence.contract.errors import ConfigError
from tests.collector.scripts import policy_of, script

pytestmark = pytest.mark.service

KEY = '"ed25519:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="'
VALUES = [
    *("3", "1.5", "true", "1979-05-27", '""', '"note"', '"custom.a"', '"subset"', '"always"'),
    *("[]", "[3]", '[""]', '["tool"]', '["targets"]', "[[]]", f"[{KEY}]", "[{}]", "{}"),
    *("{a = 3}", '{a = "b"}', '{boundary = "b"}', '{boundary = ""}', '{clock_skew = "note"}'),
    '[{match = "a"}]',
    *('"90"', '"1.5d12h"', '"0s"', '"5ms"', '{routine = "2d", violation = "1d"}'),
]
# Each has a place for one of the values.
POLICIES = [
    *(f"{key} = %s" for key in ("clock_skew_seconds", "privileged_capabilities", "rules")),
    *(
        f"{key} = %s"
        for key in ("require_verified", "trusted_sources", "shared_memory_owners", "unbound_agents")
    ),
    *(f"{key} = %s" for key in ("levels", "operations", "producers", "bindings")),
    *(f"{key} = %s" for key in ("levels.clock_skew", "producers.host", "bindings.a", "Levels")),
    *(f"{key} = %s" for key in ("bindings.a.field", "Levels.clock_skew", "levels.clock_skew.a")),
    'Bindings.a.field = "custom.a"\nbindings.b.field = %s',
    *(f"{key} = %s" for key in ("retention", "retention.routine", "retention.ordinary")),
    "[[operations]]\nmatch = %s",
    '[[operations]]\nmatch = "a"\nlevels = %s',
    '[[operations]]\nmatch = "a"\nlevels = %s\n[[operations]]\nmatch = "b"\nlevels = {}',
    'operations = [{match = "a", levels = %s}, {match = "b", levels.clock_skew = "note"}]',
    '[producers.Host]\nstages = ["tool"]\nkeys = %s',
    f"[producers.levels]\nkeys = [{KEY}]\nstages = %s",
    f'[producers.host]\nkeys = [{KEY}]\nstages = ["tool"]\nseals = %s',
    '[bindings.a]\nfield = "custom.a"\nmust_be = %s',
    '[bindings.a]\nfield = "custom.a"\nhypothesis = %s',
]


def python_takes(text):
    try:
        policy_of(text)
    except (ConfigError, tomllib.TOMLDecodeError):
        return False
    return True


@pytest.mark.parametrize("template", POLICIES)
def test_both_take_the_same_values(judge_binary, template):
    def go_takes(text):
        given = orjson.dumps(script(text, []))
        ran = subprocess.run([judge_binary], input=given, capture_output=True)
        assert ran.returncode in (0, 1), ran.stderr
        return ran.returncode == 0

    texts = [template % value for value in VALUES]
    assert list(filter(go_takes, texts)) == list(filter(python_takes, texts))
