"""One run, told in the order in which it happened."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_evidence.contract.events import Event
from otel_evidence.report import json_report
from otel_evidence.report.chain import Moment, moment_of, moments, principals
from otel_evidence.report.outcome import Outcome
from otel_evidence.report.terminal import Line, closing_lines, finding_lines, verdict_line
from otel_evidence.report.text import listed, shown_time
from otel_evidence.validate import Action


class Story(NamedTuple):
    run_id: str
    prompts: Sequence[Event]
    # Of the run's actions alone.
    outcome: Outcome

    def lines(self) -> Iterator[Line]:
        actions = self.outcome.report.actions
        people = sorted({person for action in actions for person in principals(action)})
        yield Line(f"Run {self.run_id}{f' for {listed(people)}' if people else ''}", "bold")
        timeline = self._timeline()
        last = {action.action_id: place for place, (_, action) in enumerate(timeline) if action}
        for place, (moment, action) in enumerate(timeline):
            when = "no time" if moment.time is None else shown_time(moment.time)
            of_action = f"  [{action.action_id[:12]}]" if action else ""
            yield Line(f"  {when:<24}  {moment.stage:<8}  {moment.text}{of_action}")
            if action and last[action.action_id] == place:
                yield from self._verdict_lines(action)
        for action in actions:
            if action.action_id not in last:
                yield from self._verdict_lines(action)
        yield Line()
        yield from closing_lines(self.outcome)

    def as_json(self) -> str:
        timeline = [
            {**moment._asdict(), "action_id": action and action.action_id}
            for moment, action in self._timeline()
        ]
        outcome = self.outcome
        actions = [json_report.action_object(action, outcome) for action in outcome.report.actions]
        told = {"run_id": self.run_id, **json_report.head(outcome), "timeline": timeline}
        return json_report.dumps({**told, "actions": actions}) + "\n"

    def _timeline(self) -> list[tuple[Moment, Action | None]]:
        timeline: list[tuple[Moment, Action | None]] = [(moment_of(p), None) for p in self.prompts]
        for action in self.outcome.report.actions:
            timeline += ((moment, action) for moment in moments(action))
        return sorted(timeline, key=lambda entry: entry[0].time or 0)

    def _verdict_lines(self, action: Action) -> Iterator[Line]:
        text, style = verdict_line(action, self.outcome)
        yield Line(f"    {text}  [{action.action_id[:12]}]", style)
        if action.verdict != "pass":
            yield from finding_lines(action, indent=6)
