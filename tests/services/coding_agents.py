"""The real Claude Code and Codex, on a scripted model, with no network and no real home."""

import json
import subprocess
import sys
from pathlib import Path

from tests.services import scripted_model
from tests.services.mcp_servers import npm_installed
from tests.services.scripted_model import URL
from tests.services.tools import require_tool

PACKAGE = Path(__file__).with_name("coding-agents")

_CLAUDE_CODE = {
    "ANTHROPIC_BASE_URL": URL,
    "ANTHROPIC_API_KEY": "dummy",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
    "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
    "OTEL_LOGS_EXPORTER": "otlp",
}
TO_THE_SINK = {"OTEL_EXPORTER_OTLP_ENDPOINT": URL, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
WITH_SPANS = {"CLAUDE_CODE_ENHANCED_TELEMETRY_BETA": "1", "OTEL_TRACES_EXPORTER": "otlp"}
_CODEX = f"""
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{URL}/v1"
wire_api = "responses"
env_key = "DUMMY_KEY"

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false
api_key_model_discovery = false
model_catalog_lookup = false
enable_request_compression = false

[otel]
metrics_exporter = "none"
exporter = {{ otlp-http = {{ endpoint = "{URL}/v1/logs", protocol = "binary" }} }}
"""


def claude_code(folder, calls, *arguments, env=TO_THE_SINK, under=(), status=0):
    """Runs it in `folder/work`, and returns the files of its OTLP requests."""
    (program,) = _installed().glob("@anthropic-ai/claude-code-linux-*[0-9]/claude")
    command = [*under, program, "-p", "Do the work.", *arguments]
    return _isolated(folder, calls, command, _CLAUDE_CODE | env, status)


def codex(folder, calls, *arguments, settings="", rules="", under=(), status=0):
    (program,) = _installed().glob("@openai/codex-linux-*/vendor/*/*/codex")
    (folder / "home/.codex/rules").mkdir(parents=True)
    (folder / "home/.codex/config.toml").write_text(_CODEX + settings)
    (folder / "home/.codex/rules/default.rules").write_text(rules)
    command = [*under, program, "exec", "--skip-git-repo-check", *arguments, "Do the work."]
    return _isolated(folder, calls, command, {"DUMMY_KEY": "dummy"}, status)


def _installed():
    return npm_installed(PACKAGE, "coding-agents")


def _isolated(folder, calls, command, env, status):
    home, temporary, work, out = (folder / name for name in ("home", "tmp", "work", "out"))
    for each in (home, temporary, work, out):
        each.mkdir(parents=True, exist_ok=True)
    env = env | {"HOME": home, "TMPDIR": temporary, "PATH": "/usr/bin:/bin"}
    job = {"command": command, "env": env, "cwd": work, "calls": calls, "out": out}
    (folder / "job.json").write_text(json.dumps(job, default=str))
    namespace = [require_tool("unshare"), "--map-root-user", "--net"]
    model = [sys.executable, "-I", scripted_model.__file__, folder / "job.json"]
    ip = require_tool("ip", "/usr/sbin", "/sbin")
    ran = subprocess.run([*namespace, *model, ip], env={}, capture_output=True, text=True)
    assert ran.returncode == status, ran.stdout + ran.stderr
    return sorted(out.iterdir())
