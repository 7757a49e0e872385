"""Planned downtime of the server: the lease, and which machines have confirmed it."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from matchmaking.engine.settings.pool import LONGEST_LEASE_SECONDS
from matchmaking.models import Pool
from matchmaking.services.checks import require_admin
from matchmaking.services.runs.leases import lease_set, leases_of
from matchmaking.services.runs.restore_waits import restore_wait_end
from poolweb.pages.common import Request, pool_page, refusals_shown_in

HOUR = 3600


class LeaseForm(forms.Form):
    hours = forms.FloatField(
        label="Lease, in hours",
        min_value=0,
        max_value=LONGEST_LEASE_SECONDS // HOUR,
        help_text="Set it back afterwards: a dead machine's jobs also wait this long to run again.",
    )


@pool_page
def leases(request: Request, pool: Pool) -> HttpResponse:
    if request.method == "POST":
        require_admin(request.user, "change leases")
    if "resume" in request.POST:
        restore_wait_end(actor=request.user, pool=pool)
        messages.success(request, "Matching is resumed.")
        return redirect("leases", pool.name)
    found = leases_of(pool)
    form = LeaseForm(request.POST or None, initial={"hours": f"{found.seconds / HOUR:.4g}"})
    if form.is_valid():
        with refusals_shown_in(form):
            lease_set(actor=request.user, pool=pool, seconds=form.cleaned_data["hours"] * HOUR)
            messages.success(request, "The lease is set.")
            return redirect("leases", pool.name)
    return render(request, "pages/leases.html", {"pool": pool, "leases": found, "form": form})
