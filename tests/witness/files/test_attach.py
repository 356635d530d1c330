"""`attach`, with the file witness that the settings name."""

import asyncio

import pytest

from otel_evidence import attach, check
from tests.recording import Evidence
from tests.witness.files.hosts import serving

SETTINGS = 'witnesses.files = { preset = "filesystem", folder = "notes" }'


@pytest.mark.parametrize(
    ("written", "rules"), [("as asked", [None, None]), ("other", ["change_mismatch"] * 2)]
)
def test_clients_that_are_attached_one_by_one_share_the_witness(tmp_path, written, rules):
    (tmp_path / "notes").mkdir()
    (tmp_path / "evidence.toml").write_text(SETTINGS)
    evidence = Evidence()
    recorder = evidence.recorder(settings=tmp_path / "evidence.toml")

    async def write(tool, arguments):
        (tmp_path / "notes" / arguments["path"]).write_text(written)

    async def connect_and_write(path):
        attach(recorder, client := serving(write))
        arguments = {"path": path, "content": "as asked"}
        async with client:
            with recorder.run(principal="user:1") as run:
                run.prompt("Do it", origin="user_input")
                decision = {"outcome": "allow", "reason": "test", "policy_version": "1"}
                with run.decide("write_file", arguments, **decision):
                    await client.call_tool("write_file", arguments)

    for path in ("a.txt", "b.txt"):
        asyncio.run(connect_and_write(path))
    evidence.close()

    assert [action.rule for action in check(evidence.spans()).actions] == rules
