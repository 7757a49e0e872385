"""Which settings have any effect here, and what to say of those that have none."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from matchmaking.engine.jobs.policy import POOL_SETTINGS
from matchmaking.engine.settings.checks import (
    ATTRIBUTE_LIST,
    FOR_EACH_GROUP,
    FREELY_NAMED,
    PER_MACHINE,
    PER_MACHINE_NAME,
    POOL_WIDE,
    SLOT_PREFIX,
)
from matchmaking.engine.settings.scopes import AnyScope, Scopes, as_scope
from matchmaking.engine.settings.values import text_of, words
from matchmaking.formats import old_spellings
from matchmaking.formats.config.defaults import DEFAULTS
from matchmaking.formats.macros import Macros

WORD = re.compile(r"[\w.]+")


def effective_names(macros: Macros, *, pool_wide: bool = True) -> set[str]:
    """In lower case: the settings that poolweb reads, and the macros that those use."""
    defined = {name.lower() for name in macros.names()}
    listed = {
        word.lower()
        for name in defined
        if ATTRIBUTE_LIST.fullmatch(name)
        for word in WORD.findall(text_of(macros, name))
    }
    probe, for_pool = macros.copy(), _pool_wide_names(macros)
    for name in {*defined, *PER_MACHINE}:
        is_read = PER_MACHINE_NAME.fullmatch(name) or SLOT_PREFIX.sub("", name) in listed
        if is_read or (pool_wide and (name in for_pool or FREELY_NAMED.fullmatch(name))):
            text_of(probe, name)
    return defined & probe.asked


def _pool_wide_names(macros: Macros) -> set[str]:
    names = [*POOL_WIDE]
    names += [f"GROUP_{each}_{g}" for g in words(macros, "GROUP_NAMES") for each in FOR_EACH_GROUP]
    for rule in POOL_SETTINGS.values():
        names.append(f"{rule}_NAMES")
        for tag in ("", *(f"_{tag}" for tag in words(macros, f"{rule}_NAMES"))):
            names.append(rule + tag)
            for part in ("_REASON", "_SUBCODE"):
                names += [rule + tag + part, rule + part + tag]
    return {name.lower() for name in names}


def remarks(scopes: Scopes, scope: AnyScope, names: Iterable[str]) -> list[tuple[str, str]]:
    """Each of the scope's `names` that will not do quite what it says, and why."""
    at = as_scope(scope)
    effective = effective_names(scopes.macros(at), pool_wide=at.is_pool)
    for each in scopes.narrower():
        if at in scopes.chain(each):
            effective |= effective_names(scopes.macros(each), pool_wide=False)
    found = []
    for name in names:
        modern, text = old_spellings.modern_name(name), scopes.own(at)[name]
        sentences = old_spellings.hints(text)
        sentences += [old_spellings.hint(name, modern)] if modern != name else []
        sentences += [f"{name} {no_effect(modern)}"] if modern.lower() not in effective else []
        sentences += [f"{name} uses $ENV, which is empty in a pool."] if "$ENV(" in text else []
        found += [(name, sentence) for sentence in sentences]
    return found


def no_effect(name: str) -> str:
    """The end of a sentence about a setting that nothing reads."""
    if name.upper() in (*POOL_WIDE, *POOL_SETTINGS.values()) or FREELY_NAMED.fullmatch(name):
        return "is for the whole pool, and has no effect on one machine or group."
    if re.match(rf"GROUP_({'|'.join(FOR_EACH_GROUP)})_", name, re.I):
        return "has no effect: it must end in a name from GROUP_NAMES, and be set for the pool."
    if re.match(rf"({'|'.join(POOL_SETTINGS.values())})_", name, re.I):
        return "has no effect: its rule's _NAMES must list it, and it must be set for the pool."
    if re.fullmatch(r"SLOT\d+_(START|RANK)", name, re.I):
        return "has no effect, as in HTCondor: test SlotID, use a slot type, or edit that slot."
    if name.upper() == "CLAIM_WORKLIFE":
        return "has no effect: no claim is reused here."
    if name.upper().startswith("MACHINE_RESOURCE_INVENTORY_"):
        return "is never run. Agents find GPUs; give other resources as MACHINE_RESOURCE_NAME."
    known = {each.upper(): each for each in (*POOL_WIDE, *PER_MACHINE, *POOL_SETTINGS.values())}
    near = get_close_matches(name.upper(), known, 1, 0.8) if name.upper() not in DEFAULTS else []
    return f"has no effect here. Did you mean {known[near[0]]}?" if near else "has no effect here."
