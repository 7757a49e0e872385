"""Lengthening leases before planned downtime."""

from dataclasses import asdict
from datetime import datetime

from ninja import Field, Router, Schema

from matchmaking.services.runs.leases import MACHINES_LISTED, lease_set, leases_of
from matchmaking.services.runs.restore_waits import restore_wait_end
from poolweb.api.common import UserRequest, pool_named

router = Router(tags=["machines"])


class NewLease(Schema):
    seconds: int = Field(description="From a minute to 30 days")


class LeaseLaggard(Schema):
    name: str
    jobs: int
    confirmed_until: datetime | None
    is_absent: bool


class WaitAfterRestore(Schema):
    until: datetime = Field(description="When matching resumes at the latest")
    machines: int = Field(description="Those that have yet to report")
    names: list[str] = Field(description=f"The first {MACHINES_LISTED} of them")


class PoolLeases(Schema):
    seconds: float
    machines: int = Field(description="Those that have jobs")
    confirmed: int = Field(description="Those of them that hold a lease of this length")
    safe_until: datetime | None = Field(description="Stop now, be back by then, and lose no job")
    laggards: list[LeaseLaggard] = Field(description=f"The first {MACHINES_LISTED} of the others")
    restore_wait: WaitAfterRestore | None = Field(description="Set while it holds up matching")


@router.get("pools/{pool}/leases")
def read_leases(request: UserRequest, pool: str) -> PoolLeases:
    """How long jobs would run on without the server."""
    return PoolLeases(**asdict(leases_of(pool_named(pool))))


@router.put("pools/{pool}/leases")
def set_lease(request: UserRequest, pool: str, lease: NewLease) -> PoolLeases:
    """Machines confirm it within seconds. Read it again until all have."""
    lease_set(actor=request.auth, pool=pool_named(pool), seconds=lease.seconds)
    return read_leases(request, pool)


@router.delete("pools/{pool}/leases/restore-wait")
def end_restore_wait(request: UserRequest, pool: str) -> PoolLeases:
    """Resumes matching after a restore. A job on a machine still awaited may then run twice."""
    restore_wait_end(actor=request.auth, pool=pool_named(pool))
    return read_leases(request, pool)
