from playwright.sync_api import expect

from tests.browser.steps import go_to, press
from tests.support.dumps import EXPECTED, SAMPLES, WHOLE_POOL


def test_an_admin_imports_dumps_finds_their_totals_and_deletes_the_pool(page, up_server):
    page.goto(up_server.admin_link)
    go_to(page, "Import")
    page.get_by_label("Files").set_input_files(SAMPLES / "events.log")
    press(page, "Import")
    expect(page.locator("#error")).to_contain_text("events.log:1: This is a job event log")

    page.get_by_role("link", name="Try again").click()
    page.get_by_label("Files").set_input_files(WHOLE_POOL)
    page.get_by_label("Pool name").fill("campus")
    press(page, "Import")
    page.get_by_role("link", name="Open the pool").click()

    slots, queue = EXPECTED["condor_status"], EXPECTED["condor_q"]["by_status"]
    figures = page.locator("#figures")
    for status, count in queue.items():
        expect(figures.get_by_role("link", name=status).locator("b")).to_have_text(str(count))
    expect(figures).to_contain_text(f"{slots['claimed_cpus']} of {slots['total_cpus']}")
    figures.get_by_role("link", name="Cores in use").click()
    for state, count in slots["by_state"].items():
        expect(page.locator(f"#slots .state.{state.lower()}")).to_have_count(count)
    page.goto(f"{up_server.url}/pools/campus/jobs/?who=everyone&view=jobs")
    for status, count in (queue | EXPECTED["condor_history"]["by_status"]).items():
        expect(page.locator("#jobs .state", has_text=status)).to_have_count(count)
    go_to(page, "Priorities")
    users = EXPECTED["condor_userprio"]["users"]
    expect(page.locator("#priorities tbody th")).to_have_text(list(users))

    go_to(page, "Import")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete campus")
    expect(page.get_by_role("status")).to_contain_text("Deleted the pool campus.")
    assert page.goto(f"{up_server.url}/pools/campus/").status == 404
