"""Pools, and the tokens with which machines join them."""

from ninja import Field, Router, Schema

from matchmaking.models import Pool
from matchmaking.services.machines import join_token_create
from poolweb.api.common import UserRequest, pool_named

router = Router(tags=["pools"])


class PoolSummary(Schema):
    name: str
    kind: str
    domain: str
    is_simulated: bool
    takes_actions: bool
    matching_is_paused: bool


class JoinTokenMade(Schema):
    token: str = Field(description="For POOLWEB_JOIN_TOKEN. Shown only this once")


@router.get("pools", response=list[PoolSummary])
def list_pools(request: UserRequest) -> list[Pool]:
    """Every pool, snapshots included."""
    return list(Pool.objects.all())


@router.post("pools/{pool}/join-tokens")
def create_join_token(request: UserRequest, pool: str) -> JoinTokenMade:
    """For a day, any number of agents can join the pool with it."""
    return JoinTokenMade(token=join_token_create(actor=request.auth, pool=pool_named(pool)))
