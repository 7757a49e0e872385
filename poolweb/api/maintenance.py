"""Maintenance windows."""

from dataclasses import asdict, replace
from datetime import datetime
from typing import Annotated

from ninja import Field, Path, Query, Router, Schema
from pydantic import AwareDatetime

from matchmaking.models.maintenance import MaintenanceWindow
from matchmaking.services.machines.maintenance import (
    ASSUMED_MINUTES,
    WindowTerms,
    window_cancel,
    window_numbered,
    window_schedule,
)
from poolweb.api.common import Page, Paging, UserRequest, pool_named

router = Router(tags=["machines"])

Number = Annotated[int, Path(ge=1, lt=2**31)]


class Terms(Schema):
    group: str = Field("", description="Empty for the whole pool")
    starts_at: AwareDatetime
    ends_at: AwareDatetime
    reason: str
    assumed_minutes: int = Field(ASSUMED_MINUTES, description="For jobs that declare no run time")


class Changes(Schema):
    group: str | None = None
    starts_at: AwareDatetime | None = None
    ends_at: AwareDatetime | None = None
    reason: str | None = None
    assumed_minutes: int | None = None


class Window(Schema):
    id: int
    status: str = Field(description="scheduled, under way or over")
    group: str
    starts_at: datetime
    ends_at: datetime
    reason: str
    assumed_minutes: int

    @staticmethod
    def of(window: MaintenanceWindow) -> "Window":
        status = "over" if window.has_ended else "under way" if window.has_started else "scheduled"
        return Window(id=window.pk, status=status, **asdict(WindowTerms.of(window)))


@router.get("pools/{pool}/maintenance")
def list_windows(
    request: UserRequest, pool: str, paging: Query[Paging], past: bool = False
) -> Page[Window]:
    """Those that are scheduled or under way. With `past`, also those that are over."""
    found = pool_named(pool)
    own = MaintenanceWindow.objects.filter(pool=found).select_related("group")
    return paging.page(own if past else own.ahead(found.now), Window.of)


@router.post("pools/{pool}/maintenance")
def schedule_window(request: UserRequest, pool: str, terms: Terms) -> Window:
    """Times need their offset, as in 2030-01-31T08:00+01:00."""
    wanted = WindowTerms(**terms.model_dump())
    return Window.of(window_schedule(actor=request.auth, pool=pool_named(pool), terms=wanted))


@router.patch("pools/{pool}/maintenance/{number}")
def change_window(request: UserRequest, pool: str, number: Number, changes: Changes) -> Window:
    """Only the fields that are sent change."""
    found = pool_named(pool)
    present = WindowTerms.of(window_numbered(found, number))
    terms = replace(present, **changes.model_dump(exclude_none=True))
    return Window.of(window_schedule(actor=request.auth, pool=found, terms=terms, number=number))


@router.delete("pools/{pool}/maintenance/{number}")
def cancel_window(request: UserRequest, pool: str, number: Number) -> dict[str, str]:
    """One that is under way ends now, and its machines resume."""
    window = window_cancel(actor=request.auth, pool=pool_named(pool), number=number)
    return {"status": "over" if window.has_started else "cancelled"}
