"""Drafts a declaration for each tool of the sample that the application does not declare."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from otel_evidence.contract.samples import ANY_KEY
from otel_evidence.drafting import naming
from otel_evidence.drafting.sample import SampledTool
from otel_evidence.drafting.toml_text import header, review, setting
from otel_evidence.record.leaves import KEYS
from otel_evidence.record.templates import Template
from otel_evidence.record.tools import LINKS

# The argument behind a term of a change, or `{"value": constant}`.
Term = str | Mapping[str, Any]


class SeenEffect(NamedTuple):
    """A write that the sample showed a tool to make, and that a drafted witness will report."""

    where: str
    target: str
    change: Mapping[str, Term]


class Declaration(NamedTuple):
    options: dict[str, Any]
    why: str
    # The arguments that an outsider must not choose.
    controlling: Sequence[str]
    # Comments that follow its options.
    offers: Sequence[str] = ()

    @property
    def writes(self) -> bool:
        return self.options.get("writes") != 0


def declare(tool: SampledTool, effects: Sequence[SeenEffect]) -> Declaration:
    declaration = _guessed(tool, effects)
    if not tool.was_put_to_a_person:
        return declaration
    numbers = (p for p, shapes in tool.shapes.items() if shapes == {"number"} and p.isidentifier())
    amount = next((path for path in numbers if path not in declaration.controlling), None)
    why = "A person was asked about it. Say when one must be, so that skipping them is a violation."
    offer = setting("approval", {amount: {"above": 0}} if amount else True)
    return declaration._replace(offers=[*review(why), f"# {offer}"])


def _guessed(tool: SampledTool, effects: Sequence[SeenEffect]) -> Declaration:
    picking = [
        path for path, shapes in tool.arguments.items() if naming.picks_something(path, shapes)
    ]
    if effects:
        return _as_seen(tool, effects, picking)
    if naming.only_reads(tool.name):
        return _as_reading(tool)
    why = "It may write, and no write was seen. If it only reads, give it `writes = 0` alone."
    if not (named := [p for p in picking if p == _named_part(p) and p in tool.shapes]):
        return Declaration({}, f"{why} No argument looks like a target.", list(tool.shapes))
    first = min(named, key=lambda path: path.count("."))
    target = f"{naming.kind_of(first, tool.shapes[first], 'item')}:{{{first}}}"
    options = {"target": target} | _controls(tool, picking, [first])
    return Declaration(options, f"{why} Its target is a guess from the arguments.", picking)


def lines(name: str, declaration: Declaration) -> Iterator[str]:
    yield from ("", *review(declaration.why), header("tools", name))
    yield from (setting(option, value) for option, value in declaration.options.items())
    yield from declaration.offers


def change_of(terms: Mapping[str, Term]) -> dict[str, object]:
    """The option `change` in its shortest spelling, or no option."""
    is_plain = all(name == source for name, source in terms.items())
    return {"change": list(terms) if is_plain else dict(terms)} if terms else {}


def _as_seen(tool: SampledTool, effects: Sequence[SeenEffect], picking: list[str]) -> Declaration:
    tables = [{"target": effect.target} | change_of(effect.change) for effect in effects]
    targets = [path for effect in effects for path in Template(effect.target).paths]
    options = tables[0] if len(tables) == 1 else {"effects": tables}
    places = " and ".join(dict.fromkeys(effect.where for effect in effects))
    why = f"It wrote to {places}. These are the arguments whose values it wrote."
    return Declaration(options | _controls(tool, picking, targets), why, [*targets, *picking])


def _as_reading(tool: SampledTool) -> Declaration:
    why = "Its name says that it only reads, and no write was seen."
    urls = [path for path in tool.shapes if path == _named_part(path) and _is_url(tool, path)]
    if not urls:
        return Declaration({"writes": 0}, why, ())
    targets = [f"url:{{{path}}}" for path in urls]
    options = {"writes": 0, "target": targets, "capabilities": ["network.egress"]}
    return Declaration(options, f"{why} A request for a URL can carry data out.", urls)


def _is_url(tool: SampledTool, path: str) -> bool:
    shapes = tool.shapes[path]
    is_named_so = naming.nouns(path)[-1:] in (["url"], ["uri"], ["link"])
    return naming.picks_something(path, shapes) and (is_named_so or "url" in shapes)


def _named_part(path: str) -> str:
    """A declaration cannot reach into a map, so all of it is meant."""
    return path.partition(ANY_KEY)[0].removesuffix(KEYS).rstrip(".")


def _controls(tool: SampledTool, picking: list[str], targets: list[str]) -> dict[str, Any]:
    controls = list(
        dict.fromkeys(filter(None, (_named_part(p) for p in picking if p not in targets)))
    )
    if naming.sends(tool.name):
        texts = (
            p for p, shapes in tool.arguments.items() if naming.is_prose(p) or "text" in shapes
        )
        controls += (p + LINKS for p in texts if p not in picking and p.isidentifier())
    return {"controls": controls} if controls else {}
