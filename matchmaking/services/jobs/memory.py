"""Giving held jobs more memory and releasing them, in one step."""

import math
from dataclasses import dataclass

from django.db.models import Sum
from django.db.models.functions import Coalesce

from matchmaking.classad import as_number
from matchmaking.models import Job, Pool, User
from matchmaking.models.ads import job_ads
from matchmaking.models.jobs import JobQuerySet
from matchmaking.services.errors import InvalidError
from matchmaking.services.jobs.actions import Outcome, jobs_permitted, move_carry_out, release_by
from matchmaking.services.jobs.changes import EditPlan, Move
from matchmaking.services.jobs.edits import edits_carry_out, edits_plan
from matchmaking.services.key_lists import among
from matchmaking.services.pools import pool_locked
from matchmaking.services.relay import jobs as relay
from matchmaking.services.relay.seam import relayed

# A job is killed as it passes its request, so its peak is less than it needs.
HEADROOM = 1.5
STEP_MB = 128
MAX_MB = 2**31 - 1


@dataclass(frozen=True)
class MemoryAdvice:
    requested_mb: int  # the most that any of the jobs asks for
    used_mb: int
    largest_slot_mb: int

    @property
    def proposed_mb(self) -> int:
        """No more than the largest slot has, if that is still a rise."""
        peak = max(self.requested_mb, self.used_mb, 1)
        roomy = min(math.ceil(peak * HEADROOM / STEP_MB) * STEP_MB, MAX_MB)
        return self.largest_slot_mb if peak < self.largest_slot_mb < roomy else roomy


def memory_advice(pool: Pool, jobs: JobQuerySet) -> MemoryAdvice:
    amounts = _amounts(jobs).values()
    return MemoryAdvice(
        requested_mb=max((requested for requested, _ in amounts), default=0),
        used_mb=max((used for _, used in amounts), default=0),
        largest_slot_mb=largest_slot_mb(pool),
    )


def largest_slot_mb(pool: Pool) -> int:
    """A partitionable slot counts with all that has been cut from it."""
    wholes = pool.slots.values(whole=Coalesce("parent", "pk")).annotate(mb=Sum("memory_mb"))
    return int(next(iter(wholes.order_by("-mb").values_list("mb", flat=True)[:1]), 0))


def memory_warning(memory_mb: int, largest_mb: int) -> str:
    if memory_mb <= largest_mb:
        return ""
    return (
        f"No machine has a slot with {memory_mb:,} MB; the largest has {largest_mb:,} MB. "
        "A job that asks for more waits until one joins."
    )


def jobs_raise_memory(
    *, actor: User, pool: Pool, jobs: JobQuerySet, memory_mb: int, dry_run: bool = False
) -> Outcome:
    """A job that already asks for as much stays held, since it would only fail again."""
    if not 0 < memory_mb <= MAX_MB:
        raise InvalidError(f"Memory is from 1 to {MAX_MB:,} MB.", "memory_mb")
    amounts = _amounts(jobs_permitted(actor, pool, jobs))
    keys = [key for key, (requested, _) in amounts.items() if requested < memory_mb]
    if dry_run:
        return Outcome(changed=len(keys), unchanged=len(amounts) - len(keys))
    short = Job.objects.filter(pk__in=among(keys), status=Job.Status.HELD)
    plan = edits_plan(
        actor=actor, pool=pool, jobs=short, assignments=[f"RequestMemory={memory_mb}"]
    )
    release = release_by(actor, f"its memory was raised to {memory_mb:,} MB.")
    changed = _edit_and_move(pool, actor, plan, short, release)
    return Outcome(changed=changed, unchanged=len(amounts) - changed)


@relayed(relay.edit_and_move)
def _edit_and_move(pool: Pool, actor: User, plan: EditPlan, jobs: JobQuerySet, move: Move) -> int:
    with pool_locked(pool.pk):
        edits_carry_out(pool, actor, plan)
        return move_carry_out(pool, actor, jobs, move)


def _amounts(jobs: JobQuerySet) -> dict[int, tuple[int, int]]:
    """What each held job requests and has used."""
    held = list(jobs.filter(status=Job.Status.HELD).defer("inputs").prefetch_related("submission"))
    return {
        job.pk: (_whole(as_number(ad.evaluate("RequestMemory"))), job.memory_mb)
        for job, ad in zip(held, job_ads(held), strict=True)
    }


def _whole(amount: float | None) -> int:
    return math.ceil(min(amount, MAX_MB)) if amount and amount > 0 else 0
