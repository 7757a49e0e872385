import os
import time
from contextlib import closing

import pytest

from poolweb.agent.run_folder import RunFolder
from tests.agent.machine import (
    AWAIT_RELEASE,
    Machine,
    eventually,
    needs_root,
    processes_in,
    release,
)
from tests.outages.rigs import fill, small_disk


@pytest.fixture
def machine():
    with closing(Machine()) as machine:
        yield machine


def test_a_job_ends_with_its_lease_although_its_supervisor_hangs(machine):
    machine.start()
    grow = "dd if=/dev/zero bs=40M count=1 | sleep 100"
    _, scratch = machine.running(f"touch ready; until [ -e grow ]; do sleep 0.02; done; {grow}")
    (run,) = (machine.state / "runs").iterdir()
    machine.server.lease_seconds = 5
    eventually(
        lambda: machine.server.next_report() and machine.server.reports[-1].lease.seconds == 5
    )
    machine.crash()
    # Noting the job's new memory now blocks, as a write to a lost file server would.
    eventually(lambda: not (run / "draft").exists())
    os.mkfifo(run / "draft")
    (scratch / "grow").touch()
    eventually(lambda: not processes_in(scratch))
    assert RunFolder(run).read_status().outcome is None  # It never got to the end itself.


@needs_root
def test_an_agent_that_starts_on_a_full_disk_says_so_and_later_offers_the_room(machine):
    with small_disk(machine.scratch):
        filler = fill(machine.scratch)
        assert "is full" in machine.start().readings.disk_fault
        filler.unlink()
        eventually(
            lambda: machine.server.next_report() and machine.server.reports[-1].hardware.disk_kb
        )
        assert not machine.server.reports[-1].readings.disk_fault


@needs_root
def test_a_disk_that_fills_while_inputs_arrive_is_the_machines_fault(machine):
    with small_disk(machine.scratch, megabytes=1):
        machine.start()
        token = machine.shell("true", files=[machine.server.offer("big", bytes(2 << 20))])
        result = machine.server.result(token)
        assert (result.kind, result.hold_code) == ("failed", None)
        assert "No space" in result.message


@needs_root
def test_success_is_not_trusted_after_the_disk_was_full_although_room_has_returned(machine):
    with small_disk(machine.scratch, megabytes=1):
        machine.start()
        token, scratch = machine.running(f"touch ready; {AWAIT_RELEASE}")
        filler = fill(machine.scratch)
        # A supervisor looks at the disk between two orders that are half a second apart.
        for want, state in [("suspend", "suspended"), ("run", "running")] * 2:
            machine.server.want(token, want)
            machine.server.reaches(token, state)
            time.sleep(0.3)
        filler.unlink()
        release(scratch)
        result = machine.server.result(token)
        assert (result.kind, result.disk_was_full) == ("failed", True)
