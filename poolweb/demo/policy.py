"""The demo's settings."""

from matchmaking.models import Pool, User
from matchmaking.services.policy import policy_apply

PACE = {"POLLING_INTERVAL": "20"}


def policy_write(pool: Pool, admin: User) -> None:
    policy_apply(actor=admin, pool=pool, changes=PACE, comment="The demo's pace.", confirmed=True)
