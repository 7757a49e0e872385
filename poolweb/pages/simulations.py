"""For admins: replaying a workload under the present and a proposed policy."""

import json
from collections.abc import Mapping, Sequence

from django.contrib import messages
from django.db.models.fields.json import KT
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.http import require_POST

from matchmaking.engine.settings.scopes import PolicyScope
from matchmaking.engine.simulation.comparison import ASSUMPTIONS, Comparison, Row, Totals
from matchmaking.models import Pool, Simulation
from matchmaking.models.policy import scopes_of
from matchmaking.services.errors import ConflictError, InvalidError, NotFoundError
from matchmaking.services.simulations.requests import (
    simulation_cancel,
    simulation_find,
    simulation_start,
    simulations_list,
)
from poolweb.pages.common import Request, is_htmx, pool_page, redirect_page
from poolweb.pages.policy_form import groups_in_force
from poolweb.pages.policy_sections import sections_for
from poolweb.pages.simulation_form import SimulationForm, as_text


@pool_page
def simulations(request: Request, pool: Pool) -> HttpResponse:
    earlier = simulations_list(actor=request.user, pool=pool)
    form = SimulationForm(request.POST or None)
    if "changes" in request.POST:
        form = SimulationForm.from_review(request.POST)
    elif request.method == "GET" and (like := request.GET.get("like", "")[:9]).isdecimal():
        form = SimulationForm.like(simulation_find(actor=request.user, pool=pool, number=int(like)))
    if form.is_valid() and (record := _start(request, pool, form)):
        return redirect_page(request, reverse("simulation", args=[pool.name, record.pk]))
    rows = earlier.defer("result").annotate(headline=KT("result__headline"))
    return render(request, "pages/simulations.html", {"pool": pool, "form": form, "rows": rows})


def _start(request: Request, pool: Pool, form: SimulationForm) -> Simulation | None:
    values = form.cleaned_data
    try:
        return simulation_start(
            actor=request.user,
            pool=pool,
            changes=values["settings"],
            machine=values["machine"] or None,
            group=values["group"] or None,
            slot=values["slot"],
            since=form.since,
            hours=values["hours"],
            default_minutes=values["default_minutes"],
        )
    except InvalidError as error:
        field = "day" if error.field == "since" else error.field
        form.add_error(field if field in form.fields else "settings", str(error))
    except (ConflictError, NotFoundError) as error:
        form.add_error(None, str(error))
    return None


@pool_page
def simulation(request: Request, pool: Pool, number: int) -> HttpResponse:
    record = simulation_find(actor=request.user, pool=pool, number=number)
    scope = PolicyScope(record.machine or None, record.group or None, record.slot)
    context: dict[str, object] = {"pool": pool, "simulation": record, "scope": scope}
    context["edit"] = as_text(record.changes)
    if record.is_unfinished:
        return render(request, "pages/simulation_progress.html", context)
    if is_htmx(request):  # The progress page is asking, and the result needs no refreshing.
        return redirect_page(request, request.path)
    if record.result:
        context |= _figures(Comparison.model_validate(record.result))
    context["review"] = _review_form(pool, scope, record.changes)
    return render(request, "pages/simulation.html", context)


@require_POST
@pool_page
def cancel(request: Request, pool: Pool, number: int) -> HttpResponse:
    try:
        simulation_cancel(actor=request.user, pool=pool, number=number)
    except ConflictError as error:
        messages.info(request, str(error))
    return redirect("simulation", pool.name, number)


def _review_form(
    pool: Pool, scope: PolicyScope, changes: Mapping[str, str | None]
) -> dict[str, object]:
    """The editor reviews what is posted to it, if one of its sections has a box for all of it."""
    query = {name: str(value) for name, value in scope.keywords.items() if value}
    url, scopes = reverse("policy", args=[pool.name]), scopes_of(pool)
    for key, section in sections_for(scope).items():
        groups = groups_in_force(section, scopes, scope).values()
        boxes = {each.name.lower(): each.name for group in groups for each in group}
        if all(name.lower() in boxes for name in changes):
            fields = [(boxes[name.lower()], text or "") for name, text in changes.items()]
            return {"url": f"{url}?{urlencode(query | {'section': key})}", "fields": fields}
    return {"url": f"{url}?{urlencode(query)}"}


def _figures(result: Comparison) -> dict[str, object]:
    sides = {"Present": result.present, "Proposed": result.proposed}
    everyone = [result.everyone] if result.everyone else []
    tables = {
        "Run time": [*everyone, *result.by_length],
        "Size": result.by_size,
        "User": result.by_user,
    }
    return {
        "result": result,
        "sides": [
            (name, each, _charts(result, each, list(sides.values())))
            for name, each in sides.items()
        ],
        "tables": [(name, rows, _longest(rows)) for name, rows in tables.items() if rows],
        "run_times": [(count, ASSUMPTIONS[basis]) for basis, count in result.run_times.items()],
    }


def _charts(result: Comparison, side: Totals, both: Sequence[Totals]) -> dict[str, str]:
    """For static/charts.js. Each has the same scales as its twin."""

    def chart(series: Mapping[str, list[float]], top: float, *, stacked: bool = False) -> str:
        listed = [{"label": label, "values": values} for label, values in series.items()]
        return json.dumps({"times": result.times, "series": listed, "max": top, "stacked": stacked})

    most_waiting = max(max(each.waiting_jobs) for each in both)
    most_lost = max(each.lost_so_far[-1] for each in both)
    return {
        "busy": chart(side.busy_cores, max(each.cores for each in both), stacked=True),
        "waiting": chart({"jobs": side.waiting_jobs}, most_waiting),
        "lost": chart({"core-hours": side.lost_so_far}, most_lost) if most_lost else "",
    }


def _longest(rows: Sequence[Row]) -> int:
    return int(max(max(row.present.p90.seconds, row.proposed.p90.seconds) for row in rows)) or 1
