"""`otel-evidence keygen`"""

from pathlib import Path
from typing import Annotated

import typer

from otel_evidence.config.files import owner_only
from otel_evidence.config.keys import new_key_text
from otel_evidence.contract.errors import ConfigError
from otel_evidence.contract.signatures import SigningKey


def command(
    out: Annotated[
        Path | None, typer.Option(help="Write the key to a new file that only you can read.")
    ] = None,
    signing: Annotated[
        bool, typer.Option("--signing", help="Make a signing key, and show its public key too.")
    ] = False,
) -> None:
    """Make a digest key, or a signing key."""
    key = new_key_text()
    if out is None:
        print(key)
    else:
        _write_privately(out, key)
    if signing:
        # Standard output has one value, so that a shell can capture it.
        public_key = SigningKey(bytes.fromhex(key)).public_key
        typer.echo(public_key if out else f"public key: {public_key}", err=out is None)


def _write_privately(path: Path, key: str) -> None:
    try:
        with open(path, "x", encoding="ascii", opener=owner_only) as file:
            print(key, file=file)
    except FileExistsError:
        raise ConfigError(f"{path}: exists already, and a key is never overwritten") from None
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
