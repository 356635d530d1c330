"""Writes commented TOML in ASCII, which survives whatever encoding a shell's `>` uses."""

import re
import textwrap
from collections.abc import Mapping

_WIDTH = 96


def comment(text: str) -> list[str]:
    """Names from a sample may hold anything, and none may start a line of its own."""
    safe = "".join(c if c.isascii() and c.isprintable() else "?" for c in text)
    return textwrap.wrap(
        safe, _WIDTH, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False
    )


def review(text: str) -> list[str]:
    return comment(f"REVIEW: {text}")


def header(*names: str) -> str:
    return f"[{'.'.join(map(_key, names))}]"


def setting(name: str, value: object) -> str:
    line = f"{_key(name)} = {_spelled(value)}"
    if len(line) <= _WIDTH or not isinstance(value, list):
        return line
    return "\n".join([f"{_key(name)} = [", *(f"  {_spelled(item)}," for item in value), "]"])


def _spelled(value: object) -> str:
    if isinstance(value, str):
        plain = (c.isascii() and c.isprintable() and c not in '"\\' for c in value)
        escaped = (c if ok else f"\\U{ord(c):08X}" for c, ok in zip(value, plain, strict=True))
        return f'"{"".join(escaped)}"'
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_key(k)} = {_spelled(v)}' for k, v in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spelled, value))}]"
    return str(value).lower()


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _spelled(name)
