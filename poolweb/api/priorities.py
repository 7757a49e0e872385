from ninja import Query, Router, Schema

from matchmaking.models.ads import submitter_ad
from matchmaking.services.submitters import submitter_update
from poolweb.api.common import Ad, AdPage, Paging, UserRequest, pool_named

router = Router(tags=["priorities"])


class SubmitterLimits(Schema):
    factor: float | None = None
    floor: float | None = None
    ceiling: float | None = None


@router.get("pools/{pool}/submitters")
def list_submitters(request: UserRequest, pool: str, paging: Query[Paging]) -> AdPage:
    """As `condor_userprio -long -modular` names them."""
    submitters, following = paging.cut(pool_named(pool).submitters.all())
    return AdPage(items=[submitter_ad(each).to_json() for each in submitters], next=following)


@router.patch("pools/{pool}/submitters/{name}")
def update_submitter(request: UserRequest, pool: str, name: str, limits: SubmitterLimits) -> Ad:
    """Only the fields that are sent change; null goes back to the default."""
    changes = limits.model_dump(exclude_unset=True)
    updated = submitter_update(
        actor=request.auth, pool=pool_named(pool), name=name, changes=changes
    )
    return submitter_ad(updated).to_json()
