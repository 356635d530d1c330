"""A mapping follows a foreign key, since a tool names a thing and the row holds only its id."""

import pytest

from otel_evidence import ConfigError, Tool, check
from otel_evidence.drafting.schemas import read_tables
from otel_evidence.witness.source import BlindError
from tests.witness.harness import commit, rules

OPEN = Tool("open", target="order:{plate}", change=["priority"])
CANCEL = Tool("cancel", target="order:{plate}")
SCHEMA = (
    "CREATE TABLE vehicles (id integer PRIMARY KEY, plate text UNIQUE, colour text)",
    # The names of its columns are also those of the other table.
    "CREATE TABLE orders (id integer PRIMARY KEY, vehicle_id integer REFERENCES vehicles "
    "ON DELETE CASCADE, priority integer, plate text)",
    "INSERT INTO vehicles VALUES (1, 'KX-204', 'red'), (2, 'LM-990', 'red'), (3, 'ZZ-117', 'red')",
    "INSERT INTO orders VALUES (1, 1, 5, NULL), (2, 2, 5, NULL)",
)
ORDER = "INSERT INTO orders VALUES (9, {}, 1, 'KX-204')".format


def watch(bank, target="vehicle_id->plate", change='["priority"]'):
    mapping = f'component = "db"\n[tables.orders]\ntarget = "order:{{{target}}}"\nchange = {change}'
    bank.watch(mapping, bank.source).install()


@pytest.fixture
def depot(bank):
    for statement in SCHEMA:
        bank.admin.execute(statement)
    watch(bank)
    return bank


@pytest.mark.parametrize(
    ("tool", "statement", "rule"),
    [
        (OPEN, ORDER(1), None),
        (OPEN, ORDER(2), "target_mismatch"),
        (OPEN, ORDER("NULL"), "malformed_evidence"),
        (OPEN, "UPDATE orders SET priority = 1 WHERE id = 1", None),
        (OPEN, "UPDATE orders SET priority = 1, vehicle_id = 1 WHERE id = 2", "target_mismatch"),
        (
            OPEN,
            "INSERT INTO orders VALUES (2, 1, 1, NULL) ON CONFLICT DO NOTHING",
            "target_mismatch",
        ),
        (CANCEL, "DELETE FROM orders WHERE id = 1", None),
        (CANCEL, "DELETE FROM orders WHERE id = 2", "target_mismatch"),
        (CANCEL, "DELETE FROM orders WHERE id = 7", "missing_effect"),
        (CANCEL, "DELETE FROM vehicles WHERE id = 1", "malformed_evidence"),
    ],
)
def test_the_row_that_is_referred_to_names_the_target(depot, tool, statement, rule):
    with depot.action(tool, plate="KX-204", priority=1):
        commit(depot.db, statement)
    assert rules(depot) == [rule]


def test_a_row_that_had_gone_needs_no_deleting(depot):
    with depot.action(CANCEL, plate="ZZ-117"):
        commit(depot.db, "DELETE FROM orders WHERE vehicle_id = 3")
    assert rules(depot) == [None]


@pytest.mark.parametrize(("vehicle", "rule"), [(3, None), (2, "change_mismatch")])
def test_a_change_can_follow_a_key_too(depot, vehicle, rule):
    watch(depot, "id", '{ to = "new.vehicle_id->plate" }')
    with depot.action(Tool("move", target="order:{id}", change=["to"]), id=1, to="ZZ-117"):
        commit(depot.db, f"UPDATE orders SET vehicle_id = {vehicle} WHERE id = 1")
    assert rules(depot) == [rule]


def test_the_application_outlives_the_column_and_does_not_pass(depot):
    watch(depot, "vehicle_id->colour")
    depot.witness.drain()
    depot.admin.execute("ALTER TABLE vehicles DROP COLUMN colour")
    with depot.action(OPEN, plate="red", priority=1):
        commit(depot.db, ORDER(1))
    with pytest.raises(BlindError):
        depot.witness.drain()
    assert {action.verdict for action in check(depot.spans()).actions} == {"quarantine"}


@pytest.mark.parametrize("target", ["priority->plate", "vehicle_id->wheels", "driver_id->name"])
def test_a_link_that_leads_nowhere_is_refused(depot, target):
    with pytest.raises(ConfigError, match="to be a foreign key by itself"):
        watch(depot, target)


def test_init_looks_at_the_unique_columns_that_a_key_leads_to(depot):
    tables = read_tables(str(depot.source))
    assert tables["orders"] == ["id", "vehicle_id", "priority", "plate", "vehicle_id->plate"]
    assert tables["cards"] == ["id", "account"]
