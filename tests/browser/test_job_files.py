import os
import re
import signal
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.steps import press


def test_output_is_followed_live_and_files_are_downloaded_and_deleted(page, up_server):
    script = "trap 'echo 1,2 > table; exit' USR1; echo $$; while :; do sleep 0.2; done"
    up_server.submit_script(script, 'transfer_output_remaps = "table = results/mine.csv"')
    page.goto(up_server.admin_link)
    page.goto(f"{up_server.url}/pools/main/jobs/1.0/")
    expect(page.locator("#stdout pre")).to_have_text(re.compile(r"\d+"))
    expect(page.locator("#summary")).to_contain_text("Running")

    os.kill(int(page.locator("#stdout pre").inner_text()), signal.SIGUSR1)
    link = page.get_by_role("link", name="results/mine.csv")
    expect(link).to_be_visible()
    with page.expect_download() as download:
        link.click()
    assert download.value.suggested_filename == "mine.csv"
    assert Path(download.value.path()).read_text() == "1,2\n"

    page.get_by_text("Delete its output").click()
    press(page, "Delete the output")
    expect(page.locator("#stdout")).to_contain_text("expired or was deleted")
    expect(link).to_have_count(0)
