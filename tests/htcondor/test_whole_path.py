"""From the browser, through a real server, to real HTCondor daemons and back."""

import os
import re
from collections import Counter
from contextlib import suppress

import pytest
from playwright.sync_api import Error, expect

from tests.browser.steps import go_to, press, submit_script
from tests.support.htcondor import HOSTS, NODES
from tests.support.servers import UpServer

IDLE, RUNNING, HELD = 1, 2, 5
NO_BOB = 'TARGET.Owner =!= "bob"'


@pytest.fixture
def server(tmp_path, condor):
    server = UpServer(tmp_path / "up")
    server.env["PATH"] = f"{condor.tools}{os.pathsep}{server.env['PATH']}"
    try:
        server.start()
        yield server
    finally:
        server.stop()
        # A failure must not leave the other tests a pool that refuses bob.
        for node in NODES:
            condor.run("condor_config_val", "-startd", "-unset", "START", node=node)
            condor.run("condor_reconfig", "-startd", node=node)
    assert "Traceback" not in server.logs(), server.logs()


def test_an_admin_runs_an_htcondor_pool_from_the_browser(page, server, condor):
    fillers = condor.submit(count=3)
    condor.submit("requirements = false", user="dave")
    condor.submit("hold = true", node="node2", count=2)
    wait_for_status(condor, fillers, RUNNING, RUNNING, RUNNING)
    seen = []
    page.on("requestfinished", lambda request: seen.extend(texts_of(request)))
    page.on("dialog", lambda dialog: dialog.accept())

    connect(page, server, condor)
    see_the_totals(page, condor)
    allow_actions(page)
    submit_and_read_the_output(page)
    hold_and_release(page, condor, fillers)
    with condor.frozen("schedd", "node2"):
        refuse_bob_and_restore(page, condor, fillers)
        go_to(page, "Overview")
        expect(page.locator("#stale")).to_contain_text(f"The jobs from schedd {HOSTS[1]} are")
        expect(page.locator("#stale")).not_to_contain_text(HOSTS[0])
        expect(figure(page, "Held")).to_have_text("2")
    condor.run("condor_rm", "-all", node="node2")
    expect(figure(page, "Held")).to_have_text("0")
    expect(page.locator("#stale")).to_have_count(0)

    go_to(page, "Audit")
    expect(page.get_by_role("main")).to_contain_text(condor.collector)
    paths = (f"pools/campus/{each}" for each in ("connection", "daemons", "policy/machines"))
    seen += [server.api("GET", path).raise_for_status().text for path in paths]
    go_to(page, "Connection")
    expect(page.locator("#daemons")).to_contain_text(HOSTS[1])
    seen.append(page.content())
    assert any('id="figures"' in text for text in seen)
    signature = condor.token.rpartition(".")[2]
    assert [text for text in (*seen, server.logs()) if signature in text] == []
    files = (path for path in server.data.rglob("*") if path.is_file())
    assert [it.name for it in files if signature.encode() in it.read_bytes()] == ["token"]


def connect(page, server, condor):
    page.goto(server.admin_link)
    go_to(page, "Connect")
    page.get_by_label("Pool name").fill("campus")
    page.get_by_label("Collector").fill(condor.collector)
    page.get_by_label("Token").fill(condor.token)
    press(page, "Connect")
    expect(page.locator("#summary .state")).to_have_text("Read-only")
    page.get_by_label("Seconds between readings").fill("2")
    press(page, "Save")
    expect(page.locator("#check .state").first).to_have_text("Works")
    expect(page.locator("#check")).not_to_contain_text("Missing")


