"""Values that SQLAlchemy respells for SQLite, which has no type for them."""

from datetime import UTC, datetime, time, timedelta, timezone
from enum import Enum
from uuid import UUID

import pytest
import sqlalchemy as sa

from otel_evidence import Tool
from otel_evidence.witness import carry_token
from tests.witness.harness import rules

Plan = Enum("Plan", {"FREE": "free", "PAID": "paid"})
Swapped = Enum("Swapped", {"A": "B", "B": "A"})
ONE, OTHER = UUID(int=2**127 + 10), UUID(int=2**127 + 11)
NOON = datetime(2026, 3, 4, 12, tzinfo=UTC)
EAST = timezone(timedelta(hours=2))


def store(lite, types, approved, *rows):
    engine = carry_token(sa.create_engine(lite.url))
    columns = [sa.Column(name, kind) for name, kind in types.items()]
    table = sa.Table("things", sa.MetaData(), sa.Column("name", sa.Text), *columns)
    table.create(engine)
    mapping = f'component = "db"\n[tables.things]\ntarget = "thing:{{name}}"\nchange = {[*types]}'
    lite.watch(mapping, lite.source).install()
    tool = Tool("set", target="thing:{name}", change=[*types])
    for row in rows:
        with lite.action(tool, name="a", **approved), engine.begin() as connection:
            connection.execute(table.insert().values({"name": "a", **row}))
    engine.dispose()
    return rules(lite)


@pytest.mark.parametrize(
    ("kind", "approved", "honest", "wrong"),
    [
        (sa.Uuid, ONE, ONE, OTHER),
        (sa.Uuid, str(ONE), ONE, OTHER),
        (sa.Text, ONE, str(ONE), str(OTHER)),
        (sa.Enum(Plan), Plan.FREE, Plan.FREE, Plan.PAID),
        (sa.Text, Plan.FREE, "free", "paid"),
        (sa.Text, Swapped.A, "B", "A"),
        (sa.Time, time(9, 30), time(9, 30), time(9, 30, 0, 1)),
        (sa.DateTime, NOON, NOON, NOON + timedelta(hours=1)),
        (sa.DateTime, "2026-03-04T12:00:00Z", NOON, NOON.astimezone(EAST)),
        (sa.Text, NOON.astimezone(EAST), NOON.isoformat(), "2026-03-04 12:00:00"),
    ],
)
def test_the_approved_value_passes_and_no_other(lite, kind, approved, honest, wrong):
    found = store(lite, {"v": kind}, {"v": approved}, {"v": honest}, {"v": wrong})
    assert found == [None, "change_mismatch"]


def test_a_row_may_respell_some_kinds_and_not_others(lite):
    types = {"id": sa.Uuid, "plan": sa.Enum(Plan), "is_on": sa.Boolean}
    row = {"id": ONE, "plan": Plan.PAID, "is_on": True}
    found = store(lite, types, row, row, row | {"is_on": False}, row | {"name": "b"})
    assert found == [None, "change_mismatch", "target_mismatch"]
