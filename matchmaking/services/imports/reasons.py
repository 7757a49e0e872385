"""Why an HTCondor pool's idle jobs wait. Its ads do not say, so we plan a cycle and commit none."""

from dataclasses import replace

from matchmaking.engine.negotiation.plan import Waiting
from matchmaking.models import Job, Pool
from matchmaking.models.policy import scopes_of
from matchmaking.services.bulk import batches
from matchmaking.services.cycle.snapshots import records_read
from matchmaking.services.cycle.wait_reasons import reasons_note

# A cycle holds them all in memory, which the rest of an import never does.
MOST_RECKONED = 200_000
WOULD_START = "would-start"


def reasons_reckon(pool: Pool) -> None:
    idle = Job.objects.filter(pool=pool, status=Job.Status.IDLE)
    if not 0 < idle.count() <= MOST_RECKONED:
        return
    records = records_read(pool, pool.now)
    _, plan = records.plan(scopes_of(pool))
    reasons_note(records, list(map(_reckoned, plan.waiting)))
    sentence = "By our reckoning, the next cycle would give it a slot."
    for ids in batches([records.jobs.key(match.job) for match in plan.matches]):
        idle.filter(pk__in=ids).exclude(reason=sentence).update(
            wait_cause=WOULD_START, reason=sentence
        )


def _reckoned(waiting: Waiting) -> Waiting:
    first, rest = waiting.sentence[0], waiting.sentence[1:]
    return replace(waiting, sentence=f"By our reckoning, {first.lower()}{rest}")
