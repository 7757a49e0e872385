"""A new server may derive other attributes from the same hardware."""

from django.utils import timezone

from matchmaking.services.runs import reports
from tests.support.pool import cycle, set_policy, submit


def test_the_first_report_to_a_new_server_renews_what_was_derived(ann, pool, node, monkeypatch):
    submit(ann)
    cycle(pool)
    node.report()
    current, slots = pool.machines.get().ad, set(pool.slots.values_list("pk", flat=True))
    older = {name: value for name, value in current.items() if name != "HasPinning"}
    pool.machines.update(ad=older | {"OpSysAndVer": "debian-12", "Withdrawn": True})

    monkeypatch.setattr(reports, "SERVER_STARTED_AT", timezone.now())
    node.report()

    renewed = pool.machines.get().ad
    assert renewed.keys() == current.keys()
    assert renewed["OpSysAndVer"] == "Debian12"
    assert set(pool.slots.values_list("pk", flat=True)) == slots
    assert node.wants == {"1.0": "run"}


def test_a_resource_that_the_policy_drops_leaves_the_machines_ad(admin, pool, node):
    set_policy(admin, MACHINE_RESOURCE_Tapes="2")
    assert pool.machines.get().ad["TotalTapes"] == 2
    set_policy(admin, MACHINE_RESOURCE_Tapes=None)
    ad = pool.machines.get().ad
    assert "TotalTapes" not in ad
    assert ad["KeyboardIdle"] == 0
