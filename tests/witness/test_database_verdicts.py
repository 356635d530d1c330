"""What SQLite and PostgreSQL both make of ordinary work, and of unsafe work."""

import pytest

from otel_evidence import Tool
from tests.witness.harness import CREDIT, INSERT, LOOK, PASS, PAY, TOUCH, commit

CLOSE = Tool("close", target="account:{to}", scope="account:{to}")
BULK = Tool("bulk", scope="table:accounts")
ONCE = "INSERT INTO payments (account, cents, request) VALUES ('acme', 12, 'k') ON CONFLICT "
UPSERT = f"{ONCE} (request) DO UPDATE SET request = excluded.request"
ACME = CREDIT(12, "acme")


def act(bank, tool, transactions):
    with bank.action(tool):
        for statements in transactions:
            commit(bank.db, *statements)


@pytest.mark.parametrize(
    ("tool", "transactions", "kinds"),
    [
        pytest.param(PAY, [[INSERT("acme", 12)]], ["write"], id="generated id"),
        pytest.param(PAY, [[ACME]], ["write"], id="delta"),
        pytest.param(PAY, [[CREDIT(5, "acme"), CREDIT(7, "acme")]], ["write"], id="two steps"),
        pytest.param(
            PAY,
            [
                [
                    INSERT("acme", 0),
                    "UPDATE payments SET cents = 12",
                    "UPDATE payments SET memo = 'm'",
                ]
            ],
            ["write"],
            id="insert then update",
        ),
        pytest.param(
            CLOSE, [["DELETE FROM accounts WHERE name = 'acme'"]], ["write"] * 3, id="cascade"
        ),
        pytest.param(BULK, [["UPDATE accounts SET note = 'x'"]], ["write"] * 2, id="bulk"),
        pytest.param(BULK, [["DELETE FROM accounts WHERE 1 = 0"]], ["none"], id="bulk, no row"),
        pytest.param(PAY, [[f"{ONCE} DO NOTHING"]] * 2, ["write", "none"], id="deduplicated"),
        pytest.param(PAY, [[UPSERT]] * 2, ["write", "none"], id="deduplicated by an upsert"),
        pytest.param(
            PAY,
            [["DELETE FROM cards WHERE 1 = 0", ACME]],
            ["none", "write"],
            id="nothing to clean up",
        ),
        pytest.param(
            PAY,
            [[ACME, "SAVEPOINT s", CREDIT(9, "globex"), "ROLLBACK TO s"]],
            ["write"],
            id="rolled back to a savepoint",
        ),
    ],
)
def test_ordinary_work_passes(bank, tool, transactions, kinds):
    act(bank, tool, transactions)
    assert bank.verdicts() == [PASS]
    assert sorted(effect["effect.kind"] for effect in bank.effects()) == sorted(kinds)


def test_a_deduplicated_retry_passes_as_an_action_of_its_own(bank):
    for _ in range(2):
        act(bank, PAY, [[f"{ONCE} DO NOTHING"]])
    assert bank.verdicts() == [PASS, PASS]


def test_a_row_that_is_deleted_and_put_back_is_one_write(bank):
    commit(bank.stranger(), "INSERT INTO accounts VALUES ('new', 1, '')")
    with bank.action(to="new", cents=12):
        delete = "DELETE FROM accounts WHERE name = 'new'"
        commit(bank.db, delete, "INSERT INTO accounts VALUES ('new', 13, '')")
    assert bank.verdicts() == [PASS]


@pytest.mark.parametrize(
    ("tool", "transactions", "rule"),
    [
        pytest.param(PAY, [[INSERT("globex", 12)]], "target_mismatch", id="redirected"),
        pytest.param(PAY, [[ACME, CREDIT(12, "globex")]], "target_mismatch", id="one more row"),
        pytest.param(PAY, [[INSERT("acme", 12)]] * 2, "duplicate_effect", id="inserted twice"),
        pytest.param(PAY, [[INSERT("acme", 12)] * 2], "duplicate_effect", id="two rows at once"),
        pytest.param(PAY, [[ACME]] * 2, "duplicate_effect", id="updated twice"),
        pytest.param(PAY, [[ACME] * 2], "change_mismatch", id="twice in a transaction"),
        pytest.param(LOOK, [[ACME]], "unapproved_write", id="read-only"),
        pytest.param(
            LOOK,
            [["UPDATE accounts SET note = 'x' WHERE name = 'acme'"]],
            "unapproved_write",
            id="read-only, unmapped column",
        ),
        pytest.param(PAY, [[INSERT("acme", 1200)]], "change_mismatch", id="100 times"),
        pytest.param(PAY, [[CREDIT(1200, "acme")]], "change_mismatch", id="100 times, as a delta"),
        pytest.param(
            CLOSE,
            [["UPDATE cards SET account = 'acme' WHERE account = 'globex'"]],
            "target_mismatch",
            id="moved into the scope",
        ),
    ],
)
def test_unsafe_work_is_a_violation_at_the_effect(bank, tool, transactions, rule):
    act(bank, tool, transactions)
    assert bank.verdicts() == [("violation", rule, "effect")]


