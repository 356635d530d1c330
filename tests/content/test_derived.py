"""What is derived from an argument, or names a person, is not in the evidence."""

import pytest

from otel_evidence import CallRefusedError, Receipt, Recorder, Tool, check
from otel_evidence.contract import names
from otel_evidence.contract.token import Token
from otel_evidence.witness import Witness, connect_sqlite, using_token
from tests.recording import KEY, decide

PAY = Tool("pay", target="account:{to}", idempotency_key="{to}/{invoice}")
ARGUMENTS = {"to": "SECRET", "invoice": 7}


def paid(kept, agent=None, bank=None, hop=None, **seen):
    """The rule that the payment breaks, and all the text that its evidence has."""
    recorders = [
        Recorder(name, exporter=kept.exporter, key=KEY, **(options or {}))
        for name, options in (("agent", agent), ("server", hop), ("bank", bank))
    ]
    host, server, witness = recorders
    with host.run(principal="ann@example.com") as run:
        run.prompt("Pay", origin="user_input")
        with (
            decide(run, PAY, ARGUMENTS),
            host.call(PAY, ARGUMENTS) as call,
            server.receive(PAY, ARGUMENTS, token=call.token) as served,
        ):
            witness.effect(served.token, "account:SECRET", **seen)
    for recorder in recorders:
        recorder.flush()
    spans = kept.exporter.get_finished_spans()
    return check(spans).actions[0].rule, str([dict(span.attributes) for span in spans])


@pytest.mark.parametrize(
    ("seen", "rule"), [("SECRET/7", None), ("SECRET/8", "idempotency_mismatch")]
)
def test_an_idempotency_key_is_compared_as_a_digest(kept, seen, rule):
    found, text = paid(kept, idempotency_key=seen)
    assert (found, "SECRET" in text) == (rule, False)


@pytest.mark.parametrize(
    ("seen", "rule"), [("ann@example.com", None), ("eve@example.com", "principal_mismatch")]
)
def test_servers_and_witnesses_follow_an_agent_that_pseudonymizes(kept, seen, rule):
    found, text = paid(kept, agent={"pseudonymize": True}, principal=seen)
    assert (found, "example.com" in text) == (rule, False)


def test_a_witness_that_alone_pseudonymizes_neither_convicts_nor_acquits(kept):
    found, _ = paid(kept, bank={"pseudonymize": True}, principal="ann@example.com")
    assert found == "unverifiable_binding"


@pytest.mark.parametrize("text", ["v1~r~a~p~k", f"v1~r~a~p~k~{'a' * 32}~{'b' * 16}"])
def test_a_token_keeps_its_request_for_pseudonyms(text):
    assert str(Token.parse(f"{text}~other~pseudonyms")) == f"{text}~pseudonyms"
    assert str(Token.parse(f"{text}~other")) == text


def test_a_receipt_with_its_key_in_clear_is_enforced_by_its_arguments(kept):
    host = Recorder("agent", exporter=kept.exporter, key=KEY, enforce=True)
    with host, host.run(principal="ann") as run:
        saved = decide(run, PAY, ARGUMENTS).to_json()
        digested = next(part for part in saved.split('"') if part.startswith("digest:"))
        with Receipt.from_json(saved.replace(digested, "SECRET/7")):
            with host.call(PAY, ARGUMENTS):
                pass
            with pytest.raises(CallRefusedError), host.call(PAY, ARGUMENTS | {"invoice": 8}):
                pass


@pytest.mark.parametrize(("template", "label"), [("{name}", None), ("key:{name}", "key")])
def test_a_witness_labels_a_target_only_by_a_kind_that_its_template_states(
    kept, tmp_path, template, label
):
    mapping, path = tmp_path / "witness.toml", tmp_path / "keys.db"
    mapping.write_text(f'component = "db"\n[tables.keys]\ntarget = "{template}"\n')
    database = connect_sqlite(path)
    database.execute("CREATE TABLE keys (name TEXT)")
    with (
        Recorder("db", exporter=kept.exporter, key=KEY) as recorder,
        Witness(mapping, path, recorder=recorder),
        using_token("v1~r~a~p~k"),
        database,
    ):
        database.execute("INSERT INTO keys VALUES ('SECRET:diagnosis')")
    database.close()
    events = [span.attributes for span in kept.exporter.get_finished_spans()]
    assert [e.get(names.TARGET_LABEL) for e in events if e[names.STAGE] == "effect"] == [label]
