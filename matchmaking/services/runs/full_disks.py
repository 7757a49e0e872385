"""Whose fault it is that a run failed on a full disk."""

from matchmaking.classad import as_number
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.protocol import Result
from matchmaking.models import Run
from matchmaking.models.ads import job_ad

MOST_FILLED_DISKS = 3
MOST_FULL_DISKS = 10
DISK_SUBCODE = 104  # HTCondor's HoldReasonSubCode for too much disk


def full_disk_judged(run: Run, result: Result) -> Result:
    """The same result, if the job is not to blame."""
    if _filled_the_disk(run):
        return _overfilling(run)
    if _keeps_meeting_full_disks(run):
        return _held_for_disk(f"A disk was full during this run, its {MOST_FULL_DISKS}th to fail.")
    return result


def _filled_the_disk(run: Run) -> bool:
    """Whether it took half of its machine's disk, and all that it asked for."""
    requested = as_number(job_ad(run.job).evaluate("RequestDisk")) or 0
    return run.disk_kb >= max(requested, run.machine.reported_hardware.disk_kb / 2, 1)


def _overfilling(run: Run) -> Result:
    """Another machine may have the room, but the job must not go round filling them all."""
    run.showing = Run.Showing.FILLED_DISK
    message = f"It filled the disk of {run.machine} with {run.disk_kb >> 10:,} MB."
    if run.job.runs.filter(showing=run.showing).count() + 1 < MOST_FILLED_DISKS:
        return Result(kind="lost", message=message)
    return _held_for_disk(message)


def _keeps_meeting_full_disks(run: Run) -> bool:
    """As does a job that fills the disk and empties it again before its use is measured."""
    return run.job.runs.filter(outcome="failed").count() + 1 >= MOST_FULL_DISKS


def _held_for_disk(message: str) -> Result:
    return Result(
        kind="failed",
        message=f"{message} Raise its request_disk and release it.",
        hold_code=HoldCode.JOB_OUT_OF_RESOURCES,
        hold_subcode=DISK_SUBCODE,
    )
