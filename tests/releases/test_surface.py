import pytest
from releases import surface


@pytest.fixture(scope="module")
def present():
    return surface.present()


def test_nothing_that_a_release_offered_has_gone_or_changed(present):
    assert sorted(surface.recorded() - present) == []


def test_all_that_is_offered_is_recorded(present):
    assert sorted(present - surface.recorded()) == [], "run tests/releases/surface.py"
