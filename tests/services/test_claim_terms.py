"""A cycle works out alike jobs' terms once, but each job gets its own."""

import pytest

from matchmaking.models import Run
from tests.support.pool import Node, cycle, set_policy, submit


def runs():
    return list(Run.objects.order_by("job"))


def test_jobs_of_one_submission_are_charged_for_their_own_requests(ann, node):
    submit(ann, "request_memory = 51$(Process)", "+ExpectedRuntime = 6$(Process)", count=2)
    cycle()
    assert [run.requested_memory_mb for run in runs()] == [510, 511]
    assert [run.slot.claim["RemoteExpectedRuntime"] for run in runs()] == [60, 61]
    assert [run.slot.claim["JobId"] for run in runs()] == ["1.0", "1.1"]


@pytest.mark.parametrize(
    ("expression", "expected"), [("60 + ProcId", [60, 61]), ("TARGET.TotalMemory", [1024, 2048])]
)
def test_a_shared_expression_is_read_for_each_job_and_slot(ann, pool, expression, expected):
    for memory in (1024, 2048):
        Node(pool, f"node{memory}", cpus=1, memory_mb=memory)
    submit(ann, f"+ExpectedRuntime = {expression}", count=2)
    cycle()
    assert sorted(run.slot.claim["RemoteExpectedRuntime"] for run in runs()) == expected


@pytest.mark.parametrize("seconds", [("100", "200"), ("TotalMemory - 924", "TotalMemory - 1848")])
def test_each_machine_grants_its_own_retirement(admin, ann, pool, seconds):
    for memory, text in zip((1024, 2048), seconds, strict=True):
        node = Node(pool, f"node{memory}", cpus=1, memory_mb=memory)
        set_policy(admin, node.machine.name, MAXJOBRETIREMENTTIME=text)
    submit(ann, count=2)
    cycle()
    claims = [run.slot.claim for run in Run.objects.order_by("machine")]
    assert [claim["JobRetiresAt"] - claim["JobStart"] for claim in claims] == [100, 200]
