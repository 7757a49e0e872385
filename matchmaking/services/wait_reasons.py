"""Storing with each waiting job the reason that the cycle gave."""

from collections import defaultdict
from collections.abc import Sequence

from matchmaking.engine.plan import Cause, Waiting
from matchmaking.engine.waiting import ALL_BUSY
from matchmaking.formats.text import storable
from matchmaking.models import Job
from matchmaking.services.bulk import among
from matchmaking.services.snapshots import PoolRecords

# In a full pool, each freed slot goes to another job than the last, ahead of most of the queue.
# Past so many jobs, that news is not worth a write to each: their slots are busy, as before.
MOST_TOLD_OF_A_WINNER = 500
_IN_LINE = (Cause.BUSY, Cause.OTHERS_AHEAD)


def reasons_note(records: PoolRecords, waiting: Sequence[Waiting]) -> None:
    parts = [
        (each.cause, storable(each.sentence), stretch, keys)
        for each in waiting
        for stretch, keys in records.jobs.by_stretch(each.jobs)
    ]
    passed_again = sum(
        len(keys)
        for cause, _, stretch, keys in parts
        if cause == Cause.OTHERS_AHEAD and stretch.cause in _IN_LINE
    )
    changed: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    for cause, sentence, stretch, keys in parts:
        is_passed_again = cause == Cause.OTHERS_AHEAD and stretch.cause in _IN_LINE
        if is_passed_again and passed_again > MOST_TOLD_OF_A_WINNER and sentence != stretch.reason:
            cause, sentence = Cause.BUSY, ALL_BUSY
        if sentence != stretch.reason:
            changed[cause, sentence].update(keys)
    reserved = {each.job_id for each in records.reservations}
    for (cause_now, sentence), job_ids in changed.items():
        idle = Job.objects.filter(pk__in=among(sorted(job_ids - reserved)), status=Job.Status.IDLE)
        idle.update(wait_cause=cause_now, reason=sentence)
