"""Users' priorities, accounting groups, shares and the usage report."""

from dataclasses import asdict
from datetime import datetime
from typing import Any

from django.http import HttpResponse
from ninja import Field, Query, Router, Schema

from matchmaking.engine.fair_share.precedence import Precedence
from matchmaking.models.ads import submitter_ad
from matchmaking.models.samples import Span
from matchmaking.models.shares import group_key
from matchmaking.services.accounting.shares import share_history
from matchmaking.services.accounting.standings import Standings, ads_passing
from matchmaking.services.accounting.submitters import (
    group_quota_set,
    submitter_update,
    usage_reset,
)
from matchmaking.services.accounting.usage_report import By, UsageReport, usage_report
from poolweb.api.common import Ad, AdPage, Paging, UserRequest, pool_named
from poolweb.downloads import csv_download

router = Router(tags=["priorities"])


class SubmitterLimits(Schema):
    factor: float | None = None
    floor: float | None = None
    ceiling: float | None = None


class Quota(Schema):
    quota: str | float = Field(description='Slot weight, or a part of the parent\'s, as in "25%"')
    based_on: int | None = Field(None, ge=0, lt=2**31, description="The policy number last seen")
    confirmed: bool = False


class UsagePeriod(Schema):
    since: datetime | None = Field(None, description="30 days before `until` if left out")
    until: datetime | None = Field(None, description="Now if left out. With no zone, UTC")
    by: By = "user"

    def report(self, pool: str) -> UsageReport:
        return usage_report(pool=pool_named(pool), since=self.since, until=self.until, by=self.by)


@router.get("pools/{pool}/submitters")
def list_submitters(
    request: UserRequest, pool: str, paging: Query[Paging], constraint: str = ""
) -> AdPage:
    """As `condor_userprio -long -modular` names them, with `Requested` and `DeservedShare`.

    The constraint is put to each page, so a page that is not the last may be short.
    """
    found = pool_named(pool)
    submitters, following = paging.cut(found.submitters.all())
    users = {each.submitter.pk: each for each in Standings(found).users}
    ads = [users[each.pk].ad for each in submitters if each.pk in users]
    passing = ads_passing(ads, constraint) if constraint.strip() else ads
    return AdPage(items=[ad.to_json() for ad in passing], next=following)


@router.patch("pools/{pool}/submitters/{name}")
def update_submitter(request: UserRequest, pool: str, name: str, limits: SubmitterLimits) -> Ad:
    """Only the fields that are sent change; null goes back to the default."""
    changes = limits.model_dump(exclude_unset=True)
    updated = submitter_update(
        actor=request.auth, pool=pool_named(pool), name=name, changes=changes
    )
    return submitter_ad(updated).to_json()


@router.get("pools/{pool}/submitters/{name}/shares")
def submitter_shares(
    request: UserRequest, pool: str, name: str, span: Span = Span.DAY
) -> dict[str, Any]:
    """Actual and deserved share over time. Null stands for a step with no sample."""
    found = pool_named(pool)
    return asdict(share_history(found, [Standings(found).named(name).name], span)[0])


@router.get("pools/{pool}/submitters/{name}/versus/{other}", response=Precedence)
def compare_submitters(request: UserRequest, pool: str, name: str, other: str) -> Precedence:
    """Which of two users the negotiator serves first, why, and when they would draw level."""
    standings = Standings(pool_named(pool))
    return standings.compare(standings.named(name), standings.named(other))


@router.post("pools/{pool}/submitters/{name}/reset-usage")
def reset_usage(request: UserRequest, pool: str, name: str) -> dict[str, int]:
    """Give one user a newcomer's real priority. The usage report does not change."""
    return {"reset": usage_reset(actor=request.auth, pool=pool_named(pool), name=name)}


@router.post("pools/{pool}/reset-usage")
def reset_all_usage(request: UserRequest, pool: str) -> dict[str, int]:
    """Give every user a newcomer's real priority. The usage report does not change."""
    return {"reset": usage_reset(actor=request.auth, pool=pool_named(pool), name=None)}


@router.get("pools/{pool}/accounting-groups")
def list_accounting_groups(request: UserRequest, pool: str) -> AdPage:
    """The whole tree on one page, each group before its subgroups, which its figures include."""
    return AdPage(items=list(map(asdict, Standings(pool_named(pool)).groups)), next=None)


@router.get("pools/{pool}/accounting-groups/{name}/shares")
def group_shares(
    request: UserRequest, pool: str, name: str, span: Span = Span.DAY
) -> dict[str, Any]:
    """Actual and deserved share over time. Null stands for a step with no sample."""
    found = pool_named(pool)
    key = group_key(Standings(found).group_named(name).name)
    return asdict(share_history(found, [key], span)[0])


@router.put("pools/{pool}/accounting-groups/{name}/quota")
def set_quota(request: UserRequest, pool: str, name: str, body: Quota) -> dict[str, int | None]:
    """An edit of the pool's policy. `revision` is null where nothing changed."""
    revision = group_quota_set(
        actor=request.auth,
        pool=pool_named(pool),
        name=name,
        quota=str(body.quota),
        based_on=body.based_on,
        confirmed=body.confirmed,
    )
    return {"revision": revision.number if revision else None}


@router.get("pools/{pool}/usage")
def usage(request: UserRequest, pool: str, period: Query[UsagePeriod]) -> dict[str, Any]:
    """Requested against used, on one page. The period is widened to whole quarter hours."""
    report = asdict(period.report(pool))
    return {"items": report.pop("rows"), "next": None, **report}


@router.get("pools/{pool}/usage.csv")
def usage_csv(request: UserRequest, pool: str, period: Query[UsagePeriod]) -> HttpResponse:
    """The usage report for a spreadsheet."""
    report = period.report(pool)
    return csv_download(report.as_csv(), report.file_name)
