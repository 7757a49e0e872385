"""The pool under one policy."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from matchmaking.classad import ClassAd
from matchmaking.engine.negotiation.snapshot import Standing
from matchmaking.engine.settings.negotiator import Policy
from matchmaking.engine.settings.pool import PoolSettings

CYCLE_SECONDS = 60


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
