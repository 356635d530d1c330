"""What is public in the Python API. docs/api.md shows it, and tests/release pins it."""

import dataclasses
import importlib
import inspect
import re
from collections.abc import Iterator
from typing import Any

INTEGRATIONS = ("mcp", "fastmcp", "pydantic_ai", "langgraph", "openai_agents")
MODULES = (
    "otel_evidence",
    "otel_evidence.integrations",
    *(f"otel_evidence.integrations.{name}" for name in INTEGRATIONS),
    "otel_evidence.witness",
    "otel_evidence.testing",
    "otel_evidence.acs",
    "otel_evidence.drafting",
)
# Users receive these or subclass them, and do not call their constructors.
HANDED_OUT = {
    *("Action", "Authorization", "Call", "DecisionPoint", "Event", "EvidenceGate", "Finding"),
    *("Prompt", "Receipt", "Report", "Rule", "Run"),
}
# These members and arguments serve the package's other modules.
INTERNAL = {
    *("statement", "with_findings", "tool_spans", "hypothesis", "is_privileged", "shares"),
    *("skew", "trusts", "algorithm", "rule_names", "has_kind"),
}
# Their values are of private types, so users set them in a policy file.
FILE_ONLY = {"bindings", "hypotheses", "operations", "producers"}


@dataclasses.dataclass(frozen=True)
class Entry:
    """A class, a function, a method or a property."""

    module: str
    name: str
    thing: Any
    owner: type | None = None

    @property
    def docstring(self) -> str:
        """A method that overrides another may rest on that one's docstring."""
        name, bases = self.name.rpartition(".")[2], self.owner.__mro__ if self.owner else ()
        forms = (self.thing, *(getattr(base, name) for base in bases if hasattr(base, name)))
        return inspect.cleandoc(next((form.__doc__ for form in forms if form.__doc__), ""))

    @property
    def is_called(self) -> bool:
        if inspect.isclass(self.thing):
            return self.name not in HANDED_OUT and not issubclass(self.thing, Exception)
        return callable(self.thing)

    def parameters(self) -> list[inspect.Parameter]:
        found = inspect.signature(self.thing).parameters.values() if self.is_called else ()
        return [each for each in found if each.name != "self" and self._shows(each.name)]

    def members(self) -> list["Entry"]:
        """Its methods and properties, in the order of the source."""
        return [
            Entry(self.module, f"{self.name}.{name}", member, self.thing)
            for name in self._names()
            if inspect.isroutine(member := getattr(self.thing, name, None))
            or isinstance(member, property)
        ]

    def attributes(self) -> list[str]:
        members = {member.name.partition(".")[2] for member in self.members()}
        return [name for name in self._names() if name not in members]

    def _names(self) -> list[str]:
        bases = self.thing.__mro__ if inspect.isclass(self.thing) else ()
        found: list[str] = []
        for base in reversed(bases):
            if base.__module__.startswith("otel_evidence"):
                found += [*inspect.get_annotations(base), *vars(base)]
                found += re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(base))
        # A framework's hooks are its own to rename.
        hooks = {
            n for base in bases if base.__module__.startswith("pydantic_ai") for n in dir(base)
        }
        return [name for name in dict.fromkeys(found) if self._shows(name) and name not in hooks]

    def _shows(self, name: str) -> bool:
        is_file_only = self.name == "Policy" and name in FILE_ONLY
        return not (name.startswith("_") or name in INTERNAL or is_file_only)


def exported_by(module_name: str) -> list[Entry]:
    module = importlib.import_module(module_name)
    return [Entry(module_name, name, getattr(module, name)) for name in module.__all__]


def entries() -> Iterator[Entry]:
    for module_name in MODULES:
        for entry in exported_by(module_name):
            yield entry
            yield from entry.members()
