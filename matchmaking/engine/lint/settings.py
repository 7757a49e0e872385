"""Lint for slot and negotiator settings, from an edit or from a config file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from matchmaking.classad import ClassAd, as_stored
from matchmaking.classad.ad import Stored
from matchmaking.engine.jobs.policy import POOL_SETTINGS
from matchmaking.engine.lint.checking import Checker, Found, in_order, macro_error
from matchmaking.engine.lint.demand import Demand
from matchmaking.engine.lint.files import FileFinding, in_files
from matchmaking.engine.lint.findings import Finding
from matchmaking.engine.lint.reading import Purpose, Role
from matchmaking.engine.lint.source import Definitions, Origin, define
from matchmaking.engine.lint.standard import STANDARD
from matchmaking.engine.lint.vocabulary import Term, Vocabulary, term_for
from matchmaking.engine.settings.checks import ATTRIBUTE_LIST, SLOT_PREFIX
from matchmaking.engine.settings.config_import import OUR_SUBSYSTEMS
from matchmaking.engine.settings.machine import SLOT_SETTINGS
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.scopes import BASE, Settings
from matchmaking.engine.settings.values import expression, flag, words
from matchmaking.formats.config.defaults import DEFAULTS, IMPLIED
from matchmaking.formats.config.reader import Config
from matchmaking.formats.macros import MacroError, Macros
from matchmaking.formats.old_spellings import modern_name

MAX_SETTINGS = 300
PURPOSES: dict[str, Purpose] = {
    **dict.fromkeys(map(str.upper, SLOT_SETTINGS), "condition"),
    **dict.fromkeys(("SLOT_WEIGHT", "MAXJOBRETIREMENTTIME", "MACHINEMAXVACATETIME"), "value"),
    **dict.fromkeys(("WANT_HOLD_REASON", "WANT_HOLD_SUBCODE"), "value"),
    **dict.fromkeys(("NEGOTIATOR_PRE_JOB_RANK", "NEGOTIATOR_POST_JOB_RANK"), "slot order"),
    "START": "admission",
    "RANK": "job order",
    "PREEMPTION_RANK": "slot order",
    "PREEMPTION_REQUIREMENTS": "condition",
    "MEMORY": "memory",
}
JOB_RULE = re.compile(rf"({'|'.join(POOL_SETTINGS.values())})(?!_NAMES\Z)(_\w+)?")
RESOURCE = re.compile(r"machine_resource_(?:inventory_)?(\w+)", re.I)


def lint_settings(
    layers: Sequence[Settings],
    edited: Mapping[str, str],
    vocabulary: Vocabulary = STANDARD,
    demand: Demand | None = None,
) -> dict[str, list[Finding]]:
    """By name, for those `edited` settings that have any.

    `layers` are the other settings in force, widest scope first.
    """
    table, macros = _defaults(), Macros(BASE)
    found: list[Found] = []
    for origin, layer in [*((Origin.KEPT, each) for each in layers), (Origin.TYPED, edited)]:
        for typed_name, text in layer.items():
            name = modern_name(typed_name)
            define(table, name, text, origin)
            try:
                macros.define(name, text)
                if origin is Origin.TYPED:
                    macros.lookup(name)
            except MacroError as error:
                found += macro_error(table[name.lower()], error)
    found += _check_all(table, macros, vocabulary, demand)
    by_name = {
        name: [it.finding for it in found if it.definition.name == modern_name(name)]
        for name in edited
    }
    return {name: in_order(findings) for name, findings in by_name.items() if findings}


def lint_config(config: Config) -> list[FileFinding]:
    """With no pool at hand."""
    table, macros = _defaults(), config.macros.copy()
    for each in config.assignments:
        origin = Origin.GIVEN if each.place in config.template_places else Origin.TYPED
        define(table, each.name, each.text, origin, each.place)
    for definition in list(table.values()):
        ours = OUR_SUBSYSTEMS.fullmatch(definition.name)
        name = modern_name(ours[1] if ours else definition.name)
        if name != definition.name:
            earlier = table.get(name.lower())
            table[name.lower()] = replace(definition, name=name, earlier=earlier)
            with suppress(MacroError):
                macros.define(name, definition.text)
    return in_files(_check_all(table, macros, STANDARD, None), config.texts)


def declared_terms(macros: Macros) -> list[Term]:
    """The attributes that settings give slots."""
    terms = {name: term_for(name, value) for name, value in _declared(macros)}
    for name in macros.names():
        if found := RESOURCE.fullmatch(name):
            sizes = (f"{prefix}{found[1]}" for prefix in ("", "Total", "TotalSlot", "Detected"))
            terms |= {each: Term(each, "number") for each in sizes}
            terms[f"Assigned{found[1]}"] = Term(f"Assigned{found[1]}")
    with suppress(SettingError):
        for name in words(macros, "STARTD_LATCH_EXPRS"):
            terms |= {name + end: Term(name + end) for end in ("Value", "Time")}
    # One that is set for only some slots, or in several ways, has no one type or value.
    varied = {SLOT_PREFIX.sub("", it).lower() for it in macros.names() if SLOT_PREFIX.match(it)}
    return [
        Term(name) if name.lower() in varied else term
        for name, term in terms.items()
        if name.lower() not in STANDARD.slot
    ]


def _declared(macros: Macros) -> Iterator[tuple[str, Stored]]:
    defined = {SLOT_PREFIX.sub("", name).lower() for name in macros.names()}
    for setting in (name for name in macros.names() if ATTRIBUTE_LIST.fullmatch(name.lower())):
        with suppress(SettingError):
            for name in words(macros, setting):
                if name.lower() in defined:
                    yield name, _value(macros, name)


def _value(macros: Macros, name: str) -> Stored:
    try:
        expr = expression(macros, name)
    except SettingError:
        expr = None
    return ClassAd() if expr is None else as_stored(expr)


def _defaults() -> Definitions:
    table: Definitions = {}
    for name, text in (DEFAULTS | IMPLIED).items():
        define(table, name, text, Origin.KEPT)
    return table


def _check_all(
    table: Definitions, macros: Macros, vocabulary: Vocabulary, demand: Demand | None
) -> list[Found]:
    declared = declared_terms(macros)
    checker = Checker(vocabulary.declaring("slot", declared), table, macros, _preempts(macros))
    values = dict(_declared(macros))
    if demand:
        demand = replace(demand, slots=[ClassAd(values, slot) for slot in demand.slots])
    attributes = {name.upper() for name in values}
    roles = [(it, role) for it in table.values() if (role := _role(it.name, attributes))]
    found = []
    for definition, role in roles[:MAX_SETTINGS]:
        found += checker.check(definition, role, _demand_on(definition.name, demand))
    return found


def _demand_on(name: str, demand: Demand | None) -> Demand | None:
    found = re.fullmatch(r"(?:SLOT_TYPE_(\d{1,9})_)?START", name, re.I)
    if not (found and demand):
        return None
    slots = [it for it in demand.slots if not found[1] or it.get("SlotTypeID") == int(found[1])]
    return replace(demand, slots=slots)


def _role(setting: str, attributes: set[str]) -> Role | None:
    name = SLOT_PREFIX.sub("", setting).upper()
    if name in PURPOSES:
        return Role(name, PURPOSES[name], "slot", "job")
    if name == "NEGOTIATOR_STRICT_PRIORITY":
        return Role(name, "level", "job", "job")
    if name == "JOB_DEFAULT_REQUESTMEMORY":
        return Role(name, "memory", "job", "slot")
    if JOB_RULE.fullmatch(name):
        return Role(
            name, "value" if re.search("_REASON|_SUBCODE", name) else "condition", "job", None
        )
    return Role(setting, "value", "slot", "job") if name in attributes else None


def _preempts(macros: Macros) -> bool:
    try:
        return flag(macros, "NEGOTIATOR_CONSIDER_PREEMPTION")
    except SettingError:
        return True
