"""The pool's machines, as a map or a list, and the list of its slots."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Prefetch
from django.db.models.fields.json import KT
from django.http import HttpResponse
from django.shortcuts import render

from matchmaking.models import Pool
from matchmaking.models.ads import slot_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.errors import InvalidError
from matchmaking.services.machines.search import (
    SLOT_STATES,
    STATUSES,
    MachineLoad,
    Search,
    counted_by_state,
    in_state,
    machines_found,
    narrowed,
    shown_slots,
    slots_found,
)
from poolweb.pages.common import PAGE_SIZE, Request, pool_page
from poolweb.pages.lists import chips_of, sorting_of
from poolweb.pages.pool_map import folded, pool_map
from poolweb.pages.shared_readings import shared

CHIPS = {
    "q": "Name",
    "state": "State",
    "group": "Group",
    "user": "User",
    "constraint": "Constraint",
}
MACHINE_ORDERS: dict[str, Callable[[MachineLoad], Any]] = {
    "name": lambda load: 0,  # They come by name, and the sort is stable.
    "status": lambda load: list(STATUSES).index(load.status),
    "cores": lambda load: (load.busy_cores, load.cores),
    "memory": lambda load: (load.busy_memory_mb, load.memory_mb),
    "slots": lambda load: load.slots,
    "report": lambda load: -load.reported_at.timestamp() if load.reported_at else 0,
}
BY_NAME = ["machine__name", "number"]
SLOT_ORDERS = {
    "name": BY_NAME,
    "state": ["shown_state", *BY_NAME],
    "for": ["-activity_since"],
    "cores": ["cpus"],
    "memory": ["memory_mb"],
    "user": ["user", *BY_NAME],
}


@pool_page
def machines(request: Request, pool: Pool) -> HttpResponse:
    search, is_list = _search(request), request.GET.get("view") == "list"
    context = _filters(request, pool, search, "list" if is_list else "map")
    try:
        found = shared(request, machines_found, pool, search)
    except InvalidError as error:
        found, context["problem"] = [], error
    if is_list:
        return render(request, "pages/machines.html", context | _listed(request, found, search))
    context["by_user"] = by_user = request.GET.get("colour") == "user"
    context |= pool_map(pool, found, search, by_user=by_user, opened=request.GET.get("open", ""))
    return render(request, "pages/pool_map.html", context)


def _listed(request: Request, found: list[MachineLoad], search: Search) -> dict[str, object]:
    loads = narrowed(found, search)
    if like := request.GET.get("like"):
        loads = next((fold.members for fold in folded(loads) if fold.key == like), [])
    sorting = sorting_of(request, dict.fromkeys(MACHINE_ORDERS, ()), default="name")
    loads = sorted(loads, key=MACHINE_ORDERS[sorting.key])
    ordered = loads[::-1] if sorting.descending else loads
    return {
        "sorting": sorting,
        "count": len(loads),
        "page": Paginator(ordered, PAGE_SIZE).get_page(request.GET.get("page")),
    }


@pool_page
def slots(request: Request, pool: Pool) -> HttpResponse:
    search, sorting = _search(request), sorting_of(request, SLOT_ORDERS, default="name")
    context = _filters(request, pool, search, "slots")
    try:
        found = slots_found(pool, search)
    except InvalidError as error:
        found, context["problem"] = shown_slots(pool).none(), error
    counts = counted_by_state(found)
    count = counts[search.slot_state] if search.slot_state else counts.total()
    page = Paginator(range(count), PAGE_SIZE).get_page(request.GET.get("page"))
    ordered = sorting.of(in_state(found, search).alias(user=KT("claim__RemoteUser")))
    keys = list(ordered.values_list("pk", flat=True)[page[0] : page[-1] + 1]) if count else []
    by_key = pool.slots.prefetch_related(Prefetch("machine", pool.machines.all())).in_bulk(keys)
    rows = [by_key[key] for key in keys if key in by_key]
    context |= {
        "sorting": sorting,
        "states": {state: counts[state] for state in SLOT_STATES if counts[state]},
        "total": counts.total(),
        "count": count,
        "page": page,
        "ads": list(zip(rows, slot_ads(pool, rows, scopes_of(pool), pool.now), strict=True)),
    }
    return render(request, "pages/slots.html", context)


def _search(request: Request) -> Search:
    return Search(**{it.name: request.GET.get(it.name, "").strip() for it in fields(Search)})


def _filters(request: Request, pool: Pool, search: Search, tab: str) -> dict[str, object]:
    """For parts/machine_tools.html and parts/chips.html."""
    words = {"state": STATUSES.get(search.state, search.state), "like": "one size and system"}
    return {
        "pool": pool,
        "tab": tab,
        "search": search,
        "chips": chips_of(request, CHIPS | {"like": "Kind"}, words),
        "statuses": STATUSES,
        "slot_states": SLOT_STATES,
        "group_names": pool.machine_groups.order_by("name").values_list("name", flat=True),
    }
