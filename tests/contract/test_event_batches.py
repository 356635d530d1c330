"""Reading spans as a table gives what reading them one by one gives."""

import pytest

from otel_evidence.contract.event_batches import parse_events
from otel_evidence.contract.events import parse_event
from otel_evidence.contract.span import Span
from otel_evidence.sources.files import read_file
from otel_evidence.sources.reading import Reading
from tests.validate.cases.files import FOLDER

ROWS = 9
HEX = "0123456789abcdef" * 2
ODD_VALUES = (
    *(HEX, HEX.upper(), HEX[1:], "é" * 32, "\ud800" * 32, "*" * 32, "1" * 32, f"{HEX},{HEX}"),
    *("", "redacted", "7", 7, -1, 2**63, 7.0, 7.5, True, None, b"bytes", [HEX], {"a": 1}),
)


def assert_read_alike(spans: list[Span]) -> None:
    expected = [parse_event(span.attributes, *span[:3]) for span in spans]
    assert list(map(repr, parse_events(spans))) == list(map(repr, expected))


@pytest.fixture(scope="module")
def shapes() -> list[Span]:
    """One span for each set of attributes in the conformance cases."""
    spans = (
        s for path in sorted(FOLDER.rglob("evidence.jsonl")) for s in read_file(path, Reading())
    )
    return list({tuple(span.attributes): span for span in spans}.values())


def test_every_shape_of_span_mixed_with_the_others(shapes: list[Span]) -> None:
    assert len(shapes) > 50
    assert_read_alike([s._replace(span_id=f"{row:016x}") for row in range(ROWS) for s in shapes])


@pytest.mark.parametrize("value", ODD_VALUES, ids=lambda value: ascii(value)[:20])
def test_an_odd_value_in_one_row_or_in_all(shapes: list[Span], value: object) -> None:
    whole = (s for s in shapes if (event := parse_event(s.attributes)) and not event.malformed)
    for name, span in {key: each for each in whole for key in each.attributes}.items():
        odd, usual = (span._replace(attributes={**span.attributes, name: v}) for v in (value, HEX))
        for others in (span, usual, odd):
            assert_read_alike([*[others] * ROWS, odd])


def test_events_share_the_ids_that_they_repeat(shapes: list[Span]) -> None:
    span = next(
        s
        for s in shapes
        if (e := parse_event(s.attributes)) and e.run_id and not e.malformed and not e.custom
    )
    copies = ({**span.attributes, "evidence.run.id": bytes.fromhex(HEX).hex()} for _ in range(ROWS))
    events = parse_events([span._replace(attributes=each) for each in copies])
    assert len({id(event and event.run_id) for event in events}) == 1
