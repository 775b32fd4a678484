"""The labs as fixtures. Each starts when a test first asks for it, and goes after its last user."""

import os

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
    """Under `--dist loadgroup`, a file stays on one worker, and so do all users of a lab.

    Those take the longest, and so go first.
    """
    items.sort(key=lambda item: _lab_of(item) is None)
    for item in items:
        lab = _lab_of(item)
        item.add_marker(pytest.mark.xdist_group(lab or f"{item.path.parent.name}.{item.path.stem}"))
        if lab:
            item.add_marker(pytest.mark.timeout(_TIMEOUT_SECONDS))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    """An idle lab takes a tenth of a core. With no next test, pytest ends every fixture."""
    if (
        "PYTEST_XDIST_WORKER" in os.environ
        and nextitem
        and _lab_of(item) not in (None, _lab_of(nextitem))
    ):
        return item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
    return None


def _lab_of(item):
    if item.path.parent.name == "contract" and "kubernetes" in item.name:
        return "api_lab"  # It asks for the fixture only as it runs.
    return next((lab for lab in ("node_lab", "api_lab") if lab in item.fixturenames), None)
