"""With 10,000 sleeping seats, the page asks for and draws no more than with fifty."""

import os
import shutil
import tempfile
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from harness import pool, until
from harness.crowd import add_sleepers
from harness.sleepers import Seat, counter
from hotseat.model.keys import Key, SeatKey

ROWS = 50
MEMORY = "/dev/shm"


@pytest.fixture(scope="module")
def server(module_up):
    server = module_up(pool(warm={"min": 1}), counter())
    seat, folder = Seat(server, "model"), server.state / "snapshots"
    seat.add()
    tag = seat.try_to_hibernate().json["tag"]
    tenants = (f"tenant-{number:04}" for number in range(10_000))
    # Some disks take minutes to remove this many files.
    roomy = os.access(MEMORY, os.W_OK) and shutil.disk_usage(MEMORY).free > 1 << 30
    with tempfile.TemporaryDirectory(prefix="hotseat-", dir=MEMORY if roomy else None) as room:
        (folder / "seats").symlink_to(shutil.move(folder / "seats", room))
        add_sleepers(folder, SeatKey(Key("default", "app"), "model"), tag, tenants)
        yield server
        server.stop()


def queries(tab):
    return [parse_qs(urlsplit(url).query) for url in tab.calls("seats")]


def test_paging_asks_for_and_draws_fifty_rows_at_a_time(server, tab):
    def two_full_pages():
        seats = server.items("seats", limit=2 * ROWS)
        return len(seats) == 2 * ROWS and [seat["tenant"] for seat in seats]

    tenants = until(two_full_pages)
    names = tab.rows.locator("td:first-child")

    tab.go("seats")
    expect(names).to_have_text(tenants[:ROWS])
    tab.button("Next").click()
    expect(names).to_have_text(tenants[ROWS:])
    tab.link(tenants[-1]).click()
    expect(tab.title).to_have_text(tenants[-1])
    tab.page.go_back()
    expect(tab.page.get_by_role("main")).to_contain_text("Page 2")
    tab.button("Previous").click()
    expect(names).to_have_text(tenants[:ROWS])

    pages = [query for query in queries(tab) if "tenant" not in query]
    assert max(int(query["limit"][0]) for query in pages) == ROWS
    assert len({str(query) for query in pages if query["limit"] == [str(ROWS)]}) == 2
    assert tab.page.locator("*").count() < 1500


def test_the_server_searches_them_all_once_the_typing_has_stopped(server, open_tab):
    # The first search learns every name. On a busy machine that takes more than one page's calls.
    cursor = ""
    while cursor is not None:
        page = server.api("GET", f"/api/v1/seats?search=nobody&limit=1&cursor={cursor}").json
        cursor = cursor if "partial" in page else page.get("cursor")
    tab = open_tab(server)
    tab.page.clock.install(time=0)
    tab.sign_in().go("seats")
    expect(tab.rows).to_have_count(ROWS)

    tab.page.clock.pause_at(3600)
    tab.search.press_sequentially("ANT-987")
    tab.page.clock.resume()

    expect(tab.rows).to_have_count(10)
    names = tab.rows.locator("td:first-child").all_inner_texts()
    assert sorted(names) == [f"tenant-987{digit}" for digit in range(10)]
    assert {query["search"][0] for query in queries(tab) if "search" in query} == {"ANT-987"}
    assert all(int(query["limit"][0]) <= ROWS for query in queries(tab))


def test_a_whole_name_is_shown_without_waiting_for_the_search(tab):
    searches = []
    tab.page.route(lambda url: "/api/" in url and "search=" in url, lambda r: searches.append(r))

    tab.go("seats", search="tenant-4242")

    expect(tab.rows).to_contain_text(["tenant-4242"])
    assert searches
    for held in searches:
        held.abort()
