from contextlib import closing

import pytest

from tests.services.postgres import postgres, postgres_18_server, postgres_server  # noqa: F401
from tests.witness.harness import Postgres, Scene, Sqlite


@pytest.fixture
def scene(tmp_path):
    with closing(Scene(tmp_path)) as scene:
        yield scene


@pytest.fixture
def lite(tmp_path):
    with closing(Sqlite(tmp_path)) as bank:
        yield bank


@pytest.fixture
def pg(tmp_path, postgres):  # noqa: F811
    with closing(Postgres(tmp_path, postgres)) as bank:
        yield bank


@pytest.fixture(params=["lite", pytest.param("pg", marks=pytest.mark.service)])
def bank(request):
    return request.getfixturevalue(request.param)
