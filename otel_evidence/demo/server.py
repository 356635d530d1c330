"""The bank as an MCP server that writes to SQLite. It runs in a process of its own, on stdio."""

import os
import sqlite3
import sys
from pathlib import Path
from typing import Any

import mcp.server

from otel_evidence.config.keys import KEY_VARIABLE
from otel_evidence.demo.bank import Bank, Payment
from otel_evidence.demo.telemetry import start_recorder
from otel_evidence.integrations.mcp import instrument_server
from otel_evidence.sdk.recorder import Recorder
from otel_evidence.witness import connect_sqlite

FINISH_URI = "bank://finish"


def bank_server(database: sqlite3.Connection) -> Any:
    def commit(payment: Payment) -> None:
        with database:
            insert = "INSERT INTO payments (account, cents, invoice) VALUES (?, ?, ?)"
            database.execute(insert, payment)

    sdk: Any = mcp.server
    server = (getattr(sdk, "MCPServer", None) or sdk.FastMCP)("bank", log_level="CRITICAL")
    bank = Bank(commit)
    for name in vars(Bank):
        if not name.startswith("_"):
            server.add_tool(getattr(bank, name))
    return server


def serve(database: Path, evidence: Recorder) -> None:
    server = bank_server(connect_sqlite(database))

    # A client gives a closing server two seconds, which a busy machine may not keep to.
    @server.resource(FINISH_URI)  # type: ignore[untyped-decorator]
    def finish() -> str:
        evidence.shutdown()
        return str(evidence.dropped)

    with evidence:
        instrument_server(server, evidence).run()


if __name__ == "__main__":
    path, key, otlp = Path(sys.argv[1]), os.environ[KEY_VARIABLE], "--otlp" in sys.argv
    serve(path, start_recorder("bank-server", path.parent, key, otlp, traces=True))
