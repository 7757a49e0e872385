"""What a negotiation cycle decides. Jobs and slots are named by their index in the snapshot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from matchmaking.engine.negotiation.offers import Offer


class Preemption(StrEnum):
    RANK = "rank"
    PRIORITY = "priority"


class Cause(StrEnum):
    NO_SLOTS = "no-slots"
    NOTHING_FITS = "nothing-fits"
    REFUSED = "refused"
    ABSENT = "absent"
    CLOSED = "closed"
    MAINTENANCE = "maintenance"
    BUSY = "busy"
    OTHERS_AHEAD = "others-ahead"
    RESERVED = "reserved-for-other"
    QUOTA = "quota"
    CEILING = "ceiling"
    LIMIT = "limit"
    BAD_EXPRESSION = "bad-expression"


# No machine that reports could ever run these jobs, so someone has to act.
HOPELESS = (Cause.NO_SLOTS, Cause.NOTHING_FITS, Cause.REFUSED, Cause.ABSENT, Cause.BAD_EXPRESSION)
# Only other jobs are in the way of these.
BLOCKED = (Cause.BUSY, Cause.OTHERS_AHEAD, Cause.RESERVED)


class Match(NamedTuple):
    job: int
    slot: int
    submitter: str
    weight: float  # what it adds to the submitter's usage
    slot_rank: float  # the slot's Rank of the job, which becomes its CurrentRank
    # What the job takes from a partitionable slot, by MachineResources name; else None.
    takes: Mapping[str, float] | None = None
    preempts: Preemption | None = None


@dataclass(frozen=True, slots=True)
class Waiting:
    """Idle jobs that got nothing, for the same reason."""

    jobs: Sequence[int]
    cause: Cause
    sentence: str


@dataclass(frozen=True, slots=True)
class Plan:
    matches: Sequence[Match]
    waiting: Sequence[Waiting]
    offers: Sequence[Offer] = field(default=(), compare=False, repr=False)  # one for each match
