"""Why a free slot has no job."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from matchmaking.classad import BudgetExceeded, ClassAd
from matchmaking.classad.columns import EVERY_NAME, Side
from matchmaking.engine.jobs.platforms import SUITS
from matchmaking.engine.machines.maintenance import USUAL
from matchmaking.engine.negotiation.accounts import FROM_THE_SLOTS
from matchmaking.engine.negotiation.judging import REQUIREMENTS
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.plan import Cause, Plan
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.negotiator import Policy
from matchmaking.engine.slot_funnel import FailingClause, Shortage, SlotFunnel
from matchmaking.formats.wording import counted

CLAUSE_IN_A_SENTENCE = 200
_HELD = ClassAd({"JobStatus": 5})
_OF_USAGE = frozenset([EVERY_NAME, *(f"submitter{name}" for name in FROM_THE_SLOTS)])
_UNITS = {"cpus": "cores", "memory": "MB of memory", "disk": "KB of disk"}


class Idleness(StrEnum):
    # Read from the records
    IN_USE = "in-use"
    PROMISED = "promised"
    ABSENT = "absent"
    DRAINING = "draining"
    MAINTENANCE = "maintenance"
    RESTING = "resting"
    NEW_LAYOUT = "new-layout"
    PAUSED = "paused"
    # Found by judging the queue
    OWNER = "owner"
    NO_JOBS = "no-jobs"
    REFUSES = "refuses"
    UNWANTED = "unwanted"
    TOO_LITTLE = "too-little"
    RESERVED = "reserved"
    QUOTA = "quota"
    CEILING = "ceiling"
    LIMIT = "limit"
    PASSED_OVER = "passed-over"
    NEXT_CYCLE = "next-cycle"
    BAD_EXPRESSION = "bad-expression"


Reason: TypeAlias = tuple[Idleness, str]
_BOUNDS = {
    Cause.QUOTA: Idleness.QUOTA,
    Cause.CEILING: Idleness.CEILING,
    Cause.LIMIT: Idleness.LIMIT,
}


class Stage(NamedTuple):
    label: str
    jobs: int


@dataclass(frozen=True)
class SlotVerdict:
    """Jobs are named by their index in the snapshot."""

    cause: Idleness
    sentence: str
    job: int | None = None  # the one that the next cycle would put here first
    funnel: Sequence[Stage] = ()
    slot_clauses: Sequence[FailingClause] = ()
    job_clauses: Sequence[FailingClause] = ()


def explain_idle(
    snapshot: Snapshot, policy: Policy, row: int, now: float, label: Callable[[int], str]
) -> SlotVerdict:
    """For a slot that is open and unclaimed. A cycle is run only if some job suits it."""
    with suppress(BudgetExceeded):
        return _verdict(snapshot, policy, row, now, label)
    # A costly job is no fault of the slot's, so what a cycle would set aside is left out.
    plan = negotiate(snapshot, policy, now)
    aside = {job for it in plan.waiting if it.cause == Cause.BAD_EXPRESSION for job in it.jobs}
    if aside and (plan.matches or len(aside) < sum(len(it.jobs) for it in plan.waiting)):
        rest = [_HELD if at in aside else job for at, job in enumerate(snapshot.jobs)]
        with suppress(BudgetExceeded):
            verdict = _verdict(replace(snapshot, jobs=rest), policy, row, now, label)
            left_out = counted(len(aside), "job")
            note = f"This leaves out {left_out} whose expressions cannot be evaluated."
            return replace(verdict, sentence=f"{verdict.sentence} {note}")
    sentence = "Its expressions, or those of the idle jobs, cost too much to evaluate."
    return SlotVerdict(Idleness.BAD_EXPRESSION, sentence)


def explain_alone(snapshot: Snapshot, policy: Policy, row: int, now: float) -> SlotVerdict | None:
    """The same, from a snapshot that lacks the other slots. None if they bear on the answer."""
    with suppress(BudgetExceeded):
        market = Market(snapshot, policy, now, frozenset([EVERY_NAME]))
        if not _reads_usage(market):
            found = _sifted(market, snapshot.slots[row], row, now)
            return found if isinstance(found, SlotVerdict) else None
    return None


def _reads_usage(market: Market) -> bool:
    table = market.slots.table
    read = table.reads([*((REQUIREMENTS, side) for side in Side), *market.partitions.questions()])
    shapes = {batch.shape for batches in market.queues.values() for batch in batches}
    return not all(_OF_USAGE.isdisjoint(table.reach(it.ad, read)) for it in shapes)


def _verdict(
    snapshot: Snapshot, policy: Policy, row: int, now: float, label: Callable[[int], str]
) -> SlotVerdict:
    market, slot = Market(snapshot, policy, now, frozenset([EVERY_NAME])), snapshot.slots[row]
    funnel = _sifted(market, slot, row, now)
    if isinstance(funnel, SlotVerdict):
        return funnel
    plan = negotiate(snapshot, policy, now)
    coming = [match.job for match in plan.matches if match.slot == row]
    suiting = funnel.jobs(funnel.suiting)
    reason = _coming(coming, label) if coming else _kept_away(plan, suiting, label)
    return _told(funnel, slot, reason, coming)


def _sifted(market: Market, slot: ClassAd, row: int, now: float) -> SlotVerdict | SlotFunnel:
    """The verdict if no job suits the slot. Otherwise only a cycle can tell."""
    is_owners = slot.text("State") == "Owner"
    if not market.queues:
        if is_owners:
            return SlotVerdict(Idleness.OWNER, "It is in the Owner state, and no job is waiting.")
        return SlotVerdict(Idleness.NO_JOBS, "No job is waiting to be matched.")
    funnel = SlotFunnel(market, slot, row, now)
    if USUAL.name in slot and not funnel.fitting.any():
        usual = dict.fromkeys(("Requirements", "UnreservedRequirements"), slot[USUAL.name])
        funnel = SlotFunnel(market, ClassAd(usual, slot), row, now)
        if funnel.fitting.any():
            sentence = (
                f"Every job that suits it would overrun the maintenance {slot['Maintenance']}."
            )
            return _told(funnel, slot, (Idleness.MAINTENANCE, sentence))
    if funnel.suiting.any():
        return funnel
    return _told(funnel, slot, _unsuited(funnel, slot.text("ReservedFor"), is_owners=is_owners))


def _told(
    funnel: SlotFunnel, slot: ClassAd, reason: Reason, coming: Sequence[int] = ()
) -> SlotVerdict:
    stages = [
        Stage("are idle", funnel.count(funnel.idle)),
        Stage("want this slot", funnel.count(funnel.wanting)),
        Stage("pass its START", funnel.count(funnel.accepted)),
        Stage("fit in what it has free", funnel.count(funnel.fitting)),
    ]
    if "ReservedFor" in slot:
        stages.append(Stage("may pass its reservation", funnel.count(funnel.suiting)))
    stages.append(Stage("would get it in the next cycle", len(coming)))
    clauses = funnel.slot_clauses(funnel.idle), funnel.job_clauses()
    return SlotVerdict(*reason, next(iter(coming), None), stages, *clauses)


def _unsuited(funnel: SlotFunnel, reserved_for: str, *, is_owners: bool) -> Reason:
    if reserved_for:
        return Idleness.RESERVED, f"It is reserved for job {reserved_for}, and kept from others."
    if not funnel.passing_start.any():
        blame = _blame(funnel.slot_clauses(funnel.idle, if_empty=True))
        refusal = f"START refuses every idle job{blame}"
        if is_owners:
            return Idleness.OWNER, f"It is in the Owner state, and its {refusal}"
        return Idleness.REFUSES, f"Its {refusal}"
    if not funnel.wanting.any():
        blame = _blame(funnel.job_clauses(if_empty=True))
        return Idleness.UNWANTED, f"No idle job's Requirements accept it{blame}"
    if not funnel.accepted.any():
        blame = _blame(funnel.slot_clauses(funnel.wanting, if_empty=True))
        return Idleness.REFUSES, f"Its START refuses every job that wants it{blame}"
    if lacks := "; ".join(map(_lack, funnel.shortages())):
        return Idleness.TOO_LITTLE, f"Too little of it is left: {lacks}."
    clauses = [*funnel.slot_clauses(funnel.accepted), *funnel.job_clauses()]
    return Idleness.TOO_LITTLE, f"It has too little for the jobs that want it{_blame(clauses)}"


def _blame(clauses: Sequence[FailingClause]) -> str:
    """Ends a sentence with the first of the clauses."""
    if not clauses:
        return "."
    worst = clauses[0]
    if worst.text == str(SUITS):
        return f": it cannot run the platform of {counted(worst.failures, 'job')}."
    text = worst.text[:CLAUSE_IN_A_SENTENCE] + "…" * (len(worst.text) > CLAUSE_IN_A_SENTENCE)
    if worst.undefined < worst.failures:
        return f": {text} fails for {counted(worst.failures, 'job')}."
    lack = f", for lack of {' or '.join(worst.missing[:3])}" if worst.missing else ""
    return f": {text} is undefined for {counted(worst.failures, 'job')}{lack}."


def _lack(shortage: Shortage) -> str:
    name, left, least, jobs = shortage
    unit = _UNITS.get(name.lower(), name)
    needs = f"need{'s' * (jobs == 1)} at least {least:,.12g} {unit}"
    return f"{counted(jobs, 'job')} {needs}, and it has {left:,.12g}"


def _coming(jobs: Sequence[int], label: Callable[[int], str]) -> Reason:
    more = f" and {len(jobs) - 1:,} more" if len(jobs) > 1 else ""
    sentence = f"A cycle run now would give it to job {label(jobs[0])}{more}."
    return Idleness.NEXT_CYCLE, sentence


def _kept_away(plan: Plan, suiting: set[int], label: Callable[[int], str]) -> Reason:
    """Some jobs suit the slot, and yet the plan leaves it free."""
    left = {at: suiting.intersection(it.jobs) for at, it in enumerate(plan.waiting)}
    sizes = Counter({at: len(jobs) for at, jobs in left.items() if jobs})
    if not sizes:
        sentence = "A cycle run now would give every job that suits it another slot."
        return Idleness.PASSED_OVER, sentence
    commonest = [at for at, _ in sizes.most_common()]
    at = next((at for at in commonest if plan.waiting[at].cause in _BOUNDS), commonest[0])
    waiting = plan.waiting[at]
    sentence = f"Job {label(min(left[at]))} suits it, but is held back. {waiting.sentence}"
    return _BOUNDS.get(waiting.cause, Idleness.PASSED_OVER), sentence
