"""One slot: its facts, its ad, and why it is idle."""

from django.http import HttpResponse
from django.shortcuts import render

from matchmaking.models import Job, Pool
from matchmaking.models.ads import slot_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.explain.slot_reasons import slot_explain, slot_named
from poolweb.pages.common import Request, pool_page


@pool_page
def slot(request: Request, pool: Pool, name: str) -> HttpResponse:
    """It does not refresh itself, since each answer judges the whole queue."""
    found = slot_named(pool, name)
    context = {
        "pool": pool,
        "slot": found,
        "ad": next(slot_ads(pool, [found], scopes_of(pool), pool.now)),
        "reason": slot_explain(reader=request.user, pool=pool, slot=found),
        "job": Job.objects.filter(pool=pool, status__in=Job.ON_A_SLOT, slot_name=name).first(),
    }
    return render(request, "pages/slot.html", context)
