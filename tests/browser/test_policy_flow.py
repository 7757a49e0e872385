from playwright.sync_api import expect

from tests.browser.steps import go_to, press


def test_an_admin_edits_a_groups_policy_meets_a_newer_edit_and_restores(page, up_server):
    page.goto(up_server.admin_link)
    go_to(page, "Policy")
    page.get_by_role("link", name="Negotiator", exact=True).last.click()
    half_life = page.get_by_label("PRIORITY_HALFLIFE")
    findings = page.locator("#field-PRIORITY_HALFLIFE .editor-findings")
    half_life.fill("soon")
    expect(findings).to_contain_text("must be a number from 1")
    expect(half_life).to_have_attribute("aria-invalid", "true")
    half_life.fill("")
    expect(findings).to_be_empty()

    page.get_by_role("link", name="Machine groups").click()
    page.get_by_role("link", name="New group").click()
    page.get_by_label("Name", exact=True).fill("lab")
    page.get_by_label("Or a constraint").fill("DetectedCpus > 0")
    press(page, "Review")
    press(page, "Save")
    page.get_by_role("link", name="None yet").click()

    start = page.get_by_label("START", exact=True)
    start.fill("($(START)) && TARGET.RequestCpus < 8")
    up_server.cli("policy", "set", "--group", "lab", "START=TARGET.RequestCpus < 4", "-m", "Small")
    press(page, "Review")
    expect(page.locator("#meanwhile")).to_contain_text("START = TARGET.RequestCpus < 4")
    press(page, "Review")
    expect(page.locator("#review ins mark").last).to_have_text("8")
    page.get_by_label("Comment").fill("Bigger jobs too")
    press(page, "Apply")
    in_force = page.locator(".in-force").first
    expect(in_force).to_contain_text("(true) && TARGET.RequestCpus < 8 from group lab")
    expect(page.locator("#revision-3")).to_contain_text("Bigger jobs too")

    press(page, "Restore revision 2")
    expect(in_force).to_contain_text("In force: TARGET.RequestCpus < 4 from group lab")

    assert "  Restored revision 2.\n" in up_server.cli("policy", "history", "--group", "lab").stdout
    up_server.cli("policy", "restore", "4", "--before")
    shown = up_server.cli("policy", "show", "--group", "lab").stdout
    assert "# From group lab\nSTART = (true) && TARGET.RequestCpus < 8\n" in shown
