"""Reading, previewing and applying settings."""

from dataclasses import asdict

from ninja import Field, Router, Schema

from matchmaking.models.policy import scopes_of
from matchmaking.services.policy import policy_apply, policy_preview
from poolweb.api.common import UserRequest, pool_named

router = Router(tags=["policy"])


class PolicyInForce(Schema):
    number: int
    pool: dict[str, str]
    machines: dict[str, dict[str, str]]


class Edit(Schema):
    changes: dict[str, str | None] = Field(
        max_length=5000, description="null takes a setting away, so that it is inherited again"
    )
    machine: str | None = None


class Revision(Edit):
    comment: str = ""
    based_on: int | None = Field(None, ge=0, lt=2**31, description="Refuse if edited since")
    confirmed: bool = Field(False, description="Apply even if jobs are evicted or stranded")


class Applied(Schema):
    number: int | None = Field(description="null where nothing changed")


@router.get("pools/{pool}/policy")
def read_policy(request: UserRequest, pool: str) -> PolicyInForce:
    found = pool_named(pool)
    scopes = scopes_of(found)
    machines = {name: dict(own) for name, own in scopes.machines.items() if own}
    return PolicyInForce(number=found.policy_number, pool=dict(scopes.pool), machines=machines)


@router.post("pools/{pool}/policy/preview")
def preview_policy(request: UserRequest, pool: str, edit: Edit) -> dict[str, list[str]]:
    """The jobs that would be `starting`, `evicted` and `stranded` because of the edit."""
    return asdict(policy_preview(actor=request.auth, pool=pool_named(pool), **edit.model_dump()))


@router.post("pools/{pool}/policy")
def apply_policy(request: UserRequest, pool: str, revision: Revision) -> Applied:
    made = policy_apply(actor=request.auth, pool=pool_named(pool), **revision.model_dump())
    return Applied(number=made.number if made else None)
