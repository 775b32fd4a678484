import pytest

pytest.register_assert_rewrite("proxy.rig")

from proxy.rig import Rig  # noqa: E402


@pytest.fixture
def make_rig(caplog):
    made = []

    def make(*arguments, **settings):
        made.append(Rig(*arguments, **settings))
        return made[-1]

    yield make
    for rig in made:
        rig.close()
    assert not [r for r in caplog.get_records("call") if r.name.startswith("hotseat")]


@pytest.fixture
def rig(make_rig):
    return make_rig()
