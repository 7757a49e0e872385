"""From a job that fits nowhere to one that has run."""

import json

from playwright.sync_api import expect

from tests.browser.steps import go_to, press


def test_the_analysis_outlasts_refreshes_and_its_edit_starts_the_job(page, up_server):
    page.goto(up_server.admin_link)
    up_server.submit_script("true", 'requirements = OpSys == "LINUXX"')
    go_to(page, "Jobs")
    expect(page.locator("#jobs .detail")).to_contain_text('meets OpSys == "LINUXX"')
    assert "poolweb qedit 1.0 'Requirements = " in up_server.cli("why", "1.0").stdout
    assert json.loads(up_server.cli("why", "1.0", "--json").stdout)["cause"] == "nothing-fits"

    analyses = []
    page.on("request", lambda request: "/why/" in request.url and analyses.append(request))
    page.get_by_role("link", name="1.0", exact=True).click()
    expect(page.locator("#changes")).to_contain_text('With OpSys == "LINUX" in place of')
    page.evaluate("htmx.ajax('GET', location.href, {source: '#live', target: '#live'})")
    expect(page.locator("#changes")).to_be_visible()
    assert len(analyses) == 1

    up_server.cli("qedit", "1.0", 'Requirements=Cpus > 0 && OpSys == "LINUZ"')
    expect(page.locator("#changes")).to_contain_text("LINUZ")
    press(page, "Review this edit")
    press(page, "Edit 1 job")
    expect(page.locator("#jobs .state")).to_have_text("Completed")
