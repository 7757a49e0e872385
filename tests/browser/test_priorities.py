from pathlib import Path

from playwright.sync_api import expect

from tests.browser.steps import go_to, press


def test_an_admin_edits_shares_in_place_resets_usage_and_exports_the_report(page, up_server):
    up_server.cli("policy", "set", "GROUP_NAMES=lab", "GROUP_QUOTA_lab=0")
    up_server.submit_script("true", wait=True)
    page.goto(up_server.admin_link)
    go_to(page, "Priorities")
    page.get_by_role("link", name="Edit admin").click()
    factor = page.get_by_label("Factor", exact=True)
    factor.fill("0")
    press(page, "Save")
    expect(page.locator("#id_factor_error")).to_contain_text("from 1")
    factor.fill("25")
    page.get_by_label("Ceiling", exact=True).focus()
    with page.expect_response(lambda response: "hx-request" in response.request.headers):
        page.evaluate("htmx.trigger('#live', 'refresh')")
    expect(page.locator("#live")).not_to_contain_class("htmx-request")
    expect(page.locator("#id_factor_error")).to_be_visible()
    expect(page.get_by_label("Ceiling", exact=True)).to_be_focused()
    press(page, "Save")
    expect(page.get_by_role("cell", name="25", exact=True)).to_be_visible()

    page.get_by_role("link", name="Edit the quota of lab").click()
    page.get_by_label("Quota", exact=True).fill("25%")
    press(page, "Save")
    expect(page.locator("#group-lab")).to_contain_text("25%")
    page.get_by_role("link", name="Reset the usage of admin").click()
    press(page, "Reset usage")
    expect(page.get_by_role("status")).to_contain_text("Reset the usage of admin.")

    page.get_by_role("link", name="Usage report").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    assert '"admin",1,1,' in Path(download.value.path()).read_text()
    assert "Total" in up_server.cli("usage", "--since", "2020-01-01").stdout
    assert "10%" in up_server.cli("userprio", "lab", "--quota", "10%").stdout
    assert "1 user." in up_server.cli("userprio", "--reset-usage", "--yes").stdout
