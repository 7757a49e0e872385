"""The scope of a policy page, as its address names it."""

from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import urlencode

from matchmaking.engine.settings.scopes import PolicyScope
from matchmaking.models import Pool
from matchmaking.services.errors import InvalidError
from matchmaking.services.policy.edits import scope_named


def chosen_scope(request: HttpRequest, pool: Pool, *, slots: bool = True) -> PolicyScope:
    """From `?group=`, or `?machine=` and perhaps `&slot=`."""
    machine, group, slot = (request.GET.get(it, "").strip() for it in ("machine", "group", "slot"))
    if slot and not slots:
        raise InvalidError("This page is for the pool, a group or a machine, not one slot.", "slot")
    if slot and not (slot.isdecimal() and len(slot) < 10):
        raise InvalidError("A slot is named by its number, as in 2.", "slot")
    return scope_named(pool, machine or None, group or None, int(slot) if slot else None)


def scope_url(pool: Pool, scope: PolicyScope, page: str = "policy") -> str:
    query = urlencode({key: str(value) for key, value in scope.keywords.items() if value})
    return reverse(page, args=[pool.name]) + (f"?{query}" if query else "")
