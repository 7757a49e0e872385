"""The revisions under the policy page, and going back to one."""

from dataclasses import dataclass

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from matchmaking.engine.settings.scopes import PolicyScope, Scopes, merged
from matchmaking.models import PolicyRevision, Pool
from matchmaking.models.policy import scopes_of
from matchmaking.services.errors import InvalidError
from matchmaking.services.policy.edits import StaleError, UnconfirmedError
from matchmaking.services.policy.history import (
    differences,
    policy_restore,
    restoration,
    revisions_for,
    with_differences,
)
from poolweb.pages.common import Request, filters_of, paged, pool_page
from poolweb.pages.policy_scope import scope_url
from poolweb.pages.word_diff import MarkedDifference, marked

REVISIONS_TO_A_PAGE = 20


@dataclass(frozen=True)
class Listed:
    revision: PolicyRevision
    differences: list[MarkedDifference]
    is_in_force: bool
    scope_exists: bool


class RestoreForm(forms.Form):
    based_on = forms.IntegerField(min_value=0, max_value=2**31 - 1)
    before = forms.BooleanField(required=False)
    confirmed = forms.BooleanField(required=False)


def history(request: Request, pool: Pool, scopes: Scopes, scope: PolicyScope) -> dict[str, object]:
    page = paged(request, revisions_for(pool, scopes, scope), REVISIONS_TO_A_PAGE)
    groups = {None, *(group.name for group in scopes.grouping)}
    rows = [
        Listed(
            each,
            marked(found),
            is_in_force=scopes.own(each.applies_to) == each.settings,
            scope_exists=each.applies_to.group in groups,
        )
        for each, found in with_differences(page)
    ]
    return {"page": page, "revisions": rows}


@require_POST
@pool_page
def restore(request: Request, pool: Pool, number: int) -> HttpResponse:
    """One press does it, unless it would harm jobs."""
    options = filters_of(RestoreForm(request.POST))
    edit = restoration(pool, number, options["before"])
    back = scope_url(pool, edit.scope)
    try:
        announce(request, policy_restore(actor=request.user, pool=pool, number=number, **options))
    except UnconfirmedError as error:
        own = scopes_of(pool).own(edit.scope)
        context = {
            "pool": pool,
            "number": number,
            "scope": edit.scope,
            "back": back,
            "warning": error,
            "differences": marked(differences(own, merged(own, edit.changes))),
        }
        return render(request, "pages/policy_restore.html", context | options)
    except (InvalidError, StaleError) as error:
        messages.warning(request, f"Nothing was restored. {error}")
    return redirect(back)


def announce(request: Request, revision: PolicyRevision | None) -> None:
    if revision and revision.pool.is_mirror:
        messages.success(request, f"Saved as {revision}. Each machine's result is shown below.")
    elif revision:
        messages.success(request, f"Applied as {revision}. It is in force now.")
    else:
        messages.info(request, "Nothing was changed.")
