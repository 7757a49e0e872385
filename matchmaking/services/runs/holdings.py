"""Reading all that one machine holds. Every report does, so the queries are prepared."""

from matchmaking.models import Job, Machine, Run, Slot, Submission
from matchmaking.models.prepared import Given, Prepared
from matchmaking.services.key_lists import among_given, listed

_SLOTS = Prepared(lambda: Slot.objects.filter(machine=Given("machine")))
_RUNS = Prepared(lambda: Run.objects.live().filter(machine=Given("machine")))
_JOBS = Prepared(lambda: Job.objects.filter(pk__in=among_given("keys")).order_by())
_SUBMISSIONS = Prepared(
    lambda: Submission.objects.filter(pk__in=among_given("keys")).defer("source").order_by()
)


def holdings_of(machine: Machine) -> tuple[list[Slot], list[Run]]:
    """Its slots and live runs, with one record for each row. The caller holds the pool's lock."""
    slots = {slot.pk: slot for slot in _SLOTS.records(machine=machine.pk)}
    for slot in slots.values():
        slot.machine = machine
        if slot.parent_id:
            slot.parent = slots[slot.parent_id]
    if runs := _RUNS.records(machine=machine.pk):
        jobs = {job.pk: job for job in _JOBS.records(keys=listed(run.job_id for run in runs))}
        batches = listed({job.submission_id for job in jobs.values()})
        submissions = {each.pk: each for each in _SUBMISSIONS.records(keys=batches)}
        for run in runs:
            assert run.slot_id is not None
            run.pool, run.machine = machine.pool, machine
            run.slot, run.job = slots[run.slot_id], jobs[run.job_id]
            run.job.submission = submissions[run.job.submission_id]
    return list(slots.values()), runs
