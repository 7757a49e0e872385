"""One slot: its facts, its ad, and why it is idle."""

from django.http import HttpResponse
from django.shortcuts import render

from matchmaking.models import Pool
from matchmaking.models.ads import slot_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.explain.slot_reasons import slot_explain, slot_named
from matchmaking.services.jobs.selection import Selection, jobs_selected
from poolweb.pages.common import Request, pool_page


@pool_page
def slot(request: Request, pool: Pool, name: str) -> HttpResponse:
    """It does not refresh itself, since each answer judges the whole queue."""
    found = slot_named(pool, name)
    tenants = jobs_selected(request.user, pool, Selection(status="running", machine=name))
    context = {
        "pool": pool,
        "slot": found,
        "ad": next(slot_ads(pool, [found], scopes_of(pool), pool.now)),
        "reason": slot_explain(reader=request.user, pool=pool, slot=found),
        "job": tenants.filter(slot_name=name).first(),
    }
    return render(request, "pages/slot.html", context)
