"""What is about to happen to a pool's jobs under one policy. Jobs are named by their labels."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from matchmaking.classad import ClassAd
from matchmaking.engine.machines.slot_states import Action, Step, next_step
from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.plan import HOPELESS, Plan, Preemption
from matchmaking.engine.negotiation.reservations import Wish
from matchmaking.engine.negotiation.shapes import IDLE
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.previews.preview import PlannedMatch
from matchmaking.engine.previews.tenants import Tenant
from matchmaking.engine.settings.negotiator import Policy

# Why each job fares as it does.
Reasons = dict[str, str]

_PREEMPTED = {
    Preemption.RANK: "Preempted for {}, whose job the slot ranks higher.",
    Preemption.PRIORITY: "Preempted for {}, who has the better priority.",
}


@dataclass(frozen=True)
class Outlook:
    snapshot: Snapshot
    plan: Plan
    policy: Policy
    now: float
    label: Callable[[int], str]  # of a job in the snapshot
    tenants: Sequence[Tenant]
    wishes: Sequence[Wish] = ()
    # Where busy machines await a new layout: the pool's slots once they have it.
    lasting_slots: Sequence[ClassAd] | None = None

    @cached_property
    def matches(self) -> list[PlannedMatch]:
        slots = self.snapshot.slots
        return [
            PlannedMatch(
                job=self.label(each.job),
                user=each.submitter,
                slot=slots[each.slot].text("Name"),
                preempts=each.preempts and each.preempts.value,
                victim=each.preempts and self._job_on(each.slot),
            )
            for each in self.plan.matches
        ]

    @cached_property
    def starts(self) -> dict[str, str]:
        """Each job's slot, which may have been promised to it in an earlier cycle."""
        promised = {slot.text("PreemptingJobId"): slot.text("Name") for slot in self._promised}
        return {k: slot for k, slot in promised.items() if k} | {
            each.job: each.slot for each in self.matches
        }

    @cached_property
    def evicted(self) -> Reasons:
        reasons = {
            slot.text("JobId"): f"Preempted for {slot.text('PreemptingUser')}."
            for slot in self._promised
            if slot.text("JobId") and slot.text("Activity") not in ("Vacating", "Killing")
        }
        for each in self.matches:
            if each.preempts and each.victim:
                reasons[each.victim] = _PREEMPTED[Preemption(each.preempts)].format(each.user)
        for tenant, step in self._steps:
            if step.evicted:
                when = " It may first use its retirement time." if step.retiring else ""
                reasons[tenant.label] = f"The slot's PREEMPT is true.{when}"
        return reasons

    @cached_property
    def suspended(self) -> Reasons:
        stopped = (tenant for tenant, step in self._steps if step.action is Action.SUSPEND)
        return {tenant.label: "The slot's SUSPEND is true." for tenant in stopped}

    @cached_property
    def hopeless(self) -> dict[int, str]:
        """The idle jobs that no machine could ever take, by index, and why."""
        if self.lasting_slots is None:
            return _hopeless(self.plan)
        return self._hopeless_among(self.snapshot.jobs)

    def hopeless_if_requeued(self, tenants: Sequence[Tenant]) -> Reasons:
        idle = [ClassAd({"JobStatus": IDLE}, tenant.queued) for tenant in tenants]
        return {tenants[at].label: why for at, why in self._hopeless_among(idle).items()}

    def why_waiting(self, labels: Iterable[str]) -> Reasons:
        if not (wanted := dict.fromkeys(labels, "")):
            return {}
        for each in self.plan.waiting:
            wanted |= {k: each.sentence for k in map(self.label, each.jobs) if k in wanted}
        return wanted

    @cached_property
    def holdings(self) -> Counter[str]:
        """The slots that each submitter has or is promised, once the evicted jobs have gone."""
        leaving = {tenant.slot for tenant, step in self._steps if step.evicted}
        leaving |= {each.slot for each in self.plan.matches if each.preempts}
        held = Counter(each.submitter for each in self.plan.matches)
        for at, slot in enumerate(self.snapshot.slots):
            if not slot.lookup("remoteuser") or slot.lookup("partitionableslot") is True:
                continue
            name = slot.text("PreemptingAccountingGroup") or slot.text("PreemptingUser")
            if not name and at not in leaving:
                name = slot.text("AccountingGroup") or slot.text("RemoteUser")
            if name:
                held[name if "@" in name else f"{name}@{self.snapshot.domain}"] += 1
        return held

    @cached_property
    def _promised(self) -> list[ClassAd]:
        return [slot for slot in self.snapshot.slots if slot.lookup("preemptinguser")]

    @cached_property
    def _steps(self) -> list[tuple[Tenant, Step]]:
        steps = []
        for tenant in self.tenants:
            slot = self.snapshot.slots[tenant.slot]
            if not tenant.can_suspend:
                slot = ClassAd({"WANT_SUSPEND": False}, slot)
            steps.append((tenant, next_step(slot, tenant.job, tenant.tenancy, self.now)))
        return steps

    @cached_property
    def _labels_by_slot(self) -> dict[int, str]:
        return {tenant.slot: tenant.label for tenant in self.tenants}

    def _job_on(self, at: int) -> str:
        """A dump may not say which job it is, and then its slot's name must do."""
        slot = self.snapshot.slots[at]
        return self._labels_by_slot.get(at) or slot.text("JobId") or slot.text("Name")

    def _hopeless_among(self, jobs: Sequence[ClassAd]) -> dict[int, str]:
        """With every slot closed, a cycle matches nothing and only says what could ever be."""
        if not jobs:
            return {}
        slots = self.snapshot.slots if self.lasting_slots is None else self.lasting_slots
        closed = replace(self.snapshot, slots=slots, jobs=jobs, closed=range(len(slots)))
        return _hopeless(negotiate(closed, self.policy, self.now))


def _hopeless(plan: Plan) -> dict[int, str]:
    return {
        at: each.sentence for each in plan.waiting if each.cause in HOPELESS for at in each.jobs
    }
