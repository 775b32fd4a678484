import pytest


@pytest.fixture
def release(tmp_path):
    """The file that `?until=` waits for. It appears when the test ends, if not before."""
    yield (path := tmp_path / "release")
    path.touch()
