"""The dashboard in Chromium, against `hotseat up` with traffic."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from harness import function, group, pool, until
from harness.server import send
from harness.sleepers import Seat, counter, hibernation

MARKUP = "<img src=x onerror=alert(1)>"
AWKWARD = [MARKUP, "..", "a/../b#c?d=e&f", "100% + %2F", "Zoë \u202e'\""]
PAGES = {
    "overview": ({}, "Latest events"),
    "events": ({}, "Claimed"),
    "functions": ({}, "Not reusing"),
    "function": ({"name": "forgetful"}, "Reaped"),
    "seats": ({}, "acme"),
    "seat": ({"function": "app", "tenant": "acme"}, "Active"),
    "groups": ({}, "Running"),
    "group": ({"name": "team"}, "Ready"),
    "pools": ({}, "of 200"),
    "instances": ({}, "Serving"),
    "controllers": ({}, "100%"),
    "routers": ({}, "local"),
}
# The text on the page whose contrast with what lies behind it is below WCAG's level AA.
FAINT = """() => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = (colours) => {
        for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => v / 255)
            .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const grounds = (e) =>
        e ? [...grounds(e.parentElement), getComputedStyle(e).backgroundColor] : [];
    return [...document.querySelectorAll("#app *")]
        .filter((e) => [...e.childNodes].some((node) => node.data?.trim()))
        .filter((e) => {
            const ratio = luminance(grounds(e)) / luminance([getComputedStyle(e).color]);
            return Math.max(ratio, 1 / ratio) < 4.5;
        })
        .map((e) => e.textContent);
}"""


@pytest.fixture(scope="module")
def server(module_up):
    server = module_up(
        pool(),
        function(idleTimeout="1h"),
        function("forgetful", idleTimeout="100ms"),
        counter("diary", idleTimeout="1h"),
        group(function="diary"),
    )
    for _ in range(20):
        assert server.call(tenant="acme").status == 200

    def forget():
        assert server.call(function="forgetful").status == 200
        until(lambda: not server.items("instances", function="forgetful"))
        return server.items("findings", function="forgetful")

    until(forget, 120)
    return server


def say(server, tenant, line):
    assert server.call(f"/?print={quote(line)}", tenant).status == 200


def test_the_files_need_no_token_and_come_with_a_strict_policy(server):
    page = send(server.api_port, "GET", "/", {})
    again = send(server.api_port, "GET", "/", {"If-None-Match": page.headers["ETag"]})

    assert (page.status, again.status) == (200, 304)
    policy = page.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';")
    assert "unsafe" not in policy
    for target in ("/dashboard/../server.py", "/dashboard/%2e%2e/server.py", "/dashboard/"):
        assert server.api("GET", target).status == 404


def test_the_form_refuses_a_wrong_token_and_a_right_one_leads_to_the_page_asked_for(
    server, open_tab
):
    tab = open_tab(server)
    tab.go("pools")
    field = tab.page.get_by_label("Admin token")
    expect(field).to_be_focused()
    assert tab.calls("") == []

    field.fill("wrong é€")
    field.press("Enter")
    tab.told("alert", "neither the admin token")
    field.fill(server.token)
    field.press("Enter")

    expect(tab.title).to_have_text("Pools")
    tab.page.reload()
    expect(tab.rows).to_contain_text(["python"])


def test_the_commands_link_signs_in_a_new_tab_follows_and_signing_out_ends_both(server, open_tab):
    first, second = open_tab(server), open_tab(server)
    assert f"dashboard is at {first.origin}/ " in server.output

    first.page.goto(server.cli("dashboard").stdout.strip())
    expect(first.title).to_have_text("Overview")
    assert first.page.url == f"{first.origin}/#/"
    second.go("routers")
    expect(second.title).to_have_text("Routers")

    second.button("Sign out").click()
    for tab in (first, second):
        expect(tab.title).to_have_text("Sign in")
        assert tab.page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_the_overview_opens_with_the_function_that_stopped_reusing_and_why(tab):
    finding = tab.region("Findings").get_by_role("article").filter(has_text="forgetful")

    expect(finding).to_contain_text('Function "forgetful" has stopped reusing its instances')
    expect(finding).to_contain_text("idleTimeout: 100ms")
    expect(finding).to_contain_text("Raise idleTimeout")
    expect(finding).to_be_in_viewport(ratio=1)
    finding.get_by_role("link").click()
    expect(tab.title).to_have_text("forgetful")
    expect(tab.region("Why instances ended")).to_contain_text("Reaped")


def test_the_charts_draw_the_traffic_and_the_arrow_keys_read_them(tab):
    tab.button("1 hour").click()
    for title, colour in [
        ("Requests", "blue"),
        ("Latency", "violet"),
        ("Kinds of start", "amber"),
        ("Idle cost", "slate"),
    ]:
        drawn = tab.region(title).locator(f"path.{colour}")
        expect(drawn).to_have_attribute("d", re.compile(r"^M[-\d. MLhvz]+$"))

    requests = tab.region("Requests")
    expect(requests).to_contain_text(re.compile(r"answered ([2-9]\d|\d{3})"))
    requests.get_by_role("img").press("ArrowLeft")
    expect(requests).to_contain_text(re.compile(r"at \d\d:\d\d:\d\d"))


def test_every_page_shows_its_data_legibly_in_light_and_dark_and_fits_a_phone(tab):
    tab.page.set_viewport_size({"width": 360, "height": 700})
    inks = set()
    for name, (query, text) in PAGES.items():
        tab.go(name, **query)
        expect(tab.title).to_have_text(query.get("name") or query.get("tenant") or name.title())
        expect(tab.page.get_by_role("main")).to_contain_text(text)

        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 360, name
        for scheme in ("light", "dark"):
            tab.page.emulate_media(color_scheme=scheme)
            assert tab.page.evaluate(FAINT) == [], (name, scheme)
            inks.add(tab.page.evaluate("getComputedStyle(document.body).color"))
    assert len(inks) == 2

    tab.button("Theme: auto").click()
    tab.page.reload()
    expect(tab.page.locator("html")).to_have_css("color-scheme", "light")


def test_an_address_that_names_nothing_says_so(tab):
    for name, query, text in [
        ("constructor", {}, "No such page"),
        ("function", {"name": "gone"}, "There is no such function"),
        ("seat", {"function": "app"}, "No such page"),
        ("seat", {"function": "app", "tenant": "nobody"}, "no instance and no snapshot"),
        ("seats", {"search": "nobody"}, "No seat matches"),
        ("seats", {"cursor": "spoilt"}, "Cursor is not one that"),
    ]:
        tab.go(name, **query)
        expect(tab.page.get_by_role("main")).to_contain_text(text)


def test_any_tenant_and_any_log_line_is_text_and_its_link_leads_to_its_seat(server, tab):
    for tenant in AWKWARD:
        say(server, tenant, line := f"<script>alert(2)</script>{tenant}")
        tab.go("seats", function="app")

        tab.link(tenant).click()

        expect(tab.title).to_have_text(tenant)
        expect(tab.page.get_by_role("log").locator("p")).to_have_text([line])
        expect(tab.region("Timeline")).to_contain_text("Claimed")
        expect(tab.page.locator("main img, main script")).to_have_count(0)
    tab.go("events", search=MARKUP)
    expect(tab.rows.first).to_contain_text(MARKUP)


def test_a_seat_is_found_hibernated_and_woken_by_keyboard_alone(server, tab):
    seat, keys = Seat(server, "sleepy/1", "diary"), tab.page.keyboard
    seat.add()

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(40):
            keys.press("Tab")
            if target.evaluate("(element) => element.matches(':focus-visible')"):
                return keys.press("Enter")
        raise AssertionError(f"Tab does not reach {target}")

    tab_to(tab.link("Seats"))
    expect(tab.title).to_be_focused()
    keys.type("/LEEPY")
    expect(tab.rows).to_have_count(1)
    tab_to(tab.link("sleepy/1"))
    expect(tab.region("Last scaling decision")).to_contain_text(
        seat.report["scaling"], ignore_case=True
    )
    assert seat.report["scaling"]

    expect(tab.button("Hibernate")).to_be_enabled()
    tab_to(tab.button("Hibernate"))
    tab.told("status", "Hibernated as snapshot")
    seat.await_phase("Hibernated")
    (saved,) = seat.command("GET", "snapshots").json["items"]
    expect(tab.region("Snapshots")).to_contain_text(saved["tag"])
    (why,) = server.messages("Hibernating", tenant=seat.tenant)
    expect(tab.region("Last scaling decision")).to_contain_text(why, ignore_case=True)
    expect(tab.button("Hibernate")).to_be_disabled()
    expect(tab.button("Hibernate")).to_be_focused()

    tab_to(tab.button("Wake"))
    expect(tab.region("Timeline").get_by_role("listitem").first).to_contain_text("Woken")
    seat.await_phase("Active")


def test_a_refused_wake_shows_the_servers_reason(server, tab):
    seat = Seat(server, "kept", "diary")
    seat.add()
    server.apply_now(hibernation("freeze", "kept", "diary", desire="Hibernate"))
    seat.await_phase("Hibernated")
    tab.go("seat", function="diary", tenant="kept")

    tab.button("Wake").click()

    tab.told("alert", "freeze")


def test_the_buttons_are_off_with_a_reason_for_the_read_only_token_and_without_state(server, tab):
    tab.go("seat", function="app", tenant="acme")
    expect(tab.button("Hibernate")).to_have_accessible_description(re.compile("keeps no state"))
    Seat(server, "watched", "diary").add()

    tab.sign_in((server.state / "read-only-token").read_text().strip())
    tab.go("seat", function="diary", tenant="watched")

    expect(tab.page.get_by_role("main")).to_contain_text("Active")
    for name in ("Hibernate", "Wake"):
        expect(tab.button(name)).to_have_accessible_description(re.compile("read-only token"))
        expect(tab.button(name)).to_be_disabled()
        tab.button(name).click(force=True)
    assert tab.calls("seats/") == []


def test_new_data_comes_by_itself_and_leaves_focus_selection_scroll_and_typing_alone(server, tab):
    tab.page.set_viewport_size({"width": 1000, "height": 200})
    server.call(tenant="live-2")
    tab.go("seats")
    tab.search.fill("live-")
    expect(tab.rows).to_have_count(1)
    tab.link("live-2").focus()
    tab.link("live-2").select_text()
    tab.page.evaluate("scrollTo(0, 40)")

    server.call(tenant="live-1")

    expect(tab.rows).to_contain_text(["live-1", "live-2"])
    expect(tab.link("live-2")).to_be_focused()
    expect(tab.search).to_have_value("live-")
    assert tab.page.evaluate("[String(getSelection()), scrollY >= 40]") == ["live-2", True]


def test_a_log_follows_and_keeps_only_its_end(server, tab):
    say(server, "chatty", "first")
    tab.go("seat", function="app", tenant="chatty")
    log = tab.page.get_by_role("log")
    expect(log).to_contain_text("first")

    say(server, "chatty", "\n".join(map(str, range(700))))

    expect(tab.region("Logs")).to_contain_text("the last 500 of 701 lines")
    expect(log.locator("p")).to_have_count(500)
    assert log.evaluate("(e) => e.scrollHeight - e.scrollTop - e.clientHeight") < 2


def test_only_what_is_shown_is_asked_for_and_nothing_while_the_tab_is_hidden(server, open_tab):
    tab = open_tab(server)
    tab.page.clock.install()
    tab.sign_in().go("routers")
    expect(tab.rows).to_contain_text(["local"])

    def asked_in_five_minutes(hidden):
        def mark():
            tab.page.evaluate("fetch('healthz').then(() => null)")

        tab.set_hidden(hidden)
        mark()
        before = len(tab.urls)
        tab.set_hidden(hidden)
        tab.page.clock.fast_forward(300_000)
        mark()
        return {re.search(r"(\w+)(\?|$)", url)[1] for url in tab.urls[before:]} - {"healthz"}

    assert asked_in_five_minutes(hidden=True) == set()
    assert asked_in_five_minutes(hidden=False) == {"routers", "findings", "server"}


def test_an_empty_server_a_stopped_one_and_a_changed_token_are_each_told(up, open_tab):
    server = up()
    tab = open_tab(server).sign_in()
    main, again = tab.page.get_by_role("main"), ("--api-port", str(server.api_port))
    expect(main).to_contain_text("There is no function yet")

    server.stop()
    tab.told("alert", "No connection to Hotseat since")
    expect(main).to_contain_text("Seats awake")

    server.env["HOTSEAT_TOKEN"] = "another-sécret"
    server.start(*again)
    tab.told("alert", "does not accept that token")
    tab.page.goto(server.cli("dashboard").stdout.strip())
    expect(main).to_contain_text("There is no function yet")
    expect(tab.page.get_by_role("alert")).to_have_count(0)
