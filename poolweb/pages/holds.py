"""Held jobs by cause."""

from django.http import HttpResponse
from django.shortcuts import render
from django.utils.http import urlencode

from matchmaking.models import Pool
from matchmaking.services.jobs.hold_causes import hold_causes
from matchmaking.services.jobs.selection import Selection, jobs_selected
from matchmaking.services.mirror.owner_mappings import owner_name
from poolweb.pages.common import Request, pool_page
from poolweb.pages.job_filter import wanted_by


@pool_page
def holds(request: Request, pool: Pool) -> HttpResponse:
    owner = wanted_by(request)["user"]
    found = jobs_selected(request.user, pool, Selection(owners=[owner] if owner else ()))
    whose = urlencode({"user": owner} if owner else {"who": "everyone"})
    context = {"pool": pool, "causes": hold_causes(found), "owner": owner, "whose": whose}
    context["own_name"] = owner_name(pool, request.user)
    return render(request, "pages/holds.html", context)
