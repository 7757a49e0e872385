"""The negotiator's cycles."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST

from matchmaking.engine.negotiation.plan import Cause
from matchmaking.models import Cycle, Pool
from matchmaking.models.samples import Span
from matchmaking.services.attention import late_negotiator
from matchmaking.services.cycle.cycle_log import KEPT_IN_FULL
from matchmaking.services.cycle.cycles import cycle_demand
from matchmaking.services.history import history_of
from poolweb.pages.common import Request, filters_of, paged, pool_page, redirect_page
from poolweb.pages.history_charts import chosen_span, cycle_charts

CYCLES_A_PAGE = 25
CAUSES: dict[str, str] = {
    Cause.NO_SLOTS: "no slots",
    Cause.NOTHING_FITS: "nothing fits",
    Cause.REFUSED: "machines refuse",
    Cause.ABSENT: "machines absent",
    Cause.MAINTENANCE: "maintenance",
    Cause.CLOSED: "machines closed",
    Cause.BUSY: "slots busy",
    Cause.OTHERS_AHEAD: "others ahead",
    Cause.RESERVED: "slots reserved",
    Cause.QUOTA: "group at quota",
    Cause.CEILING: "user at ceiling",
    Cause.LIMIT: "concurrency limit",
    Cause.BAD_EXPRESSION: "bad expression",
}
VIEWS = {"": "All", "matched": "Matched", "preempted": "Preempted", "slow": "Slowest"}


class CycleFilter(forms.Form):
    show = forms.ChoiceField(choices=list(VIEWS.items()), required=False)


@pool_page
def negotiator(request: Request, pool: Pool) -> HttpResponse:
    show, cycles = filters_of(CycleFilter(request.GET))["show"], pool.cycles.all()
    views = {
        "matched": cycles.filter(matches__gt=0),
        "preempted": cycles.filter(preemptions__gt=0),
        "slow": cycles.order_by("-seconds"),
    }
    page = paged(request, views.get(show, cycles), CYCLES_A_PAGE)
    history = history_of(pool, chosen_span(request))
    context = {
        "pool": pool,
        "last": cycles.first(),
        "late": next(late_negotiator(pool, request.user), None),
        "is_running": bool(pool.lease_token) and pool.lease_until > pool.now,
        "seconds_to_next": max(0, (pool.cycle_due_at - pool.now).total_seconds()),
        "spans": list(Span),
        "span": history.span,
        "charts": {} if history.is_empty else cycle_charts(history),
        "totals": {name: round(sum(filter(None, each))) for name, each in history.events.items()},
        "views": VIEWS,
        "show": show,
        "page": page,
        "rows": [(each, _reasons(each)) for each in page],
        "kept_in_full": KEPT_IN_FULL,
    }
    return render(request, "pages/negotiator.html", context)


@require_POST
@pool_page
def run_cycle(request: Request, pool: Pool) -> HttpResponse:
    cycle_demand(actor=request.user, pool=pool)
    messages.success(request, "Asked for a cycle. It heads the list when it has run.")
    return redirect_page(request, reverse("negotiator", args=[pool.name]))


def _reasons(cycle: Cycle) -> list[tuple[str, str, int]]:
    commonest = sorted(cycle.waiting.items(), key=lambda each: -each[1])
    return [(cause, CAUSES.get(cause, cause), count) for cause, count in commonest]
