"""A slice of the simulation. `python -m tests.simulation` runs any range of seeds."""

import pytest

from tests.simulation.properties import faults
from tests.simulation.validators import go_validator, python_validator

SEEDS = [
    *range(1500),
    30805,  # Late tallies show a hole below the first one, which has been evicted.
    93698,  # A part of an action is buried just as its earlier tombstone drops out.
    96980,  # A run is evicted with nothing but a seal.
]


def test_the_properties_hold_in_python(tmp_path):
    with python_validator(tmp_path) as validator:
        assert list(faults(validator, SEEDS)) == []


@pytest.mark.service
def test_the_properties_hold_in_go(judge_binary):
    with go_validator(judge_binary) as validator:
        assert list(faults(validator, SEEDS)) == []


def test_a_validator_that_takes_a_loss_for_a_pass_is_caught(tmp_path):
    with python_validator(tmp_path) as validator:

        def careless(drawn):
            said = validator(drawn)
            return [s._replace(result="pass") if s.rule == "state_lost" else s for s in said]

        seeds = [seed for seed, _ in faults(careless, range(200))]
    assert seeds
