"""The recipes: their list, their forms, and holding everyone else's jobs."""

from dataclasses import dataclass
from functools import partial

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST

from matchmaking.engine.recipes import RECIPES
from matchmaking.engine.recipes.editing import overridden, record_of
from matchmaking.engine.recipes.recipe import Recipe
from matchmaking.engine.settings.scopes import PolicyScope, Scopes
from matchmaking.models import Pool
from matchmaking.models.policy import scopes_of
from matchmaking.services.checks import require_admin, require_runs_jobs
from matchmaking.services.errors import InvalidError
from matchmaking.services.jobs.holds import bulk_holds, others_hold, others_release
from matchmaking.services.policy.edits import policy_preview
from matchmaking.services.policy.recipes import (
    recipe_apply,
    recipe_changes,
    recipe_named,
    recipe_remove,
    recipe_view,
)
from poolweb.pages.common import Request, fingerprint_of, pool_page, refusals_shown_in
from poolweb.pages.policy_history import announce
from poolweb.pages.policy_scope import chosen_scope, scope_url
from poolweb.pages.recipe_form import RecipeForm


@dataclass(frozen=True)
class Listed:
    name: str
    title: str
    summary: str
    is_applied: bool
    narrower: list[tuple[PolicyScope, str]]  # the scopes that have it themselves, with their pages
    conflicts: list[str]


def _listed(pool: Pool, kind: type[Recipe], scopes: Scopes, scope: PolicyScope) -> Listed:
    having = (each for each in scopes.narrower() if record_of(kind, scopes.own(each)))
    return Listed(
        kind.name,
        kind.title,
        kind.__doc__ or "",
        is_applied=record_of(kind, scopes.own(scope)) is not None,
        narrower=[(each, scope_url(pool, each, "recipes")) for each in having],
        conflicts=overridden(kind, *recipe_view(scopes, scope)),
    )


@pool_page
def recipes(request: Request, pool: Pool) -> HttpResponse:
    scope, scopes = chosen_scope(request, pool, slots=False), scopes_of(pool)
    kinds = [kind for kind in RECIPES.values() if kind.suits_a_machine or scope.is_pool]
    context = {
        "pool": pool,
        "scope": scope,
        "recipes": [_listed(pool, kind, scopes, scope) for kind in kinds],
        "holds": bulk_holds(pool),
    }
    return render(request, "pages/recipes.html", context)


@pool_page
def recipe(request: Request, pool: Pool, name: str) -> HttpResponse:
    """Applies only what its last answer showed, and otherwise shows what it would do now."""
    require_admin(request.user, "edit policy")
    require_runs_jobs(pool)
    scope, scopes = chosen_scope(request, pool, slots=False), scopes_of(pool)
    kind, removing = recipe_named(name, scope), "remove" in request.POST
    form = RecipeForm(request.POST or None, kind, *recipe_view(scopes, scope))
    if removing:
        form.fields.clear()
    context: dict[str, object] = {
        "pool": pool,
        "scope": scope,
        "form": form,
        "removing": removing,
    }
    if form.is_valid():
        with refusals_shown_in(form):
            options = None if removing else form.cleaned_data
            changes = recipe_changes(
                pool=pool, name=name, options=options, machine=scope.machine, group=scope.group
            )
            preview = policy_preview(
                actor=request.user, pool=pool, changes=changes, **scope.keywords
            )
            fingerprint = fingerprint_of(sorted(changes.items()), preview.does_harm)
            if request.POST.get("shown") == fingerprint:
                revise = recipe_remove if removing else partial(recipe_apply, options=options)
                revision = revise(
                    actor=request.user,
                    pool=pool,
                    name=name,
                    machine=scope.machine,
                    group=scope.group,
                    confirmed=preview.does_harm,
                )
                announce(request, revision)
                return redirect(request.get_full_path())
            own = scopes.own(scope)
            shown = [(it, own.get(it), text) for it, text in changes.items()]
            context |= {"changes": shown, "preview": preview, "fingerprint": fingerprint}
    return render(
        request, "pages/recipe.html", context | {"recipe": _listed(pool, kind, scopes, scope)}
    )


@require_POST
@pool_page
def hold_others(request: Request, pool: Pool) -> HttpResponse:
    username = request.POST.get("username", "").strip()
    try:
        hold = others_hold(actor=request.user, pool=pool, username=username)
        messages.success(request, f"Held {hold.jobs:,} idle job{pluralize(hold.jobs)}.")
    except InvalidError as error:
        messages.warning(request, str(error))
    return redirect("recipes", pool.name)


@require_POST
@pool_page
def release_others(request: Request, pool: Pool, number: int) -> HttpResponse:
    count = others_release(actor=request.user, pool=pool, number=number)
    messages.success(request, f"Released {count:,} job{pluralize(count)}.")
    return redirect("recipes", pool.name)
