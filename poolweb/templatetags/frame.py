"""The menu around every page."""

from dataclasses import dataclass

from django import template
from django.urls import reverse

from matchmaking.models import Pool
from poolweb.pages.lists import Sorting, url_with

register = template.Library()


@dataclass(frozen=True)
class Entry:
    label: str
    page: str  # the name of its URL
    subpages: tuple[str, ...] = ()
    needs_actions: bool = False


POOL_MENU = (
    Entry("Overview", "overview"),
    Entry("Jobs", "jobs", ("job", "jobs-act")),
    Entry("Submit", "submit", ("submit-file",), needs_actions=True),
    Entry("Machines", "machines", ("slots", "slot", "machine", "machine-add")),
    Entry("Priorities", "priorities"),
    Entry(
        "Policy",
        "policy",
        (
            *("policy-restore", "config-import", "recipes", "recipe"),
            *("machine-groups", "machine-group", "machine-group-new"),
            *("playground", "simulations", "simulation"),
        ),
    ),
)


@register.inclusion_tag("parts/menu.html", takes_context=True)
def menu(context: template.RequestContext) -> dict[str, object]:
    """Pages that belong to no pool show the first pool's entries."""
    request, pools = context.request, list(Pool.objects.all())
    pool: Pool = context.get("pool") or pools[0]
    here = request.resolver_match.url_name if request.resolver_match else None
    links = [
        (entry.label, reverse(entry.page, args=[pool.name]), here in (entry.page, *entry.subpages))
        for entry in POOL_MENU
        if pool.takes_actions or not entry.needs_actions
    ]
    return {
        "links": links,
        "pool": pool,
        "pools": pools,
        "here": here,
        "user": request.user,
        "csrf_token": context.get("csrf_token"),
    }


@register.inclusion_tag("parts/sort_header.html", takes_context=True)
def sort_header(
    context: template.RequestContext,
    key: str,
    label: str,
    classes: str = "",
    descending: bool = False,
) -> dict[str, str]:
    """A column that sorts the page's `sorting`. `descending` is for the first click."""
    sorting: Sorting = context["sorting"]
    direction = ""
    if sorting.key == key:
        direction = "descending" if sorting.descending else "ascending"
        descending = not sorting.descending
    url = url_with(context["request"], sort=f"-{key}" if descending else key)
    return {"key": key, "label": label, "classes": classes, "direction": direction, "url": url}
