"""Machines and their slots."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from django import forms
from django.db.models import Count, Q, Sum
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from matchmaking.models import Job, Machine, Pool, Slot
from matchmaking.models.ads import slot_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.draining import machine_drain, machine_resume
from matchmaking.services.machines import join_token_create, machine_named
from poolweb.pages.common import (
    Request,
    filters_of,
    paged,
    pool_page,
    public_url,
    shown_once,
)
from poolweb.pages.core_map import core_map
from poolweb.pages.jobs import job_rows
from poolweb.pages.policy_form import groups_in_force
from poolweb.pages.policy_sections import SECTIONS

BUSY_STATES = (Slot.State.CLAIMED, Slot.State.PREEMPTING)
BUSY = Q(state__in=BUSY_STATES)
ABILITIES = {
    "can_switch_accounts": "switch accounts",
    "can_suspend": "suspend jobs",
    "can_pin": "pin jobs to cores",
}
# Each comes with its whole ad.
SLOTS_OF_A_MACHINE = 20


class NameFilter(forms.Form):
    name = forms.CharField(required=False)


class SlotFilter(NameFilter):
    state = forms.ChoiceField(choices=Slot.State.choices, required=False)


@dataclass
class Load:
    """A machine's slots, summed."""

    machine: Machine
    total: Counter[str] = field(default_factory=Counter)
    busy: Counter[str] = field(default_factory=Counter)
    slots: list[tuple[str, str, int]] = field(default_factory=list)  # state, activity, how many


def _loads(machines: Sequence[Machine]) -> list[Load]:
    loads = {machine.pk: Load(machine) for machine in machines}
    groups = Slot.objects.filter(machine__in=loads).values_list("machine", "state", "activity")
    summed = groups.annotate(Count("pk"), Sum("cpus"), Sum("memory_mb"))
    for key, state, activity, count, cores, memory in summed.order_by("state", "activity"):
        load = loads[key]
        load.slots.append((state, activity, count))
        load.total.update(cores=cores, memory_mb=memory)
        if state in BUSY_STATES:
            load.busy.update(cores=cores, memory_mb=memory)
    return list(loads.values())


@pool_page
def machines(request: Request, pool: Pool) -> HttpResponse:
    wanted = filters_of(NameFilter(request.GET))
    page = paged(request, pool.machines.filter(name__icontains=wanted["name"]))
    context = {"pool": pool, "wanted": wanted, "page": page, "loads": _loads(list(page))}
    return render(request, "pages/machines.html", context)


@pool_page
def slots(request: Request, pool: Pool) -> HttpResponse:
    wanted = filters_of(SlotFilter(request.GET))
    found = pool.slots.filter(name__icontains=wanted["name"])
    states = dict(found.order_by("state").values_list("state").annotate(Count("pk")))
    if wanted["state"]:
        found = found.filter(state=wanted["state"])
    rows = found.select_related("machine__pool").order_by("machine__name", "number", "pk")
    context = {
        "pool": pool,
        "wanted": wanted,
        "states": states,
        "total": sum(states.values()),
        "page": (page := paged(request, rows)),
        "ads": list(zip(page, slot_ads(pool, page, scopes_of(pool), pool.now), strict=True)),
    }
    return render(request, "pages/slots.html", context)


@pool_page
def machine(request: Request, pool: Pool, name: str) -> HttpResponse:
    found, scopes = machine_named(pool, name), scopes_of(pool)
    page = paged(request, found.slots.all(), SLOTS_OF_A_MACHINE)
    jobs = Job.objects.filter(pool=pool, status__in=Job.ON_A_SLOT)
    context = {
        "pool": pool,
        "machine": found,
        "load": _loads([found])[0],
        "core_map": core_map(found),
        "lacks": [what for key, what in ABILITIES.items() if found.hardware.get(key) is False],
        "page": page,
        "ads": list(zip(page, slot_ads(pool, page, scopes, pool.now), strict=True)),
        "jobs": job_rows(jobs.filter(slot_name__in=[slot.name for slot in page])),
        "groups": groups_in_force(SECTIONS["start"], scopes, name),
    }
    return render(request, "pages/machine.html", context)


@require_POST
@pool_page
def add(request: Request, pool: Pool) -> HttpResponse:
    token = join_token_create(actor=request.user, pool=pool)
    command = f"POOLWEB_JOIN_TOKEN={token} poolweb agent --url {public_url(request)}"
    return shown_once(request, "join", command, pool=pool)


@require_POST
@pool_page
def drain(request: Request, pool: Pool, name: str) -> HttpResponse:
    evict, reason = "evict" in request.POST, request.POST.get("reason", "")
    machine_drain(actor=request.user, machine=machine_named(pool, name), evict=evict, reason=reason)
    return redirect("machine", pool.name, name)


@require_POST
@pool_page
def resume(request: Request, pool: Pool, name: str) -> HttpResponse:
    machine_resume(actor=request.user, machine=machine_named(pool, name))
    return redirect("machine", pool.name, name)
