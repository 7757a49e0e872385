"""From the browser through the negotiator to real processes, and back."""

from playwright.sync_api import expect

from tests.browser.steps import expect_output, go_to, press, row, submit_script
from tests.support.waiting import wait_for

PASSWORD = "correct horse battery"


def choose_password(page, button):
    page.get_by_label("New password", exact=True).fill(PASSWORD)
    page.get_by_label("New password again").fill(PASSWORD)
    press(page, button)


def set_start(page, text):
    go_to(page, "Policy")
    page.get_by_label("START").fill(text)
    press(page, "Review")
    press(page, "Apply")
    expect(page.get_by_role("status")).to_contain_text("It is in force now.")


def core_seconds(page):
    return float(page.locator("td.usage").inner_text().removesuffix(" core-seconds"))


def test_jobs_wait_for_start_then_run_and_are_charged(page, server):
    page.goto(server.admin_link)
    go_to(page, "Account")
    choose_password(page, "Set password")
    press(page, "Sign out")
    page.get_by_label("User name").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")

    set_start(page, "false")
    submit_script(page, 'sleep 1\necho "job $1 squared is $(($1 * $1))"', count=3)
    for job in ("1.0", "1.1", "1.2"):
        expect(row(page, job)).to_contain_text("START")
        expect(row(page, job).locator(".state")).to_have_text("Idle")
    press(page, "Hold job 1.2")
    expect(row(page, "1.2")).to_contain_text("Held by admin.")
    go_to(page, "Priorities")
    assert core_seconds(page) == 0

    set_start(page, "true")
    expect_output(page, "1.0", "job 0 squared is 0")
    expect_output(page, "1.1", "job 1 squared is 1")
    go_to(page, "Priorities")
    wait_for(lambda: core_seconds(page) >= 2, "two jobs' usage")
    before = core_seconds(page)

    go_to(page, "Jobs")
    expect(page.locator("#jobs .state")).to_have_text(["Completed", "Completed", "Held"])
    press(page, "Release job 1.2")
    expect(row(page, "1.2")).to_contain_text("Exit code 0")
    expect_output(page, "1.2", "job 2 squared is 4")
    go_to(page, "Priorities")
    wait_for(lambda: core_seconds(page) >= before + 1, "the third job's usage")


def test_an_invited_user_gets_as_far_as_a_first_jobs_output(page, up_server):
    page.goto(up_server.admin_link)
    go_to(page, "Users")
    page.get_by_label("User name").fill("ann")
    press(page, "Make an invitation link")
    link = page.locator("#secret").inner_text()
    press(page, "Sign out")

    page.goto(link)
    choose_password(page, "Set password and sign in")
    expect(page.get_by_role("status")).to_contain_text("You are signed in as ann.")
    expect(page.get_by_role("link", name="Users")).to_have_count(0)
    submit_script(page, "echo '<b>hello</b>'")
    expect(row(page, "1.0")).to_contain_text("ann")
    expect_output(page, "1.0", "<b>hello</b>")
