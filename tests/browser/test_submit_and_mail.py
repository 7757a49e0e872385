import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import go_to, press
from tests.conftest import running
from tests.support.mail_server import MailServer
from tests.support.servers import UpServer
from tests.support.waiting import wait_for


@pytest.fixture
def smtp():
    with MailServer() as server:
        yield server


@pytest.fixture
def up_server(tmp_path, smtp):
    server = UpServer(tmp_path / "up")
    server.env |= {
        "POOLWEB_MAIL_URL": f"smtp://127.0.0.1:{smtp.port}",
        "POOLWEB_MAIL_FROM": "pool@lab.test",
        "POOLWEB_PUBLIC_URL": server.url,
    }
    yield from running(server)


def test_form_and_file_keep_in_step_and_are_saved_run_again_and_mailed(page, up_server, smtp):
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(up_server.admin_link)
    page.goto(f"{up_server.url}/account/")
    page.get_by_label("Your address").fill("admin@lab.test")
    press(page, "Save address")
    page.get_by_role("link", name="See the outbox").click()
    press(page, "Send a test message")

    go_to(page, "Submit")
    text, cores = page.get_by_label("Submit file"), page.get_by_label("Cores", exact=True)
    count = page.get_by_label("Number of jobs")
    page.get_by_label("Script", exact=True).fill("echo tide $1")
    text.fill("# Tides\nn = 1\nexecutable = script\nrequest_cpus = $(n)\nqueue 2\n")
    expect(count).to_have_value("2")
    expect(cores).to_be_disabled()
    expect(page.locator("#beyond")).to_contain_text("it uses a macro")

    # Typing goes on in both while an answer is held back.
    held = []
    page.route("**/in-step/", lambda route: route.continue_() if held else held.append(route))
    with page.expect_request("**/in-step/"):
        page.get_by_label("Arguments").fill("late")
    page.get_by_label("Arguments").fill("$(Process)")
    text.fill(text.input_value().replace("# Tides", "# Tides, typed meanwhile"))
    held[0].continue_()
    expect(text).to_have_value(
        re.compile(r'meanwhile\n(.*\n)*arguments = "\$\(Process\)"\nqueue 2')
    )
    expect(page.get_by_label("Arguments")).to_have_value("$(Process)")
    expect(page.locator("#review")).to_contain_text("script 1")

    page.get_by_text("Save as a template").click()
    page.get_by_label("Template name").fill("Tides")
    page.get_by_label("Template name").press("Enter")
    expect(page.locator("#saved")).to_have_text("Saved Tides.")
    page.get_by_role("link", name="All templates").click()
    press(page, "Share Tides")
    page.get_by_role("link", name="Tides").click()
    expect(page.locator("#review")).to_contain_text("2 jobs would be queued")
    press(page, "Submit")
    expect(page.get_by_role("status")).to_contain_text("Submitted 2 jobs")

    page.goto(f"{up_server.url}/pools/main/submit/?again=1.1")
    expect(page.get_by_label("Arguments")).to_have_value("1")
    press(page, "Submit")
    expect(page.get_by_role("status")).to_contain_text("Submitted 1 job")
    wait_for(lambda: up_server.output("2.0") == "tide 1\n")
    wait_for(lambda: smtp.recipients == ["admin@lab.test"])
