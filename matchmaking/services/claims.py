"""Giving slots to jobs. The caller holds the pool's lock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from django.db.models import OuterRef, Subquery

from matchmaking.classad import ClassAd, Value, as_number
from matchmaking.engine.plan import Match
from matchmaking.engine.slot_states import retirement_left
from matchmaking.models import Job, JobEvent, Machine, Pool, Reservation, Run, Slot, Submitter
from matchmaking.models.usage import OpenCharge
from matchmaking.services.bulk import BATCH, batches, save_all
from matchmaking.services.job_status import status_fields
from matchmaking.services.slots import slot_carve
from matchmaking.services.usage_totals import charge_for

# What a claimed slot says of its job, where the job has it.
COPIED_FROM_JOB = ("ConcurrencyLimits", "JobUniverse", "NiceUser")
STATE_FIELDS = ["state", "activity", "state_since", "activity_since", "claim"]
RESOURCE_FIELDS = ["cpus", "memory_mb", "disk_kb", "cores", "other_resources"]


def retirement_terms(
    slot: ClassAd, job: ClassAd, run_seconds: float, now: datetime
) -> dict[str, int]:
    """For a claim: the moment from which the negotiator may preempt its job."""
    left = retirement_left(slot, job, run_seconds, now.timestamp())
    return {"JobRetiresAt": int(now.timestamp() + left) if left else 0}


@dataclass
class Claims:
    """Gathers the changes of many matches, to write them in a few statements."""

    pool: Pool
    now: datetime
    submitters: dict[str, Submitter]
    dynamic_names: set[str]
    changed_slots: dict[int, Slot] = field(default_factory=dict)
    dynamic_slots: list[Slot] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    charges: list[OpenCharge] = field(default_factory=list)

    def add(
        self,
        match: Match,
        job: Job,
        job_ad: ClassAd,
        slot: Slot,
        slot_ad: ClassAd,
        placement: Mapping[str, object] | None = None,
    ) -> Slot | None:
        """Returns the claimed slot, or None where the resources are no longer free."""
        claimed = slot if match.takes is None else self._carve(slot, match.takes, job)
        if claimed is None or claimed.claim:
            return None
        self.changed_slots[slot.pk] = slot
        if claimed is not slot:
            self.dynamic_slots.append(claimed)
        claimed.claim = self._claim(match, job, job_ad) | retirement_terms(
            slot_ad, job_ad, 0, self.now
        )
        # As START saw it, so that a job is held to the run time that got it the slot.
        if (runtime := as_number(job_ad.evaluate("ExpectedRuntime", slot_ad))) is not None:
            claimed.claim |= ClassAd({"RemoteExpectedRuntime": runtime}).to_json()
        claimed.enter(Slot.State.CLAIMED, Slot.Activity.BUSY, self.now)

        submitter = self.submitters[match.submitter]
        submitter.in_use += match.weight
        submitter.first_used_at = submitter.first_used_at or self.now
        submitter.last_used_at = self.now
        run = Run(
            pool=self.pool,
            job_id=job.pk,
            machine_id=slot.machine_id,
            slot=claimed,
            slot_name=claimed.name,
            submitter=submitter,
            weight=match.weight,
            matched_at=self.now,
            placement=placement,
        )
        self.runs.append(run)
        self.charges.append(charge_for(run, job.submission.owner, job_ad, slot_ad))
        return claimed

    def _carve(self, slot: Slot, takes: Mapping[str, float], job: Job) -> Slot | None:
        holder, cores = self._reserved.get(slot.pk, (None, []))
        return slot_carve(slot, takes, self.dynamic_names, [] if holder == job.pk else cores)

    @cached_property
    def _reserved(self) -> dict[int, tuple[int, list[int]]]:
        rows = Reservation.objects.filter(slot__pool=self.pool).values_list("slot", "job", "cores")
        return {slot: (job, cores) for slot, job, cores in rows}

    def _claim(self, match: Match, job: Job, ad: ClassAd) -> dict[str, object]:
        user = f"{job.submission.owner}@{self.pool.domain}"
        claim: dict[str, Value] = {
            "RemoteUser": user,
            "RemoteOwner": user,
            "JobId": job.label,
            "JobStart": int(self.now.timestamp()),
            "CurrentRank": match.slot_rank,
        }
        if match.submitter != user:
            claim["AccountingGroup"] = match.submitter
        copied = {name: ad.evaluate(name) for name in COPIED_FROM_JOB if name in ad}
        return ClassAd(claim | copied).to_json()

    def save(self) -> None:
        save_all(list(self.changed_slots.values()), STATE_FIELDS + RESOURCE_FIELDS)
        Slot.objects.bulk_create(self.dynamic_slots, BATCH)
        save_all(list(self.submitters.values()), ["in_use", "first_used_at", "last_used_at"])
        slot_name = Subquery(Run.objects.live().filter(job=OuterRef("pk")).values("slot_name"))
        for runs in batches(self.runs):
            Run.objects.bulk_create(runs)
            jobs = Job.objects.filter(pk__in=[run.job_id for run in runs])
            jobs.update(
                **status_fields(Job.Status.RUNNING, self.now), slot_name=slot_name, started_at=None
            )
            JobEvent.objects.bulk_create(self._matched(run) for run in runs)
            Machine.objects.filter(pk__in={run.machine_id for run in runs}).update(has_orders=True)
        OpenCharge.objects.bulk_create(self.charges, BATCH)

    def _matched(self, run: Run) -> JobEvent:
        message = f"Matched to {run.slot_name}."
        return JobEvent(job_id=run.job_id, at=self.now, kind=JobEvent.Kind.MATCHED, message=message)
