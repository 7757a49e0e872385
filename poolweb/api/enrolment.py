"""How machines come and go: join tokens, revoking and retiring."""

from datetime import datetime
from typing import Annotated

from django.http import HttpRequest
from ninja import Field, Path, Query, Router, Schema

from matchmaking.models import JoinToken
from matchmaking.services.machines.enrolment import (
    USUAL_TERMS,
    TokenTerms,
    join_token_authenticate,
    join_token_create,
    join_token_revoke,
    join_tokens_listed,
)
from matchmaking.services.machines.retirement import (
    machine_retire,
    machine_revoke,
    retired_machines,
)
from poolweb.api.common import Page, Paging, UserRequest, pool_named
from poolweb.join_command import join_command, obstacle_to_joining

router = Router(tags=["machines"])


class Terms(Schema):
    hours: float = Field(USUAL_TERMS.hours, description="How long it lasts")
    max_uses: int | None = Field(None, description="How many machines may join; null for any")
    group: str = Field("", description="A machine group that they enter")
    label: str = ""


class JoinTokenListed(Schema):
    id: int
    label: str
    group: str | None
    status: str = Field(description="open, expired, used up, revoked")
    expires_at: datetime
    max_uses: int | None
    uses: int
    used_at: datetime | None
    used_by: str

    @staticmethod
    def resolve_group(token: JoinToken) -> str | None:
        return token.group.name if token.group else None


class JoinTokenMade(Schema):
    id: int
    token: str
    command: str | None = Field(description="To run on a machine; null if none could work")
    advice: str | None = Field(description="What to change, if there is no command")


class Retirement(Schema):
    at_once: bool = Field(False, description="Stop its jobs, rather than let them finish")


class Departure(Schema):
    name: str
    revoked_at: datetime | None
    retired_at: datetime | None = Field(description="Null while it has runs")


@router.get("pools/{pool}/join-tokens")
def list_join_tokens(
    request: UserRequest, pool: str, paging: Query[Paging]
) -> Page[JoinTokenListed]:
    """For admins. Their secrets are not stored."""
    tokens = join_tokens_listed(actor=request.auth, pool=pool_named(pool))
    return paging.page(tokens, JoinTokenListed.from_orm)


@router.post("pools/{pool}/join-tokens")
def create_join_token(request: UserRequest, pool: str, terms: Terms | None = None) -> JoinTokenMade:
    """A token with which agents add their machines. It is shown only now."""
    chosen = TokenTerms(**terms.model_dump()) if terms else USUAL_TERMS
    return _made(
        request, join_token_create(actor=request.auth, pool=pool_named(pool), terms=chosen)
    )


def _made(request: HttpRequest, secret: str) -> JoinTokenMade:
    obstacle = obstacle_to_joining(request)
    return JoinTokenMade(
        id=join_token_authenticate(secret).pk,
        token=secret,
        command=None if obstacle else join_command(request, secret),
        advice=str(obstacle) if obstacle else None,
    )


@router.delete("pools/{pool}/join-tokens/{number}")
def revoke_join_token(
    request: UserRequest, pool: str, number: Annotated[int, Path(ge=0, lt=2**63)]
) -> JoinTokenListed:
    """Machines that have joined with it stay."""
    token = join_token_revoke(actor=request.auth, pool=pool_named(pool), number=number)
    return JoinTokenListed.from_orm(token)


@router.post("pools/{pool}/machines/{name}/revoke")
def revoke_machine(request: UserRequest, pool: str, name: str) -> Departure:
    """Ends its credential. Its jobs go back to the queue when their lease is over."""
    return Departure.from_orm(machine_revoke(actor=request.auth, pool=pool_named(pool), name=name))


@router.post("pools/{pool}/machines/{name}/retire")
def retire_machine(request: UserRequest, pool: str, name: str, manner: Retirement) -> Departure:
    """It drains, and leaves the pool when it has no run. Until then, `resume` calls that off."""
    return Departure.from_orm(
        machine_retire(actor=request.auth, pool=pool_named(pool), name=name, at_once=manner.at_once)
    )


@router.get("pools/{pool}/retired-machines")
def list_retired(request: UserRequest, pool: str, paging: Query[Paging]) -> Page[Departure]:
    """Their runs and usage are kept."""
    return paging.page(retired_machines(pool_named(pool)), Departure.from_orm)
