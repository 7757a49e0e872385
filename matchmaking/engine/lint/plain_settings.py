"""Lint for the settings that are numbers, switches, lists and layouts."""

from collections.abc import Callable, Mapping

from matchmaking.engine.lint.findings import Finding
from matchmaking.engine.machines.layout import LayoutError
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.scopes import PolicyScope, Scopes, merged
from matchmaking.engine.settings.values import SettingSyntaxError
from matchmaking.formats.macros import MacroError

MOST_REFUSALS = 10


def refusals(
    scopes: Scopes,
    scope: PolicyScope,
    changes: Mapping[str, str | None],
    check: Callable[[Scopes], None],
) -> dict[str, Finding]:
    """Why `check` would refuse the edit, by setting. Each bad one is set aside to find the next."""
    names, left = {name.lower(): name for name in changes}, dict(changes)
    found: dict[str, Finding] = {}
    while len(found) < MOST_REFUSALS:
        try:
            check(scopes.replacing(scope, merged(scopes.own(scope), left)))
        except MacroError:  # Lint of the macros marks it.
            break
        except SettingError as error:
            name = names.get(error.name.lower(), "")
            # Slots may fail to fit only because a size was set aside.
            if name not in left or (found and isinstance(error, LayoutError)):
                break
            found[name] = _refusal(error, left.pop(name) or "")
        else:
            break
    return found


def _refusal(error: SettingError, text: str) -> Finding:
    is_placed = isinstance(error, SettingSyntaxError) and error.text == text
    start = error.offset if isinstance(error, SettingSyntaxError) and is_placed else 0
    end = min(start + 1, len(text)) if is_placed else len(text)
    return Finding("bad-value", "error", start, end, f"{error}.", text=text)
