import pytest

from tests.distributed.harness import Ranks


@pytest.fixture(scope="session")
def two():
    yield (group := Ranks(2))
    group.stop()


@pytest.fixture(scope="session")
def three():
    yield (group := Ranks(3))
    group.stop()


@pytest.fixture(params=["two", "three"])
def group(request):
    return request.getfixturevalue(request.param)
