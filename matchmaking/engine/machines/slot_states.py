"""HTCondor's slot state machine: what a slot's policy wants done with its job, right now."""

from dataclasses import dataclass
from enum import Enum, auto

from matchmaking.classad import ClassAd, as_number, is_true


class Action(Enum):
    RUN = auto()
    SUSPEND = auto()
    VACATE = auto()
    KILL = auto()


@dataclass(frozen=True, slots=True)
class Tenancy:
    """What the slot's ad does not say of its run."""

    action: Action  # the last one decided
    run_seconds: float  # less the time spent suspended
    evicted: bool = False  # PREEMPT has been true, which cannot be taken back
    displaced: bool = False  # another job or a drain wants the slot, which can


@dataclass(frozen=True, slots=True)
class Step:
    action: Action
    evicted: bool
    retiring: bool = False
    # Retiring: until the job must begin to leave. Vacating: the most that it may take.
    seconds: float | None = None


def is_owners(slot: ClassAd, now: float) -> bool:
    """Whether a slot with no job belongs in the Owner state."""
    return is_true(slot.evaluate("IS_OWNER", now=now))


def next_step(slot: ClassAd, job: ClassAd, tenancy: Tenancy, now: float) -> Step:
    def holds(rule: str) -> bool:
        return is_true(slot.evaluate(rule, job, now=now))

    if tenancy.action in (Action.VACATE, Action.KILL):
        return Step(Action.KILL if holds("KILL") else tenancy.action, tenancy.evicted)

    if tenancy.action is Action.SUSPEND:
        evicted = tenancy.evicted or holds("PREEMPT")
        action = Action.RUN if holds("CONTINUE") else Action.SUSPEND
    elif holds("WANT_SUSPEND"):
        evicted = tenancy.evicted
        action = Action.SUSPEND if holds("SUSPEND") else Action.RUN
    else:
        evicted, action = tenancy.evicted or holds("PREEMPT"), Action.RUN
    if not (evicted or tenancy.displaced):
        return Step(action, evicted)

    # Vacating starts early enough to be over when retirement is.
    vacate = _granted(slot, job, "MachineMaxVacateTime", "JobMaxVacateTime", now)
    vacate = vacate if holds("WANT_VACATE") else 0
    left = retirement_left(slot, job, tenancy.run_seconds, now) - vacate
    if left > 0:
        return Step(action, evicted, retiring=True, seconds=left)
    return Step(Action.VACATE, evicted, seconds=vacate) if vacate else Step(Action.KILL, evicted)


def retirement_left(slot: ClassAd, job: ClassAd, run_seconds: float, now: float) -> float:
    promised = _granted(slot, job, "MaxJobRetirementTime", "MaxJobRetirementTime", now)
    return max(0.0, promised - run_seconds)


def _granted(slot: ClassAd, job: ClassAd, slots_name: str, jobs_name: str, now: float) -> float:
    """The slot's offer, in seconds. A job may ask for less, never for more."""
    offered = _seconds(as_number(slot.evaluate(slots_name, job, now=now)), otherwise=0)
    return min(offered, _seconds(as_number(job.evaluate(jobs_name, slot, now=now)), offered))


def _seconds(number: float | None, otherwise: float) -> float:
    longest = 2.0**31
    return otherwise if number is None else min(max(0.0, number), longest)
