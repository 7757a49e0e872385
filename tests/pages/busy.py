"""A small pool with something for every page of the catalogue to show."""

from dataclasses import asdict
from datetime import timedelta

import pytest
from django.utils import timezone

from matchmaking.models import Connection, Import, Simulation, User
from matchmaking.services.accounts.users import token_create
from matchmaking.services.machines.groups import GroupDefinition, group_change
from matchmaking.services.mirror.connection_check import Finding
from matchmaking.services.simulations.requests import simulation_start
from matchmaking.services.simulations.run import simulations_run
from tests.support.mirrors import stand_in_mirror
from tests.support.pool import cycle, set_policy, submit

# For rows that the catalogue names by key. PostgreSQL's sequences outlive a test.
KEY = 900_001


@pytest.fixture
def busy(admin, ann, pool, node):
    set_policy(admin, RANK="0.5")
    group_change(actor=admin, pool=pool, name="lab", definition=GroupDefinition(["node1"], "", 0))
    start = timezone.now() + timedelta(days=7)
    end = start + timedelta(hours=2)
    pool.maintenance_windows.create(pk=KEY, starts_at=start, ends_at=end, reason="New disks")
    submit(ann, count=3)
    cycle()
    node.report()
    token_create(user=admin, name="laptop")
    User.objects.create_user("cy", pk=KEY)
    Import.objects.create(pk=KEY, user=admin, name="campus", files=["condor_q.json"])
    simulation_start(actor=admin, pool=pool, changes={"RANK": "1"}, hours=1)
    simulations_run()
    Simulation.objects.update(id=KEY)
    lack = Finding("Drain", "machine a", "It has no permission.", "ALLOW_ADMINISTRATOR = poolweb")
    findings = [asdict(Finding("Read machines", "collector")), asdict(lack)]
    Connection.objects.filter(pool=stand_in_mirror(admin, "condor")).update(findings=findings)
