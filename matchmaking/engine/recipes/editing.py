"""Putting a recipe's part into one scope's settings, and taking it out again."""

import re

from pydantic import BaseModel, JsonValue, ValidationError

from matchmaking.engine.recipes.joins import Joined
from matchmaking.engine.recipes.recipe import Recipe, RecipeConflictError
from matchmaking.engine.settings.checks import POOL_WIDE
from matchmaking.engine.settings.scopes import Scopes, Settings, merged


class Record(BaseModel):
    """Kept as a setting, so that it travels with its revision."""

    options: dict[str, JsonValue] = {}
    replaced: dict[str, str | None] = {}  # what to put back


def record_of(kind: type[Recipe], settings: Settings) -> Record | None:
    text = _text(settings, kind.macro())
    if text is None:
        return None
    try:
        return Record.model_validate_json(text)
    except ValidationError:
        return Record()  # Edited past reading. The recipe's macros and terms can still be found.


def with_recipe(recipe: Recipe, scopes: Scopes, machine: str | None) -> Settings:
    """Replaces the part that the recipe had. Raises RecipeConflictError."""
    settings = _without(type(recipe), scopes.own(machine))
    recipe.check_beside(scopes.replacing(machine, settings).macros(machine))
    part = recipe.part()
    record = Record(options=recipe.model_dump(exclude_defaults=True))
    for name, text in part.sets.items():
        if machine is not None and name in POOL_WIDE:
            continue
        setting = Joined.read(name, _text(settings, name))
        if not _is_its(type(recipe), name):
            record.replaced[name] = setting.own
        setting.own = text
        settings = merged(settings, {name: setting.text()})
    for name, (join, term) in part.joins.items():
        setting, macro = Joined.read(name, _text(settings, name)), recipe.macro(name)
        if not _uses(setting.own or "", macro):
            setting.terms = dict(sorted((setting.terms | {macro: join}).items()))
        settings = merged(settings, {name: setting.text(), macro: term})
    _require_alike(type(recipe), settings, scopes, machine)
    # A dollar sign would be read as a macro.
    written = record.model_dump_json().replace("$", r"\u0024")
    return _checked(type(recipe), merged(settings, {recipe.macro(): written}))


def without_recipe(kind: type[Recipe], settings: Settings) -> Settings:
    """Raises RecipeConflictError."""
    return _checked(kind, _without(kind, settings))


def overridden(kind: type[Recipe], scopes: Scopes, machine: str | None) -> list[str]:
    """A sentence for each setting that was written over, so that it lacks the recipe's term."""
    prefix, own = kind.macro() + "_", scopes.own(machine)
    found = []
    for macro in (name for name in own if _is_its(kind, name) and name != kind.macro()):
        name = macro[len(prefix) :]
        if not any(_uses(text, macro) for key, text in own.items() if key != macro):
            found.append(f"{name} no longer uses $({macro}). Apply the recipe again to join it.")
        for each, settings in scopes.machines.items() if machine is None else ():
            text = _text(settings, name)
            if text is not None and not _uses(text, name) and not _uses(text, macro):
                found.append(f"{each} has a {name} of its own, without $({name}) or this recipe.")
    return found


def _without(kind: type[Recipe], settings: Settings) -> Settings:
    replaced = (record_of(kind, settings) or Record()).replaced
    restored = {name.lower(): text for name, text in replaced.items()}
    changes: dict[str, str | None] = {}
    for name, text in settings.items():
        setting = Joined.read(name, text)
        setting.own = restored.get(name.lower(), setting.own)
        setting.terms = {it: join for it, join in setting.terms.items() if not _is_its(kind, it)}
        changes[name] = None if _is_its(kind, name) else setting.text()
    return merged(settings, changes)


def _require_alike(
    kind: type[Recipe], settings: Settings, scopes: Scopes, machine: str | None
) -> None:
    """A machine can give the pool's terms other numbers, but cannot undo them."""
    others = {"the pool": scopes.pool} if machine else scopes.machines
    for name, other in others.items():
        if record_of(kind, other) and _macros(kind, other) != _macros(kind, settings):
            raise RecipeConflictError(
                f"On {name} this recipe works in another way. Choose the same way here, "
                "or take it away there first."
            )


def _macros(kind: type[Recipe], settings: Settings) -> set[str]:
    """Less its record, and its list of attributes, which adds up across scopes."""
    names = {name.upper() for name in settings if _is_its(kind, name)}
    return names - {kind.macro(), kind.macro("STARTD_ATTRS")}


def _checked(kind: type[Recipe], settings: Settings) -> Settings:
    for name, text in settings.items():
        for macro in re.findall(r"\$\((\w+)\)", text):
            if _is_its(kind, macro) and _text(settings, macro) is None:
                raise RecipeConflictError(
                    f"{name} was edited and uses $({macro}), which would go. Take that out first."
                )
    return settings


def _is_its(kind: type[Recipe], name: str) -> bool:
    return f"{name.upper()}_".startswith(f"{kind.macro()}_")


def _uses(text: str, macro: str) -> bool:
    return bool(re.search(rf"\$\({re.escape(macro)}[:)]", text, re.I))


def _text(settings: Settings, name: str) -> str | None:
    return next((text for key, text in settings.items() if key.lower() == name.lower()), None)
