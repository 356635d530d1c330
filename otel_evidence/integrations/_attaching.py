"""One call for all the clients through which an agent's tools act."""

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from otel_evidence.config.settings import beside, expanded, witness_sections
from otel_evidence.contract.errors import ConfigError
from otel_evidence.integrations._options import checked_recorder
from otel_evidence.sdk.recorder import Recorder

if TYPE_CHECKING:  # The witnesses load only when they are used.
    from otel_evidence.witness import FileWitness

# A second witness of one folder would take the first one's calls for nobody's writes.
_witnesses: "WeakKeyDictionary[Recorder, FileWitness | None]" = WeakKeyDictionary()


def attach(evidence: Recorder, *clients: Any) -> None:
    """Sets up all the clients through which an agent's tools act.

    For other options use `carry_token` and `instrument_client`.

    Args:
        evidence: The agent's `Recorder`.
        clients: A database or HTTP client is made to carry the token, the latter only to the host
            of its `base_url`. An MCP client has its calls recorded, with the file witness that the
            recorder's settings name.

    Raises:
        ConfigError: A client is of no supported kind, or the settings' file witness cannot be used.
    """
    from otel_evidence.witness.clients import carry_token, is_of

    checked_recorder(evidence)
    for client in clients:
        if is_of(client, "fastmcp", "Client"):
            from otel_evidence.integrations.fastmcp import instrument_client
        elif is_of(client, "mcp", "Client") or is_of(client, "mcp", "ClientSession"):
            from otel_evidence.integrations.mcp import instrument_client
        else:
            carry_token(client)
            continue
        if evidence not in _witnesses:
            _witnesses.setdefault(evidence, file_witness(evidence))
        instrument_client(client, evidence, witness=_witnesses[evidence])


def file_witness(evidence: Recorder) -> "FileWitness | None":
    from otel_evidence.witness import FileWitness

    sections = witness_sections(evidence.settings).values() if evidence.settings else ()
    if not (found := [section for section in sections if "preset" in section.values]):
        return None
    if len(found) > 1:
        raise ConfigError(f"{evidence.settings}: list all presets and folders in one witness")
    [section] = found
    section.allow("component", "preset", "folder", "shared", "ignore")
    presets = [beside(section, p) if p.endswith(".toml") else p for p in section.texts("preset")]
    folders = [beside(section, expanded(section, "folder", f)) for f in section.texts("folder")]
    return FileWitness(
        presets,
        folders or section.refuse("folder", "is required"),
        shared=bool(section.get("shared", bool)),
        ignore=section.texts("ignore"),
        component=section.require("component", str),
    )
