from playwright.sync_api import expect

from tests.browser.steps import expect_output, go_to, press


def test_a_config_and_a_submit_file_are_uploaded_reviewed_and_used(page, up_server):
    work = up_server.work
    (work / "node.config").write_text('STARTD_ATTRS = Site\nSite = "lab"\nUID_DOMAIN = x\n')
    (work / "job.sub").write_text(
        'executable = show.sh\ninput = in.txt\nrequirements = Site == "lab"\nqueue 2\n'
    )
    (work / "show.sh").write_text("#!/bin/sh\ncat\n")
    (work / "in.txt").write_text("carried along\n")
    page.goto(up_server.admin_link)

    go_to(page, "Policy")
    page.get_by_role("link", name="Import a config").click()
    page.get_by_label("Or a config file").set_input_files(work / "node.config")
    press(page, "Review")
    expect(page.locator("#left-out")).to_contain_text("UID_DOMAIN")
    press(page, "Import")
    expect(page.locator("#revisions")).to_contain_text("Imported from node.config")

    go_to(page, "Submit")
    page.get_by_label("Or upload it").set_input_files(work / "job.sub")
    page.get_by_label("Files that it names").set_input_files([work / "show.sh", work / "in.txt"])
    press(page, "Preview")
    expect(page.locator("#review")).to_contain_text("2 of 2 slots")
    press(page, "Submit")
    expect(page.get_by_role("status")).to_contain_text("Submitted 2 jobs")
    expect_output(page, "1.1", "carried along")
