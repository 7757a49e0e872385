"""What a negotiation cycle reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from matchmaking.classad import ClassAd


@dataclass(frozen=True, slots=True)
class Standing:
    """A submitter's place in the fair-share order, frozen for the cycle."""

    priority: float  # effective: lower goes first
    factor: float
    floor: float = 0.0
    ceiling: float | None = None


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A pool at one moment, under HTCondor's attribute names.

    Usage is counted from the claimed slots, so running jobs may be left out of `jobs`. A claimed
    slot may be left out too, and counted as `unlisted`.
    """

    slots: Sequence[ClassAd]
    jobs: Sequence[ClassAd]
    standings: Mapping[str, Standing]  # by submitter, as "ann@example.org"
    domain: str  # completes a job's AccountingGroup or Owner to its submitter's name
    closed: Sequence[int] = ()  # slots that count in the total and as usage, but take no job
    unlisted: Mapping[str, float] = field(default_factory=dict)  # claimed weight, by submitter
