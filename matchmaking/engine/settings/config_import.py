"""Sorts a config file's settings into those that apply here and those that do not."""

import re
from dataclasses import dataclass

from matchmaking.engine.settings.remarks import effective_names, no_effect, remarks
from matchmaking.engine.settings.scopes import AnyScope, Scopes, as_scope, merged
from matchmaking.formats.config.reader import Config
from matchmaking.formats.errors import Notice, Place
from matchmaking.formats.old_spellings import modern_name

# The daemons whose work poolweb does: STARTD.START is the START that counts.
OUR_SUBSYSTEMS = re.compile(r"(?:STARTD|NEGOTIATOR|SCHEDD)\.(.+)", re.I)
SECURITY = re.compile(
    r"(\w+\.)?(SEC|(HOST)?(ALLOW|DENY)|AUTH|TRUST|KERBEROS|GSI|CERTIFICATE)_.*", re.I
)
DAEMONS = re.compile(
    r"(\w+\.)?((MASTER|COLLECTOR|SCHEDD|SHADOW|STARTER|STARTD_CRON|SHARED_PORT|CCB|FLOCK|NETWORK"
    r"|DAEMON|CONDOR|LOCAL|RELEASE|USE|ENABLE|DAGMAN|BIND)_.*|.*_(LOG|DEBUG|DOMAIN|PORT)"
    r"|LOG|SPOOL|EXECUTE|LOCK|RUN|S?BIN|LIB|LIBEXEC|(LOW|HIGH)PORT)",
    re.I,
)


@dataclass(frozen=True, slots=True)
class LeftOut:
    """Its value is not kept: it may be a secret."""

    name: str
    place: Place
    why: str


@dataclass(frozen=True, slots=True)
class SortedConfig:
    taken: dict[str, str]
    left_out: list[LeftOut]
    warnings: list[Notice]
    places: dict[str, Place]  # by lower-case name, in today's spelling


def sort_config(config: Config, scopes: Scopes, scope: AnyScope) -> SortedConfig:
    """Raises FormatError for macros that cannot be expanded."""
    config.knobs()
    typed, places = config.typed.copy(), dict(config.places)
    names = {name.lower(): name for name in config.places}
    names |= {name.lower(): name for name in typed.names() if name.lower() in names}
    for name in list(names.values()):
        if found := OUR_SUBSYSTEMS.fullmatch(name):
            typed.define(found[1], typed.raw(name) or "")
            names.setdefault(found[1].lower(), found[1])
            places[found[1].lower()] = places[name.lower()]
            del names[name.lower()]
    settings = {name: typed.raw(name) or "" for name in names.values()}

    whole = scopes.replacing(scope, merged(scopes.own(scope), settings))
    effective = effective_names(whole.macros(scope), pool_wide=as_scope(scope).is_pool)
    taken = {k: text for k, text in settings.items() if modern_name(k).lower() in effective}
    notes = [Notice(places[name.lower()], note) for name, note in remarks(whole, scope, taken)]
    return SortedConfig(
        taken=taken,
        left_out=[LeftOut(k, places[k.lower()], _why(k)) for k in settings if k not in taken],
        warnings=config.warnings + notes,
        places={modern_name(name).lower(): place for name, place in places.items()},
    )


def _why(name: str) -> str:
    if SECURITY.fullmatch(name):
        return "is about HTCondor's security; poolweb has its own sign-in and tokens."
    if DAEMONS.fullmatch(name):
        return "is about HTCondor's daemons."
    return no_effect(name)
