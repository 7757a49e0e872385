"""How a reservation shows in a snapshot: as a further clause of its slot's Requirements."""

from collections.abc import Callable, Mapping

from matchmaking.classad import Binary, ClassAd, Expr, as_expr, evaluate, is_true, parse, unparse
from matchmaking.engine.negotiation.levels import as_level

IS_ITS_JOB = "TARGET.ReservedSlot =?= MY.Name"
MAY_BACKFILL = "MY.ReservationBackfill =?= true"
# The negotiator asks this of a slot only to explain a wait. In earnest, an empty one is ready.
IS_EMPTY = "MY.Cpus == MY.TotalSlotCpus"


def would_agree(slot: ClassAd, free: Mapping[str, int], job: ClassAd, now: float) -> bool:
    """Whether both sides would, if the slot had so much free."""
    then = ClassAd(free, slot)
    sides = ((then, job), (job, then))
    return all(is_true(my.evaluate("Requirements", it, now=now)) for my, it in sides)


def leaving(kept: Mapping[str, int]) -> str:
    """The clause for a job that leaves so much free."""
    clauses = (f"(TARGET.Request{k} ?: 0) <= MY.{k} - {n}" for k, n in kept.items() if n)
    return " && ".join([f"MY.Cpus > {kept['Cpus']}", *clauses])


def guard_slot(
    slot: ClassAd,
    job: ClassAd,
    label: str,
    *,
    is_ready: bool,
    leaves_enough: Callable[[], str],
    waits_only_for_backfill: Callable[[], bool],
    level: Expr | None,
    now: float,
) -> None:
    """Changes both ads. Quotas and limits still bind the job, which starts by an ordinary match."""
    if is_ready:
        job["ReservedSlot"] = slot.text("Name")
        ways_in = [IS_ITS_JOB]
    else:
        ways_in = [IS_EMPTY, leaves_enough()]
        # Short jobs may use what is kept for as long as others are in the way regardless.
        if not waits_only_for_backfill():
            ways_in.append(MAY_BACKFILL)
    if level:
        own = max(as_level(evaluate(level, job, job, now=now)), -1e300)
        ways_in.append(f"(({unparse(level)}) > {unparse(own)}) =?= true")
    guard = parse(" || ".join(f"({way})" for way in ways_in))
    # So that a job which is kept off counts as blocked, and not as refused.
    slot.update({"ReservedFor": label, "UnreservedRequirements": slot["Requirements"]})
    slot["Requirements"] = Binary("&&", guard, as_expr(slot["Requirements"]))
