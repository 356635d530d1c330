"""A file of some whole runs, which get the same verdicts alone as they did among the rest.

Their tallies also count other runs, and cannot be edited because they may be signed. So the
file's first line says what was left out on purpose. That line is no span, and no pipeline can
carry it.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from itertools import compress, pairwise
from pathlib import Path
from typing import Any

import orjson

from otel_evidence.audit.query import runs_of
from otel_evidence.config.files import unwritable
from otel_evidence.contract import names
from otel_evidence.contract.events import Event, parse_event
from otel_evidence.contract.span import Span
from otel_evidence.contract.tallies import tally_id
from otel_evidence.otlp.bad_records import BadRecordError
from otel_evidence.serve import layout
from otel_evidence.sources.documents import Dialect
from otel_evidence.sources.reading import Reading
from otel_evidence.sources.writing import open_private, to_json_line
from otel_evidence.validate import Action
from otel_evidence.validate.batches import only, settled
from otel_evidence.validate.tallies import counts_of, id_of
from otel_evidence.validate.tool_spans import parse_tool_span

_KEY = "otelEvidenceExcerpt"


def excerpt_reader(reading: Reading) -> Dialect:
    """Reads an excerpt's first line, and passes over every other record."""

    def read(record: dict[str, Any]) -> list[Span] | None:
        if _KEY not in record:
            return None
        if record.keys() != {_KEY, "resourceSpans"} or record["resourceSpans"]:
            raise BadRecordError("the first line of an excerpt, with spans added to it")
        reading.excerpt_spans = (reading.excerpt_spans or 0) + int(record[_KEY]["spans"])
        reading.extent.left_out.update(record[_KEY]["leftOut"])
        reading.lost_actions.update(record[_KEY]["lost"])
        for damage in record[_KEY]["damage"]:
            reading.add_damage(f"the source of this excerpt: {damage}")
        return []

    return read


def note_excerpts(count: int, reading: Reading) -> None:
    """What an excerpt left out must not excuse a run that is missing from other evidence."""
    if reading.excerpt_spans is None:
        return
    # Its tallies may have gone with the rest, and then nothing else shows the loss.
    if count < reading.excerpt_spans:
        reading.add_damage(
            f"an excerpt was written with {reading.excerpt_spans:,} spans, and has only {count:,}"
        )
    if count <= reading.excerpt_spans:
        reading.is_partial = True
        reading.warn("the input is an excerpt from `find --out`, so it shows nothing of other runs")
    else:
        reading.extent.left_out.clear()
        reading.warn("an excerpt is read beside other spans, so what it left out must be in those")


def write_excerpt(
    path: Path,
    found: Collection[Action],
    judged: Sequence[Action],
    spans: Iterable[Span],
    damage: Collection[str],
    absent_tallies: Container[str] = (),
) -> None:
    """`spans` is all that was `judged`, and is read several times."""
    runs, actions = _whole_runs(found, judged)
    places = {place for action in actions for place in _places(action)}
    action_ids = {action.action_id for action in actions}
    named = {event_id for a in actions for f in a.findings for event_id in f.event_ids}

    def belongs(span: Span) -> bool:
        run_id, action_id = map(span.attributes.get, (names.RUN_ID, names.ACTION_ID))
        # A stored verdict can keep its action from passing.
        if names.VERDICT_RESULT in span.attributes and str(action_id) in action_ids:
            return True
        is_of_run = isinstance(run_id, str) and run_id in runs
        # An action knows a tool span that has no id by one that was made up for it.
        known_as = span if span.span_id else parse_tool_span(span) or span
        return is_of_run or (known_as.trace_id, known_as.span_id) in places

    events = [event for action in actions for event in (*action.prompts, *action.events)]
    wanted = _Tallies(_tallies_in(spans), runs, events, named)
    has_loss_of_no_run = any(not action.events and not action.run_id for action in actions)
    left_out = wanted.left_out(_tallies_in(spans), runs | ({""} if has_loss_of_no_run else set()))
    left_out.update(name for name in wanted.following() if name in absent_tallies)

    def is_kept(span: Span) -> bool:
        return belongs(span) or bool((tally := _as_tally(span)) and wanted.has(tally))

    kept = bytes(map(is_kept, spans))
    about = {"leftOut": sorted(left_out), "damage": list(damage), "spans": sum(kept)}
    # Only a store knows that it deleted the earlier part of a run.
    about["lost"] = [action.action_id for action in actions if action.rule == "state_lost"]
    heading = {"resourceSpans": [], _KEY: about}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Events name principals and approvers.
        with open_private(path) as file:
            file.write(orjson.dumps(heading, option=orjson.OPT_APPEND_NEWLINE))
            file.writelines(to_json_line([span]) for span in compress(spans, kept))
    except OSError as error:
        raise unwritable(path, error) from None


