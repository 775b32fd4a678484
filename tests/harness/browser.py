"""Chromium, as found on PATH, and a tab that shows the dashboard."""

import contextlib
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

_PATIENCE_MS = 60_000
# Without these it calls on its maker's servers.
_QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextlib.contextmanager
def chromium():
    """While it is open the thread has an event loop, so it must not outlast a module's tests."""
    path = shutil.which("chromium")
    if path is None:
        pytest.skip("chromium is not on PATH; install that package")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        with contextlib.closing(browser):
            yield browser


class Tab:
    """`faults` has uncaught errors, breaches of the Content-Security-Policy, and dialogs."""

    def __init__(self, context, server):
        self.origin, self.server = f"http://127.0.0.1:{server.api_port}", server
        self.faults, self.urls = [], []
        self.page = page = context.new_page()
        page.set_default_timeout(_PATIENCE_MS)
        page.on("request", lambda request: self.urls.append(request.url))
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        page.on("console", self._hear)
        self.title, self.rows = page.locator("h1"), page.locator("tbody tr")
        self.search = page.get_by_role("searchbox")

    def _hear(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def sign_in(self, token=None):
        self.page.goto(f"{self.origin}/#token={token or self.server.token}")
        expect(self.title).to_have_text("Overview")
        return self

    def go(self, name, /, **query):
        self.page.goto(f"{self.origin}/#/{name}?{urlencode(query)}")

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def told(self, role, text):
        expect(self.page.get_by_role(role).filter(has_text=text)).to_be_visible()

    def calls(self, path):
        return [url for url in self.urls if url.startswith(f"{self.origin}/api/v1/{path}")]

    def set_hidden(self, hidden):
        """A headless browser never hides a tab by itself. One that is shown refreshes at once."""
        self.page.evaluate(
            """(value) => {
                Object.defineProperty(document, "hidden", { value, configurable: true });
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )
