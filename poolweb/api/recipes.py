"""Recipes, and holds in bulk."""

from ninja import Field, Query, Router, Schema
from pydantic import JsonValue

from matchmaking.engine.previews.preview import Preview
from matchmaking.engine.recipes import RECIPES
from matchmaking.engine.recipes.editing import record_of
from matchmaking.models.policy import scopes_of
from matchmaking.services.jobs.holds import BulkHold, bulk_holds, others_hold, others_release
from matchmaking.services.policy.edits import policy_preview, scope_named
from matchmaking.services.policy.recipes import recipe_apply, recipe_changes, recipe_remove
from poolweb.api.common import Page, Paging, UserRequest, pool_named

router = Router(tags=["recipes"])


class RecipeListed(Schema):
    name: str
    title: str
    defaults: dict[str, JsonValue]
    applied: dict[str, JsonValue] | None = Field(description="The options that differ; or null")


class RecipeFilled(Schema):
    options: dict[str, JsonValue] = {}
    machine: str | None = None
    group: str | None = None


class RecipeWanted(RecipeFilled):
    confirmed: bool = Field(False, description="Apply even if jobs are evicted or stranded")


class RecipePreview(Schema):
    changes: dict[str, str | None]
    preview: Preview


class Revised(Schema):
    number: int | None = Field(description="null where nothing changed")


class Favoured(Schema):
    username: str


class Released(Schema):
    jobs: int


@router.get("pools/{pool}/recipes")
def list_recipes(
    request: UserRequest,
    pool: str,
    paging: Query[Paging],
    machine: str | None = None,
    group: str | None = None,
) -> Page[RecipeListed]:
    """Each recipe, and whether it is applied to this scope."""
    found = pool_named(pool)
    own = scopes_of(found).own(scope_named(found, machine or None, group or None))
    listed = [
        RecipeListed(
            name=name,
            title=kind.title,
            defaults=kind().model_dump(),
            applied=record.options if (record := record_of(kind, own)) else None,
        )
        for name, kind in RECIPES.items()
    ]
    return paging.page_of(listed)


@router.post("pools/{pool}/recipes/{name}/preview")
def preview_recipe(request: UserRequest, pool: str, name: str, form: RecipeFilled) -> RecipePreview:
    """The settings that it would change, and their effect. Changes nothing."""
    found = pool_named(pool)
    changes = recipe_changes(pool=found, name=name, **form.model_dump())
    preview = policy_preview(
        actor=request.auth, pool=found, changes=changes, machine=form.machine, group=form.group
    )
    return RecipePreview(changes=dict(changes), preview=preview)


@router.post("pools/{pool}/recipes/{name}")
def apply_recipe(request: UserRequest, pool: str, name: str, form: RecipeWanted) -> Revised:
    """Makes a revision of the policy."""
    made = recipe_apply(actor=request.auth, pool=pool_named(pool), name=name, **form.model_dump())
    return Revised(number=made.number if made else None)


@router.delete("pools/{pool}/recipes/{name}")
def remove_recipe(
    request: UserRequest,
    pool: str,
    name: str,
    machine: str | None = None,
    group: str | None = None,
    confirmed: bool = False,
) -> Revised:
    """Takes out what the recipe added, as a revision."""
    made = recipe_remove(
        actor=request.auth,
        pool=pool_named(pool),
        name=name,
        machine=machine,
        group=group,
        confirmed=confirmed,
    )
    return Revised(number=made.number if made else None)


@router.get("pools/{pool}/holds")
def list_holds(request: UserRequest, pool: str, paging: Query[Paging]) -> Page[BulkHold]:
    """The holds of everyone else's jobs that still have a job."""
    return paging.page_of(bulk_holds(pool_named(pool)))


@router.post("pools/{pool}/holds", response=BulkHold)
def hold_others(request: UserRequest, pool: str, favoured: Favoured) -> BulkHold:
    """Hold the idle jobs of everyone but one user."""
    return others_hold(actor=request.auth, pool=pool_named(pool), username=favoured.username)


@router.delete("pools/{pool}/holds/{int:number}")
def release_others(request: UserRequest, pool: str, number: int) -> Released:
    """Release exactly the jobs that this hold still has."""
    return Released(jobs=others_release(actor=request.auth, pool=pool_named(pool), number=number))
