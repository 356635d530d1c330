"""What the PostgreSQL witness adds to a transaction, and the memory that draining an outbox takes.

    python -m benchmarks.witness [ROWS]

ROWS is the size of PostgreSQL's outbox. SQLite's, which the same code drains, has a fifth of them.
A transaction is timed on the wall clock, since most of it is spent in the server and on the disk.
"""

import multiprocessing
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import psycopg
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from benchmarks.harness import Result, at_most, report
from examples.postgres.server import temporary_postgres
from otel_evidence import Recorder, Tool
from otel_evidence.witness import Witness, carry_token, connect_sqlite, using_token

KEY = bytes(range(32))
ROUNDS, TRANSACTIONS_A_ROUND = 60, 50
TABLE = "CREATE TABLE {} (name text PRIMARY KEY, balance bigint)"
MAPPING = """component = "database"
[tables.accounts]
target = "account:{name}"
change = { cents = "new.balance - old.balance" }
"""
FILL = """INSERT INTO accounts
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
SELECT '{rows}-' || i, i FROM n"""


class Counter(SpanExporter):
    count = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.count += sum((span.attributes or {})["evidence.stage"] == "effect" for span in spans)
        return SpanExportResult.SUCCESS


def measure(rows: int = 1_000_000) -> dict[str, Result]:
    with tempfile.TemporaryDirectory() as folder, temporary_postgres() as url:
        mapping, file = Path(folder, "witness.toml"), f"{folder}/bank.db"
        mapping.write_text(MAPPING)
        with psycopg.connect(url) as postgres, closing(connect_sqlite(file)) as sqlite:
            for connection, source in ((postgres, url), (sqlite, file)):
                connection.execute(TABLE.format("accounts"))
                connection.commit()
                with closing(Witness(mapping, source)) as witness:
                    witness.install()
            return {
                **_transactions(mapping, url),
                **_draining("postgres", carry_token(postgres), mapping, url, rows),
                **_draining("sqlite", sqlite, mapping, file, rows // 5),
            }


def _transactions(mapping: Path, url: str) -> dict[str, Result]:
    """BEGIN, one UPDATE and COMMIT, over loopback TCP. The two sides take turns."""
    recorder = Recorder("agent", key=KEY, exporter=Counter())
    with psycopg.connect(url) as plain, carry_token(psycopg.connect(url)) as witnessed:
        plain.execute(TABLE.format("unwatched"))
        sides = {"unwatched": plain, "accounts": witnessed}
        for table in sides:
            plain.execute(f"INSERT INTO {table} VALUES ('acme', 0)")
        plain.commit()
        medians = {}
        with recorder.call(Tool("pay", target="account:{to}"), {"to": "acme"}):
            for durable in ("on", "off"):
                times: dict[str, list[float]] = {table: [] for table in sides}
                for connection in sides.values():
                    connection.execute(f"SET synchronous_commit = {durable}")
                    connection.commit()
                for _ in range(ROUNDS):
                    for table, connection in sides.items():
                        times[table] += [
                            _time(connection, table) for _ in range(TRANSACTIONS_A_ROUND)
                        ]
                medians[durable] = [statistics.median(each) for each in times.values()]
    _drain(mapping, url, 2 * ROUNDS * TRANSACTIONS_A_ROUND)
    (bare, watched), (bare_in_memory, watched_in_memory) = medians.values()
    return {
        "postgres_transaction_ratio": at_most(watched / bare, 1.5),
        "postgres_transaction_us_without": Result(bare * 1e6),
        "postgres_transaction_us_added": Result((watched - bare) * 1e6),
        "postgres_transaction_ratio_without_disk": Result(watched_in_memory / bare_in_memory),
    }


def _time(connection: psycopg.Connection[Any], table: str) -> float:
    start = time.perf_counter()
    connection.execute(f"UPDATE {table} SET balance = balance + %s WHERE name = %s", (1, "acme"))
    connection.commit()
    return time.perf_counter() - start


def _draining(name: str, writer: Any, mapping: Path, source: str, rows: int) -> dict[str, Result]:
    """All rows are one transaction's, which is the worst case. Each drain has a new process."""
    measured = []
    for count in (rows // 20, rows):
        with using_token("v1~run~action~tool~key"):
            writer.execute(FILL.format(rows=count))
            writer.commit()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            measured.append(process.submit(_drain, mapping, source, count).result())
    (small_peak, _), (peak, seconds) = measured
    return {
        f"{name}_drain_peak_mib": Result(peak),
        f"{name}_drain_peak_over_a_twentieths": at_most(peak / small_peak, 1.1),
        f"{name}_drain_rows_per_cpu_second": Result(rows / seconds),
    }


def _drain(mapping: Path, source: str, expected: int) -> tuple[float, float]:
    """The process's peak memory in MiB, and the CPU time. Spans are built, counted and dropped."""
    counter, start = Counter(), time.process_time()
    recorder = Recorder("database", key=KEY, exporter=counter)
    with recorder, closing(Witness(mapping, source, recorder=recorder)) as witness:
        witness.drain()
        if counter.count != expected or witness.drain():
            raise RuntimeError(f"{counter.count} effects arrived, of {expected}")
    # Not getrusage, whose peak a child inherits.
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(peak_kib) / 1024, time.process_time() - start


if __name__ == "__main__":
    report(measure(*map(int, sys.argv[1:])))
