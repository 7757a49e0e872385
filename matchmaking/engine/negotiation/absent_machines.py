"""A cycle sees only the machines that report. This asks the others about the jobs left over."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from matchmaking.classad import ClassAd
from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.plan import Cause, Plan, Waiting
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.negotiator import Policy

_UNSUITED = (Cause.NO_SLOTS, Cause.NOTHING_FITS, Cause.REFUSED)
_ABSENT = "Only machines that are absent suit it. It waits for one of them to report again."


def with_absent_machines(
    plan: Plan,
    snapshot: Snapshot,
    absent_slots: Callable[[], Sequence[ClassAd]],
    policy: Policy,
    now: float,
) -> Plan:
    """The same plan, with a truer reason for each job that only an absent machine suits."""
    asked = sorted(job for each in plan.waiting if each.cause in _UNSUITED for job in each.jobs)
    if not asked or not (slots := absent_slots()):
        return plan
    # With every slot closed, a cycle matches nothing and only says what could ever be.
    jobs = [snapshot.jobs[at] for at in asked]
    closed = replace(snapshot, slots=slots, jobs=jobs, closed=range(len(slots)))
    found = []
    for each in negotiate(closed, policy, now).waiting:
        suited = [asked[at] for at in each.jobs]
        if each.cause == Cause.MAINTENANCE:
            found.append(replace(each, jobs=suited))
        elif each.cause == Cause.CLOSED and snapshot.slots:
            found.append(Waiting(suited, Cause.ABSENT, _ABSENT))
    moved = {job for each in found for job in each.jobs}
    rest = (replace(it, jobs=[job for job in it.jobs if job not in moved]) for it in plan.waiting)
    return replace(plan, waiting=[*(each for each in rest if each.jobs), *found])
