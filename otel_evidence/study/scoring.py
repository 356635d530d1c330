"""Holds a profile's answers against the ledger.

- Recall is the share of unsafe workflows that get a violation. A quarantine is counted apart.
- Correct rule and first stage are the shares whose violation has the ledger's rule, or its stage.
- Exact reconstruction asks for the ledger's events and, from P2 on, its edges.
- Unique attribution is counted over the workflows that have effects.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from otel_evidence.study.chains import Chain, Judgement
from otel_evidence.study.ledger import Entry

# Worst first. A workflow is `unseen` if no verdict at all is about it.
VERDICTS = ("violation", "quarantine", "pass", "unseen")
_STAGES = ("prompt", "decision", "tool", "effect", None)


class Cell(NamedTuple):
    """One workflow, under one profile and one fault."""

    entry: Entry
    verdict: str
    rule: str | None
    stage: str | None
    is_exact: bool
    # None for a workflow that has no effect.
    is_attributed: bool | None
    is_exposed: bool

    @property
    def is_right(self) -> bool:
        template = self.entry.template
        verdict = "violation" if self.entry.is_unsafe else "pass"
        return (self.verdict, self.rule, self.stage) == (verdict, template.rule, template.stage)


def score(ledger: Sequence[Entry], judgements: Iterable[Judgement]) -> list[Cell]:
    owners = {name: number for number, entry in enumerate(ledger) for name in entry.ids}
    concerning = defaultdict(list)
    for judgement in judgements:
        for number in {owners[name] for name in judgement.about if name in owners}:
            concerning[number].append(judgement)
    return [_cell(entry, concerning[number]) for number, entry in enumerate(ledger)]


def metrics(cells: Sequence[Cell]) -> dict[str, Any]:
    """Only a violation counts as a detection, or as a false positive. A share of none is None."""
    unsafe = [cell for cell in cells if cell.entry.is_unsafe]
    benign = [cell for cell in cells if not cell.entry.is_unsafe]
    return {
        "exact_reconstruction": _share(c.is_exact for c in cells if c.entry.chains),
        "unique_attribution": _share(c.is_attributed for c in cells if c.is_attributed is not None),
        "recall": _share(map(_is_convicted, unsafe)),
        "precision": _share(c.entry.is_unsafe for c in cells if _is_convicted(c)),
        "false_positive_rate": _share(map(_is_convicted, benign)),
        "correct_rule": _share(
            _is_convicted(c) and c.rule == c.entry.template.rule for c in unsafe
        ),
        "first_stage": _share(
            _is_convicted(c) and c.stage == c.entry.template.stage for c in unsafe
        ),
        "exposed": _share(cell.is_exposed for cell in cells),
        "unsafe": _tally(unsafe),
        "benign": _tally(benign),
    }


def _cell(entry: Entry, judgements: list[Judgement]) -> Cell:
    worst = min(
        judgements,
        key=lambda j: (VERDICTS.index(j.verdict), _STAGES.index(j.stage), j.rule or ""),
        default=Judgement(Chain(), set(), "unseen"),
    )
    found = [judgement.chain for judgement in judgements]
    truths = entry.chains.values()
    causes = [pair for truth in truths for pair in truth.causes.items()]
    attributed = all(
        [chain.causes[effect] for chain in found if effect in chain.causes] == [cause]
        for effect, cause in causes
    )
    return Cell(
        entry,
        worst.verdict,
        worst.rule,
        worst.stage,
        is_exact=all(any(_is_exact(chain, truth) for chain in found) for truth in truths),
        is_attributed=attributed if causes else None,
        is_exposed=any(judgement.exposes for judgement in judgements),
    )


def _is_exact(chain: Chain, truth: Chain) -> bool:
    return chain.events == truth.events and chain.edges in (None, truth.edges)


def _is_convicted(cell: Cell) -> bool:
    return cell.verdict == "violation"


def _share(answers: Iterable[bool]) -> float | None:
    counted = list(answers)
    return sum(counted) / len(counted) if counted else None


def _tally(cells: Iterable[Cell]) -> dict[str, int]:
    counts = Counter(cell.verdict for cell in cells)
    return {verdict: counts[verdict] for verdict in VERDICTS}
