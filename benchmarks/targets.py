"""What the cycles must achieve."""

from collections.abc import Iterator, Mapping

from benchmarks.cycles import Cycle
from benchmarks.workloads import VARIANTS

LEAST_SPEEDUP = 20
MOST_TIMES_CAMPUS = 3
USER_TOLERANCE = 0.01
TOTAL_TOLERANCE = 0.02


def misses(ours: Mapping[str, Cycle], condors: Mapping[str, Cycle]) -> Iterator[str]:
    for name in VARIANTS:
        if ours[name].cpu_seconds > MOST_TIMES_CAMPUS * ours["campus"].cpu_seconds:
            yield f"{name} takes over {MOST_TIMES_CAMPUS} times as long as campus."
    for name, theirs in condors.items():
        if theirs.cpu_seconds < LEAST_SPEEDUP * ours[name].cpu_seconds:
            yield f"{name} is under {LEAST_SPEEDUP} times as fast as HTCondor."
        differences = _by_user if name == "campus" else _in_total
        for what, made, wanted in differences(ours[name], theirs):
            yield f"{name} has {made} {what}, and HTCondor {wanted}."


def _by_user(ours: Cycle, theirs: Cycle) -> Iterator[tuple[str, int, int]]:
    for user in sorted(ours.matches | theirs.matches):
        made, wanted = ours.matches[user], theirs.matches[user]
        if abs(made - wanted) > max(1, USER_TOLERANCE * wanted):
            yield f"matches for {user}", made, wanted


def _in_total(ours: Cycle, theirs: Cycle) -> Iterator[tuple[str, int, int]]:
    for what, made, wanted in (
        ("matches", ours.matches.total(), theirs.matches.total()),
        ("preemptions", ours.preemptions, theirs.preemptions),
    ):
        if abs(made - wanted) > TOTAL_TOLERANCE * wanted:
            yield what, made, wanted
