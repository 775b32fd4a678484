import pytest

from harness.browser import Tab, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def open_tab(browser):
    """Tabs of one profile. None may meet a fault, or ask any other server for anything."""
    context, tabs = browser.new_context(), []

    def make(server):
        tabs.append(Tab(context, server))
        return tabs[-1]

    yield make
    context.close()
    for tab in tabs:
        assert tab.faults == []
        assert [url for url in tab.urls if not url.startswith(f"{tab.origin}/")] == []
        assert [url for url in tab.urls if tab.server.token in url.partition("#")[0]] == []


@pytest.fixture
def tab(open_tab, server):
    return open_tab(server).sign_in()