def for_excerpts(spans: Iterable[Span]) -> list[Span]:
    """Only what a verdict can depend on, so that no content reaches the disk."""
    return list(filter(None, map(_without_content, spans)))


def _without_content(span: Span) -> Span | None:
    if names.VERDICT_RESULT not in span.attributes or names.STAGE in span.attributes:
        return layout.without_content(span)
    attributes = {k: v for k, v in span.attributes.items() if k.startswith(names.PREFIX)}
    return Span(*span[:3], "", attributes, span.service, span.start_ns, span.end_ns)


def _whole_runs(
    found: Collection[Action], judged: Sequence[Action]
) -> tuple[set[str], list[Action]]:
    """An action can have events in two runs, and then neither can be judged without the other."""
    runs = {run_id for action in found for run_id in runs_of(action)}
    joined = [runs_of(action) for action in settled(only(judged, lambda a: len(runs_of(a)) > 1))]
    while more := {run_id for both in joined if both & runs for run_id in both} - runs:
        runs |= more
    loose = [action for action in found if not runs_of(action)]
    return runs, [*loose, *settled(only(judged, lambda action: runs_of(action) & runs))]


def _places(action: Action) -> Iterator[tuple[str, str]]:
    yield from ((event.trace_id, event.span_id) for event in (*action.events, *action.rejected))
    yield from ((span.trace_id, span.span_id) for span in action.tool_spans)


def _as_tally(span: Span) -> Event | None:
    tally = parse_event(span.attributes) if span.attributes.get(names.STAGE) == "tally" else None
    return None if tally is None or tally.malformed else tally


def _tallies_in(spans: Iterable[Span]) -> Iterator[Event]:
    return filter(None, map(_as_tally, spans))


class _Tallies:
    """Chooses the tallies that bear on some runs, each with its neighbours, which show a hole."""

    def __init__(
        self, tallies: Iterable[Event], runs: set[str], events: list[Event], named: set[str]
    ) -> None:
        streams: dict[str, list[Event]] = defaultdict(list)
        numbers_named: dict[str, set[int]] = defaultdict(set)
        for tally in tallies:
            if tally.event_id in named or not runs.isdisjoint(_runs_in(tally)):
                numbers_named[tally.tally_stream or ""].add(_number(tally))
            # Together, their lists would name every run of the input.
            streams[tally.tally_stream or ""].append(tally._replace(tally_runs=None))
        for event in events:
            stream, _, number = (event.tally_id or "").rpartition(":")
            if number.isdigit():
                numbers_named[stream].add(int(number))
        unseen = (e for e in events if e.tool_status == "error" or e.target_kinds)
        ends = [tool.tool_ended or tool.time or 0 for tool in unseen]
        self._chosen: list[Event] = []
        self._skipped: set[str] = set()
        for stream, of_stream in streams.items():
            of_stream.sort(key=_number)
            needed = numbers_named[stream] | set(_watching(of_stream, ends))
            self._choose(stream, of_stream, needed)
        self._ids = set(map(id_of, self._chosen))

    def _choose(self, stream: str, tallies: list[Event], needed: set[int]) -> None:
        numbers = sorted(set(map(_number, tallies)))
        places: set[int] = set()
        for number in needed:
            start, end = bisect_left(numbers, number) - 1, bisect_right(numbers, number) + 1
            places.update(range(max(start, 0), min(end, len(numbers))))
        # The stretch after the last one counts too, since another excerpt may go on from there.
        for place, following in pairwise([*sorted(places), len(numbers)]):
            if following > place + 1:
                self._skipped.add(tally_id(stream, numbers[place] + 1))
        chosen = {numbers[place] for place in places}
        self._chosen += (tally for tally in tallies if _number(tally) in chosen)

    def has(self, tally: Event) -> bool:
        return id_of(tally) in self._ids

    def following(self) -> Iterator[str]:
        return (tally_id(tally.tally_stream, _number(tally) + 1) for tally in self._chosen)

    def left_out(self, tallies: Iterable[Event], runs: set[str]) -> set[str]:
        """The other runs that the chosen tallies list, and where each skipped stretch begins."""
        return (
            self._skipped
            | {run_id for t in tallies if self.has(t) for run_id in _runs_in(t)} - runs
        )


def _number(tally: Event) -> int:
    return tally.tally_number or 0


def _runs_in(tally: Event) -> Iterator[str]:
    yield from counts_of(tally)
    yield from tally.tally_lost_runs or ()
    if tally.tally_lost_causes:
        yield ""


def _watching(tallies: list[Event], ends: list[int]) -> Iterator[int]:
    """For each call that may need a watch, the first tally whose watch reaches its end."""
    watches = sorted((t.tally_watch_until, _number(t)) for t in tallies if t.tally_watch_until)
    for time in ends:
        if (place := bisect_left(watches, (time, 0))) < len(watches):
            yield watches[place][1]
