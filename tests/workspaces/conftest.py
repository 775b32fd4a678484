import os
import tempfile
from pathlib import Path

import pytest

from harness.workspaces import Seat
from hotseat.snapshots.folders import remove_tree


@pytest.fixture
def folder():
    """Unlike `tmp_path`, another user can reach it, and it is removed at any depth."""
    path = Path(tempfile.mkdtemp(prefix="hotseat-test-"))
    path.chmod(0o777)
    yield path
    remove_tree(path)


@pytest.fixture
def seat(folder):
    return Seat(folder)


@pytest.fixture(autouse=True)
def no_descriptor_leaks():
    before = len(os.listdir("/dev/fd"))
    yield
    assert len(os.listdir("/dev/fd")) <= before
