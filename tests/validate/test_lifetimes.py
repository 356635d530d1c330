"""A policy's lifetimes, and its identity."""

import tomllib
from pathlib import Path

import pytest

from otel_evidence.config.policy import load_policy, parse_policy
from otel_evidence.contract.errors import ConfigError
from otel_evidence.validate import Policy

EVERY_SETTING = Path(__file__).parents[2] / "collector/internal/policy/testdata/every-setting.toml"


def policy_of(text):
    return parse_policy(tomllib.loads(text))


def test_the_identity_is_the_one_that_the_collector_finds():
    assert Policy().identity == "1048e2aeb121"
    assert load_policy(EVERY_SETTING).identity == "9e3c41902ba4"


def test_the_identity_follows_the_settings_and_not_their_spelling():
    same = policy_of("# A comment.\nclock_skew_seconds = 30.0\n[tools.pay]")
    assert same.identity == Policy().identity != policy_of("clock_skew_seconds = 31").identity


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('routine = "soon"', "retention.routine must be a length of time"),
        ('routine = "0s"', "retention.routine must be a length of time"),
        ('routin = "1d"', "did you mean routine"),
        ('routine = "2d"\nviolation = "1d"', "violation: must not be shorter than routine"),
    ],
)
def test_a_bad_lifetime_is_refused(line, cause):
    with pytest.raises(ConfigError, match=cause):
        policy_of(f"[retention]\n{line}")
