"""Reads a rule from its table in any witness's mapping."""

import re
from decimal import Decimal

from otel_evidence.config.section import Section
from otel_evidence.contract.errors import ConfigError
from otel_evidence.record.templates import Template
from otel_evidence.witness.rules import Rule, Term

_RULE_KEYS = ("target", "scope", "change", "principal", "idempotency_key", "ref", "agent_only")
_SCALED = re.compile(r"(.+?)\s*\*\s*(-?\d+(?:\.\d+)?)")
_DIFFERENCE = re.compile(r"(\()?\s*((?:old|new)\..+?)\s*-\s*((?:old|new)\..+?)\s*(?(1)\))")


def read_rule(section: Section, *other_keys: str) -> Rule:
    section.allow(*_RULE_KEYS, *other_keys)
    return Rule(
        target=_templates(section, "target") or section.refuse("target", "is required"),
        scope=_templates(section, "scope"),
        change=_terms(section),
        principal=_field_templates(section, "principal"),
        idempotency_key=_field_templates(section, "idempotency_key"),
        ref=_field_templates(section, "ref"),
        agent_only=bool(section.get("agent_only", bool)),
    )


def key_that_reads(section: Section, path: str) -> str:
    """The key to blame for a field that does not exist."""
    return next((key for key in _RULE_KEYS if path in str(section.values.get(key, ""))), "target")


def _templates(section: Section, key: str) -> tuple[Template, ...]:
    texts = section.texts(key)
    try:
        return tuple(map(Template, texts))
    except ConfigError as error:
        section.refuse(key, f"cannot be used: {error}")


def _field_templates(section: Section, key: str) -> tuple[Template, ...]:
    templates = _templates(section, key)
    # As a constant, a field's bare name would be a wrong value on every effect.
    if not all(template.paths for template in templates):
        section.refuse(key, 'must name a field in braces, such as "{request_id}"')
    return templates


def _terms(section: Section) -> dict[str, Term]:
    if not isinstance(section.values.get("change"), dict):
        return {name: Term(name) for name in section.texts("change")}
    terms = section.section("change")
    return {name: _term(terms, name) for name in terms.values}


def _term(terms: Section, name: str) -> Term:
    text, scale = terms.require(name, str).strip(), None
    if scaled := _SCALED.fullmatch(text):
        text, scale = scaled[1], Decimal(scaled[2])
    difference = _DIFFERENCE.fullmatch(text)
    if not difference:
        return Term(text, None, scale)
    if scaled and not difference[1]:
        terms.refuse(name, 'needs brackets, as in "(new.dollars - old.dollars) * 100"')
    return Term(difference[2], difference[3], scale)
