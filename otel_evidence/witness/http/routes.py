"""The mapping of an HTTP service: which requests are effects, and on what."""

import re
from typing import NamedTuple

from otel_evidence.config.section import Section
from otel_evidence.witness.cases import Case, patterns, read_case
from otel_evidence.witness.effects import Effect, UnmappableError, Values

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_PARTS = ("path", "query", "header", "body", "state", "status", "response", "response_header")
# Known only once the service has done its work.
_LATER_PARTS = ("state", "status", "response", "response_header")
_PARAMETER = re.compile(r"\{([A-Za-z_]\w*)(:path)?\}", re.ASCII)
_SUCCESS = patterns("2*", 303)


class Route(NamedTuple):
    methods: list[str]
    path: re.Pattern[str]
    case: Case

    def reads(self, part: str) -> bool:
        return any(path.partition(".")[0] == part for path in self.case.paths)


Match = tuple[Route, dict[str, str]]


def read_routes(mapping: Section) -> list[Route]:
    mapping.allow("component", "routes")
    return [_route(section) for section in mapping.sections("routes")]


def matches(routes: list[Route], method: str, path: str, root_path: str) -> list[Match]:
    """A route may leave out the prefix at which a proxy or a mount has put the application."""
    paths = [path, path.removeprefix(root_path)]
    return [
        (route, found.groupdict())
        for route in routes
        if method in route.methods
        and (found := next(filter(None, map(route.path.fullmatch, paths)), None))
    ]


def may_have_written(status: int) -> bool:
    """A 302 may follow a write, as a 303 does, or lead to a login page. A route must say which."""
    return 200 <= status < 300 or status in (302, 303)


def effects_of(found: list[Match], seen: Effect, values: Values) -> list[Effect] | None:
    """None if no route applies. One that may apply, and reads an unreadable body, raises."""
    for route, parameters in found:
        filled = {**values, "path": parameters}
        unreadable = {
            path: error
            for path in route.case.paths
            if isinstance(error := filled[path.partition(".")[0]], UnmappableError)
        }
        if route.case.holds(filled, unreadable):
            if unreadable:
                raise next(iter(unreadable.values()))
            return route.case.effects(seen, filled)
    return None


def unknown_effects(found: list[Match], seen: Effect, values: Values) -> list[Effect] | None:
    """For a request that failed or got no answer: what it would have written had it succeeded.

    None if no route could have applied.
    """
    for route, parameters in found:
        case, filled = route.case, {**values, "path": parameters}
        unknown = [
            path
            for path in case.paths
            if (part := path.partition(".")[0]) in _LATER_PARTS
            or isinstance(filled[part], UnmappableError)
        ]
        if not case.holds(filled, unknown):
            continue
        if case.may_write:
            known = {part: v for part, v in filled.items() if not isinstance(v, UnmappableError)}
            try:
                return case._replace(kind="unknown").effects(seen, known)
            except UnmappableError:
                return [seen] if case.reports(seen.token) else []
        if all(case.when[path] is _SUCCESS for path in unknown if path in case.when):
            return []
    return None


def _route(section: Section) -> Route:
    methods = [method.upper() for method in section.texts("method")]
    if not methods or not all(method.isalpha() for method in methods):
        section.refuse("method", 'is required: one such as "POST", or a list of them')
    is_safe = all(method in SAFE_METHODS for method in methods)
    case = read_case(section, "read" if is_safe else "write", "method", "path")
    pattern = _pattern(section)
    for path in case.paths:
        part, _, name = path.partition(".")
        key = case.key_that_reads(path)
        if part not in _PARTS:
            section.refuse(key, f"names {path!r}; a field starts with one of {', '.join(_PARTS)}")
        if part == "path" and name not in pattern.groupindex:
            section.refuse(key, f"names {path!r}, and the route's path has no {{{name}}}")
        if part.endswith("header") and name != name.lower():
            section.refuse(key, f"names {path!r}; write a header's name in lower case")
    return Route(methods, pattern, case._replace(when={"status": _SUCCESS, **case.when}))


def _pattern(section: Section) -> re.Pattern[str]:
    path = section.require("path", str)
    pieces = _PARAMETER.split(path)
    literals, names, kinds = pieces[::3], pieces[1::3], pieces[2::3]
    if (
        not path.startswith("/")
        or len(set(names)) < len(names)
        or set("{}?") & set("".join(literals))
    ):
        section.refuse("path", 'must look like "/accounts/{id}" or "/files/{name:path}"')
    groups = [f"(?P<{n}>{'.+' if kind else '[^/]+'})" for n, kind in zip(names, kinds, strict=True)]
    joined = "".join(re.escape(a) + b for a, b in zip(literals, [*groups, ""], strict=True))
    return re.compile(joined.removesuffix("/") + "/?", re.DOTALL)
