"""Reads the small text files that people write by hand, and helps to write any file."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any

from otel_evidence.contract.errors import ConfigError

MAX_FILE_BYTES = 4 * 1024 * 1024


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        return data.decode(json.detect_encoding(data))  # PowerShell's `>` writes UTF-16.
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path}: not UTF-8 text, at byte {error.start}") from None


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise ConfigError(f"{path}: nested too deeply") from None


def owner_only(path: str, flags: int) -> int:
    """An `opener` for `open`, so that only its owner can read a file that is new."""
    return os.open(path, flags, 0o600)


def unwritable(path: object, error: OSError) -> ConfigError:
    return ConfigError(f"{path}: cannot be written: {error.strerror}")
