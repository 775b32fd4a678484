import re

import pytest

from harness.diary import Diary


@pytest.fixture(scope="module")
def diary(tmp_path_factory):
    return Diary(tmp_path_factory.mktemp("diary"))


@pytest.fixture
def tenant(request):
    return re.sub(r"\W", "-", request.node.name)[-60:]


@pytest.fixture
def release(tmp_path):
    """The file that `?until=` waits for. It appears when the test ends, if not before."""
    yield (path := tmp_path / "release")
    path.touch()
