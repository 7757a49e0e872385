"""What the scripts in the pages promise."""

import pytest
from playwright.sync_api import expect

from tests.browser.steps import expect_output, go_to, press, row


@pytest.fixture(autouse=True)
def signed_in(page, up_server):
    page.goto(up_server.admin_link)


def test_a_refresh_keeps_ticks_focus_open_rows_and_typed_text(page, up_server):
    up_server.submit_script("true", "hold = true", count=3)
    go_to(page, "Jobs")
    page.get_by_role("link", name="Each job").click()
    page.get_by_label("Select job 1.1").check()
    up_server.submit_script("true", "hold = true")
    expect(row(page, "2.0")).to_be_visible()
    expect(page.get_by_label("Select job 1.1")).to_be_focused()
    expect(page.locator("#ticked-count")).to_have_text("1 selected")
    press(page, "Remove selected")
    press(page, "Remove 1 job")
    expect(row(page, "1.1").locator(".state")).to_have_text("Removed")
    expect(page.locator("#jobs .state.held")).to_have_count(3)

    page.get_by_role("link", name="1.0", exact=True).click()
    page.get_by_text("Job ad", exact=True).click()
    up_server.cli("rm", "1.0")
    expect(page.locator("#summary")).to_contain_text("Removed")
    expect(page.get_by_text("RemoveReason")).to_be_visible()

    go_to(page, "Policy")
    page.get_by_label("START").fill("half typed")
    up_server.cli("policy", "set", "RANK=7")
    expect(page.locator("#revisions")).to_contain_text("RANK = 7")
    expect(page.get_by_label("START")).to_have_value("half typed")


def test_a_hidden_tab_asks_nothing_and_trouble_is_shown(page, up_server):
    page.clock.install()
    page.reload()
    page.evaluate("""
        Object.defineProperty(document, "hidden", {value: true, configurable: true});
        window.refreshes = 0;
        document.addEventListener("refresh", () => window.refreshes++);
    """)
    page.clock.run_for(60_000)
    assert page.evaluate("window.refreshes") == 0
    expect(page.locator("#freshness")).to_contain_text("s ago")
    page.evaluate("delete document.hidden")
    expect(page.locator("#freshness")).to_have_text("Updated just now")

    cookies = page.context.cookies()
    page.context.clear_cookies()
    expect(page.get_by_role("alert")).to_contain_text("Your sign-in has expired.")
    expect(page.locator("#figures")).to_be_visible()
    page.context.add_cookies(cookies)
    expect(page.get_by_role("alert")).to_be_hidden()
    up_server.stop()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer.")


def test_a_refused_submit_keeps_its_upload_and_a_double_click_queues_once(page, up_server):
    program = {"name": "tool", "mimeType": "text/plain", "buffer": b"#!/bin/sh\necho uploaded"}
    go_to(page, "Submit")
    page.get_by_label("A program to upload").check()
    page.get_by_label("Program", exact=True).set_input_files(program)
    page.get_by_label("Requirements").fill("Cpus > > 0")
    press(page, "Submit")
    expect(page.locator("#field-requirements mark")).to_have_text(">")
    expect(page.get_by_label("Requirements")).to_be_focused()
    page.get_by_label("Requirements").fill("Cpus > 0")
    page.get_by_role("button", name="Submit", exact=True).dblclick()
    expect(page.get_by_role("status")).to_contain_text("Submitted 1 job.")
    expect_output(page, "1.0", "uploaded")
    assert len(up_server.ads("history") + up_server.ads("q")) == 1
