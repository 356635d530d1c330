"""Reads a policy file. Every key is optional, and an unknown one is an error."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from otel_evidence.config.files import read_toml
from otel_evidence.config.section import Section
from otel_evidence.config.settings import KEYS, POLICY_SETTINGS
from otel_evidence.contract.durations import SECOND, parse_duration
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.ids import new_id
from otel_evidence.contract.signatures import PublicKey
from otel_evidence.validate.hypotheses import Hypothesis
from otel_evidence.validate.policy import CLASSES, Binding, OperationLevels, Policy, Producer


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Returns the `Policy` in the TOML file at `path`.

    A policy that names a Python rule runs that code, so trust the file as you would a program.

    Raises:
        ConfigError: The file cannot be read, or has an unknown key or a wrong value.
    """
    document = read_toml(path)
    try:
        return parse_policy(document, Path(path).parent)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def parse_policy(document: dict[str, Any], folder: Path = Path()) -> Policy:
    """`folder` is where the files of Python rules are looked for."""
    top = Section("", document)
    top.allow(*KEYS)
    producers, bindings, rules = map(top.entries, ("producers", "bindings", "rules"))
    if "producers" in document and not producers:
        raise ConfigError("producers: lists nobody, so no signature would be checked")
    operations = [] if document.get("operations", []) == [] else top.sections("operations")
    levels, retention = top.section("levels"), top.section("retention")
    entries = (*producers.values(), *bindings.values(), *rules.values())
    for table in (levels, retention, *operations, *entries):
        # The commonest slip in TOML is a setting that was added at the file's end.
        for name in table.values.keys() & POLICY_SETTINGS:
            table.refuse(name, "must come before the first table in the file")
    return Policy(
        **{key: document[key] for key in POLICY_SETTINGS if key in document},
        levels=levels.values,
        operations=tuple(map(_operation, operations)),
        producers={name: _producer(table) for name, table in producers.items()},
        bindings={name: _binding(table) for name, table in bindings.items()},
        hypotheses={name: _hypothesis(table) for name, table in (bindings | rules).items()},
        rules={name: _python_rule(table, folder) for name, table in rules.items()},
        retention={name: _lifetime(retention, name) for name in retention.values},
    )


def _lifetime(table: Section, name: str) -> float:
    table.allow(*CLASSES)
    if not (nanoseconds := parse_duration(table.require(name, str), bare_seconds=True)):
        table.refuse(name, 'must be a length of time, such as "36h" or "180d"')
    return nanoseconds / SECOND


def _operation(table: Section) -> OperationLevels:
    table.allow("match", "levels", "until_witnessed")
    match, levels = table.require("match", str), table.section("levels").values
    return OperationLevels(match, levels, bool(table.get("until_witnessed", bool)))


def _producer(table: Section) -> Producer:
    table.allow("keys", "stages", "seals")
    table.require("keys", list)
    texts = table.texts("keys")
    try:
        keys = [PublicKey(text) for text in texts]
    except ConfigError as error:
        table.refuse("keys", f"cannot be used: {error}")
    return Producer(keys, table.require("stages", list), table.get("seals", str))


def _binding(table: Section) -> Binding:
    table.allow("field", "must_be", "hypothesis")
    return Binding(table.require("field", str), table.values.get("must_be", "equal"))


def _hypothesis(rule: Section) -> Hypothesis:
    table = rule.section("hypothesis")
    table.allow(*Hypothesis._fields)
    return Hypothesis(**{name: table.require(name, str) for name in table.values})


def _python_rule(table: Section, folder: Path) -> Any:
    table.allow("python", "options", "hypothesis")
    reference, options = table.require("python", str), table.section("options").values
    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        table.refuse("python", "must be like rules.py:MyRule or my_package.rules:MyRule")
    try:
        is_file = source.endswith(".py")
        module = run_file(folder / source) if is_file else importlib.import_module(source)
        return getattr(module, name)(**options)
    except (Exception, SystemExit) as error:  # a script that exits 0 must not pass for a verdict
        table.refuse(
            "python", f"cannot make a rule of {reference}: {type(error).__name__}: {error}"
        )


def run_file(path: Path) -> ModuleType:
    # Under a name of its own, so that a file such as `random.py` shadows nothing.
    spec = importlib.util.spec_from_file_location(f"otel_evidence_rule_{new_id()}", path)
    assert spec is not None and spec.loader is not None  # as for any path that ends in .py
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module  # dataclasses look their module up here
    spec.loader.exec_module(module)
    return module
