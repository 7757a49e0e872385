"""A pool at a glance."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from matchmaking.models import Pool
from matchmaking.models.samples import Span
from matchmaking.services.attention import Fix, concerns_of
from matchmaking.services.census import cores_by_state, jobs_by_state, machines_by_state
from matchmaking.services.history import history_of
from matchmaking.services.mail.outbox import mail_trouble
from matchmaking.services.mirror.owner_mappings import owner_name
from matchmaking.services.samples import completed_in_a_day
from poolweb.pages.common import Request, pool_page
from poolweb.pages.history_charts import chosen_span, usage_charts
from poolweb.pages.shared_readings import shared


def home(request: Request) -> HttpResponse:
    return redirect("overview", Pool.objects.all()[0].name)


@pool_page
def overview(request: Request, pool: Pool) -> HttpResponse:
    history = history_of(pool, chosen_span(request), owner_name(pool, request.user))
    cores, machines = (shared(request, read, pool) for read in (cores_by_state, machines_by_state))
    yours = jobs_by_state(pool, of=request.user)
    context = {
        "pool": pool,
        "queue": shared(request, jobs_by_state, pool),
        "yours": yours if any(yours.values()) else None,
        "completed": shared(request, completed_in_a_day, pool),
        "cores": {"busy": cores["busy"], "total": sum(cores.values()) - cores["absent"]},
        "machines": {"up": machines["up"], "total": sum(machines.values())},
        "concerns": [(each, fix_url(pool, each.fix)) for each in concerns_of(pool, request.user)],
        "mail_trouble": request.user.is_admin and mail_trouble(),
        "spans": list(Span),
        "span": history.span,
        "charts": {} if history.is_empty else usage_charts(history),
        "cycle": pool.cycles.first(),
    }
    return render(request, "pages/overview.html", context)


def fix_url(pool: Pool, fix: Fix) -> str:
    return reverse(fix.page, args=[pool.name], query=dict(fix.query), fragment=fix.anchor or None)
