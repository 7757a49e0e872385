"""A job on a slot, and what the slot's rules do with it."""

import math
from dataclasses import dataclass

from matchmaking.classad import Expr, as_number
from matchmaking.engine.machines.slot_states import Action, Tenancy, next_step, retirement_left
from matchmaking.engine.previews.tenants import label_of
from matchmaking.engine.simulation.backlog import Job
from matchmaking.engine.simulation.reads import Reads
from matchmaking.engine.simulation.slots import Slot, entering

_COPIED_FROM_JOB = ("concurrencylimits", "jobuniverse", "niceuser")


@dataclass(eq=False, slots=True)
class Tenant:
    job: Job
    slot: Slot
    since: float  # in the replay
    started: float  # moved on by the time that it was suspended
    limits: str = ""
    retires_at: float = 0
    suspended_at: float | None = None
    is_evicted: bool = False
    is_watched: bool = True  # whether its slot's rules could yet act
    is_outrankable: bool = True
    successor: Job | None = None
    successors_rank: float = 0

    @classmethod
    def moving_in(
        cls, job: Job, slot: Slot, rank: float, domain: str, reads: Reads, now: float
    ) -> "Tenant":
        """Writes the claim into the slot's ad."""
        tenant, claim = cls(job, slot, now, now - job.done), slot.ad.own
        job.begin_run(now)
        user = f"{job.ad.text('Owner')}@{domain}"
        claim.update(entering("Claimed", "Busy", tenant.started), currentrank=rank)
        claim.update(remoteuser=user, remoteowner=user, jobid=label_of(job.ad))
        claim.update(jobstart=int(tenant.started))
        claim.update({k: job.ad.evaluate(k, now=now) for k in _COPIED_FROM_JOB if k in job.ad.own})
        if job.submitter != user:
            claim["accountinggroup"] = job.submitter
        if (runtime := as_number(job.ad.evaluate("ExpectedRuntime", slot.ad, now=now))) is not None:
            claim["remoteexpectedruntime"] = runtime
        tenant.limits = slot.ad.text("ConcurrencyLimits")
        tenant._settle_terms(now)

        rules = (claim.get(name) for name in ("preempt", "suspend"))
        retirement = claim.get("maxjobretirementtime")
        tenant.is_watched = any(reads.may_come_true(it, slot.ad, job.ad, now) for it in rules)
        tenant.is_watched |= isinstance(retirement, Expr) and tenant._terms_move(reads, retirement)
        ranking = claim.get("rank")
        tenant.is_outrankable = not isinstance(ranking, int | float) or ranking > rank
        return tenant

    @property
    def ends_at(self) -> float:
        return self.started + self.job.task.seconds if self.suspended_at is None else math.inf

    def run_seconds(self, now: float) -> float:
        return (self.suspended_at or now) - self.started

    def promise_to(self, successor: Job, rank: float) -> None:
        self.successor, self.successors_rank, self.is_watched = successor, rank, True
        self.slot.ad.own.update(
            preemptinguser=successor.submitter,
            preemptingrank=rank,
            preemptingconcurrencylimits=successor.ad.evaluate("ConcurrencyLimits"),
        )

    def show_timers(self, now: int) -> None:
        claim = self.slot.ad.own
        claim["totaljobruntime"] = int(self.run_seconds(now))
        claim["retirementtimeremaining"] = max(0, math.ceil(self.retires_at - now))

    def must_leave(self, now: int) -> bool:
        """Takes the step that its slot's rules call for."""
        self.show_timers(now)
        action = Action.RUN if self.suspended_at is None else Action.SUSPEND
        state = Tenancy(action, self.run_seconds(now), self.is_evicted, self.successor is not None)
        step = next_step(self.slot.ad, self.job.ad, state, now)
        self.is_evicted = step.evicted
        if step.action in (Action.VACATE, Action.KILL):
            return True
        if step.action is Action.SUSPEND:
            self.suspended_at, activity = self.suspended_at or now, "Suspended"
        else:
            self.started += now - (self.suspended_at or now)
            self.suspended_at, activity = None, "Retiring" if step.retiring else "Busy"
        if self.slot.ad.own["activity"] != activity:
            self.slot.ad.own.update(activity=activity, enteredcurrentactivity=now)
        self._settle_terms(now)
        return False

    def _settle_terms(self, now: float) -> None:
        if self.slot.ad.own.get("maxjobretirementtime"):
            left = retirement_left(self.slot.ad, self.job.ad, self.run_seconds(now), now)
            self.retires_at = now + left

    def _terms_move(self, reads: Reads, retirement: Expr) -> bool:
        """Retirement matters only to one who may be preempted."""
        can_lose = reads.preempts_by_priority or isinstance(self.slot.ad.own.get("rank"), Expr)
        return can_lose and reads.moves(retirement)
