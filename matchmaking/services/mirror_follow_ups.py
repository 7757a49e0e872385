"""What follows a mirror's readings. Each runs in a thread of its own, with no lock held."""

from collections.abc import Sequence
from typing import Protocol

from matchmaking.models import Pool
from matchmaking.services.imports_reasons import reasons_reckon
from matchmaking.services.negotiator_config import negotiator_config_read
from matchmaking.services.relay.retrievals import handovers_follow
from matchmaking.services.rollout import policy_roll_out


class FollowUp(Protocol):
    def __call__(self, *, pool: Pool) -> object: ...


FOLLOW_UPS: Sequence[FollowUp] = (
    reasons_reckon,
    negotiator_config_read,
    policy_roll_out,
    handovers_follow,
)
