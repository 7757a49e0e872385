"""Connecting an HTCondor pool. No answer ever holds its token."""

from datetime import datetime

from django.http import HttpResponse
from ninja import Field, Query, Router, Schema
from pydantic import SecretStr

from matchmaking.models import Daemon, Pool, User
from matchmaking.models.connections import REFRESH_SECONDS
from matchmaking.services.checks import require_admin
from matchmaking.services.mirror import connections
from matchmaking.services.mirror.connection_check import Finding, findings_grouped
from matchmaking.services.mirror.owner_mappings import owner_map, user_named
from poolweb.api.common import Page, Paging, UserRequest, pool_named

router = Router(tags=["connections"])


class NewConnection(Schema):
    name: str = Field(description="The new pool's")
    collector: str = Field(description="Host or host:port; several are separated by commas")
    token: SecretStr = Field(description="An IDTOKEN")
    refresh_seconds: int = REFRESH_SECONDS


class NewToken(Schema):
    token: SecretStr
    collector: str = Field("", description="If it has moved")


class ConnectionChange(Schema):
    allows_actions: bool | None = None
    refresh_seconds: int | None = None
    history_days: int | None = Field(None, description="0 keeps it for ever")


class NewOwner(Schema):
    owner: str = Field(min_length=1, description="Without the domain")


class DaemonReading(Schema):
    kind: Daemon.Kind
    name: str
    read_at: datetime | None = Field(description="When the data that we hold were read")
    is_stale: bool


class DaemonDetail(DaemonReading):
    is_listed: bool
    error: str
    warning: str


class ConnectionDetail(Schema):
    pool: str
    collector: str
    identity: str
    token_expires_at: datetime | None
    allows_actions: bool
    refresh_seconds: int
    history_days: int
    is_being_checked: bool
    checked_at: datetime | None
    findings: list[Finding]
    daemons: list[DaemonDetail]
    owners: dict[str, str] = Field(description="By user")


def _detail(actor: User, pool: Pool) -> ConnectionDetail:
    link = connections.connection_find(actor=actor, pool=pool)
    others = {
        "pool": pool.name,
        "allows_actions": pool.allows_actions,
        "findings": findings_grouped(link),
        "daemons": list(pool.daemons.all()),
        "owners": dict(pool.owner_mappings.values_list("user__username", "owner")),
    }
    own = {name: getattr(link, name) for name in ConnectionDetail.model_fields.keys() - others}
    return ConnectionDetail.model_validate(own | others)


@router.post("connections")
def connect(request: UserRequest, new: NewConnection) -> ConnectionDetail:
    """Makes a read-only pool at once. Read its connection until `is_being_checked` is false."""
    terms, token = new.model_dump(exclude={"token"}), new.token.get_secret_value()
    pool = connections.connection_create(actor=request.auth, token=token, **terms)
    return _detail(request.auth, pool)


@router.get("pools/{pool}/connection")
def read_connection(request: UserRequest, pool: str) -> ConnectionDetail:
    """Its settings and owners, the last check, and how each daemon's last reading went."""
    return _detail(request.auth, pool_named(pool))


@router.patch("pools/{pool}/connection")
def change_connection(
    request: UserRequest, pool: str, change: ConnectionChange
) -> ConnectionDetail:
    """What is left out stays as it is."""
    found = pool_named(pool)
    connections.connection_change(actor=request.auth, pool=found, **change.model_dump())
    return _detail(request.auth, found)


@router.delete("pools/{pool}/connection", response={204: None})
def disconnect(request: UserRequest, pool: str) -> HttpResponse:
    """Deletes the copy of the pool, and the token. Nothing in HTCondor changes."""
    connections.connection_delete(actor=request.auth, pool=pool_named(pool))
    return HttpResponse(status=204)


@router.put("pools/{pool}/connection/token")
def replace_token(request: UserRequest, pool: str, new: NewToken) -> ConnectionDetail:
    """Also starts a check."""
    found, token = pool_named(pool), new.token.get_secret_value()
    connections.token_replace(actor=request.auth, pool=found, token=token, collector=new.collector)
    return _detail(request.auth, found)


@router.post("pools/{pool}/connection/check")
def check_connection(request: UserRequest, pool: str) -> ConnectionDetail:
    """Starts a check, and a reading of every daemon."""
    found = pool_named(pool)
    connections.check_request(actor=request.auth, pool=found)
    return _detail(request.auth, found)


@router.put("pools/{pool}/connection/owners/{username}")
def map_owner(request: UserRequest, pool: str, username: str, new: NewOwner) -> ConnectionDetail:
    """That owner's jobs become the user's own."""
    return _map(request.auth, pool_named(pool), username, new.owner)


@router.delete("pools/{pool}/connection/owners/{username}")
def unmap_owner(request: UserRequest, pool: str, username: str) -> ConnectionDetail:
    """The user can then only look."""
    return _map(request.auth, pool_named(pool), username, "")


def _map(actor: User, pool: Pool, username: str, owner: str) -> ConnectionDetail:
    require_admin(actor, "map users to HTCondor's owners")
    owner_map(actor=actor, pool=pool, user=user_named(username), owner=owner)
    return _detail(actor, pool)


@router.delete("pools/{pool}/connection/schedds/{name}")
def forget_schedd(request: UserRequest, pool: str, name: str) -> ConnectionDetail:
    """One that the collector no longer lists. Its queued jobs then show as removed."""
    found = pool_named(pool)
    connections.schedd_forget(actor=request.auth, pool=found, name=name)
    return _detail(request.auth, found)


@router.get("pools/{pool}/daemons")
def list_daemons(request: UserRequest, pool: str, paging: Query[Paging]) -> Page[DaemonReading]:
    """How old a mirror's data are. Empty for any other pool."""
    return paging.page(pool_named(pool).daemons.all(), DaemonReading.from_orm)
