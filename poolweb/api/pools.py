"""Pools."""

from ninja import Query, Router, Schema

from matchmaking.models import Pool
from poolweb.api.common import Page, Paging, UserRequest

router = Router(tags=["pools"])


class PoolSummary(Schema):
    name: str
    kind: str
    domain: str
    is_simulated: bool
    takes_actions: bool
    matching_is_paused: bool
    waits_after_restore: bool


@router.get("pools")
def list_pools(request: UserRequest, paging: Query[Paging]) -> Page[PoolSummary]:
    """Every pool, snapshots included."""
    return paging.page(Pool.objects.all(), PoolSummary.from_orm)
