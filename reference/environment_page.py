"""Renders docs/environment.md from variables.toml and the shipped Collector configurations."""

import re
import tomllib
from pathlib import Path

from reference.markdown import ROOT, listed, page, table

VARIABLES: dict[str, dict[str, str]] = tomllib.loads(
    Path(__file__).with_name("variables.toml").read_text(encoding="utf-8")
)

_PRODUCT = """\
An argument or a flag overrides its variable, and an empty variable counts as unset. Where a name
starts with `OTEL_EXPORTER_OTLP_`, a signal's own form overrides it, as
`OTEL_EXPORTER_OTLP_TRACES_HEADERS` does. `serve` also reads the `LOGS` and `METRICS` forms, and
`probe` the `LOGS` form."""
_CHANGED = """\
`otel-evidence run` and `init` change these for their command, and the pytest plugin does for a
gated test, so that every span reaches their own receiver."""
_COLLECTOR = "The files in [collector-config](../collector-config) read these."


def render() -> str:
    defaults = collector_defaults()
    collector = (
        (listed(names.split()), listed(d for n in names.split() for d in defaults[n] if d), meaning)
        for names, meaning in VARIABLES["collector"].items()
    )
    parts = [
        *(_PRODUCT, _table("product", "Meaning")),
        *("## Under run", _CHANGED, _table("changed", "Change")),
        *("## The Collector", _COLLECTOR, table(("Variable", "Default", "Meaning"), collector)),
    ]
    return page("Environment variables", "reference/variables.toml", parts)


def collector_defaults() -> dict[str, list[str]]:
    """Each variable that a shipped configuration reads, with the defaults that it is given."""
    found: dict[str, set[str]] = {}
    for path in (ROOT / "collector-config").rglob("*.yaml"):
        text = path.read_text(encoding="utf-8")
        for name, default in re.findall(r"\$\{env:(\w+)(?::-([^}]*))?\}", text):
            found.setdefault(name, set()).add(default)
    return {name: sorted(defaults) for name, defaults in found.items()}


def _table(group: str, head: str) -> str:
    rows = ((listed(names.split()), meaning) for names, meaning in VARIABLES[group].items())
    return table(("Variable", head), rows)
