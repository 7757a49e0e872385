"""Keeping a slot for the job that preempts it, so that the victim cannot win it back.

Callers hold the pool's lock.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime

from django.db.models import F, QuerySet

from matchmaking.classad import ClassAd, Value, is_true
from matchmaking.engine.negotiation.judging import WITHIN_LIMITS
from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.placements import Placement
from matchmaking.engine.negotiation.plan import Match
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.negotiator import Policy
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models import Job, Machine, Pool, Preemption, Slot
from matchmaking.models.ads import job_ad, slot_ads
from matchmaking.models.jobs import UNSEEN
from matchmaking.services.accounting.usage import submitters_ensure
from matchmaking.services.bulk import batches, rows_insert, rows_update
from matchmaking.services.cycle.claims import Claims
from matchmaking.services.cycle.queue import QueuedJob


def preemptions_create(
    matches: Sequence[tuple[Match, QueuedJob, Slot, Placement]], now: datetime
) -> None:
    """Each machine is called in; its report then sets the victim retiring."""
    reasons = []
    for match, job, slot, _ in matches:
        promise: dict[str, Value] = {
            "PreemptingUser": match.submitter,
            "PreemptingJobId": job.label,
            "PreemptingRank": match.slot_rank,
            "PreemptingConcurrencyLimits": job.ad.evaluate("ConcurrencyLimits"),
        }
        slot.claim |= ClassAd(promise).to_json()
        reason = f"It starts on {slot.name} as soon as job {slot.claim['JobId']} has left."
        reasons.append({"id": job.pk, "reason": reason})
    rows_update(Job, reasons, wait_cause=Job.PREEMPTING)
    rows = (
        {"slot_id": slot.pk, "job_id": job.pk, "cause": match.preempts, "placement": why}
        for match, job, slot, why in matches
    )
    rows_insert(Preemption(created_at=now), rows)
    _save_claims([slot for *_, slot, _ in matches])


def preemptions_cancel(preemptions: QuerySet[Preemption]) -> None:
    """A victim that is only retiring carries on."""
    slots = [each.slot for each in preemptions.select_related("slot")]
    if not slots:
        return
    for slot in slots:
        slot.claim = without_promise(slot.claim)
    promised = Job.objects.filter(preemption__in=preemptions)
    promised.update(wait_cause=UNSEEN.cause, reason="", version=F("version") + 1)
    preemptions.delete()
    _save_claims(slots)


def without_promise(claim: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in claim.items() if not name.startswith("Preempting")}


def _save_claims(slots: list[Slot]) -> None:
    rows_update(Slot, ({"id": slot.pk, "claim": slot.claim} for slot in slots))
    for ids in batches({slot.machine_id for slot in slots}):
        Machine.objects.filter(pk__in=ids).update(has_orders=True)


def promises_review(pool: Pool, scopes: Scopes, now: datetime) -> None:
    """After an edit: end the promises that the new settings would not have made."""
    slots = list(pool.slots.exclude(preemption=None).select_related("machine"))
    broken = [each.pk for each in promises_broken(pool, slots, scopes, now)]
    preemptions_cancel(Preemption.objects.filter(pk__in=broken))


def promises_broken(
    pool: Pool, slots: Sequence[Slot], scopes: Scopes, now: datetime
) -> list[Preemption]:
    """Of the promises of these slots, which may be edited copies."""
    promises = Preemption.objects.filter(slot__pool=pool).select_related("job__submission")
    by_slot = {each.slot_id: each for each in promises}
    return [
        promise
        for slot, ad in zip(slots, slot_ads(pool, slots, scopes, now), strict=True)
        if (promise := by_slot.get(slot.pk))
        and (
            slot.machine.layout_is_stale
            or not scopes.negotiator.considers_preemption
            or not is_true(ad.evaluate("Requirements", job_ad(promise.job), now=now.timestamp()))
        )
    ]


def slot_hand_over(
    pool: Pool, slot: Slot, job: Job, victim: str, scopes: Scopes, now: datetime
) -> bool:
    """Start the preempting job on what its victim freed. Returns whether that could be done.

    The cycle that made the promise settled all terms, so the engine only measures the job here.
    """
    if not Machine.objects.filter(pk=slot.machine_id).open_for_jobs(now).exists():
        return False
    slot_ad, heir = next(slot_ads(pool, [slot], scopes, now)), QueuedJob.of(job)
    slot_ad["Requirements"], heir.ad["Requirements"] = WITHIN_LIMITS, True
    pair = Snapshot([slot_ad], [heir.ad], {}, pool.domain)
    for match in negotiate(pair, Policy.from_settings({}), now.timestamp()).matches:
        claims = Claims(pool, now, submitters_ensure(pool, [match.submitter], scopes))
        if claims.add(match, heir, slot, slot_ad, job.preemption.placement, victim):
            claims.save()
            return True
    return False
