import pytest

from otel_evidence.contract.ids import date_of, dated_id

TIME = 1_790_000_000_000_999


def test_ids_of_one_moment_hold_its_time_and_differ_at_their_start():
    made = [dated_id(TIME) for _ in range(100)]
    assert {date_of(each) for each in made} == {TIME}
    assert len({each[:12] for each in made}) == 100


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("01a0c450-6c00-7000-8000-000000000000", 1_790_000_000_000_000),
        ("01a0c4506c0070008000000000000000", 1_790_000_000_000_000),
        ("f1a0c4506c0070008000000000000000", None),
        ("order-17", None),
    ],
)
def test_an_applications_own_id_is_dated_only_if_it_is_a_plausible_uuid_7(name, time):
    assert date_of(name) == time
