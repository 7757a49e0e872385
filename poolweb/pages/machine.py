"""One machine: its slots, jobs, policy, ads and events. Draining it."""

from importlib.metadata import version

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from matchmaking.models import Job, Pool
from matchmaking.models.ads import slot_ads
from matchmaking.models.machine_groups import in_order
from matchmaking.models.policy import scopes_of
from matchmaking.services.errors import NotFoundError
from matchmaking.services.machines.draining import machine_drain, machine_resume
from matchmaking.services.machines.names import machine_named
from matchmaking.services.machines.retirement import retired_machines
from matchmaking.services.machines.search import loads_of
from poolweb.pages.common import Request, paged, pool_page, redirect_page
from poolweb.pages.core_map import core_map
from poolweb.pages.jobs import job_rows
from poolweb.pages.policy_form import groups_in_force
from poolweb.pages.policy_sections import SECTIONS

ABILITIES = {
    "can_switch_accounts": "switch accounts",
    "can_suspend": "suspend jobs",
    "can_pin": "pin jobs to cores",
}
SLOTS_OF_A_MACHINE = 20
EVENTS_IN_VIEW = 8
SERVER_VERSION = version("poolweb")


@pool_page
def machine(request: Request, pool: Pool, name: str) -> HttpResponse:
    try:
        found, scopes = machine_named(pool, name), scopes_of(pool)
    except NotFoundError:
        if name.isprintable() and retired_machines(pool).filter(name=name).exists():
            return redirect_page(request, reverse("machines-retired", args=[pool.name]))
        raise
    page = paged(request, found.slots.all(), SLOTS_OF_A_MACHINE)
    jobs = Job.objects.filter(pool=pool, status__in=Job.ON_A_SLOT)
    events = list(found.events.all())
    context = {
        "pool": pool,
        "machine": found,
        "server_version": SERVER_VERSION,
        "load": loads_of(pool, pool.machines.filter(pk=found.pk))[0],
        "core_map": core_map(found),
        "lacks": [what for key, what in ABILITIES.items() if found.hardware.get(key) is False],
        "member_of": [each for each in in_order(pool.machine_groups.all()) if name in each.members],
        "page": page,
        "ads": list(zip(page, slot_ads(pool, page, scopes, pool.now), strict=True)),
        "jobs": job_rows(jobs.filter(slot_name__in=[slot.name for slot in page])),
        "groups": groups_in_force(SECTIONS["start"], scopes, name),
        "further_policy": [
            (SECTIONS[key].title, groups_in_force(SECTIONS[key], scopes, name))
            for key in ("states", "layout")
            if pool.runs_jobs
        ],
        "events": events[:EVENTS_IN_VIEW],
        "older_events": events[EVENTS_IN_VIEW:],
    }
    return render(request, "pages/machine.html", context)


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
