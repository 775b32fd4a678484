import contextlib

import pytest

from harness.fleet import Fleet


@pytest.fixture
def fleet(api_lab, tmp_path):
    with contextlib.closing(Fleet(api_lab, tmp_path)) as fleet:
        yield fleet
