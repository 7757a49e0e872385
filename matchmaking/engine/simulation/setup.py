"""The pool under one policy."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from matchmaking.classad import ClassAd, as_number
from matchmaking.engine.negotiation.snapshot import Standing
from matchmaking.engine.settings.negotiator import Policy
from matchmaking.engine.settings.pool import PoolSettings

CYCLE_SECONDS = 60
LARGEST = 2.0**53


@dataclass(frozen=True)
class Setup:
    """The ads are never changed. Slots are named by their index."""

    slots: Sequence[ClassAd]
    standings: Mapping[str, Standing]
    domain: str
    policy: Policy
    settings: PoolSettings
    seen_at: int  # when the ads were read
    closed: Collection[int] = ()  # they take no job, from start to end
    # Of an old layout. Each ends with its job, and the machine's other slots wait for the last.
    outgoing: Collection[int] = ()


def amount(ad: ClassAd, name: str, now: float, otherwise: float = 0) -> float:
    """The attribute, if it is a number that could be a size or a time."""
    number = as_number(ad.evaluate(name, now=now))
    return number if number is not None and 0 <= number < LARGEST else otherwise
