"""From the map to a machine, a group and a maintenance window, with a real agent."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.browser.steps import go_to, press


def view(page, name):
    page.get_by_role("navigation", name="View").get_by_role("link", name=name).click()


def test_an_admin_finds_drains_and_maintains_machines(page, up_server):
    up_server.cli("policy", "set", "NUM_CPUS=80", "NUM_SLOTS=80")
    up_server.api("PUT", "pools/main/machine-groups/all", json={"constraint": "true"})
    page.goto(up_server.admin_link)
    go_to(page, "Machines")
    expect(page.locator(".map-legend")).to_contain_text("Unclaimed 80")
    page.locator("slot-map svg").click(position={"x": 5, "y": 5})
    page.get_by_text("Drain this machine").click()
    press(page, "Drain")
    press(page, "Resume")
    expect(page.locator("#events")).to_contain_text("Resumed")

    go_to(page, "Machines")
    view(page, "Slots")
    page.get_by_label("Constraint on slots").fill("SlotID <= 3")
    press(page, "Find")
    expect(page.locator("#slots tbody tr")).to_have_count(3)
    assert len(up_server.ads("status", "--constraint", "SlotID <= 3")) == 3
    page.locator("#chip-constraint").click()
    expect(page.locator("#pager")).to_contain_text("of 80")

    view(page, "Groups")
    page.get_by_role("link", name="Drain all").click()
    press(page, "Drain 1 machine")
    expect(page.locator("#group-all")).to_contain_text("1 draining")
    assert "Resumed 1 machine" in up_server.cli("resume", "--group", "all").stdout
    assert up_server.ads("groups")[0]["statuses"] == {"up": 1}

    page.get_by_role("link", name="Maintenance for all").click()
    page.get_by_label("Reason").fill("New disks")
    press(page, "Schedule")
    expect(page.locator("#maintenance-1")).to_contain_text("New disks")
    end = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    up_server.cli("maintenance", "change", "1", "--start", "now", "--end", end)
    assert "under way" in up_server.cli("maintenance", "list").stdout
    press(page, "End now")
    expect(page.locator("#window-1")).to_contain_text("Over")
