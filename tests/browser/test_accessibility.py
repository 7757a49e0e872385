"""Every page passes axe in both themes, fits a phone, and logs no error."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from matchmaking.services.jobs.actions import job_hold
from tests.browser.in_process import ORIGIN
from tests.pages.busy import busy  # noqa: F401
from tests.pages.catalogue import LIVE, STILL
from tests.support.pool import act, cycle, submit

AXE = next(Path(__file__).with_name("vendor").glob("axe-core-*.min.js"))
DESKTOP, PHONE = {"width": 1440, "height": 900}, {"width": 390, "height": 800}
# The markup is the same in each theme and at each width, so only these rules run again.
COLOUR_RULES = ["color-contrast", "link-in-text-block"]
PHONE_RULES = ["scrollable-region-focusable", "link-name", "button-name", "label"]

SERIOUS = """async (rules) => {
    await new Promise((drawn) => requestAnimationFrame(drawn));
    const options = {resultTypes: ["violations"], preload: false, ...(rules && {runOnly: rules})};
    return (await axe.run(options)).violations
        .filter(({impact}) => ["serious", "critical"].includes(impact))
        .map(({id, nodes: [first]}) => `${id} at ${first.target}: ${first.any[0]?.message}`);
}"""
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture
def varied(busy, ann, bob, node):  # noqa: F811
    """Jobs that are running, ended, failed, held, waiting and hopeless."""
    submit(bob, "batch_name = " + "a-long-name-" * 8, count=4)
    submit(bob, "request_memory = 9 TB")
    act(job_hold, bob, "2.3", reason="wrong input")
    node.end("1.1", exit_code=1)
    cycle()
    node.report()


def faults_of(page):
    expect(page.locator(".htmx-request")).to_have_count(0)
    page.evaluate("document.querySelectorAll('main details').forEach((each) => each.open = true)")
    faults = [f"light: {each}" for each in page.evaluate(SERIOUS, None)]
    page.emulate_media(color_scheme="dark")
    faults += [f"dark: {each}" for each in page.evaluate(SERIOUS, COLOUR_RULES)]
    page.set_viewport_size(PHONE)
    faults += [f"phone: {each}" for each in page.evaluate(SERIOUS, PHONE_RULES)]
    if beyond := page.evaluate(OVERFLOW):
        faults.append(f"phone: scrolls sideways by {beyond} px")
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(DESKTOP)
    return faults


def test_every_page_is_accessible_and_fits_a_phone(clock, varied, site, page):
    site.serve(page.context)
    page.add_init_script(path=AXE)
    # So that no refresh changes a page while axe reads it.
    page.add_init_script('Object.defineProperty(document, "hidden", {value: true})')
    page.set_viewport_size(DESKTOP)
    faults, logged = {}, []
    page.on("pageerror", lambda error: logged.append(str(error)))
    page.on("console", lambda message: message.type == "error" and logged.append(message.text))

    for url in [*LIVE, *STILL, "/sign-in/"]:
        page.goto(ORIGIN + url)  # The console logs a status of 400 or more.
        faults[url] = faults_of(page) + logged
        logged.clear()

    page.goto(f"{ORIGIN}/users/")
    for key, shown in [("/", "option"), ("?", "dialog")]:
        page.keyboard.press(key)
        expect(page.get_by_role(shown).first).to_be_visible()
        faults[f"the key {key}"] = faults_of(page)
        page.keyboard.press("Escape")

    # Swagger UI is not ours to restyle, but it must work under the content policy.
    page.goto(f"{ORIGIN}/api/docs")
    page.get_by_role("link", name="accounts").click()
    page.get_by_text("List Users").click()
    expect(page.get_by_text("An error", exact=True)).to_be_visible()
    faults["/api/docs"] = logged.copy()

    assert page.goto(f"{ORIGIN}/nowhere/").status == 404
    faults["/nowhere/"] = faults_of(page)
    found = [f"{url} {each}" for url in faults for each in faults[url]]
    assert not found, "\n".join(found)
