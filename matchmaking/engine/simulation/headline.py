"""A simulation's result in two sentences."""

import math
from collections.abc import Sequence

from matchmaking.engine.simulation.comparison import Row, Totals
from matchmaking.engine.simulation.setup import CYCLE_SECONDS


def headline(
    rows: Sequence[tuple[str, Row]], present: Totals, proposed: Totals, *, is_same: bool
) -> str:
    """Each row comes with the words for its jobs."""
    if is_same:
        return "The edit changes nothing for these jobs."
    return f"{_of_waits(rows)} {_of_work(present, proposed)}"


def _of_waits(rows: Sequence[tuple[str, Row]]) -> str:
    """The greatest gain and the greatest loss."""
    ranked, moves = sorted(rows, key=lambda named: _change(named[1])), []
    for verb, sign, extreme in (("falls", -1, ranked[:1]), ("rises", 1, ranked[-1:])):
        for whose, row in extreme:
            if sign * _change(row) > 0:
                moves.append(
                    f"{verb} from {row.present.median} to {row.proposed.median} for {whose}"
                )
    if moves:
        return f"The median wait {', and '.join(moves)}."
    if any(row.present.median.is_longer or row.proposed.median.is_longer for _, row in rows):
        return "Too many jobs still wait at the end to tell whether median waits change."
    return "No median wait changes."


def _change(row: Row) -> float:
    """Of the median wait, weighed by the number of jobs. A fall is negative."""
    if min(row.present.median, row.proposed.median, key=lambda it: it.seconds).is_longer:
        return 0  # The shorter wait had not ended, so it may yet be the longer.
    old, new = (each.median.seconds + CYCLE_SECONDS for each in (row.present, row.proposed))
    return math.log(new / old) * math.sqrt(row.jobs) if abs(new - old) >= CYCLE_SECONDS else 0


def _of_work(present: Totals, proposed: Totals) -> str:
    use = f"Utilisation goes from {present.utilisation:g}% to {proposed.utilisation:g}%"
    if present.utilisation == proposed.utilisation:
        use = f"Utilisation stays at {present.utilisation:g}%"
    if present.lost_core_hours == proposed.lost_core_hours:
        return f"{use}."
    losses = f"{present.lost_core_hours:,.1f} to {proposed.lost_core_hours:,.1f} core-hours"
    return f"{use}, and lost work goes from {losses}."
