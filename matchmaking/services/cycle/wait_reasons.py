"""Storing the reasons that a cycle gave to the waiting jobs.

A submission holds the reason that most of its jobs share, so a long queue takes few writes.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from matchmaking.engine.negotiation.plan import Cause, Waiting
from matchmaking.engine.negotiation.waiting import ALL_BUSY
from matchmaking.formats.text import storable
from matchmaking.models import Job, Submission
from matchmaking.models.jobs import AS_SHARED, SHARES_REASON, UNSEEN, Wait
from matchmaking.services.bulk import rows_update
from matchmaking.services.cycle.queue import Stretch
from matchmaking.services.cycle.snapshots import PoolRecords
from matchmaking.services.key_lists import among

# In a full pool, each freed slot goes to another job than the last, ahead of most of the queue.
# Past so many stretches, that news is not worth a write to each: their slots are busy, as before.
MOST_TOLD_OF_A_WINNER = 500
_IN_LINE = (Cause.BUSY, Cause.OTHERS_AHEAD)


class _Told(NamedTuple):
    wait: Wait
    stretch: Stretch
    keys: Sequence[int]


def reasons_note(records: PoolRecords, waiting: Sequence[Waiting]) -> None:
    submissions: defaultdict[int, list[_Told]] = defaultdict(list)
    for told in _told(records, waiting):
        submissions[told.stretch.cluster.pk].append(told)
    rows, changed = [], defaultdict[Wait, set[int]](set)
    for key, own in submissions.items():
        if (shared := _commonest(own)) != own[0].stretch.cluster.wait:
            rows.append({"id": key, "wait_cause": shared.cause, "wait_reason": shared.sentence})
        for wait, stretch, keys in own:
            if (due := AS_SHARED if wait == shared else wait) != stretch.own_wait:
                changed[due].update(keys)
    rows_update(Submission, rows)
    reserved = {each.job_id for each in records.reservations}
    for wait, job_ids in changed.items():
        idle = Job.objects.filter(pk__in=among(sorted(job_ids - reserved)), status=Job.Status.IDLE)
        idle.update(wait_cause=wait.cause, reason=wait.sentence)


def reasons_withdraw(job_ids: Collection[int]) -> None:
    """From jobs whose match was dropped: what holds their siblings back is not true of them."""
    if job_ids:
        Job.objects.filter(SHARES_REASON, pk__in=among(job_ids)).update(wait_cause=UNSEEN.cause)


def _told(records: PoolRecords, waiting: Sequence[Waiting]) -> Iterator[_Told]:
    parts = [
        _Told(Wait(each.cause, storable(each.sentence)), stretch, keys)
        for each in waiting
        for stretch, keys in records.jobs.by_stretch(each.jobs)
    ]
    are_many = sum(map(_is_passed_again, parts)) > MOST_TOLD_OF_A_WINNER
    for part in parts:
        is_spared = are_many and _is_passed_again(part) and part.wait != part.stretch.wait
        yield part._replace(wait=Wait(Cause.BUSY, ALL_BUSY)) if is_spared else part


def _is_passed_again(told: _Told) -> bool:
    return told.wait.cause == Cause.OTHERS_AHEAD and told.stretch.wait.cause in _IN_LINE


def _commonest(told: Sequence[_Told]) -> Wait:
    """Among the jobs that share a reason now, if any do: their rows then stay as they are."""
    sharing = [each for each in told if each.stretch.own_wait == AS_SHARED]
    jobs: Counter[Wait] = Counter()
    for each in sharing or told:
        jobs[each.wait] += len(each.keys)
    return max(jobs, key=jobs.__getitem__)
