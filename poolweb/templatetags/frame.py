"""The menu around every page, and the headers of sortable lists."""

from typing import cast

from django import template

from matchmaking.models import Pool, User
from poolweb.pages.lists import Sorting, url_with
from poolweb.pages.menu import POOL_MENU, SITE_MENU, current_link, links_of

register = template.Library()


@register.inclusion_tag("parts/menu.html", takes_context=True)
def menu(context: template.RequestContext) -> dict[str, object]:
    """Pages that belong to no pool show the first pool's entries."""
    request, pools = context.request, list(Pool.objects.all())
    pool: Pool = context.get("pool") or pools[0]
    user = cast(User, request.user)
    pool_links, site_links = links_of(POOL_MENU, user, pool), links_of(SITE_MENU, user)
    return {
        "pool_links": pool_links,
        "site_links": site_links,
        "here": current_link(request, [*pool_links, *site_links]),
        "pool": pool,
        "pools": pools,
        "user": user,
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
