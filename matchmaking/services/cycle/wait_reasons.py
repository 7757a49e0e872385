"""Storing with each waiting job the reason that the cycle gave."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from django.db import connection, transaction

from matchmaking.engine.negotiation.plan import Cause, Waiting
from matchmaking.engine.negotiation.waiting import ALL_BUSY
from matchmaking.formats.text import storable
from matchmaking.models import Job
from matchmaking.services.bulk import among
from matchmaking.services.cycle.snapshots import PoolRecords

# In a full pool, each freed slot goes to another job than the last, ahead of most of the queue.
# Past so many jobs, that news is not worth a write to each: their slots are busy, as before.
MOST_TOLD_OF_A_WINNER = 500
_IN_LINE = (Cause.BUSY, Cause.OTHERS_AHEAD)
LEAST_WRITTEN_APART = 5000

Changes = dict[tuple[str, str], set[int]]  # jobs' keys, by their new cause and sentence


def reasons_note(records: PoolRecords, waiting: Sequence[Waiting]) -> None:
    _write(_changes(records, waiting))


@contextmanager
def reasons_noted_meanwhile(records: PoolRecords, waiting: Sequence[Waiting]) -> Iterator[None]:
    """A great many go by a connection of their own, beside the block's writes to other jobs.

    The caller holds the pool's lock, so nobody else changes these jobs.
    """
    changes = _changes(records, waiting)
    if connection.vendor != "postgresql" or sum(map(len, changes.values())) < LEAST_WRITTEN_APART:
        yield
        _write(changes)
        return
    with ThreadPoolExecutor(1, "reasons") as thread:
        writing = thread.submit(_write_apart, changes)
        yield
        writing.result()


def _write_apart(changes: Changes) -> None:
    with closing(connection), transaction.atomic(), connection.cursor() as cursor:
        # PostgreSQL cannot see that the lock's holder waits for us, so it would miss a deadlock.
        cursor.execute("SET LOCAL lock_timeout = '10s'")
        _write(changes)


def _write(changes: Changes) -> None:
    for (cause, sentence), job_ids in changes.items():
        idle = Job.objects.filter(pk__in=among(sorted(job_ids)), status=Job.Status.IDLE)
        idle.update(wait_cause=cause, reason=sentence)


def _changes(records: PoolRecords, waiting: Sequence[Waiting]) -> Changes:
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
    return {reason: job_ids - reserved for reason, job_ids in changed.items()}
