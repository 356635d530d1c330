"""Serves the bank with the study's keys and declarations."""

import sys
from pathlib import Path
from typing import Any

from otel_evidence.demo.server import serve
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.study import bank
from otel_evidence.study.signing import secret


def recorder(component: str, **options: Any) -> Recorder:
    key, signing_key = secret("digests"), secret(component)
    return Recorder(component, key=key, signing_key=signing_key, aliases=bank.ALIASES, **options)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), recorder(bank.SERVER, tools=bank.SERVED_TOOLS.values()))
