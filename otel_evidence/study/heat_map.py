"""Profiles against faults, for a terminal and as SVG. Darker is more."""

from collections.abc import Iterator

from otel_evidence.faults import TITLES
from otel_evidence.report.terminal import Line
from otel_evidence.study.tables import METRICS, Results, percent

_BLUE, _RED = "#0b5394", "#a61c00"
_PANELS = {
    "unique_attribution": _BLUE,
    "recall": _BLUE,
    "correct_rule": _BLUE,
    "false_positive_rate": _RED,
}
_RAMP = " .:=+#@"
_CELL_WIDTH, _CELL_HEIGHT, _MARGIN = 52, 26, 36
_PANEL_WIDTH = _MARGIN + len(TITLES) * _CELL_WIDTH + 12
_PANEL_HEIGHT = 8 * _CELL_HEIGHT


def lines(results: Results) -> Iterator[Line]:
    yield Line(f"Heat map, from 0% '{_RAMP}' to 100%", "bold")
    width = 3 * len(TITLES)
    yield Line("    " + "  ".join(METRICS[key].ljust(width) for key in _PANELS).rstrip())
    yield Line("    " + "   ".join([" ".join(TITLES)] * len(_PANELS)))
    for name, profile in results["profiles"].items():
        cells = profile["faults"].values()
        panels = (" ".join(_shade(cell[key]) * 2 for cell in cells) for key in _PANELS)
        yield Line(f"{name}  {'   '.join(panels)}".rstrip())
    yield Line()


def svg(results: Results) -> Iterator[str]:
    width, height = 2 * _PANEL_WIDTH, 2 * _PANEL_HEIGHT
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12" text-anchor="middle">\n'
        "<title>Each profile under each fault</title>\n"
        f'<rect width="{width}" height="{height}" fill="white"/>\n'
    )
    for number, key in enumerate(_PANELS):
        left, top = number % 2 * _PANEL_WIDTH + _MARGIN, number // 2 * _PANEL_HEIGHT
        yield f'<g transform="translate({left} {top})">\n'
        yield from _panel(results, key)
        yield "</g>\n"
    yield "</svg>\n"


def _panel(results: Results, key: str) -> Iterator[str]:
    yield _text(len(TITLES) // 2, 0, METRICS[key], 'font-weight="bold"')
    for column, fault in enumerate(TITLES):
        yield _text(column, 1, fault)
    for row, (name, profile) in enumerate(results["profiles"].items(), 2):
        yield _text(-1, row, name, 'dx="8"')
        for column, cell in enumerate(profile["faults"].values()):
            share = cell[key]
            yield (
                f'<rect x="{column * _CELL_WIDTH}" y="{row * _CELL_HEIGHT}" width="{_CELL_WIDTH}" '
                f'height="{_CELL_HEIGHT}" fill="{_PANELS[key]}" '
                f'fill-opacity="{0.05 + 0.95 * share:.2f}" stroke="white"/>\n'
            )
            yield _text(column, row, percent(share), 'fill="white"' if share > 0.6 else "")


def _text(column: int, row: int, text: str, style: str = "") -> str:
    x, y = column * _CELL_WIDTH + _CELL_WIDTH // 2, row * _CELL_HEIGHT + 17
    return f'<text x="{x}" y="{y}" {style}>{text}</text>\n'


def _shade(share: float) -> str:
    """Only none and all get the ends of the ramp."""
    if share in (0, 1):
        return _RAMP[-1 if share else 0]
    return _RAMP[1 + int(share * (len(_RAMP) - 2))]
