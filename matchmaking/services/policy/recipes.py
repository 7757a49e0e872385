"""Applying a recipe, and taking it away. Each is one ordinary revision."""

from collections.abc import Mapping

from pydantic import ValidationError

from matchmaking.engine.recipes import RECIPES
from matchmaking.engine.recipes.editing import with_recipe, without_recipe
from matchmaking.engine.recipes.recipe import Recipe, RecipeConflictError
from matchmaking.engine.settings.scopes import WHOLE_POOL, PolicyScope, Scopes
from matchmaking.models import PolicyRevision, Pool, User
from matchmaking.models.policy import scopes_of
from matchmaking.services.checks import require_admin, require_runs_jobs, require_storable
from matchmaking.services.errors import ConflictError, InvalidError, NotFoundError
from matchmaking.services.policy.edits import MAX_SETTING_LENGTH, Changes, policy_apply, scope_named
from matchmaking.services.policy.history import changes_between

Options = Mapping[str, object]
NARROWER = "one machine or group"


def recipe_named(name: str, scope: PolicyScope = WHOLE_POOL) -> type[Recipe]:
    if name not in RECIPES:
        raise NotFoundError(f"There is no recipe {name[:40]!r}. There are: {', '.join(RECIPES)}.")
    if not scope.is_pool and not RECIPES[name].suits_a_machine:
        raise InvalidError(f"The recipe {name} is for the whole pool, not {NARROWER}.", "machine")
    return RECIPES[name]


def recipe_view(scopes: Scopes, scope: PolicyScope) -> tuple[Scopes, str | None]:
    """Recipes tell only the pool from what is narrower, so a group is shown them as a machine."""
    if scope.machine:
        return scopes, scope.machine
    narrower = {str(each): scopes.own(each) for each in scopes.narrower()}
    return Scopes(scopes.pool, narrower), None if scope.is_pool else str(scope)


def recipe_changes(
    *,
    pool: Pool,
    name: str,
    options: Options | None,
    machine: str | None = None,
    group: str | None = None,
) -> Changes:
    """What the recipe would change; with `options` of None, what taking it away would."""
    if pool.is_mirror:
        require_runs_jobs(pool)
    scopes, scope = scopes_of(pool), scope_named(pool, machine, group)
    kind, before = recipe_named(name, scope), scopes.own(scope)
    try:
        if options is None:
            after = without_recipe(kind, before)
        else:
            after = with_recipe(_filled(kind, options, scope), *recipe_view(scopes, scope))
    except RecipeConflictError as error:
        raise ConflictError(str(error)) from None
    return changes_between(before, after)


def recipe_apply(
    *,
    actor: User,
    pool: Pool,
    name: str,
    options: Options | None = None,
    machine: str | None = None,
    group: str | None = None,
    confirmed: bool = False,
) -> PolicyRevision | None:
    """Options that are left out have their defaults. None where nothing would change."""
    return _revise(actor, pool, name, options or {}, PolicyScope(machine, group), confirmed)


def recipe_remove(
    *,
    actor: User,
    pool: Pool,
    name: str,
    machine: str | None = None,
    group: str | None = None,
    confirmed: bool = False,
) -> PolicyRevision | None:
    return _revise(actor, pool, name, None, PolicyScope(machine, group), confirmed)


def _revise(
    actor: User, pool: Pool, name: str, options: Options | None, scope: PolicyScope, confirmed: bool
) -> PolicyRevision | None:
    require_admin(actor, "edit policy")
    based_on = Pool.objects.get(pk=pool.pk).policy_number
    changes = recipe_changes(
        pool=pool, name=name, options=options, machine=scope.machine, group=scope.group
    )
    verb = "Took away" if options is None else "Applied"
    return policy_apply(
        actor=actor,
        pool=pool,
        changes=changes,
        comment=f"{verb} the recipe “{RECIPES[name].title}”.",
        based_on=based_on,
        confirmed=confirmed,
        **scope.keywords,
    )


def _filled(kind: type[Recipe], options: Options, scope: PolicyScope) -> Recipe:
    for option, value in options.items():
        require_storable(str(value), option, MAX_SETTING_LENGTH)
        if not scope.is_pool and option in kind.pool_options:
            raise InvalidError(f"{option} is for the whole pool, not {NARROWER}.", option)
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        first = error.errors()[0]
        option, why = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        raise InvalidError(f"{option[:40]}: {why}.", option) from None
