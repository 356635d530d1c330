"""`otel-evidence proxy`"""

import logging
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from otel_evidence.contract.errors import ConfigError

CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def _option(panel: str, words: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=words, metavar=metavar, rich_help_panel=panel)


_FILES, _DECIDING, _EVIDENCE, _HTTP = "Watching files", "Deciding", "Evidence", "An HTTP server"
Texts = list[str] | None
File = Path | None


def command(
    server: Annotated[
        list[str], typer.Argument(help="After --, the server's command, or its URL.")
    ],
    preset: Annotated[
        Texts, _option(_FILES, "The server's tools: filesystem, git, or a TOML file. Repeatable.")
    ] = None,
    watch: Annotated[
        list[Path] | None, _option(_FILES, "A folder to watch. Repeatable.", metavar="FOLDER")
    ] = None,
    shared: Annotated[
        bool, _option(_FILES, "Others edit it too, so blame no call for their edits.", "--shared")
    ] = False,
    ignore: Annotated[
        Texts, _option(_FILES, "Paths to leave unwatched. Repeatable.", metavar="GLOB")
    ] = None,
    tools: Annotated[File, _option(_DECIDING, "A TOML file with tool declarations.")] = None,
    settings: Annotated[
        File, _option(_FILES, "The file from `init`, for its tools and its file witness.")
    ] = None,
    decide: Annotated[
        str | None,
        _option(
            _DECIDING,
            "Your policy: a function, a DecisionPoint or a GuardianClient.",
            metavar="FILE.py:NAME",
        ),
    ] = None,
    guardian: Annotated[
        str | None, _option(_DECIDING, "An ACS Guardian to ask.", metavar="URL")
    ] = None,
    guardian_key: Annotated[
        File, _option(_DECIDING, "A file with its secret. Default: OTEL_EVIDENCE_ACS_KEY.")
    ] = None,
    guardian_key_id: Annotated[str, _option(_DECIDING, "Its name for that secret.")] = "k1",
    trust_host: Annotated[
        bool, _option(_DECIDING, "Take the host's request for the decision.", "--trust-host")
    ] = False,
    enforce: Annotated[
        bool, _option(_DECIDING, "Refuse a call that has no fitting receipt.", "--enforce")
    ] = False,
    out: Annotated[File, _option(_EVIDENCE, "Append the evidence to this file.")] = None,
    endpoint: Annotated[
        str | None, _option(_EVIDENCE, "Send it to this OTLP endpoint.", metavar="URL")
    ] = None,
    key: Annotated[File, _option(_EVIDENCE, "A file with the digest key.")] = None,
    signing_key: Annotated[File, _option(_EVIDENCE, "A file with the key to sign with.")] = None,
    component: Annotated[str, _option(_EVIDENCE, "The proxy's name in it.")] = "mcp-proxy",
    principal: Annotated[str, _option(_EVIDENCE, "For whom the calls are made.")] = "mcp-host",
    own_server: Annotated[
        bool,
        _option(_EVIDENCE, "Give the server the receipt and the key's variable.", "--own-server"),
    ] = False,
    listen: Annotated[
        str | None, _option(_HTTP, "Serve the host over HTTP too.", metavar="[HOST:]PORT")
    ] = None,
    header: Annotated[
        Texts,
        _option(_HTTP, "A header for the server. $NAME is a variable. Repeatable.", metavar="N:V"),
    ] = None,
) -> None:
    """Stand in for an MCP server, and record what it is asked and what it does.

    With no --out, --endpoint or variable, evidence goes to ~/.local/state/otel-evidence/proxy/.
    With no key, it makes evidence.key beside that folder. The server inherits no key's variable.

    The proxy adds a context token to each tool call, and passes all else on as it came, including
    the server's standard error, its exit status and signals. A call that has to wait leaves its
    JSON-RPC batch, and is answered apart from it. A cancelled call keeps what is written in the
    next two seconds, and a later write belongs to no call.

    The policy hears of calls and their results, and not of resources or prompts. If it denies,
    defers or fails, or asks under a host that has no elicitation, the model gets a tool error. With
    --enforce, an instrumented host must send its receipts, with own_server=True.

    With --listen, hosts connect to the server's own path on that port, which is on localhost unless
    you name a host. Their sessions and headers pass through.
    """
    from otel_evidence.proxy.assembly import Settings, run

    logging.basicConfig(format="otel-evidence: %(message)s")
    logging.getLogger("otel_evidence").setLevel(logging.INFO)
    chosen = Settings(
        settings=_at_home(settings),
        server=server,
        listen=listen,
        headers=dict(map(_header, header or ())),
        presets=preset or (),
        watch=watch or (),
        shared=shared,
        ignore=ignore or (),
        tools=_at_home(tools),
        decide=decide,
        guardian=guardian,
        guardian_key=_at_home(guardian_key),
        guardian_key_id=guardian_key_id,
        trust_host=trust_host,
        enforce=enforce,
        own_server=own_server,
        out=_at_home(out),
        endpoint=endpoint,
        key=_at_home(key),
        signing_key=_at_home(signing_key),
        component=component,
        principal=principal,
    )
    if (status := run(chosen)) < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    raise typer.Exit(status if status >= 0 else 128 - status)


def _at_home(path: File) -> File:
    """A host starts its servers without a shell, so nothing else expands `~`."""
    return path and path.expanduser()


def _header(text: str) -> tuple[str, str]:
    name, colon, value = os.path.expandvars(text).partition(":")
    if not (colon and name.strip() and (name + value).isascii() and (name + value).isprintable()):
        raise ConfigError("--header takes 'Name: value', in printable ASCII")
    return name.strip().lower(), value.strip()
