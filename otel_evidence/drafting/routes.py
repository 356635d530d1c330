"""Drafts the witness of each HTTP service that a tool of the sample sent a request to."""

from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import urlsplit

from otel_evidence.contract.samples import Request
from otel_evidence.drafting import naming
from otel_evidence.drafting.fitting import Reading, Write, fit
from otel_evidence.drafting.sample import Sample
from otel_evidence.drafting.toml_text import comment, header, review, setting
from otel_evidence.drafting.tools import SeenEffect, change_of
from otel_evidence.drafting.witnesses import DraftedWitness, as_variable
from otel_evidence.witness.http.routes import SAFE_METHODS

_Routes = dict[tuple[str, str], list[Write]]


def witnesses(sample: Sample) -> Iterator[DraftedWitness]:
    services: dict[str, _Routes] = defaultdict(lambda: defaultdict(list))
    for tool in sample.tools.values():
        for call in map(tool.calls.__getitem__, sorted(tool.succeeded)):
            for request in call["requests"]:
                if request["method"] not in SAFE_METHODS:
                    path, fields = _shape(request)
                    readings = [Reading(name, name, digests) for name, digests in fields.items()]
                    write = Write(tool, call, fields, readings)
                    services[request["origin"]][request["method"], path].append(write)
    for number, (origin, routes) in enumerate(sorted(services.items()), 1):
        name = "service" if len(services) == 1 else f"service-{number}"
        yield _witness(name, origin, routes)


def _shape(request: Request) -> tuple[str, dict[str, set[str]]]:
    """The route's path, and the digests in each field of the request."""
    segments = []
    fields: dict[str, set[str]] = defaultdict(set)
    for segment in request["segments"]:
        if not isinstance(segment, str):
            name = f"id{len(fields) + 1}" if fields else "id"
            fields[f"path.{name}"].add(segment["digest"])
        segments.append(segment if isinstance(segment, str) else f"{{{name}}}")
    for value in request["fields"]:
        if "*" not in value["path"] and "#" not in value["path"]:
            fields[value["path"]].add(value["digest"])
    return "/" + "/".join(segments), fields


def _witness(name: str, origin: str, routes: _Routes) -> DraftedWitness:
    port = str(urlsplit(origin).port or 80)
    lines = [
        "",
        *comment('In this service: WitnessMiddleware(app, "evidence.toml", outbox="outbox.db")'),
        header("witnesses", name),
        setting("source", as_variable(origin) or origin),
        *review("Give the command that starts it. `run` then starts it, and stops it at the end."),
        "# " + setting("command", ["uvicorn", "service:app", "--port", port]),
    ]
    effects: dict[str, list[SeenEffect]] = defaultdict(list)
    # A fixed segment goes before a parameter that would match it too.
    for (method, path), writes in sorted(routes.items()):
        tools = sorted({write.tool.name for write in writes})
        found = None
        if all(map(naming.only_reads, tools)) and naming.only_reads(path):
            why, options = "Its name says that it only reads.", {"kind": "ignore"}
        elif found := fit(f"{method} {path}", writes, None):
            why = f"These fields held the arguments of {', '.join(tools)}."
            options = {"target": found.target} | change_of(found.change)  # type: ignore[assignment]
        else:
            why = f"No field held a target of {', '.join(tools)}, so the route is the target."
            options = {"target": f"route:{method} {path.replace('{', '').replace('}', '')}"}
        for tool in tools if "target" in options else ():
            fixed = [SeenEffect(f"{method} {path}", options["target"], {})]
            effects[tool] += found.effects.get(tool, ()) if found else fixed
        lines += ["", *review(why), f"[{header('witnesses', name, 'routes')}]"]
        lines += (setting(*each) for each in {"method": method, "path": path, **options}.items())
    return DraftedWitness(lines, effects)
