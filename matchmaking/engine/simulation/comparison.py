"""Two replays of one workload, side by side."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np
from pydantic import BaseModel

from matchmaking.classad.columns import Floats, Rows
from matchmaking.engine.simulation.replay import Outcome, replay
from matchmaking.engine.simulation.setup import CYCLE_SECONDS, Setup, amount
from matchmaking.engine.simulation.workload import Basis, Task, Workload

MOST_POINTS = 288
MOST_USERS = 25
LENGTHS = {600: "up to 10 min", 3600: "10 min to 1 h", 6 * 3600: "1 to 6 h", math.inf: "over 6 h"}
SIZES = {1: "1 core", 4: "2 to 4 cores", 16: "5 to 16 cores", math.inf: "over 16 cores"}
ASSUMPTIONS = {
    Basis.MEASURED: "the time that it really ran",
    Basis.DECLARED: "the ExpectedRuntime that it declares",
    Basis.SIBLINGS: "the median of its submission's completed jobs",
    Basis.USER: "the median of its user's completed jobs",
    Basis.DEFAULT: "the default",
}

Part = TypeVar("Part")


class Both(BaseModel, Generic[Part]):
    present: Part
    proposed: Part


class Wait(BaseModel):
    seconds: float
    is_longer: bool  # than that, since jobs still waited at the end

    def __str__(self) -> str:
        hours, minutes = divmod(round(self.seconds / 60), 60)
        parts = [f"{hours} h" if hours else "", f"{minutes} min" if minutes or not hours else ""]
        return " ".join(filter(None, ["over" if self.is_longer else "", *parts]))


class Waits(BaseModel):
    median: Wait
    p90: Wait
    never_started: int


class Row(Both[Waits]):
    label: str
    jobs: int


class Totals(BaseModel):
    cores: float
    utilisation: float  # in per cent
    completed: int
    preempted: int  # runs that gave way to another job
    evicted: int  # runs that the slot's PREEMPT ended
    held: int  # of those, by WANT_HOLD
    lost_core_hours: float
    busy_cores: dict[str, list[float]]  # by the jobs' length, for each of `times`
    waiting_jobs: list[float]
    lost_so_far: list[float]


class Comparison(Both[Totals]):
    headline: str
    jobs: int
    run_times: dict[Basis, int]
    times: list[int]
    everyone: Row | None
    by_user: list[Row]
    by_size: list[Row]
    by_length: list[Row]


def simulate(
    present: Setup, proposed: Setup, workload: Workload, progress: Callable[[float], None]
) -> Comparison:
    before = replay(present, workload, lambda done: progress(done / 2))
    after = replay(proposed, workload, lambda done: progress((1 + done) / 2))
    return compare(workload, before, after)


def compare(workload: Workload, before: Outcome, after: Outcome) -> Comparison:
    """Jobs that were running at the start count in the totals, but have no wait."""
    tasks = workload.tasks
    counted = [at for at, task in enumerate(tasks) if not task.is_under_way]
    started = [{stay.job for stay in each.stays} for each in (before, after)]

    def rows(label_of: Callable[[Task], str], order: Sequence[str]) -> list[Row]:
        members: defaultdict[str, list[int]] = defaultdict(list)
        for at in counted:
            members[label_of(tasks[at])].append(at)
        return [
            Row(
                label=label,
                jobs=len(members[label]),
                present=_waits(members[label], before, started[0]),
                proposed=_waits(members[label], after, started[1]),
            )
            for label in order
            if label in members
        ]

    def size(task: Task) -> str:
        return _class_of(amount(task.ad, "RequestCpus", task.arrives, 1), SIZES)

    owners = Counter(_owner(tasks[at]) for at in counted)
    named, others = sorted(dict(owners.most_common(MOST_USERS))), "all other users"
    by_user = rows(lambda it: _owner(it) if _owner(it) in named else others, [*named, others])
    by_size, by_length = rows(size, list(SIZES.values())), rows(_length, list(LENGTHS.values()))
    minutes = max(_minutes_in_use(workload, each) for each in (before, after))
    starts = np.arange(0, minutes, math.ceil(minutes / MOST_POINTS))
    present, proposed = (_totals(workload, each, minutes, starts) for each in (before, after))
    named_rows = [(f"jobs of {row.label}", row) for row in (*by_length, *by_size, *by_user)]
    return Comparison(
        present=present,
        proposed=proposed,
        headline=_headline(named_rows, present, proposed, is_same=before == after),
        jobs=len(tasks),
        run_times={basis: sum(task.basis is basis for task in tasks) for basis in Basis},
        times=(workload.start + CYCLE_SECONDS * starts).tolist(),
        everyone=next(iter(rows(lambda _: "all jobs", ["all jobs"])), None),
        by_user=by_user,
        by_size=by_size,
        by_length=by_length,
    )


def _owner(task: Task) -> str:
    return task.ad.text("Owner")[:100] or "nobody"


def _length(task: Task) -> str:
    return _class_of(task.seconds, LENGTHS)


def _class_of(number: float, classes: dict[float, str]) -> str:
    return next(label for most, label in classes.items() if number <= most)


def _waits(jobs: Sequence[int], outcome: Outcome, started: set[int]) -> Waits:
    so_far = sorted(outcome.waits[at] for at in jobs)
    at_most = sorted(math.inf if at in outcome.unserved else outcome.waits[at] for at in jobs)

    def percentile(share: float) -> Wait:
        rank = math.ceil(share * len(jobs)) - 1
        return Wait(seconds=so_far[rank], is_longer=at_most[rank] > so_far[rank])

    never = sum(at not in started for at in jobs)
    return Waits(median=percentile(0.5), p90=percentile(0.9), never_started=never)


def _minutes_in_use(workload: Workload, outcome: Outcome) -> int:
    """Idle hours after the last job would only water the figures down."""
    last = max((stay.end for stay in outcome.stays), default=math.inf) - workload.start
    return max(2, math.ceil(min(last, 3600 * workload.hours) / CYCLE_SECONDS))


def _totals(workload: Workload, outcome: Outcome, minutes: int, starts: Rows) -> Totals:
    busy = {label: np.zeros(minutes + 1) for label in LENGTHS.values()}
    lost = np.zeros(minutes + 1)
    for stay in outcome.stays:
        first, last = ((at - workload.start) / CYCLE_SECONDS for at in (stay.start, stay.end))
        cores = busy[_length(workload.tasks[stay.job])]
        cores[int(first) : int(last)] += stay.cores
        cores[int(first)] -= stay.cores * (first % 1)
        cores[int(last)] += stay.cores * (last % 1)
        lost[min(int(last), minutes - 1)] += stay.cores * stay.lost_seconds / 3600

    def means(values: Floats) -> list[float]:
        sums = np.add.reduceat(values[:minutes], starts)
        return [round(it, 2) for it in (sums / np.diff(starts, append=minutes)).tolist()]

    endings = Counter(stay.ending for stay in outcome.stays)
    used = sum(float(each.sum()) for each in busy.values())
    return Totals(
        cores=outcome.cores,
        utilisation=round(100 * used / (minutes * outcome.cores or 1), 1),
        completed=endings["completed"],
        preempted=endings["preempted"],
        evicted=endings["evicted"] + endings["held"],
        held=endings["held"],
        lost_core_hours=round(float(lost.sum()), 1),
        busy_cores={label: means(each) for label, each in busy.items()},
        waiting_jobs=means(np.array(outcome.waiting, np.float64)),
        lost_so_far=np.add.reduceat(lost, starts).cumsum().round(2).tolist(),
    )


def _headline(
    rows: Sequence[tuple[str, Row]], present: Totals, proposed: Totals, *, is_same: bool
) -> str:
    """The greatest gain and the greatest loss, each weighed by its number of jobs."""
    if is_same:
        return "The edit changes nothing for these jobs."

    def change(named: tuple[str, Row]) -> float:
        row = named[1]
        if min(row.present.median, row.proposed.median, key=lambda it: it.seconds).is_longer:
            return 0  # The shorter wait had not ended, so it may yet be the longer.
        old, new = (each.median.seconds + CYCLE_SECONDS for each in (row.present, row.proposed))
        return math.log(new / old) * math.sqrt(row.jobs) if abs(new - old) >= CYCLE_SECONDS else 0

    ranked, moves = sorted(rows, key=change), []
    for verb, sign, extreme in (("falls", -1, ranked[:1]), ("rises", 1, ranked[-1:])):
        for whose, row in extreme:
            if sign * change((whose, row)) > 0:
                moves.append(
                    f"{verb} from {row.present.median} to {row.proposed.median} for {whose}"
                )
    waits = f"The median wait {', and '.join(moves)}." if moves else "No median wait changes."
    if not moves and any(it.median.is_longer for _, r in rows for it in (r.present, r.proposed)):
        waits = "Too many jobs still wait at the end to tell whether median waits change."
    use = f"Utilisation goes from {present.utilisation:g}% to {proposed.utilisation:g}%"
    if present.utilisation == proposed.utilisation:
        use = f"Utilisation stays at {present.utilisation:g}%"
    if present.lost_core_hours == proposed.lost_core_hours:
        return f"{waits} {use}."
    losses = f"{present.lost_core_hours:,.1f} to {proposed.lost_core_hours:,.1f} core-hours"
    return f"{waits} {use}, and lost work goes from {losses}."
