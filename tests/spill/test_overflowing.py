from random import Random

from otel_evidence.spill.overflowing import Overflowing


def test_it_behaves_like_a_dictionary():
    dice, plain, overflowing = Random(0), {}, Overflowing(in_memory=3)
    keys = [*range(10), "1", "\ud800", ("a", None), ("a", "None")]
    for number in range(600):
        key = dice.choice(keys)
        if dice.random() < 0.3:
            assert overflowing.pop(key, None) == plain.pop(key, None)
        else:
            overflowing[key] = plain[key] = [number]
        assert all((each in overflowing) == (each in plain) for each in keys)
        if number % 50 == 0:
            assert list(overflowing.items()) == list(plain.items())
