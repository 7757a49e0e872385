"""Reading ads that may hold anything, since some come from dumps."""

from matchmaking.classad import ClassAd, as_number

IDLE, RUNNING, REMOVED, COMPLETED, HELD = range(1, 6)
LARGEST = 2.0**53


def amount(ad: ClassAd, name: str, now: float, otherwise: float = 0) -> float:
    """The attribute, if it is a number that could be a size or a time."""
    number = as_number(ad.evaluate(name, now=now))
    return number if number is not None and 0 <= number < LARGEST else otherwise


def whole(number: float) -> float:
    return int(number) if number == int(number) else number


def is_claimed(slot: ClassAd) -> bool:
    return bool(slot.text("RemoteUser")) and slot.evaluate("PartitionableSlot") is not True


def ended_at(job: ClassAd, now: float) -> float:
    """When it left the queue, or 0 if it has not."""
    if amount(job, "JobStatus", now) not in (COMPLETED, REMOVED):
        return 0
    return amount(job, "CompletionDate", now) or amount(job, "EnteredCurrentStatus", now, now)
