"""A spread of a pool's slots and queued jobs, kept for a few seconds while someone types."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import TypeVar

from django.db.models import Min, Prefetch, QuerySet

from matchmaking.classad import ClassAd
from matchmaking.engine.jobs.privacy import Redactor
from matchmaking.engine.lint import STANDARD, Term, Vocabulary
from matchmaking.engine.lint.settings import declared_terms
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models import Job, Pool, Slot, Submission
from matchmaking.models.ads import job_ads, slot_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.submit.previews import emptied_ads

FRESH_SECONDS = 15
MOST_SLOTS = 200
MOST_JOBS = 300  # and as many again that are each the first of a submission
MOST_NAMED = 2000  # machines, and submissions, whose attributes' names are read

Item = TypeVar("Item")


@dataclass(frozen=True)
class Sample:
    """Any user may see it: it holds no job's environment."""

    vocabulary: Vocabulary
    slots: Sequence[ClassAd]  # as they would be with no job
    has_every_slot: bool
    jobs: Sequence[ClassAd]
    queued: int


def pool_sample(pool: Pool) -> Sample:
    """A submit, an edit of policy or a new machine shows at once."""
    marks = Pool.objects.filter(pk=pool.pk).values_list("policy_number", "last_cluster_id").first()
    period = int(time.monotonic() / FRESH_SECONDS)
    return _sample(pool, (pool.created_at, marks, pool.machines.count(), period))


def slots_sample(pool: Pool, slots: QuerySet[Slot], scopes: Scopes) -> tuple[list[ClassAd], bool]:
    """As they would be with no job, and whether that is all of them."""
    keys = list(slots.exclude(kind=Slot.Kind.DYNAMIC).values_list("pk", flat=True))
    rows = list(_slots(_spread(keys, MOST_SLOTS)))
    return emptied_ads(pool, rows, scopes, pool.now), len(rows) == len(keys)


@lru_cache(maxsize=8)
def _sample(pool: Pool, stamp: object) -> Sample:
    scopes = scopes_of(pool)
    keys = _spread(list(pool.slots.values_list("pk", flat=True)), MOST_SLOTS)
    slots = list(slot_ads(pool, _slots(keys), scopes, pool.now))
    jobs, queued, submissions = _jobs(pool)
    vocabulary = STANDARD.having_seen("slot", slots).having_seen("job", jobs)
    # A name that one machine or one submission has is known, though the sample missed it.
    machines = pool.machines.values_list("ad", flat=True)[:MOST_NAMED]
    shared = pool.submissions.filter(pk__in=submissions[-MOST_NAMED:]).values_list("ad", flat=True)
    for scope in [None, *scopes.narrower()][:MOST_SLOTS]:
        vocabulary = vocabulary.adding("slot", declared_terms(scopes.macros(scope)))
    vocabulary = vocabulary.adding("slot", _named(machines)).adding("job", _named(shared))
    return Sample(vocabulary, *slots_sample(pool, pool.slots.all(), scopes), jobs, queued)


def _named(ads: Iterable[Iterable[str]]) -> list[Term]:
    return [Term(name, is_optional=True) for name in set[str]().union(*ads)]


def _slots(keys: Sequence[int]) -> QuerySet[Slot]:
    return Slot.objects.filter(pk__in=keys).prefetch_related("machine")


def _jobs(pool: Pool) -> tuple[list[ClassAd], int, list[int]]:
    """The sample, the number of all that are queued, and their submissions' keys."""
    queue = Job.objects.filter(pool=pool).queued().order_by()
    keys = list(queue.values_list("pk", flat=True))
    firsts = dict(queue.values_list("submission").annotate(Min("pk")))
    chosen = {*_spread(keys, MOST_JOBS), *_spread(list(firsts.values()), MOST_JOBS)}
    submissions = Prefetch("submission", Submission.objects.defer("source", "inputs"))
    rows = Job.objects.filter(pk__in=chosen).defer("inputs").prefetch_related(submissions)
    return list(map(Redactor().public, job_ads(rows))), len(keys), sorted(firsts)


def _spread(items: Sequence[Item], most: int) -> Sequence[Item]:
    """Not every nth, which would find the same slot on each machine."""
    return items if len(items) <= most else Random(0).sample(items, most)
