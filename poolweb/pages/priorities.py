"""Users' priorities and usage, with the columns of condor_userprio."""

from django.http import HttpResponse
from django.shortcuts import render

from matchmaking.models import Pool
from poolweb.pages.common import Request, paged, pool_page


@pool_page
def priorities(request: Request, pool: Pool) -> HttpResponse:
    context = {"pool": pool, "page": paged(request, pool.submitters.all())}
    return render(request, "pages/priorities.html", context)
