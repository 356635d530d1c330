"""Gives two spellings of one target the same form, and two targets never (see docs/attributes.md).

A target is `kind:value`. Normalizing is lexical: it follows no link and resolves no name.
"""

import decimal
import posixpath
import re
import string
import unicodedata
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from urllib.parse import quote, urlsplit

from otel_evidence.record.templates import decoded

Aliases = Mapping[str, str] | Callable[[str], str | None]

_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_ESCAPE = re.compile("%([0-9A-Fa-f]{2})")
_DRIVE = re.compile(r"[A-Za-z]:[\\/]")
_NAMED_ADDRESS = re.compile(r'(?:"[^"@]*"\s*|[^<>@,;"]*)<([^<>]*)>')
_ADDRESS = re.compile(r"([^\s@<>,;]+)@([^\s@<>,;]+)")
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,99})?")
_DATE_TIME = re.compile(
    r"\d{4}-\d\d-\d\d[T ](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d{1,6})?(?:Z|[+-]\d\d:\d\d)?", re.ASCII
)


def normalize_target(target: str) -> str:
    kind, _, value = target.partition(":")
    normalizer = _NORMALIZERS.get(kind)
    return f"{kind}:{normalizer(value)}" if normalizer and value else target


def target_resolver(aliases: Aliases | None) -> Callable[[str], str]:
    """Normalizes a target, and then replaces an alias with what it stands for."""
    if aliases is None:
        return normalize_target
    if isinstance(aliases, Mapping):
        aliases = {normalize_target(alias): target for alias, target in aliases.items()}.get
    look_up = aliases

    def resolve(target: str) -> str:
        normalized = normalize_target(target)
        meant = look_up(normalized)
        return normalize_target(meant) if meant else normalized

    return resolve


def normalize_change(change: Mapping[str, object]) -> dict[str, object]:
    """Models, databases and CSV files each spell a value their own way."""
    return {term: v if type(v) is int else _scalar(_unwrapped(v)) for term, v in change.items()}


def verbatim_change(change: Mapping[str, object]) -> dict[str, object]:
    """As `normalize_change`, but bytes and JSON text stay as they are."""
    return {term: v if type(v) is int else _scalar(v) for term, v in change.items()}


def negated(value: object) -> object:
    if isinstance(value, list):
        return [negated(item) for item in value]
    number = _as_number(value)
    if isinstance(number, str) and _DECIMAL.fullmatch(number):
        return decimal.Decimal(number).copy_negate()
    if type(number) is int or type(number) is float:
        return -number
    raise TypeError("only a number has a negative")


def _unwrapped(value: object) -> object:
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    if isinstance(value, str) and value.startswith(("{", "[")):
        return value if (inner := decoded(value)) is None else inner
    return value


def _scalar(value: object) -> object:
    return _as_time(_as_number(value))


def _as_time(value: object) -> object:
    try:
        if isinstance(value, str) and _DATE_TIME.fullmatch(value):
            value = datetime.fromisoformat(value)
        return value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value
    except (ValueError, OverflowError):
        return value


def _as_number(value: object) -> object:
    if isinstance(value, decimal.Decimal) and abs(value.adjusted()) < 100:
        value = format(value, "f")
    if not (isinstance(value, str) and _DECIMAL.fullmatch(value)):
        return value
    text = value.rstrip("0").rstrip(".") if "." in value else value
    if "." not in text:
        return int(text)
    is_exact = decimal.Decimal(repr(float(text))) == decimal.Decimal(text)
    return float(text) if is_exact else text


def _path(path: str) -> str:
    if _DRIVE.match(path):
        return path[0].lower() + ":" + _path(path[2:].replace("\\", "/"))
    return re.sub("^//", "/", posixpath.normpath(path))


def _url(url: str) -> str:
    # Browsers and HTTP clients disagree on where such a URL's host ends.
    if "\\" in url or not url.isprintable():
        return url
    try:
        parts = urlsplit(url.strip())
        host, port = parts.hostname, parts.port
    except ValueError:
        return url
    if not (parts.scheme and host):
        return url
    authority = f"[{host}]" if ":" in host else _domain(host)
    if port not in (None, _DEFAULT_PORTS.get(parts.scheme)):
        authority += f":{port}"
    path = _without_dot_segments(_escaped(parts.path))
    query = f"?{_escaped(parts.query)}" if parts.query else ""
    return f"{parts.scheme}://{authority}{path}{query}"


def _escaped(text: str) -> str:
    def respell(escape: re.Match[str]) -> str:
        character = chr(int(escape[1], 16))
        return character if character in _UNRESERVED else escape[0].upper()

    return _ESCAPE.sub(respell, quote(text, safe="%/?:@!$&'()*+,;="))


def _without_dot_segments(path: str) -> str:
    segments = path.split("/")[1:]
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments and segments[-1] in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept)


def _host(text: str) -> str:
    if "://" not in text:
        return _domain(text)
    try:
        host = None if "\\" in text else urlsplit(text.strip()).hostname
    except ValueError:
        host = None
    return _domain(host) if host else text


def _domain(name: str) -> str:
    # Not the `idna` codec, whose old rules make straße.de and strasse.de one host.
    composed = unicodedata.normalize("NFKC", name.strip()).lower().replace("\u3002", ".")
    labels = composed.removesuffix(".").split(".")
    return ".".join(
        label if label.isascii() else "xn--" + label.encode("punycode").decode() for label in labels
    )


def _email(text: str) -> str:
    named = _NAMED_ADDRESS.fullmatch(text.strip())
    address = _ADDRESS.fullmatch((named[1] if named else text).strip().removeprefix("mailto:"))
    return f"{address[1].translate(_ASCII_LOWER)}@{_domain(address[2])}" if address else text


_NORMALIZERS: dict[str, Callable[[str], str]] = {
    "path": _path,
    "file": _path,
    "folder": _path,
    "url": _url,
    "host": _host,
    "email": _email,
}
