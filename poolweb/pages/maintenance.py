"""Maintenance windows: the list, and scheduling, changing and cancelling one."""

from dataclasses import asdict
from datetime import timedelta

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from matchmaking.models import Pool
from matchmaking.models.maintenance import MaintenanceWindow
from matchmaking.services.checks import require_admin, require_runs_jobs
from matchmaking.services.machines.maintenance import (
    WindowTerms,
    window_cancel,
    window_numbered,
    window_schedule,
)
from poolweb.pages.common import Request, pool_page, refusals_shown_in

PAST_SHOWN = 20
LOCAL_TIME = forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M")


class WindowForm(forms.Form):
    group = forms.ChoiceField()
    starts_at = forms.DateTimeField(label="Start", widget=LOCAL_TIME)
    ends_at = forms.DateTimeField(label="End", widget=LOCAL_TIME)
    reason = forms.CharField(help_text="Everyone sees it, in a banner and beside waiting jobs.")
    assumed_minutes = forms.IntegerField(
        label="Assumed run time, in minutes",
        help_text="For jobs that declare no +ExpectedRuntime. They stop starting this long before.",
    )

    def __init__(self, request: Request, pool: Pool, terms: WindowTerms) -> None:
        super().__init__(request.POST or None, initial=asdict(terms))
        names = pool.machine_groups.order_by("name").values_list("name", flat=True)
        choices = [("", "The whole pool"), *((name, f"The group {name}") for name in names)]
        self.fields["group"] = forms.ChoiceField(label="Machines", required=False, choices=choices)
        for name in ("starts_at", "ends_at"):
            self.fields[name].help_text = f"In {timezone.get_current_timezone_name()}."


@pool_page
def windows(request: Request, pool: Pool) -> HttpResponse:
    own = MaintenanceWindow.objects.filter(pool=pool).select_related("group")
    past = own.filter(ends_at__lte=pool.now).order_by("-ends_at")[:PAST_SHOWN]
    context = {"pool": pool, "windows": [*own.ahead(pool.now), *past]}
    return render(request, "pages/maintenance.html", context)


@pool_page
def window(request: Request, pool: Pool, number: int | None = None) -> HttpResponse:
    require_admin(request.user, "schedule maintenance")
    require_runs_jobs(pool)
    if number is None:
        start = timezone.localtime().replace(minute=0, second=0, microsecond=0) + timedelta(days=1)
        terms = WindowTerms(request.GET.get("group", ""), start, start + timedelta(hours=2), "")
    else:
        terms = WindowTerms.of(window_numbered(pool, number))
    form = WindowForm(request, pool, terms)
    if form.is_valid():
        with refusals_shown_in(form):
            wanted = WindowTerms(**form.cleaned_data)
            saved = window_schedule(actor=request.user, pool=pool, terms=wanted, number=number)
            messages.success(request, f"{'Changed' if number else 'Scheduled'} the {saved}.")
            return redirect("maintenance", pool.name)
    context = {"pool": pool, "form": form, "number": number}
    return render(request, "pages/maintenance_window.html", context)


@require_POST
@pool_page
def cancel(request: Request, pool: Pool, number: int) -> HttpResponse:
    gone = window_cancel(actor=request.user, pool=pool, number=number)
    messages.success(request, f"{'Ended' if gone.has_started else 'Cancelled'} the {gone}.")
    return redirect("maintenance", pool.name)
