"""Finding jobs by a word. What has the word is found first, so that indexes lead to the jobs."""

from functools import reduce
from operator import or_
from typing import NamedTuple

from django.db import connection
from django.db.models import Expression, Q
from django.db.models.lookups import IContains, In

from matchmaking.models import Job, Pool
from matchmaking.models.job_columns import HEAD_LENGTH, HOST, REASON_HEAD
from matchmaking.models.jobs import HAS_REASON, HAS_RUN, IS_UNUSUAL, SHARES_REASON
from matchmaking.services.jobs.keys import NONE, keyed, of_batches, truth
from matchmaking.services.jobs.names import JOB_NAME

WITH_REASONS = (Job.Status.IDLE, Job.Status.HELD, Job.Status.REMOVED)
MAX_WORDS = 10
MOST_LISTED = 500


class _Indexed(NamedTuple):
    """A part of a column, of which an index has many rows but few different values."""

    part: Expression
    sql: str
    column: str
    most_values: int


_HOSTS = _Indexed(HOST, "split_part(slot_name, '@', -1)", "slot_name", 20_000)
_REASONS = _Indexed(REASON_HEAD, f"left(reason, {HEAD_LENGTH})", "reason", 2000)

# It hops along the index, a step for each value, where DISTINCT would read every job.
# A value that may have been cut short may have the word further on.
_VALUES_MENTIONING = """
WITH RECURSIVE hops(value, number) AS (
    SELECT '', 0 UNION ALL SELECT (
        SELECT min({sql}) FROM matchmaking_job
        WHERE pool_id = %(pool)s AND {column} > '' AND {sql} > value
    ), number + 1 FROM hops WHERE value IS NOT NULL AND number <= {most_values}
) SELECT value, number > {most_values} FROM hops WHERE number > {most_values}
OR strpos(upper(value), upper(%(word)s)) > 0 OR length(value) = %(cut)s LIMIT %(most)s
"""


def mentioning(pool: Pool, text: str) -> Q:
    """Every word of it. A long text is a pasted sentence, so its end is sought in one piece."""
    return Q(*(_having(pool, word) for word in text.strip().split(maxsplit=MAX_WORDS - 1)))


def _having(pool: Pool, word: str) -> Q:
    if name := JOB_NAME.fullmatch(word):
        numbered = of_batches(pool, Q(cluster_id=name[1]))
        if name[2]:
            numbered &= Q(proc_id=name[2])
        return numbered | of_batches(pool, Q(name__icontains=word))
    runs_it = Q(ad__Cmd__icontains=word)
    titled, running, waiting = _of_batches_meeting(
        pool,
        Q(name__icontains=word) | Q(owner__icontains=word),
        runs_it,
        Q(wait_reason__icontains=word),
    )
    own = pool.jobs.filter(IS_UNUSUAL, runs_it).order_by()
    reasoned = _among_values(pool, _REASONS, word) & Q(reason__icontains=word)
    # A machine's name may have the slot's before it, as in slot3@node.
    host = word.rpartition("@")[2]
    hosted = _among_values(pool, _HOSTS, host) & Q(IContains(HOST, host), slot_name__icontains=word)
    return (
        titled
        | (running & ~Q(ad__has_key="Cmd"))
        | keyed("pk", list(own.values_list("pk", flat=True)))
        | (SHARES_REASON & waiting)
        | (HAS_REASON & reasoned & Q(status__in=WITH_REASONS))
        | (HAS_RUN & hosted)
    )


def _of_batches_meeting(pool: Pool, *conditions: Q) -> list[Q]:
    """For each condition, in one reading of the submissions."""
    found = pool.submissions.filter(reduce(or_, conditions)).order_by()
    rows = list(found.values_list("pk", *map(truth, conditions)))
    return [
        keyed("submission", [key for key, *met in rows if met[at]]) for at in range(len(conditions))
    ]


def _among_values(pool: Pool, indexed: _Indexed, word: str) -> Q:
    """At least the jobs that have the word in that part, and in a reason anywhere."""
    if connection.vendor != "postgresql":
        return Q()
    given: dict[str, int | str] = {
        "pool": pool.pk,
        "word": word,
        "cut": HEAD_LENGTH,
        "most": MOST_LISTED + 1,
    }
    with connection.cursor() as cursor:
        cursor.execute(_VALUES_MENTIONING.format_map(indexed._asdict()), given)
        rows = cursor.fetchall()
    if len(rows) > MOST_LISTED or any(gave_up for _, gave_up in rows):
        return Q()
    return Q(In(indexed.part, [value for value, _ in rows])) if rows else NONE
