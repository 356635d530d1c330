"""Reads the registry's YAML into the few shapes that the generators need."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

FOLDER = Path(__file__).parent
PREFIX = "evidence."


@dataclass(frozen=True)
class Attribute:
    key: str
    brief: str
    note: str
    members: list[dict[str, Any]]
    annotations: dict[str, Any]

    @property
    def name(self) -> str:
        return self.key.removeprefix(PREFIX)

    @property
    def values(self) -> tuple[str, ...]:
        return tuple(member["value"] for member in self.members)


@dataclass(frozen=True)
class SpanType:
    name: str
    brief: str
    name_note: str
    # By attribute key: "required", "optional", or the name of a condition.
    levels: dict[str, str]
    conditions: dict[str, str]


@dataclass(frozen=True)
class Registry:
    attributes: dict[str, Attribute]
    spans: dict[str, SpanType]

    @property
    def stages(self) -> tuple[str, ...]:
        return self.attributes["evidence.stage"].values

    @property
    def fields(self) -> list[Attribute]:
        """The attributes that some event or seal has."""
        return [a for a in self.attributes.values() if self.levels_of(a)]

    @property
    def rule_levels(self) -> dict[str, str]:
        return self.by_rule("level")

    def by_rule(self, annotation: str) -> dict[str, Any]:
        """That annotation of each rule that has it."""
        rules = self.attributes["evidence.verdict.rule"].members
        notes = {rule["value"]: rule["annotations"]["evidence"] for rule in rules}
        return {rule: has[annotation] for rule, has in notes.items() if annotation in has}

    @property
    def carriers(self) -> dict[str, str]:
        return dict(self.attributes["evidence.context"].annotations["carriers"])

    def levels_of(self, attribute: Attribute) -> dict[str, str]:
        levels = {stage: self.spans[stage].levels.get(attribute.key) for stage in self.stages}
        return {stage: level for stage, level in levels.items() if level}


def load() -> Registry:
    documents = [yaml.safe_load(path.read_bytes()) for path in sorted(FOLDER.glob("*.yaml"))]
    attributes = [_attribute(a) for document in documents for a in document.get("attributes", [])]
    spans = [_span_type(s) for document in documents for s in document.get("spans", [])]
    return Registry({a.key: a for a in attributes}, {s.name: s for s in spans})


def _attribute(entry: dict[str, Any]) -> Attribute:
    members = entry["type"]["members"] if isinstance(entry["type"], dict) else []
    annotations = entry["annotations"]["evidence"]
    return Attribute(entry["key"], entry["brief"], entry.get("note", ""), members, annotations)


def _span_type(entry: dict[str, Any]) -> SpanType:
    levels, conditions = {}, {}
    for reference in entry["attributes"]:
        key, level = reference["ref"], reference["requirement_level"]
        if isinstance(level, dict):
            conditions[key] = level["conditionally_required"]
            levels[key] = reference.get("annotations", {}).get("evidence", {}).get("when", "other")
        else:
            levels[key] = "required" if level == "required" else "optional"
    name = entry["type"].removeprefix(PREFIX)
    return SpanType(name, entry["brief"], entry["name"]["note"], levels, conditions)
