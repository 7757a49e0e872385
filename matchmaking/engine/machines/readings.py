"""From what an agent measures to the attributes that policies read."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from matchmaking.classad import ClassAd, is_true
from matchmaking.formats.protocol import Readings

# The attributes that every report sets. A machine's others follow from its hardware and settings.
REPORTED = (
    *("TotalLoadAvg", "TotalCondorLoadAvg", "KeyboardIdle", "ConsoleIdle"),
    *("ClockMin", "ClockDay", "AvailableGPUs"),
)


def machine_readings(readings: Readings, jobs_load: float, now: datetime) -> dict[str, float]:
    local = now + timedelta(seconds=readings.utc_offset)
    return {
        "TotalLoadAvg": round(readings.load_avg, 2),
        "TotalCondorLoadAvg": round(jobs_load, 2),
        "KeyboardIdle": readings.keyboard_idle,
        "ConsoleIdle": readings.keyboard_idle,
        "ClockMin": 60 * local.hour + local.minute,
        "ClockDay": local.isoweekday() % 7,
    }


def owner_shares(owner_load: float, cores: Sequence[int]) -> list[float]:
    """Load that is no job's fills the slots' cores in order. The last takes any excess."""
    shares, left = [], max(0.0, owner_load)
    for at, size in enumerate(cores, 1):
        shares.append(left if at == len(cores) else min(left, size))
        left -= shares[-1]
    return shares


def latches(slot: ClassAd, names: Sequence[str], now: float) -> dict[str, int]:
    """NAMEValue and NAMETime, for each condition that has changed."""
    changed: dict[str, int] = {}
    for name in names:
        value = int(is_true(slot.evaluate(name, now=now)))
        if value != slot.evaluate(f"{name}Value"):
            changed |= {f"{name}Value": value, f"{name}Time": int(now)}
    return changed
