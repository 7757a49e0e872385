"""Pools."""

from ninja import Router, Schema

from matchmaking.models import Pool
from poolweb.api.common import UserRequest

router = Router(tags=["pools"])


class PoolSummary(Schema):
    name: str
    kind: str
    domain: str
    is_simulated: bool
    takes_actions: bool
    matching_is_paused: bool


@router.get("pools", response=list[PoolSummary])
def list_pools(request: UserRequest) -> list[Pool]:
    """Every pool, snapshots included."""
    return list(Pool.objects.all())
