"""Counting what a pool has now. Nothing here reads finished jobs."""

from collections import Counter
from collections.abc import Mapping

from django.db.models import Count, Q, Sum

from matchmaking.models import Job, Machine, Pool, Run, Slot, User
from matchmaking.models.jobs import JobQuerySet
from matchmaking.models.machines import MachineQuerySet

# By measure, such as "cores_by_user", then by state or user.
Levels = dict[str, dict[str, float]]

USERS_KEPT = 20
OTHERS = "(others)"  # No user name has brackets.

CORE_STATES = ("busy", "free", "owner", "drained", "absent")
_CORE_STATE_OF: Mapping[str, str] = {
    Slot.State.UNCLAIMED: "free",
    Slot.State.BACKFILL: "free",
    Slot.State.OWNER: "owner",
    Slot.State.DRAINED: "drained",
}
JOB_STATES = ("running", "idle", "held")
_JOB_STATE_OF: Mapping[int, str] = {
    **dict.fromkeys(Job.ON_A_SLOT, "running"),
    Job.Status.IDLE: "idle",
    Job.Status.HELD: "held",
}


def levels_of(pool: Pool) -> Levels:
    jobs = _queue(pool).values_list("submission__owner").annotate(Count("pk"))
    return {
        "cores_by_state": dict(cores_by_state(pool)),
        "jobs_by_state": dict(jobs_by_state(pool)),
        "cores_by_user": largest(_cores_by_user(pool), USERS_KEPT),
        "jobs_by_user": largest(dict(jobs), USERS_KEPT),
    }


def largest(amounts: Mapping[str, float], count: int) -> dict[str, float]:
    """The `count` largest, largest first, and the rest summed under OTHERS."""
    names = sorted(amounts.keys() - {OTHERS}, key=lambda name: (-amounts[name], name))
    kept = {name: amounts[name] for name in names[:count]}
    rest = sum(amount for name, amount in amounts.items() if name not in kept)
    return kept | ({OTHERS: rest} if rest else {})


def cores_by_state(pool: Pool) -> dict[str, int]:
    here = Q(machine__in=_present(pool))
    rows = pool.slots.order_by().values_list("state")
    cores = dict.fromkeys(CORE_STATES, 0)
    for state, every, present in rows.annotate(
        every=Sum("cpus"), present=Sum("cpus", filter=here, default=0)
    ):
        cores[_CORE_STATE_OF.get(state, "busy")] += present
        cores["absent"] += every - present
    return cores


def jobs_by_state(pool: Pool, of: User | None = None) -> dict[str, int]:
    jobs = _queue(pool).filter(submission__user=of) if of else _queue(pool)
    counts = Counter(dict.fromkeys(JOB_STATES, 0))
    for status, count in jobs.values_list("status").annotate(count=Count("*")):
        counts[_JOB_STATE_OF[status]] += count
    return dict(counts)


def machines_by_state(pool: Pool) -> dict[str, int]:
    up = _present(pool).count()
    return {"up": up, "absent": pool.machines.count() - up}


def _cores_by_user(pool: Pool) -> dict[str, int]:
    """Only our own pools have runs. In HTCondor's, a slot names its user."""
    if pool.runs_jobs:
        runs = Run.objects.live().filter(pool=pool).order_by()
        return dict(runs.values_list("job__submission__owner").annotate(Sum("slot__cpus")))
    claimed = pool.slots.filter(state__in=(Slot.State.CLAIMED, Slot.State.PREEMPTING)).order_by()
    cores: Counter[str] = Counter()
    for user, count in claimed.values_list("claim__RemoteUser").annotate(Sum("cpus")):
        if user:
            cores[str(user).partition("@")[0]] += count
    return dict(cores)


def _queue(pool: Pool) -> JobQuerySet:
    return Job.objects.filter(pool=pool, status__in=list(_JOB_STATE_OF)).order_by()


def _present(pool: Pool) -> MachineQuerySet:
    machines = Machine.objects.filter(pool=pool)
    return machines.present(pool.now) if pool.runs_jobs else machines
