"""What follows a mirror's readings. Each runs in a thread of its own, with no lock held."""

from collections.abc import Sequence
from typing import Protocol

from matchmaking.models import Pool
from matchmaking.services.imports.reasons import reasons_reckon
from matchmaking.services.mirror.negotiator_config import negotiator_config_read
from matchmaking.services.mirror.rollout import policy_roll_out
from matchmaking.services.relay.retrievals import handovers_follow


class FollowUp(Protocol):
    def __call__(self, *, pool: Pool) -> object: ...


FOLLOW_UPS: Sequence[FollowUp] = (
    reasons_reckon,
    negotiator_config_read,
    policy_roll_out,
    handovers_follow,
)
