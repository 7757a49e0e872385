"""Lengthening leases before planned downtime."""

from dataclasses import asdict
from datetime import datetime

from ninja import Field, Router, Schema

from matchmaking.services.leases import MACHINES_LISTED, lease_set, leases_of
from poolweb.api.common import UserRequest, pool_named

router = Router(tags=["machines"])


class NewLease(Schema):
    seconds: int = Field(description="From a minute to 30 days")


class LeaseLaggard(Schema):
    name: str
    jobs: int
    confirmed_until: datetime | None
    is_absent: bool


class PoolLeases(Schema):
    seconds: float
    machines: int = Field(description="Those that have jobs")
    confirmed: int = Field(description="Those of them that hold a lease of this length")
    safe_until: datetime | None = Field(description="Stop now, be back by then, and lose no job")
    laggards: list[LeaseLaggard] = Field(description=f"The first {MACHINES_LISTED} of the others")


@router.get("pools/{pool}/leases")
def read_leases(request: UserRequest, pool: str) -> PoolLeases:
    """How long jobs would run on without the server."""
    return PoolLeases(**asdict(leases_of(pool_named(pool))))


@router.put("pools/{pool}/leases")
def set_lease(request: UserRequest, pool: str, lease: NewLease) -> PoolLeases:
    """Machines confirm it within seconds. Read it again until all have."""
    lease_set(actor=request.auth, pool=pool_named(pool), seconds=lease.seconds)
    return read_leases(request, pool)
