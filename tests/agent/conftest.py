import pytest

from harness.pods import Pod


def _pods(tmp_path_factory):
    made = []

    def make(start=True, **spec):
        made.append(pod := Pod(tmp_path_factory.mktemp("pod"), **spec))
        return pod.start() if start else pod

    yield make
    for pod in made:
        pod.close()
        print(pod.output)


@pytest.fixture
def pod(tmp_path_factory):
    """`pod(runtime="exec")` is a warm pod of such a pool, stopped after the test."""
    yield from _pods(tmp_path_factory)


@pytest.fixture(scope="module")
def module_pod(tmp_path_factory):
    yield from _pods(tmp_path_factory)
