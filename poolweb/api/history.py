"""A pool at a glance, its past, its cycles, and the audit."""

from dataclasses import asdict
from datetime import datetime
from typing import Any

from ninja import Field, Query, Router, Schema, Status
from pydantic import AwareDatetime

from matchmaking.models import AuditRecord
from matchmaking.models.samples import Span
from matchmaking.services.attention import concerns_of
from matchmaking.services.audit_log import actor_of, audit_find, deed_of
from matchmaking.services.census import cores_by_state, jobs_by_state, machines_by_state
from matchmaking.services.cycle.cycles import cycle_demand
from matchmaking.services.history import History, history_of
from matchmaking.services.mirror.owner_mappings import owner_name
from matchmaking.services.samples import completed_in_a_day
from poolweb.api.common import Page, Paging, UserRequest, pool_named
from poolweb.pages.overview import fix_url

router = Router(tags=["history"])


class Overview(Schema):
    jobs: dict[str, int]
    your_jobs: dict[str, int]
    completed_in_a_day: int
    cores: dict[str, int]
    machines: dict[str, int]
    next_cycle_at: datetime | None


class ConcernOut(Schema):
    kind: str
    severity: str
    sentence: str
    detail: str
    count: int
    yours: int
    since: datetime | None
    machines: list[str]
    url: str = Field(description="The path of the page where it is put right")


class Concerns(Schema):
    items: list[ConcernOut]
    next: None = None


class CycleOut(Schema):
    number: int
    started_at: datetime
    seconds: float
    is_refill: bool = Field(description="It only gave out freed slots, and repeats `waiting`")
    policy_number: int
    slots: int
    idle_jobs: int
    matches: int
    dropped: int
    rank_preemptions: int
    priority_preemptions: int
    waiting: dict[str, int]


class AuditFilters(Schema):
    pool: str = Field("", description="This pool's records, and those of no pool")
    who: str = Field("", description="A user name, or `(server)`")
    action: str = Field(
        "", description="Such as `job.hold`, `job`, or `-job.submit` for all others"
    )
    text: str = Field("", description="Found in the subject or the detail")
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None


class AuditOut(Schema):
    id: int
    at: datetime
    pool: str | None
    who: str
    action: str
    subject: str
    sentence: str
    detail: dict[str, Any]

    @staticmethod
    def of(record: AuditRecord) -> "AuditOut":
        return AuditOut(
            id=record.pk,
            at=record.at,
            pool=record.pool.name if record.pool else None,
            who=actor_of(record),
            action=record.action,
            subject=record.subject,
            sentence=f"{actor_of(record)} {deed_of(record)}",
            detail=record.detail,
        )


@router.get("pools/{pool}/overview")
def show_overview(request: UserRequest, pool: str) -> Overview:
    """Jobs, cores and machines by state, as they are now."""
    found = pool_named(pool)
    return Overview(
        jobs=jobs_by_state(found),
        your_jobs=jobs_by_state(found, of=request.auth),
        completed_in_a_day=completed_in_a_day(found),
        cores=cores_by_state(found),
        machines=machines_by_state(found),
        next_cycle_at=found.cycle_due_at if found.runs_jobs else None,
    )


@router.get("pools/{pool}/attention")
def list_concerns(request: UserRequest, pool: str) -> Concerns:
    """What needs attention, in the overview's order. It is always one page."""
    found = pool_named(pool)
    concerns = concerns_of(found, request.auth)
    return Concerns(
        items=[ConcernOut(**asdict(each), url=fix_url(found, each.fix)) for each in concerns]
    )


@router.get("pools/{pool}/samples", response=History)
def show_samples(request: UserRequest, pool: str, span: Span = Span.DAY) -> History:
    """The charts' series: a value for each of `times`, or null where the server was down."""
    found = pool_named(pool)
    return history_of(found, span, owner_name(found, request.auth))


@router.get("pools/{pool}/cycles")
def list_cycles(request: UserRequest, pool: str, paging: Query[Paging]) -> Page[CycleOut]:
    """The negotiation cycles that are kept, oldest first."""
    return paging.page(pool_named(pool).cycles.all(), CycleOut.from_orm)


@router.post("pools/{pool}/cycles", response={202: dict[str, bool]})
def request_cycle(request: UserRequest, pool: str) -> Status[dict[str, bool]]:
    """Ask for a cycle now. For admins. It is listed once a worker has run it."""
    cycle_demand(actor=request.auth, pool=pool_named(pool))
    return Status(202, {"requested": True})


@router.get("audit")
def list_audit(
    request: UserRequest, filters: Query[AuditFilters], paging: Query[Paging]
) -> Page[AuditOut]:
    """Who did what, oldest first. For admins."""
    pool = pool_named(filters.pool) if filters.pool else None
    found = audit_find(actor=request.auth, pool=pool, **filters.model_dump(exclude={"pool"}))
    return paging.page(found, AuditOut.of)
