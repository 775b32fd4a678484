"""The labs as fixtures. Each starts when a test first asks for it, and lasts for the process."""

import pytest

from harness.lab import LabUnavailable, open_lab

# The first test of a process also waits for the lab, and on a new machine for its downloads.
_TIMEOUT_SECONDS = 600


def _lab(mode):
    try:
        with open_lab(mode) as lab:
            yield lab
    except LabUnavailable as reason:
        pytest.skip(str(reason))


@pytest.fixture(scope="session")
def api_lab():
    """etcd, the API server and the controller manager. No pod ever runs."""
    yield from _lab("api")


@pytest.fixture(scope="session")
def node_lab():
    """A whole cluster of one node."""
    yield from _lab("node")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup`, a file stays on one worker, and so do all users of the node."""
    for item in items:
        labs = {"api_lab", "node_lab"}.intersection(item.fixturenames)
        group = "node" if "node_lab" in labs else f"{item.path.parent.name}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
        if labs:
            item.add_marker(pytest.mark.timeout(_TIMEOUT_SECONDS))
