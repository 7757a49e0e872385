"""Giving slots to jobs. The caller holds the pool's lock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from matchmaking.classad import ClassAd
from matchmaking.classad.json_form import value_to_json
from matchmaking.engine.negotiation.plan import Match
from matchmaking.models import Job, JobEvent, Machine, Pool, Reservation, Run, Slot, Submitter
from matchmaking.models.runs import new_run_token
from matchmaking.services.bulk import PlainRow, rows_insert, rows_update, save_all
from matchmaking.services.cycle.claim_terms import TermsAt
from matchmaking.services.cycle.queue import QueuedJob
from matchmaking.services.jobs.status import status_fields
from matchmaking.services.key_lists import among
from matchmaking.services.machines.slots import slot_carve

WRITTEN_AT_A_TIME = 1000  # so that the database need not wait for all to be ready
RESOURCE_FIELDS = ["cpus", "memory_mb", "disk_kb", "cores", "other_resources"]


class _Grant(NamedTuple):
    match: Match
    job: QueuedJob
    slot: Slot
    claim: dict[str, object]
    placement: Mapping[str, object] | None
    charge: PlainRow


@dataclass
class Claims:
    """Gathers the changes of many matches, to write them in a few statements."""

    pool: Pool
    now: datetime
    submitters: dict[str, Submitter]
    _grants: list[_Grant] = field(default_factory=list)
    _written: int = 0
    _carved: dict[int, Slot] = field(default_factory=dict)

    def add(
        self,
        match: Match,
        job: QueuedJob,
        slot: Slot,
        slot_ad: ClassAd,
        placement: Mapping[str, object] | None,
        victim: str | None = None,
    ) -> bool:
        """Whether the resources are still free. Only a partitionable `slot` is changed."""
        claimed = slot if match.takes is None else self._carve(slot, match.takes, job)
        if claimed is None or claimed.claim:
            return False
        shared, charge = self._terms.of(match.submitter, job, slot_ad)
        claim = {**shared, "JobId": job.label, "CurrentRank": value_to_json(match.slot_rank)}
        if victim is not None:
            claim["PreemptedOwner"] = value_to_json(victim)
        self._grants.append(_Grant(match, job, claimed, claim, placement, charge))
        submitter = self.submitters[match.submitter]
        submitter.in_use += match.weight
        submitter.first_used_at = submitter.first_used_at or self.now
        submitter.last_used_at = self.now
        if len(self._grants) - self._written >= WRITTEN_AT_A_TIME:
            self._write()
        return True

    def _carve(self, slot: Slot, takes: Mapping[str, float], job: QueuedJob) -> Slot | None:
        self._carved[slot.pk] = slot
        holder, cores = self._reserved.get(slot.pk, (None, []))
        return slot_carve(slot, takes, self._dynamic_names, [] if holder == job.pk else cores)

    @cached_property
    def _dynamic_names(self) -> set[str]:
        return set(self.pool.slots.exclude(parent=None).order_by().values_list("name", flat=True))

    @cached_property
    def _reserved(self) -> dict[int, tuple[int, list[int]]]:
        rows = Reservation.objects.filter(slot__pool=self.pool).values_list("slot", "job", "cores")
        return {slot: (job, cores) for slot, job, cores in rows}

    @cached_property
    def _terms(self) -> TermsAt:
        return TermsAt(self.now, self.pool.domain)

    def save(self) -> None:
        if not self._grants:
            return
        self._write()
        machines = among({grant.slot.machine_id for grant in self._grants})
        Machine.objects.filter(pk__in=machines).update(has_orders=True)
        save_all(list(self._carved.values()), RESOURCE_FIELDS)
        save_all(list(self.submitters.values()), ["in_use", "first_used_at", "last_used_at"])

    def _write(self) -> None:
        grants, self._written = self._grants[self._written :], len(self._grants)
        self._write_slots(grants)
        rows_insert(
            Run(pool=self.pool, matched_at=self.now, is_uncharged=True), map(self._run, grants)
        )
        jobs = (
            {"id": it.job.pk, "version": it.job.version + 1, "slot_name": it.slot.name}
            for it in grants
        )
        rows_update(Job, jobs, **status_fields(Job.Status.RUNNING, self.now), started_at=None)
        events = ({"job_id": it.job.pk, "message": f"Matched to {it.slot.name}."} for it in grants)
        rows_insert(JobEvent(at=self.now, kind=JobEvent.Kind.MATCHED), events)

    def _write_slots(self, grants: Sequence[_Grant]) -> None:
        busy = {"state": Slot.State.CLAIMED, "activity": Slot.Activity.BUSY}
        claims = ({"id": it.slot.id, "claim": it.claim} for it in grants if it.match.takes is None)
        rows_update(Slot, claims, **busy, state_since=self.now, activity_since=self.now)
        dynamic = [grant for grant in grants if grant.match.takes is not None]
        for grant in dynamic:
            grant.slot.claim = grant.claim
            grant.slot.enter(Slot.State.CLAIMED, Slot.Activity.BUSY, self.now)
        Slot.objects.bulk_create(grant.slot for grant in dynamic)

    def _run(self, grant: _Grant) -> PlainRow:
        return {
            "job_id": grant.job.pk,
            "machine_id": grant.slot.machine_id,
            "slot_id": grant.slot.id,
            "slot_name": grant.slot.name,
            "submitter_id": self.submitters[grant.match.submitter].id,
            "weight": grant.match.weight,
            "token": new_run_token(),
            "placement": grant.placement or "",
            **grant.charge,
        }
