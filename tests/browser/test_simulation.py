from playwright.sync_api import expect

from tests.browser.steps import press
from tests.support.dumps import WHOLE_POOL


def test_a_dumped_pool_is_simulated_by_the_worker_and_charted(page, up_server):
    up_server.cli("import", *WHOLE_POOL, "--name", "campus")
    errors = []
    page.on("pageerror", errors.append)
    page.goto(up_server.admin_link)
    page.goto(f"{up_server.url}/pools/campus/simulations/")
    page.get_by_label("Proposed settings").fill("PREEMPT = true")
    page.get_by_label("Hours").fill("1")
    press(page, "Simulate")
    expect(page.locator("#headline")).to_contain_text("lost work goes from 0.0 to")
    charts = page.locator("#proposed").get_by_role("img")
    expect(charts).to_have_count(3)

    page.evaluate("""() => {
        const chart = document.querySelector("#proposed time-chart");
        const data = JSON.stringify({times: [0, 60], series: [{label: "new", values: [1, 3]}]});
        const fresh = chart.cloneNode();
        fresh.dataset.chart = data;
        Idiomorph.morph(chart, fresh.outerHTML);
    }""")
    expect(page.get_by_role("img", name="new: 2 on average, 3 at most")).to_be_visible()
    assert not errors
