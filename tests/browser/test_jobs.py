"""From a closed batch to raised memory, and what the commands then print."""

from playwright.sync_api import expect

from tests.browser.steps import go_to, press, row

GLUTTON = """python3 -c 'import time; kept = b"x" * 80_000_000; time.sleep(60)'"""


def test_batches_bulk_actions_holds_and_commands(page, up_server):
    page.goto(up_server.admin_link)
    up_server.submit_script("true", "hold = true", "batch_name = sweep", count=12)
    up_server.submit_script(GLUTTON, "request_memory = 32")
    go_to(page, "Jobs")
    page.get_by_role("link", name="Batch 1", exact=True).click()
    expect(row(page, "1.11")).to_be_visible()
    expect(row(page, "2.0")).to_be_hidden()

    page.get_by_label("Constraint", exact=True).fill("ProcId % 4 == 1")
    press(page, "Search")
    expect(page.locator("#chips .count")).to_have_text("3 jobs")
    page.get_by_role("link", name="Batch 1", exact=True).click()
    expect(row(page, "1.5")).to_be_hidden()
    page.get_by_role("link", name="Remove all matching").click()
    press(page, "Remove 3 jobs")
    expect(page.get_by_text("Removed 3 jobs.")).to_be_visible()

    page.get_by_role("link", name="Holds by cause").click()
    page.get_by_role("link", name="Raise memory and release").click()
    page.get_by_label("Memory in MB").fill("256")
    press(page, "Raise memory and release 1 job")
    expect(page.get_by_text("Raised memory and released 1 job.")).to_be_visible()

    def lines(*words):
        return [line.split() for line in up_server.cli(*words).stdout.splitlines()]

    heading, batch, _, totals = lines("q", "1")
    assert heading[:4] == ["OWNER", "BATCH_NAME", "SUBMITTED", "DONE"]
    assert batch[:2] + batch[4:] == ["admin", "sweep", "3", "_", "_", "9", "12", "1.0-11"]
    assert " ".join(totals).startswith("Total for query: 9 jobs; 0 completed, 0 removed, 0 idle")
    assert lines("q", "--af", "ProcId", "RequestMemory", "--constraint", "ClusterId > 1") == [
        ["0", "256"]
    ]
    assert lines("rm", "admin", "--constraint", "ProcId == 7") == [["Removed", "1", "job."]]
    assert [line[0] for line in lines("history", "--limit", "1")] == ["ID", "1.7"]
