import pytest

from tests.cli.commands import cli  # noqa: F401
from tests.proxy.hosts import PLAIN_SERVER, Host, evidence_in


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes"


@pytest.fixture
def watching(folder):
    return ["--preset", "filesystem", "--watch", str(folder)]


@pytest.fixture
def start(tmp_path):
    hosts = []

    def start(*flags, server=PLAIN_SERVER, **variables):
        hosts.append(Host(tmp_path, flags, server, variables))
        return hosts[-1]

    yield start
    for host in hosts:
        host.close()


@pytest.fixture
def checked(cli, tmp_path):  # noqa: F811
    """The JSON report on the evidence in its default place, or on what is named."""
    return lambda *words: cli("check", *(words or [evidence_in(tmp_path)]), "--format", "json").json
