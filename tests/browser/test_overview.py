from playwright.sync_api import expect

from tests.browser.steps import go_to, press


def test_an_admin_reads_the_history_asks_for_a_cycle_and_finds_it_in_the_audit(page, up_server):
    errors = []
    page.on("pageerror", errors.append)
    page.goto(up_server.admin_link)
    page.get_by_role("link", name="Week", exact=True).click()
    expect(page).to_have_url(f"{up_server.url}/pools/main/?span=week")
    expect(page.get_by_role("link", name="Week", exact=True)).to_have_attribute(
        "aria-current", "true"
    )

    go_to(page, "Negotiator")
    cycles = page.locator("#cycles tbody tr")
    expect(cycles.first).to_be_visible()
    before = cycles.count()
    press(page, "Run a cycle now")
    expect(cycles.nth(before)).to_be_visible()

    go_to(page, "Audit")
    page.get_by_label("Action", exact=True).select_option("cycle")
    press(page, "Filter")
    expect(page.locator("#records tbody tr")).to_contain_text(["asked for a negotiation cycle"])
    expect(page.locator("#chips")).to_contain_text("1 record")

    go_to(page, "Overview")
    up_server.manage("from matchmaking.tasks import do_chores; do_chores()")
    expect(page.get_by_role("img", name="Cores by state.")).to_be_visible()
    assert not errors
