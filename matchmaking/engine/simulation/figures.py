"""Two replays of one workload, and the figures by which they are compared."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from matchmaking.classad.columns import Floats, Rows
from matchmaking.engine.simulation.ads import amount
from matchmaking.engine.simulation.comparison import Comparison, Row, Totals, Wait, Waits
from matchmaking.engine.simulation.headline import headline
from matchmaking.engine.simulation.replay import Outcome, replay
from matchmaking.engine.simulation.run_times import Basis
from matchmaking.engine.simulation.setup import CYCLE_SECONDS, Setup
from matchmaking.engine.simulation.workload import Task, Workload

MOST_POINTS = 288
MOST_USERS = 25
LENGTHS = {600: "up to 10 min", 3600: "10 min to 1 h", 6 * 3600: "1 to 6 h", math.inf: "over 6 h"}
SIZES = {1: "1 core", 4: "2 to 4 cores", 16: "5 to 16 cores", math.inf: "over 16 cores"}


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
        headline=headline(named_rows, present, proposed, is_same=before == after),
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
