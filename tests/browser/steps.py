"""What a person does in the browser."""

from playwright.sync_api import expect


def go_to(page, entry):
    page.get_by_role("navigation", name="Main").get_by_role("link", name=entry).click()


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def submit_script(page, script, count=1):
    go_to(page, "Submit")
    page.get_by_label("Script", exact=True).fill(script)
    page.get_by_label("Arguments").fill("$(Process)")
    page.get_by_label("Number of jobs").fill(str(count))
    press(page, "Submit")
    expect(page.get_by_role("status")).to_contain_text(f"Submitted {count} job")


def row(page, job):
    return page.locator(f'[id="job-{job}"]')


def expect_output(page, job, text):
    go_to(page, "Jobs")
    page.get_by_role("link", name=job, exact=True).click()
    expect(page.locator("#stdout pre")).to_have_text(text)
