"""A span of samples as series, with a value or None for every step."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from matchmaking.models import Pool
from matchmaking.models.samples import Sample, Span
from matchmaking.services.census import CORE_STATES, JOB_STATES, OTHERS, largest

USERS_SHOWN = 8
BY_USER = ("cores_by_user", "jobs_by_user")

Values = list[float | None]
Series = dict[str, Values]


@dataclass(frozen=True, slots=True)
class History:
    span: Span
    step_seconds: int
    times: list[int]  # when each step starts, in Unix seconds
    cores_by_state: Series
    jobs_by_state: Series
    cores_by_user: Series
    jobs_by_user: Series
    events: Series  # completed, cycles, matches and preemptions in each step
    cycle_seconds: Series  # mean and slowest

    @property
    def is_empty(self) -> bool:
        return all(value is None for value in self.events["cycles"])


def history_of(pool: Pool, span: Span, username: str = "") -> History:
    """The largest users are named, and so is `username`, first, however small."""
    step, end = int(span.step.total_seconds()), span.step_start(pool.now)
    found = Sample.objects.filter(pool=pool, span=span, at__gte=end - span.length)
    by_time = {int(span.step_start(each.at).timestamp()): each for each in found}
    times = list(range(int((end - span.length).timestamp()), int(end.timestamp()) + 1, step))
    if times[-1] not in by_time:
        times.pop()  # It has only just begun, and is no gap.
    samples = [by_time.get(time) for time in times]
    users = _users_shown(list(by_time.values()), username)

    def durations(read: Callable[[Sample], float]) -> Values:
        return [round(read(each), 4) if each and each.cycles else None for each in samples]

    def levels(measure: str, names: Sequence[str]) -> Series:
        rows = [each and _folded(each.levels[measure], names) for each in samples]
        return {name: [round(row[name], 1) if row else None for row in rows] for name in names}

    return History(
        span,
        step,
        times,
        cores_by_state=levels("cores_by_state", CORE_STATES),
        jobs_by_state=levels("jobs_by_state", JOB_STATES),
        cores_by_user=levels("cores_by_user", users),
        jobs_by_user=levels("jobs_by_user", users),
        events={
            name: [getattr(each, name, None) for each in samples]
            for name in ("completed", "cycles", "matches", "preemptions")
        },
        cycle_seconds={
            "mean": durations(lambda each: each.cycle_seconds / each.cycles),
            "slowest": durations(lambda each: each.slowest_cycle),
        },
    )


def _users_shown(samples: list[Sample], username: str) -> list[str]:
    """By their share of cores plus their share of jobs, so one who only waits is seen too."""
    shares: defaultdict[str, float] = defaultdict(float)
    for measure in BY_USER:
        sums: Counter[str] = Counter()
        for sample in samples:
            sums.update(sample.levels[measure])
        total = sums.total() or 1
        for name, amount in sums.items():
            shares[name] += amount / total
    own = [username] if shares.pop(username, None) is not None else []
    shown = largest(shares, USERS_SHOWN - len(own))
    # By name, so that a user keeps their colour while shares change.
    return own + sorted(shown, key=lambda name: (name == OTHERS, name))


def _folded(amounts: dict[str, float], names: Sequence[str]) -> dict[str, float]:
    rest = dict(amounts)
    return {name: rest.pop(name, 0) for name in names if name != OTHERS} | {
        OTHERS: sum(rest.values())
    }
