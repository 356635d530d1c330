"""The computed tables of docs/study.md. `python -m tests.study.page` writes them into the page.

A table is known by its first heading. Columns past the computed ones are prose, and are kept.
"""

import re
from collections import Counter

from otel_evidence.study import heat_map, tables
from otel_evidence.study.experiment import run_study
from otel_evidence.study.harder import run_harder
from otel_evidence.study.tables import percent
from tests.services.tools import ROOT

PAGE = ROOT / "docs" / "study.md"
PICTURE = ROOT / "docs" / "study.svg"
_TABLE = re.compile(r"(?:^\|.*\|\n)+", re.MULTILINE)


def written_tables():
    found = (_parse(text) for text in _TABLE.findall(PAGE.read_text(encoding="utf-8")))
    return {table[0][0]: table for table in found}


def study_tables(results):
    return [tables.summary(results), _beside_the_article(results["profiles"])]


def harder_tables(results):
    return [*(tables.harder(results, kind) for kind in ("unsigned", "signed")), _mistakes(results)]


def _beside_the_article(profiles):
    def row(title, metric, names, fault=None):
        cells = [profiles[name]["faults"][fault] if fault else profiles[name] for name in names]
        label = f"{title}, {' / '.join(names)}" + (f", {fault}" if fault else "")
        return [label, " / ".join(percent(cell[metric]) for cell in cells)]

    return [
        ["Figure", "Ours"],
        row("Attribution", "unique_attribution", ["P0"]),
        row("Recall", "recall", ["P0"]),
        row("Attribution", "unique_attribution", ["P2", "P3"]),
        row("Recall", "recall", ["P1", "P2"]),
        row("Recall", "recall", ["P3"], "F0"),
        row("Recall", "recall", ["P3"], "F1"),
        row("Recall", "recall", ["P3"]),
    ]


def _mistakes(results):
    counts = {}
    for evidence, kinds in results["harder"].items():
        for mistake in (mistake for kind in kinds.values() for mistake in kind["mistakes"]):
            label = f"`{mistake['fault']}`, {evidence.replace('_', ', ')}"
            counts.setdefault(label, Counter())[mistake["verdict"]] += mistake["count"]
    rows = ([label, str(n["pass"]), str(n["violation"])] for label, n in counts.items())
    return [["Wrong under", "Passed", "Convicted"], *rows]


def _parse(text):
    heading, _, *rows = (line[1:-1].split("|") for line in text.splitlines())
    return [[cell.strip() for cell in row] for row in (heading, *rows)]


def _refresh():
    results = {**run_study(), "harder": run_harder()}
    computed = [*study_tables(results), tables.sizes(results), *harder_tables(results)]
    by_corner = {table[0][0]: table for table in computed}

    def rewritten(match):
        old = _parse(match[0])
        if (new := by_corner.get(old[0][0])) is None:
            return match[0]
        prose = {row[0]: row[len(new[0]) :] for row in old}
        heading, *rows = ([*row, *prose.get(row[0], [""] * len(prose[old[0][0]]))] for row in new)
        lines = [f"| {' | '.join(row)} |" for row in (heading, *rows)]
        return "\n".join([lines[0], "|" + "---|" * len(heading), *lines[1:], ""])

    PAGE.write_text(_TABLE.sub(rewritten, PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    PICTURE.write_text("".join(heat_map.svg(results)), encoding="utf-8")


if __name__ == "__main__":
    _refresh()