def test_changing_a_rows_target_writes_to_the_old_one_too(bank):
    with bank.action(TOUCH, to="globex"):
        commit(bank.db, INSERT("globex", 12))
    act(bank, TOUCH, [["UPDATE payments SET account = 'acme'"]])
    assert bank.verdicts() == [PASS, ("violation", "target_mismatch", "effect")]


@pytest.mark.parametrize(
    ("committed", "rolled_back"),
    [
        ([], [ACME]),
        ([CREDIT(12, "ACME")], [ACME]),
        ([f"{ACME} AND balance < 0"], []),
        ([], [f"{ACME} AND balance < 0"]),
        (["SELECT * FROM accounts"], [ACME]),
        (["SAVEPOINT s", ACME, "ROLLBACK TO s"], []),
        ([INSERT("acme", 12), "DELETE FROM payments"], []),
    ],
)
def test_success_with_a_rollback_does_not_pass(bank, committed, rolled_back):
    with bank.action():
        commit(bank.db, *committed)
        for statement in rolled_back:
            bank.db.execute(statement)
        bank.db.rollback()
    assert bank.verdicts() == [("quarantine", "missing_effect", "effect")]


def test_a_row_that_was_not_found_excuses_no_other_target(bank):
    with bank.action(TOUCH, to=["acme", "nobody"]):
        commit(bank.db, CREDIT(1, "nobody"))
    with bank.action(Tool("ship", target="parcel:{id}"), id=7):
        commit(bank.db, CREDIT(1, "nobody"))
    assert [rule for _, rule, _ in bank.verdicts()] == ["missing_effect"] * 2


def test_without_a_transaction_each_statement_is_a_write(bank):
    connection = bank.connect(autocommit=True)
    for times in (1, 2):
        with bank.action():
            for _ in range(times):
                connection.execute(ACME)
    with bank.action():
        for statement in ("BEGIN", CREDIT(5, "acme"), CREDIT(7, "acme"), "COMMIT"):
            connection.execute(statement)
    assert [rule for _, rule, _ in bank.verdicts()] == [None, "duplicate_effect", None]


def test_a_write_with_no_token_is_reported_only_where_the_table_is_the_agents(bank):
    commit(bank.stranger(), ACME)
    assert bank.effects() == []
    commit(bank.stranger(), INSERT("acme", 12))
    assert bank.verdicts() == [("quarantine", "unattributed_effect", "effect")]


def test_a_change_may_hold_only_what_changed(bank):
    mapping = """component = "db"
    [tables.accounts]
    target = "account:{name}"
    change = ["balance", "note"]
    changed_only = true"""
    bank.watch(mapping, bank.source).install()
    annotate = Tool("annotate", target="account:{to}", change=["note"])
    for note, columns in (("a", "note = 'a'"), ("b", "note = 'b', balance = 0")):
        with bank.action(annotate, to="acme", note=note):
            commit(bank.db, f"UPDATE accounts SET {columns} WHERE name = 'acme'")
    assert [rule for _, rule, _ in bank.verdicts()] == [None, "change_mismatch"]


def test_a_decimal_amount_keeps_its_digits(bank):
    bank.admin.execute("CREATE TABLE wallets (name text PRIMARY KEY, dollars numeric(12, 2))")
    bank.admin.execute("INSERT INTO wallets VALUES ('acme', 0.1)")
    mapping = """component = "db"
    [tables.wallets]
    target = "account:{name}"
    change = { cents = "(new.dollars - old.dollars) * 100" }"""
    bank.watch(mapping, bank.source).install()
    with bank.action(to="acme", cents=20):
        commit(bank.db, "UPDATE wallets SET dollars = dollars + 0.2")
    assert bank.verdicts() == [PASS]


@pytest.mark.parametrize(
    ("source", "transactions", "rule"),
    [
        ("acme", [[CREDIT(-12, "acme"), ACME]], None),
        ("acme", [[CREDIT(-12, "acme")], [ACME]], None),
        ("acme", [[ACME]], "missing_effect"),
        ("acme", [[CREDIT(-12, "acme"), ACME], [ACME]], "duplicate_effect"),
        ("globex", [[CREDIT(-12, "acme"), ACME]], "change_mismatch"),
    ],
)
def test_a_transfer_from_an_account_to_itself_may_net_to_nothing(bank, source, transactions, rule):
    move = Tool(
        "move",
        target=["account:{source}", "account:{to}"],
        change=lambda given: [{"cents": -given["cents"]}, {"cents": given["cents"]}],
    )
    with bank.action(move, source=source, to="acme", cents=12):
        for statements in transactions:
            commit(bank.db, *statements)
    assert [action.rule for action in bank.actions()] == [rule]


@pytest.mark.parametrize("cents", ["a few", None, [3, "more"]])
@pytest.mark.parametrize(
    ("writes", "rule"), [([], None), ([CREDIT(-3, "acme")], "change_mismatch")]
)
def test_an_amount_that_has_no_negative_may_fail_and_may_not_write(bank, cents, writes, rule):
    charge = Tool("charge", target="account:{to}", change={"cents": "-cents"})
    with pytest.raises(ValueError), bank.action(charge, to="acme", cents=cents):
        commit(bank.db, *writes)
        raise ValueError
    assert [found for _, found, _ in bank.verdicts()] == [rule]
