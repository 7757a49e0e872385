"""Pools, and their slots and submitters."""

from django.utils import timezone
from ninja import Query, Router, Schema

from matchmaking.models import Pool
from matchmaking.models.ads import slot_ads, submitter_ad
from matchmaking.models.policy import scopes_of
from poolweb.api.common import AdPage, Paging, UserRequest, pool_named

router = Router(tags=["pools"])


class PoolSummary(Schema):
    name: str
    kind: str
    domain: str
    takes_actions: bool
    matching_is_paused: bool


@router.get("pools", response=list[PoolSummary])
def list_pools(request: UserRequest) -> list[Pool]:
    return list(Pool.objects.all())


@router.get("pools/{pool}/slots")
def list_slots(request: UserRequest, pool: str, paging: Query[Paging]) -> AdPage:
    """As `condor_status -json` prints them. Slots of machines that do not report are `Absent`."""
    found = pool_named(pool)
    slots, following = paging.cut(found.slots.prefetch_related("machine__pool"))
    ads = slot_ads(found, slots, scopes_of(found), timezone.now())
    items = [
        ad.to_json() | ({"Absent": True} if slot.machine.is_absent else {})
        for slot, ad in zip(slots, ads, strict=True)
    ]
    return AdPage(items=items, next=following)


@router.get("pools/{pool}/submitters")
def list_submitters(request: UserRequest, pool: str, paging: Query[Paging]) -> AdPage:
    """As `condor_userprio -long -modular` names them."""
    submitters, following = paging.cut(pool_named(pool).submitters.all())
    return AdPage(items=[submitter_ad(each).to_json() for each in submitters], next=following)
