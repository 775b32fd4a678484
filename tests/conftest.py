import contextlib
import itertools
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("harness")

from harness import Up  # noqa: E402
from hotseat.cli.loading import loading  # noqa: E402

pytest_plugins = ["harness.lab_fixtures"]

_MEMORY = "/dev/shm"
_ROOM_BYTES = 10 * 1024**3

# A busy machine must fail no test.
settings.register_profile(
    "untimed", settings.default, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("untimed")


def pytest_configure():
    _keep_folders_in_memory()
    _spare_the_cores()


def _spare_the_cores():
    """With every core taken, Go's spinning threads and short sleeps only slow the others.

    Every process that a test starts inherits these settings. No lab outlives a loss of power.
    """
    for name, value in {"GOMAXPROCS": "1", "GOGC": "400", "ETCD_UNSAFE_NO_FSYNC": "true"}.items():
        os.environ.setdefault(name, value)
    with contextlib.suppress(OSError):
        Path("/proc/self/timerslack_ns").write_text("1000000")


def _keep_folders_in_memory():
    """Where there is room. `--basetemp` puts them elsewhere."""
    with contextlib.suppress(OSError):
        memory = os.statvfs(_MEMORY)
        if memory.f_bavail * memory.f_frsize > _ROOM_BYTES and not memory.f_flag & os.ST_NOEXEC:
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", _MEMORY)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The tests and what they import stay to the end: no search for garbage need visit them."""
    with loading():
        return (yield)


def _projects(tmp_path_factory):
    made = []
    numbers = itertools.count()
    root = tmp_path_factory.mktemp("up")

    def make(*resources, arguments=(), env=None, files=None, start=True):
        made.append(project := Up(root / str(next(numbers)), env))
        for name, text in (files or {}).items():
            project.write(name, text)
        if resources:
            project.declare(*resources)
        return project.start(*arguments) if start else project

    yield make
    for project in made:
        if project.process:
            print(project.output)
        project.close()


@pytest.fixture
def up(tmp_path_factory):
    """`up(pool(), function())` is a running server, stopped after the test."""
    yield from _projects(tmp_path_factory)


@pytest.fixture(scope="module")
def module_up(tmp_path_factory):
    """The same, for a server that a module's tests share."""
    yield from _projects(tmp_path_factory)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"skipped, which CI does not allow: {report.longrepr}"
    return report
