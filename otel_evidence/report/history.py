"""What has happened to the evidence since it was recorded."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_evidence.report.text import counted, listed


class History(NamedTuple):
    # Runs that are absent, and are not missing.
    expired_runs: Sequence[str] = ()
    erased_runs: Sequence[str] = ()
    runs_of_lower_classes: Sequence[str] = ()
    lowest_class: str = "routine"
    stripped: Sequence[str] = ()
    # The identities of the policies that stored verdicts name.
    verdict_policies: Sequence[str] = ()

    def sentences(self, own_policy: str) -> Iterator[str]:
        if runs := self.expired_runs:
            yield f"Expired, and not missing: {counted(len(runs), 'run')} ({listed(runs)})."
        if runs := self.erased_runs:
            # An erasure needs no signature, so a reader must see every run that it took.
            yield f"Erased, and not missing: {counted(len(runs), 'run')} ({', '.join(runs)})."
        if self.lowest_class != "routine":
            holds = f"The input holds only runs of the class {self.lowest_class} or higher"
            if runs := self.runs_of_lower_classes:
                others = counted(len(runs), "other run")
                yield f"{holds}, and shows nothing of {others} that its tallies list."
            else:
                yield f"{holds}."
        if self.stripped:
            yield f"Stripped before it was stored: {', '.join(self.stripped)}."
        if policies := self.verdict_policies:
            which = "this one" if list(policies) == [own_policy] else f"this one is {own_policy}"
            yield f"Stored verdicts name the policy {listed(policies)} ({which})."
