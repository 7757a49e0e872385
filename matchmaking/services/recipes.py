"""Applying a recipe, and taking it away. Each is one ordinary revision."""

from collections.abc import Mapping

from pydantic import ValidationError

from matchmaking.engine.recipes import RECIPES
from matchmaking.engine.recipes.editing import with_recipe, without_recipe
from matchmaking.engine.recipes.recipe import Recipe, RecipeConflictError
from matchmaking.models import PolicyRevision, Pool, User
from matchmaking.models.policy import scopes_of
from matchmaking.services.checks import require_admin, require_storable
from matchmaking.services.errors import ConflictError, InvalidError, NotFoundError
from matchmaking.services.policy import MAX_SETTING_LENGTH, Changes, policy_apply

Options = Mapping[str, object]


def recipe_named(name: str, machine: str | None = None) -> type[Recipe]:
    if name not in RECIPES:
        raise NotFoundError(f"There is no recipe {name[:40]!r}. There are: {', '.join(RECIPES)}.")
    if machine is not None and not RECIPES[name].suits_a_machine:
        raise InvalidError(f"The recipe {name} is for the whole pool, not one machine.", "machine")
    return RECIPES[name]


def recipe_changes(
    *, pool: Pool, name: str, options: Options | None, machine: str | None = None
) -> Changes:
    """What the recipe would change; with `options` of None, what taking it away would."""
    kind, scopes = recipe_named(name, machine), scopes_of(pool)
    before = scopes.own(machine)
    try:
        if options is None:
            after = without_recipe(kind, before)
        else:
            after = with_recipe(_filled(kind, options, machine), scopes, machine)
    except RecipeConflictError as error:
        raise ConflictError(str(error)) from None
    # What goes comes first, since a name that only changes its case is among both.
    gone = dict.fromkeys(name for name in before if name not in after)
    return gone | {name: text for name, text in after.items() if before.get(name) != text}


def recipe_apply(
    *,
    actor: User,
    pool: Pool,
    name: str,
    options: Options | None = None,
    machine: str | None = None,
    confirmed: bool = False,
) -> PolicyRevision | None:
    """Options that are left out have their defaults. None where nothing would change."""
    return _revise(actor, pool, name, options or {}, machine, confirmed)


def recipe_remove(
    *, actor: User, pool: Pool, name: str, machine: str | None = None, confirmed: bool = False
) -> PolicyRevision | None:
    return _revise(actor, pool, name, None, machine, confirmed)


def _revise(
    actor: User,
    pool: Pool,
    name: str,
    options: Options | None,
    machine: str | None,
    confirmed: bool,
) -> PolicyRevision | None:
    require_admin(actor, "edit policy")
    based_on = Pool.objects.get(pk=pool.pk).policy_number
    changes = recipe_changes(pool=pool, name=name, options=options, machine=machine)
    verb = "Took away" if options is None else "Applied"
    return policy_apply(
        actor=actor,
        pool=pool,
        changes=changes,
        machine=machine,
        comment=f"{verb} the recipe “{RECIPES[name].title}”.",
        based_on=based_on,
        confirmed=confirmed,
    )


def _filled(kind: type[Recipe], options: Options, machine: str | None) -> Recipe:
    for option, value in options.items():
        require_storable(str(value), option, MAX_SETTING_LENGTH)
        if machine is not None and option in kind.pool_options:
            raise InvalidError(f"{option} is for the whole pool, not one machine.", option)
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        first = error.errors()[0]
        option, why = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        raise InvalidError(f"{option[:40]}: {why}.", option) from None
