import re

import pytest

from otel_evidence.cli.app import COMMANDS

WITNESS = ["witness install", "witness run", "witness remove"]


@pytest.fixture
def help_of(cli):
    def words(command):
        ran = cli(*command.split(), "--help")
        assert ran.status == 0
        return " ".join(re.sub(r"\x1b\[[0-9;]*m", "", ran.out).split())

    return words


@pytest.mark.parametrize("command", ["", *COMMANDS, *WITNESS])
def test_help_shows_no_python_type_and_no_doubled_dots(help_of, command):
    text = help_of(command)

    assert f"{command} [OPTIONS]" in text
    assert not re.findall(r"<\w[^ ]*>|\.\.\.[\]}]+\.\.\.", text)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("faults", "[OPTIONS] [FILE...] Inject"),
        ("run", "[OPTIONS] -- COMMAND... Collect"),
        ("serve", "[OPTIONS] --store FILE Judge"),
        ("witness run", "[OPTIONS] MAPPING [SOURCE] Export"),
        ("digest", "[OPTIONS] KIND VALUE Compute"),
        ("digest", " target|"),
        ("rules", "--format text|json"),
    ],
)
def test_help_spells_what_a_command_takes(help_of, command, shown):
    assert shown in help_of(command)
