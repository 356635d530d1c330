"""Makes a proxy from its settings, and runs it until its server or its host ends."""

import asyncio
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from otel_evidence.acs import GuardianClient, SharedSecret
from otel_evidence.acs.keys import SECRET_VARIABLE
from otel_evidence.config.keys import KEY_VARIABLE, SIGNING_KEY_VARIABLE, has_key
from otel_evidence.config.policy import run_file
from otel_evidence.contract.errors import ConfigError
from otel_evidence.integrations._attaching import file_witness
from otel_evidence.integrations._mcp.catalog import Catalog
from otel_evidence.integrations._options import Decide
from otel_evidence.otlp.environment import endpoint_url
from otel_evidence.proxy import output, pipes, stdio
from otel_evidence.proxy.calls import Calls
from otel_evidence.proxy.deciding import Decider
from otel_evidence.proxy.promises import Promises
from otel_evidence.record.core import core
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.witness import FileWitness

# A host may kill the proxy during the witness's last scan, so what is known goes out before it.
_FIRST_FLUSH_SECONDS = 0.5
_SECRETS = (KEY_VARIABLE, SIGNING_KEY_VARIABLE, SECRET_VARIABLE)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `otel-evidence proxy`, whose help explains each."""

    server: Sequence[str]
    listen: str | None
    headers: Mapping[str, str]
    presets: Sequence[str]
    watch: Sequence[Path]
    shared: bool
    ignore: Sequence[str]
    tools: Path | None
    settings: Path | None
    decide: str | None
    guardian: str | None
    guardian_key: Path | None
    guardian_key_id: str
    trust_host: bool
    enforce: bool
    own_server: bool
    out: Path | None
    endpoint: str | None
    key: Path | None
    signing_key: Path | None
    component: str
    principal: str

    @property
    def url(self) -> str | None:
        return self.server[0] if urlsplit(self.server[0]).scheme in ("http", "https") else None

    def __post_init__(self) -> None:
        for is_wrong, message in (
            (self.url and len(self.server) > 1, "a server's URL takes no arguments"),
            (not self.url and (self.listen or self.headers), "--listen and --header need a URL"),
            (self.presets and not self.watch, "--preset needs --watch FOLDER"),
            ((self.shared or self.ignore) and not self.watch, "--shared and --ignore need --watch"),
            (self.decide and self.guardian, "give --decide or --guardian, not both"),
            (self.out and self.endpoint, "give --out or --endpoint, not both"),
        ):
            if is_wrong:
                raise ConfigError(message)


def run(settings: Settings) -> int:
    """Returns the server's exit status, which is negative if a signal ended it."""
    host, environment = pipes.take_standard_streams(), _servers_environment(settings)
    decide, file = _decision_point(settings), _file(settings)
    evidence = Recorder(
        settings.component,
        settings=settings.settings,
        tools=settings.tools or (),
        exporter=output.FileExporter(file) if file else None,
        key=settings.key or (None if has_key(os.environ) else output.default_key()),
        signing_key=settings.signing_key,
        enforce=settings.enforce,
    )
    with evidence, asyncio.Runner(loop_factory=pipes.new_loop) as runner:
        chosen = _witness(settings, file) or file_witness(evidence)
        if witness := core(chosen) if chosen else None:
            witness.attach(evidence)
        decider = Decider(evidence.run(principal=settings.principal), decide, settings.trust_host)
        promises = Promises(evidence, witness, is_local=file is not None)
        calls = Calls(Catalog(evidence, (), None), decider, witness, settings.own_server, promises)
        status = runner.run(_serve(settings, calls, environment, host))
        promises.keep()
        # Here the loop still takes the signals with which an impatient host would cut this short.
        evidence.flush(_FIRST_FLUSH_SECONDS)
        evidence.shutdown()
        return status


async def _serve(
    settings: Settings, calls: Calls, environment: Mapping[str, str], host: tuple[int, int]
) -> int:
    try:
        if not settings.url:
            return await stdio.serve(calls, settings.server, environment, host)
        # A host waits for its servers to start, so only these two load what HTTP needs.
        from otel_evidence.proxy import bridge, listening

        if settings.listen:
            return await listening.serve(calls, settings.url, settings.headers, settings.listen)
        return await bridge.serve(calls, settings.url, settings.headers, host)
    finally:
        await calls.decider.close()


def _servers_environment(settings: Settings) -> dict[str, str]:
    """The server is what is being checked, so it gets no key with which to make evidence."""
    withheld = _SECRETS[1:] if settings.own_server else _SECRETS
    return {name: v for name, v in os.environ.items() if name.removesuffix("_FILE") not in withheld}


def _file(settings: Settings) -> Path | None:
    """None if the evidence goes to an endpoint."""
    if settings.endpoint:
        os.environ.pop("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", None)
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = settings.endpoint
    if settings.out or endpoint_url("traces"):
        return settings.out
    return output.default_file()


def _witness(settings: Settings, file: Path | None) -> FileWitness | None:
    if not settings.watch:
        return None
    ours = [path.resolve() for path in (file, output.state_folder()) if path]
    # Where a watched folder holds the proxy's own files, writing them is no effect.
    own_files = [
        path.relative_to(folder).as_posix()
        for folder in (each.expanduser().resolve() for each in settings.watch)
        for path in ours
        if folder in path.parents
    ]
    return FileWitness(
        settings.presets,
        settings.watch,
        shared=settings.shared,
        ignore=[*settings.ignore, *own_files],
    )


def _decision_point(settings: Settings) -> Decide | None:
    if settings.guardian:
        key = SharedSecret(settings.guardian_key, key_id=settings.guardian_key_id)
        return GuardianClient(settings.guardian, agent_id=settings.component, key=key)
    if not settings.decide:
        return None
    source, _, name = settings.decide.rpartition(":")
    if not (source.endswith(".py") and name.isidentifier()):
        raise ConfigError("--decide takes FILE.py:NAME, such as policy.py:decide")
    path = Path(source).expanduser().absolute()
    sys.path.append(str(path.parent))  # A policy may import the files beside it.
    try:
        point: Decide = getattr(run_file(path), name)
        return point() if isinstance(point, type) else point
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise ConfigError(f"cannot load {settings.decide}: {cause}") from None