def see_the_totals(page, condor):
    condor.wait_for(lambda: len(claimed(condor)) == 3, "the collector to hear of three claims")
    printed = condor.run("condor_q", "-global", "-allusers", "-totals")
    totals = Counter()
    for line in re.findall(r"Total for all users: .*", printed):
        totals.update({state: int(count) for count, state in re.findall(r"(\d+) (\w+)", line)})
    assert (totals["running"], totals["idle"], totals["held"]) == (3, 1, 2)
    go_to(page, "Overview")
    for state in ("running", "idle", "held"):
        expect(figure(page, state.title())).to_have_text(str(totals[state]))
    expect(figure(page, "Machines up")).to_have_text("2 of 2")

    heads, *_, last = condor.run("condor_status", "-total").strip().splitlines()
    slots = dict(zip(heads.split(), last.split()[1:], strict=True))
    page.get_by_role("link", name="Cores in use").click()
    for label, column in (("All", "Total"), ("Claimed", "Claimed"), ("Unclaimed", "Unclaimed")):
        tab = page.locator("#filters").get_by_role("link", name=re.compile(rf"^{label} "))
        expect(tab).to_have_text(f"{label} {slots[column]}")


def allow_actions(page):
    go_to(page, "Connection")
    press(page, "Allow actions")
    page.get_by_label("User", exact=True).fill("admin")
    page.get_by_label("HTCondor owner").fill("carol")
    press(page, "Map")
    expect(page.locator("#owners tbody")).to_contain_text("carol")


def submit_and_read_the_output(page):
    submit_script(page, 'echo "$(id -un) says $((6 * 7))"')
    rows = page.locator("#jobs tbody tr").filter(has_text="carol").filter(has_text="script")
    rows.get_by_role("link").first.click()
    expect(page.locator("#stdout pre")).to_have_text("carol says 42")


def hold_and_release(page, condor, cluster):
    job = f"{cluster}.0"
    open_job(page, job)
    press(page, f"Hold job {job}")
    expect(page.locator("#summary .state")).to_have_text("Held")
    assert statuses(condor, job) == [HELD]
    press(page, f"Release job {job}")
    expect(page.locator("#summary .state")).to_have_text("Running")
    assert statuses(condor, job) == [RUNNING]


def refuse_bob_and_restore(page, condor, fillers):
    last = condor.submit()
    wait_for_status(condor, last, RUNNING)
    bobs, daves = (condor.submit(user=user) for user in ("bob", "dave"))
    go_to(page, "Overview")
    expect(figure(page, "Idle")).to_have_text("3")

    go_to(page, "Policy")
    machines = page.locator("#machines")
    expect(machines).to_contain_text("START = True from its own configuration")
    page.get_by_label("START", exact=True).fill(f"$(START) && {NO_BOB}")
    press(page, "Review")
    expect(page.locator("[data-effect=stranded] a")).to_have_text([re.compile(rf"^{bobs}\.0")])
    expect(page.locator("#snippet")).to_contain_text(f"START = ($(START)) && {NO_BOB}")
    press(page, "Apply anyway")
    expect(page.locator("#results")).to_have_text("Applied, lasting: 2")
    expect(machines).to_contain_text(f"START = (True) && {NO_BOB} from the pool")

    # The second of Dave's jobs proves that a whole cycle has offered Bob a free core.
    condor.run("condor_rm", fillers, last)
    wait_for_status(condor, daves, RUNNING)
    wait_for_status(condor, condor.submit(user="dave"), RUNNING)
    assert statuses(condor, bobs) == [IDLE]

    page.get_by_role("button", name="Undo revision").click()
    expect(page.locator("#results")).to_have_text("Nothing set: 2")
    wait_for_status(condor, bobs, RUNNING)
    condor.wait_for(lambda: {it["Start"] for it in condor.slots()} == {True}, "the old START")


def texts_of(request):
    """A redirect has no body, and the browser drops that of a page that it has left."""
    yield request.url
    if request.resource_type in ("document", "xhr", "fetch"):
        with suppress(Error):
            response = request.response()
            yield str(response.headers)
            yield response.text()


def open_job(page, job):
    page.goto(f"{page.url.partition('/pools/')[0]}/pools/campus/jobs/{job}/?schedd={HOSTS[0]}")


def figure(page, label):
    return page.locator("#figures a").filter(has_text=label).locator("b")


def claimed(condor):
    return [each for each in condor.slots() if each["State"] == "Claimed"]


def statuses(condor, jobs):
    return [each["JobStatus"] for each in condor.jobs(jobs)]


def wait_for_status(condor, jobs, *wanted):
    condor.wait_for(lambda: statuses(condor, jobs) == list(wanted), f"{jobs} to be {wanted}")
