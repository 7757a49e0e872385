"""Which big jobs get resources set aside, so that a stream of small ones cannot starve them."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from matchmaking.classad import ClassAd, Expr, as_number, evaluate, is_true
from matchmaking.engine.levels import as_level
from matchmaking.engine.plan import Cause, Plan
from matchmaking.engine.snapshot import Snapshot

# Of the slots with a free core, only the emptiest are tried.
SLOTS_TRIED = 20


class Wish(NamedTuple):
    job: int
    slot: int
    submitter: str
    amounts: Mapping[str, int]


def reservations_due(
    snapshot: Snapshot,
    plan: Plan,
    level: Expr | None,
    served: Collection[str],
    reserved_slots: Collection[int],
    blocked_since: float,
    now: float,
) -> list[Wish]:
    """At most one for each submitter who is under their share and is not among `served`.

    Under strict priority, `level` gives each job's, and only the highest that waits has its turn.
    """
    blocked = _waiting(plan, Cause.BUSY)
    overdue = {
        at for at in blocked if _number(snapshot.jobs[at], "EnteredCurrentStatus") <= blocked_since
    }
    if not overdue:
        return []
    if level:
        rivals = [*blocked, *_waiting(plan, Cause.OTHERS_AHEAD)]
        jobs = snapshot.jobs
        levels = {at: as_level(evaluate(level, jobs[at], jobs[at], now=now)) for at in rivals}
        highest = max(levels.values())
        blocked = [at for at in blocked if levels[at] == highest]
    firsts = _first_of_each(snapshot, blocked).items()
    heads = {name: job for name, job in firsts if job in overdue and name not in served}
    taken = {*reserved_slots, *snapshot.closed}
    scattered = [
        at
        for at, slot in enumerate(snapshot.slots)
        if "PartitionableSlot" in slot and at not in taken and _number(slot, "Cpus")
    ]
    scattered.sort(key=lambda at: -_number(snapshot.slots[at], "Cpus"))
    wishes = []
    for name in _under_their_share(snapshot) if scattered else ():
        if name not in heads:
            continue
        options = _options(snapshot, heads[name], scattered[:SLOTS_TRIED], now)
        if best := min(options, key=lambda option: option[:2], default=None):
            _, slot, amounts = best
            wishes.append(Wish(heads[name], slot, name, amounts))
            scattered.remove(slot)
    return wishes


def _waiting(plan: Plan, cause: Cause) -> list[int]:
    return [job for each in plan.waiting if each.cause is cause for job in each.jobs]


def _first_of_each(snapshot: Snapshot, blocked: list[int]) -> dict[str, int]:
    """Each submitter's first job, in their own order."""
    jobs = snapshot.jobs
    first: dict[str, int] = {}
    for job in sorted(blocked, key=lambda at: (-_number(jobs[at], "JobPrio"), at)):
        first.setdefault(_submitter(jobs[job], snapshot), job)
    return first


def _under_their_share(snapshot: Snapshot) -> list[str]:
    """Best priority first, as things stood before the cycle."""
    usage: Counter[str] = Counter()
    for slot in snapshot.slots:
        holder = slot.text("AccountingGroup") or slot.text("RemoteUser")
        usage[holder] += math.ceil(_number(slot, "SlotWeight"))
    active = {*usage, *(_submitter(job, snapshot) for job in snapshot.jobs)}
    claims = {
        name: 1 / each.priority for name, each in snapshot.standings.items() if name in active
    }
    unit = usage.total() / (sum(claims.values()) or 1)
    due = (name for name, claim in claims.items() if usage[name] < claim * unit)
    return sorted(due, key=lambda name: (-claims[name], name))


def _options(
    snapshot: Snapshot, job_index: int, slots: list[int], now: float
) -> Iterator[tuple[tuple[float, ...], int, dict[str, int]]]:
    """Each slot that would take the job if it were empty, after what that would cost the pool."""
    job = snapshot.jobs[job_index]
    for at in slots:
        slot = snapshot.slots[at]
        names = slot.text("MachineResources").split()
        empty = ClassAd({name: _number(slot, f"TotalSlot{name}") for name in names}, slot)
        sides = ((empty, job), (job, empty))
        if not all(is_true(my.evaluate("Requirements", other, now=now)) for my, other in sides):
            continue
        asked = {name: as_number(job.evaluate(f"Request{name}", empty, now=now)) for name in names}
        amounts = {name: math.ceil(n) for name, n in asked.items() if n and 0 < n < math.inf}
        amounts.setdefault("Cpus", 1)
        lacking = [max(0, 1 - _number(slot, name) / amount) for name, amount in amounts.items()]
        if any(lacking):
            yield (amounts["Cpus"], sum(lacking)), at, amounts


def _submitter(job: ClassAd, snapshot: Snapshot) -> str:
    return f"{job.text('AccountingGroup') or job.text('Owner')}@{snapshot.domain}"


def _number(ad: ClassAd, name: str) -> float:
    return as_number(ad.evaluate(name)) or 0
