"""The expression editor and the playground, by keyboard."""

from playwright.sync_api import expect

from tests.browser.steps import press
from tests.support.waiting import wait_for


def test_typing_fixing_and_evaluating_an_expression(page, up_server):
    complaints = []
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.on("console", lambda line: "Security Policy" in line.text and complaints.append(line.text))
    up_server.submit_script("true", "hold = true", "request_memory = 100")
    page.goto(up_server.admin_link)
    page.goto(f"{up_server.url}/pools/main/playground/?slot=")
    box, options = (
        page.get_by_label("Expression"),
        page.get_by_role("listbox").get_by_role("option"),
    )
    findings, trouble = page.locator(".editor-findings"), page.locator(".editor-trouble")

    def complete(typed, offered):
        box.press_sequentially(typed)
        expect(options.first).to_contain_text(offered)
        box.press("Enter")

    page.get_by_label("Job", exact=True).fill("job.sh")
    expect(page.locator("#job-choices option")).to_have_attribute("value", "1.0")
    page.get_by_label("Job", exact=True).fill("1.0")
    page.get_by_label("Slot", exact=True).fill(up_server.ads("status")[0]["Name"])

    complete("MY.ops", "OpSys")
    complete(' == "', '"LINUX"')
    complete(" && toUp", "toUpper(")
    page.keyboard.insert_text('Owner) != "😀😀" && TARGET.RequestMemroy < 200')
    expect(box).to_have_value(
        'MY.OpSys == "LINUX" && toUpper(Owner) != "😀😀" && TARGET.RequestMemroy < 200'
    )
    expect(page.locator(".editor .syntax-string").first).to_have_text('"LINUX"')
    expect(page.locator(".editor mark")).to_have_text(["TARGET.RequestMemroy"])
    findings.get_by_role("button", name="RequestMemory").click()
    expect(box).to_have_value(
        'MY.OpSys == "LINUX" && toUpper(Owner) != "😀😀" && TARGET.RequestMemory < 200'
    )
    expect(findings).to_be_empty()

    box.press("Control+Enter")
    expect(page.locator("#result h2")).to_have_text("Value true")
    expect(page.locator("#result")).to_contain_text("job (TARGET)")
    press(page, "Job's Requirements")
    expect(page.get_by_label("The job")).to_be_checked()

    box.fill("")
    box.press_sequentially("MY.Request")
    expect(options.first).to_contain_text("job")
    box.press("Tab")
    expect(box).not_to_be_focused()
    expect(options).to_have_count(0)

    held = []
    page.route("**/editor/check/", lambda route: held.append(route))

    def asked_about(text):
        page.wait_for_timeout(50)  # Routes are handled only while Playwright waits.
        return held and text in held[-1].request.post_data

    box.fill("1 +")
    wait_for(lambda: asked_about("1 +"), "the first check")
    box.fill("Nonsuch > 1")
    held[-1].continue_()
    wait_for(lambda: asked_about("Nonsuch"), "the second check")
    assert "Error" not in findings.inner_text()  # The answer about "1 +" came too late.
    held[-1].continue_()
    expect(findings).to_contain_text("Nonsuch")
    page.unroute("**/editor/check/")

    page.context.set_offline(True)
    box.fill("1 +")
    expect(trouble).to_contain_text("Not checked. The server does not answer.")
    page.context.set_offline(False)
    press(page, "Try again")
    expect(box).to_have_attribute("aria-invalid", "true")
    page.context.clear_cookies(name="poolweb_session")
    box.fill("2")
    expect(trouble).to_contain_text("Your sign-in has expired.")
    assert complaints == []
