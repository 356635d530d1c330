"""Checks that a library is there, in a version and a shape that an integration can use."""

import pkgutil
import re
from importlib import metadata

from otel_evidence.contract.errors import MissingDependencyError


def require(distribution: str, *, extra: str, at_least: str, below: str) -> tuple[int, ...]:
    """Returns the installed version's leading numbers. A pre-release counts as its release."""
    advice = f'run: pip install "otel-evidence[{extra}]"'
    try:
        installed = metadata.version(distribution)
    except metadata.PackageNotFoundError:
        raise MissingDependencyError(f"{distribution} is not installed; {advice}") from None
    if not _release(at_least) <= _release(installed) < _release(below):
        raise MissingDependencyError(
            f"{distribution} {installed} is not supported: "
            f"this release needs {distribution}>={at_least},<{below}; {advice}"
        )
    return _release(installed)


def require_members(owner: str, *members: str) -> None:
    """For private members of the class `module:Name`, which any release may rename."""
    try:
        kind = pkgutil.resolve_name(owner)
        set_in_constructor = kind.__init__.__code__.co_names if "__init__" in vars(kind) else ()
        missing = [m for m in members if not hasattr(kind, m) and m not in set_in_constructor]
    except (ImportError, AttributeError):
        missing = list(members)
    if missing:
        raise MissingDependencyError(
            f"the installed {owner} has no `{missing[0]}`, which recording needs; "
            "upgrade otel-evidence, or install an earlier release of that library"
        )


def _release(version: str) -> tuple[int, ...]:
    leading = re.match(r"[\d.]*", version)
    numbers = [int(part) for part in re.findall(r"\d+", leading[0] if leading else "")]
    return (*numbers, 0, 0, 0)[:3]
