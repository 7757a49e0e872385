"""The frame's scripts: theme, zone, jump box, refreshes and failures."""

import re

import pytest
from playwright.sync_api import expect

from matchmaking.models import Pool, User
from tests.browser.in_process import ORIGIN
from tests.browser.steps import go_to, press
from tests.pages.reading import MAIN
from tests.support.pool import submit

DARK, LIGHT = "rgb(17, 21, 27)", "rgb(245, 246, 248)"
REFRESH = """() => new Promise((done) => {
    document.addEventListener("htmx:afterSettle", done, {once: true});
    htmx.trigger("#live", "refresh");
}).then(() => null)"""


@pytest.fixture
def queued(ann, node):
    submit(ann, count=2)


def test_zone_theme_phone_menu_and_jump_box(queued, site, browser):
    page = browser.new_page(timezone_id="Asia/Tokyo", viewport={"width": 390, "height": 800})
    site.serve(page.context)
    page.goto(f"{ORIGIN}/users/", wait_until="commit")
    expect(page.locator("time").first).to_have_attribute("title", re.compile("JST$"))
    page.wait_for_load_state()
    expect(page.get_by_role("link", name="Policy")).to_be_hidden()
    press(page, "Menu")
    expect(page.get_by_text("Times in Asia/Tokyo")).to_be_visible()

    press(page, "Dark")
    go_to(page, "Account")
    expect(page.locator("body")).to_have_css("background-color", DARK)
    press(page, "Menu")
    expect(page.get_by_role("button", name="Dark")).to_have_attribute("aria-pressed", "true")
    press(page, "System")
    expect(page.locator("body")).to_have_css("background-color", LIGHT)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", DARK)

    page.get_by_label("Token name").press_sequentially("a/b?")
    expect(page.get_by_label("Token name")).to_have_value("a/b?")
    page.get_by_label("Token name").blur()
    page.keyboard.type("/1.1\n")
    expect(page).to_have_url(f"{ORIGIN}{MAIN}/jobs/1.1/")
    page.wait_for_load_state()
    page.keyboard.type("/@node")
    expect(page.get_by_role("option", selected=True)).to_contain_text("slot1@node1")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{ORIGIN}{MAIN}/slots/slot2@node1/")


def test_refreshes_keep_the_readers_place_and_leak_nothing(admin, pool, site, page):
    site.serve(page.context)
    User.objects.create_user("a-long-name-" * 5)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{ORIGIN}/users/")
    table = page.get_by_role("group", name="Table that scrolls")
    table.focus()
    table.evaluate("(box) => box.scrollLeft = 60")
    page.get_by_label("User name").evaluate("(field) => field.value = 'half'")
    site.share_connection()
    User.objects.create_user("newcomer")
    page.evaluate(REFRESH)
    expect(page.get_by_text("newcomer")).to_be_attached()
    expect(table).to_be_focused()
    assert table.evaluate("(box) => box.scrollLeft") == 60
    expect(page.get_by_label("User name")).to_have_value("half")

    tools = page.context.new_cdp_session(page)

    def kept_after(refreshes):
        for _ in range(refreshes):
            page.evaluate(REFRESH)
        tools.send("HeapProfiler.collectGarbage")
        return tools.send("Memory.getDOMCounters")

    page.goto(f"{ORIGIN}{MAIN}/")
    before, after = kept_after(2), kept_after(15)
    assert after["jsEventListeners"] < before["jsEventListeners"] + 15
    assert after["nodes"] < before["nodes"] + 15


def test_failing_refreshes_back_off_and_the_page_says_that_it_is_stale(pool, site, page):
    site.serve(page.context)
    page.clock.install(time=0)
    page.clock.pause_at(1)
    page.goto(f"{ORIGIN}/users/")
    page.route("**/users/", lambda route: route.fulfill(status=502, body="Bad gateway"))
    page.evaluate("""window.asked = [];
        document.addEventListener("htmx:beforeSend", ({detail}) => {
            asked.push(Date.now() / 1000);
            window.ended = new Promise((done) => detail.xhr.addEventListener("loadend", done));
        })""")
    for seconds in (3, 6, 12, 24, 30):
        page.clock.run_for(seconds * 1000)
        page.evaluate("ended.then(() => null)")
    assert page.evaluate("asked") == [4, 10, 22, 46, 76]
    expect(page.locator("#freshness")).to_have_text("Out of date: updated 75 s ago")
    expect(page.get_by_role("alert")).to_contain_text("error 502. What you see is out of date")

    page.unroute("**/users/")
    page.clock.run_for(30_000)
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator("#freshness")).to_have_text("Updated just now")


def test_every_kind_of_request_shows_the_servers_sentence(queued, site, page):
    site.serve(page.context)
    alert = page.get_by_role("alert")

    page.route("**/why/*", lambda route: route.abort(), times=1)
    page.goto(f"{ORIGIN}{MAIN}/jobs/1.0/")
    expect(alert).to_contain_text("The server does not answer. A part of this page did not load.")
    page.evaluate(REFRESH)
    press(page, "Try again")
    expect(page.get_by_role("button", name="Check again")).to_be_visible()
    expect(alert).to_be_hidden()

    site.share_connection()
    Pool.objects.update(name="renamed")
    expect(alert).to_contain_text("There is no pool named main. What you see is out of date")
    page.keyboard.press("/")
    expect(page.get_by_role("dialog")).to_contain_text("There is no pool named main.")

    page.goto(f"{ORIGIN}/pools/renamed/policy/import/")
    site.client.logout()
    page.locator("#config button").first.evaluate("(button) => button.form.noValidate = true")
    page.locator("#config button").first.click()
    expect(alert).to_contain_text("Your sign-in has expired. What you typed is still here.")
    expect(alert.get_by_role("link", name="Sign in again")).to_be_visible()
