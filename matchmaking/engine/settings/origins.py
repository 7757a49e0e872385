"""A setting's value in force, and the scopes that it comes from."""

import re

from matchmaking.engine.settings.scopes import PolicyScope, Scopes, Settings
from matchmaking.formats.macros import Macros
from matchmaking.formats.old_spellings import modern_name


def sources(scopes: Scopes, scope: PolicyScope, name: str) -> list[PolicyScope]:
    """The scope that sets it, then each that this extends with $(NAME). Empty for a default."""
    found = []
    for each in reversed(scopes.chain(scope)):
        text = typed_text(scopes.own(each), name)
        if text is not None:
            found.append(each)
            if not re.search(rf"\$\({re.escape(name)}[:)]", text, re.I):
                break
    return found


def typed_text(settings: Settings, name: str) -> str | None:
    key = name.lower()
    return next((text for it, text in settings.items() if modern_name(it).lower() == key), None)


def shown_text(macros: Macros, name: str) -> str:
    """Expanded, unless a hardware macro in it would take a stand-in's value."""
    raw = macros.raw(name) or ""
    return raw if "DETECTED_" in raw or "NUM_CPUS" in raw else macros.lookup(name) or ""
