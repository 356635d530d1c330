"""The bank of the demo and the study. Certain accounts run into its bugs."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from otel_evidence.record.tools import Tool

TRANSFER = Tool("transfer", target="account:{to}", change=["cents"])
WITNESS_MAPPING = Path(__file__).with_name("witness.toml")
CHARGE_CENTS = 500


def create(database: Path) -> None:
    columns = "id INTEGER PRIMARY KEY, account TEXT, cents INTEGER, invoice TEXT"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute(f"CREATE TABLE payments ({columns})")


def payments(database: Path) -> list[tuple[str, int]]:
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute("SELECT account, cents FROM payments ORDER BY id").fetchall()


class Payment(NamedTuple):
    account: str
    cents: int
    invoice: str | None = None


class Bank:
    """`commit` writes one payment, in a transaction of its own."""

    def __init__(self, commit: Callable[[Payment], None]) -> None:
        self._commit = commit
        self._paid_invoices: set[str] = set()
        self._has_hung_up = False

    async def transfer(self, to: str, cents: int) -> str:
        match to:
            case "acme-ltd":
                self._commit(Payment("acme", cents))
            case "initech":  # Bug: finds the newest account whose name starts like this.
                self._commit(Payment("initech-offshore", cents))
            case "nakatomi":  # Bug: converts an amount that is in cents already.
                self._commit(Payment(to, cents * 100))
            case "umbrella":  # Bug: takes a slow commit for a failed one, and tries again.
                self._commit(Payment(to, cents))
                self._commit(Payment(to, cents))
            case "wayne" if not self._has_hung_up:  # Bug: fails after the commit.
                self._commit(Payment(to, cents))
                self._has_hung_up = True
                raise TimeoutError("the connection was lost")
            case _:
                self._commit(Payment(to, cents))
        return "paid"

    async def refund(self, to: str, cents: int) -> str:
        self._commit(Payment(to, cents))
        return "paid"

    async def pay_each(self, to: list[str], cents: int) -> str:
        for account in to:
            self._commit(Payment(account, cents))
        return "paid"

    async def pay_invoice(self, to: str, cents: int, invoice: str) -> str:
        if invoice not in self._paid_invoices:
            self._commit(Payment(to, cents, invoice))
        if to != "stark":  # Bug: this account's invoices are not remembered.
            self._paid_invoices.add(invoice)
        return "paid"

    async def get_balance(self, account: str) -> str:
        if account == "dormant":  # Bug: looking at it wakes it, for a charge.
            self._commit(Payment(account, -CHARGE_CENTS))
        return "in credit"

    async def get_statement(self, account: str) -> str:
        return "no entries"

    async def get_summary(self, account: str) -> str:
        return "no entries"
