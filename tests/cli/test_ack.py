from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.cli.commands import saved
from tests.report.samples import HOSTILE, chain, tampered, unwitnessed

ACKS = ("--acks", "acks.toml")


def ack(cli, action, path, reason="Refunded"):
    return cli("ack", action, path, *ACKS, "--by", "ann", "--reason", reason)


def paid(times):
    return [
        *unwitnessed("a"),
        *(chain("a", effect={"event.id": f"e{n}"})[-1] for n in range(times)),
    ]


def test_the_verdict_stands_and_no_longer_fails_the_gate(cli):
    path = saved(*tampered("bad"), *chain("fine"))
    assert ack(cli, "ba", path).status == 0
    ran = cli("check", path, *ACKS, "--report", "r.xml", "--report", "r.md", "--report", "r.json")
    assert ran.status == 0 and "handled by ann" in ran.out and "\nHANDLED  " in ran.out
    report = cli("check", path, *ACKS, "--format", "json").json
    assert (report["verdict"], report["gate"]) == ("violation", "pass")
    assert [a["handled"] and a["handled"]["reason"] for a in report["actions"]] == [
        "Refunded",
        None,
    ]
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert (suite.get("failures"), suite.get("skipped")) == ("0", "1")
    assert "handled by ann" in Path("r.md").read_text()
    assert cli("check", path).status == 1


def test_another_action_still_fails(cli):
    path = saved(*tampered("a"), *unwitnessed("b"))
    ack(cli, "a", path)
    assert cli("check", path, *ACKS).status == 3


@pytest.mark.parametrize(
    ("later", "status"),
    [
        (paid(2) * 2, 0),
        ([*paid(2), chain("a", effect={"event.id": "r", "effect.kind": "read"})[-1]], 0),
        (paid(3), 1),
        ([*paid(2), chain("a", effect={"event.id": "x", "targets": "f" * 32})[-1]], 1),
    ],
    ids=["redelivered", "harmless", "paid again", "paid elsewhere"],
)
def test_only_a_new_finding_fails_it_again(cli, later, status):
    ack(cli, "a", saved(*paid(2)))
    path = saved(*later)
    assert cli("check", path, *ACKS).status == status
    ack(cli, "a", path)
    assert cli("check", path, *ACKS).status == 0
    assert Path("acks.toml").read_text().count("[[ack]]") == 1 + status


def test_one_more_of_the_same_finding_is_new(cli):
    def stray(name):
        return chain("a", effect={"event.id": name, "principal": "mallory", "effect.kind": "read"})[
            -1
        ]

    ack(cli, "a", saved(*chain("a"), stray("x")))
    assert "mallory" not in Path("acks.toml").read_text()
    assert cli("check", saved(*chain("a"), stray("x"), stray("y")), *ACKS).status == 1


@pytest.mark.parametrize("text", [*HOSTILE, 'say "hi"\\\x7f'], ids=ascii)
def test_any_reason_leaves_a_file_that_opens_and_keeps_its_comments(cli, text):
    Path("acks.toml").write_bytes("# Ours\r\n".encode("utf-16"))
    assert ack(cli, "a", path := saved(*tampered("a")), text).status == 0
    assert cli("check", path, *ACKS).status == 0
    assert Path("acks.toml").read_text().startswith("# Ours\n")


def test_a_file_that_cannot_be_written_is_named(cli):
    path = saved(*tampered("a"))
    result = cli("ack", "a", path, "--acks", f"{path}/acks.toml", "--by", "ann", "--reason", "Fine")
    assert "acks.toml: cannot be written" in result.err


def test_slips_are_refused(cli):
    path = saved(*tampered("a"), *chain("b"))
    assert "acks.toml" in cli("check", path, *ACKS).err
    assert "nothing to acknowledge" in ack(cli, "b", path).err
    assert "cannot be empty" in ack(cli, "a", path, " ").err
    Path("acks.toml").write_text('[[ack]]\naction = "a"\nby = "ann"\nreason = "Fine"\n')
    assert "ack[1].findings is required" in cli("check", path, *ACKS).err
