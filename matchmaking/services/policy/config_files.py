"""Importing an HTCondor config file as a revision, and exporting a policy as one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from matchmaking.engine.previews.preview import Preview
from matchmaking.engine.settings.config_import import SortedConfig, sort_config
from matchmaking.engine.settings.scopes import BASE, PolicyScope, Scopes, layered, merged
from matchmaking.engine.settings.slot_scope import slot_tests
from matchmaking.engine.settings.values import words
from matchmaking.formats.config.reader import read_config
from matchmaking.formats.config.writer import write_config
from matchmaking.formats.errors import FormatError, Notice, Place
from matchmaking.formats.macros import Macros
from matchmaking.models import Machine, PolicyRevision, Pool, User
from matchmaking.models.policy import scopes_of
from matchmaking.services.checks import require_admin, require_runs_jobs
from matchmaking.services.errors import InvalidError
from matchmaking.services.machines.names import machine_named
from matchmaking.services.mirror.live_policy import live_snippet
from matchmaking.services.policy.edits import Changes, policy_apply, policy_preview, scope_named


@dataclass(frozen=True)
class ConfigUpload:
    text: str
    name: str = "condor_config"
    includes: Mapping[str, str] = field(default_factory=dict)  # texts, by path or by file name

    def included(self, path: str, _by: str) -> str | None:
        return self.includes.get(path, self.includes.get(PurePosixPath(path).name))


@dataclass(frozen=True)
class ConfigImport:
    settings: SortedConfig
    preview: Preview
    revision: PolicyRevision | None = None


def config_import(
    *,
    actor: User,
    pool: Pool,
    upload: ConfigUpload,
    machine: str | None = None,
    group: str | None = None,
    dry_run: bool = False,
    confirmed: bool = False,
) -> ConfigImport:
    """The file's settings join those of the scope. A refused file raises FormatError."""
    require_admin(actor, "import a config")
    if pool.is_mirror:
        require_runs_jobs(pool)
    scopes, scope = scopes_of(pool), scope_named(pool, machine, group)
    wider = replace(scopes.replacing(scope, {}), slots={})
    inherited = [*BASE, *wider.macros(scope).names()]
    start = wider.macros(scope)
    if machine and (found := machine_named(pool, machine)).hardware:
        start = wider.for_machine(machine, found.reported_hardware).macros
    config = read_config(upload.text, upload.name, start, upload.included, inherited)
    settings = sort_config(config, scopes, scope)
    try:
        preview = policy_preview(actor=actor, pool=pool, changes=settings.taken, **scope.keywords)
    except InvalidError as error:
        place = settings.places.get((error.field or "").lower(), Place(upload.name))
        raise FormatError(place, str(error)) from None
    if pool.runs_jobs and scope.is_pool:
        settings = replace(settings, warnings=settings.warnings + _closed_groups(scopes, settings))
    if dry_run:
        return ConfigImport(settings, preview)
    revision = policy_apply(
        actor=actor,
        pool=pool,
        changes=settings.taken,
        machine=machine,
        group=group,
        comment=f"Imported from {upload.name}"[:200],
        confirmed=confirmed,
    )
    return ConfigImport(settings, preview, revision)


def _closed_groups(scopes: Scopes, settings: SortedConfig) -> list[Notice]:
    """HTCondor lets anybody use a group, so no config of its own names a group's users."""
    if (place := settings.places.get("group_names")) is None:
        return []
    macros = Scopes(merged(scopes.pool, settings.taken)).macros(None)
    groups = words(macros, "GROUP_NAMES")
    closed = [name for name in groups if not words(macros, f"GROUP_USERS_{name}")]
    if not closed:
        return []
    advice = f"Set GROUP_USERS_{closed[0]} to user names, or to *"
    others = ", and likewise the others" if closed[1:] else ""
    return [Notice(place, f"Nobody may submit to {', '.join(closed)} yet. {advice}{others}.")]


def config_export(pool: Pool, machine: Machine | None = None, group: str | None = None) -> str:
    """The settings in force, each with what it inherits written out."""
    scopes, scope = scopes_of(pool), scope_named(pool, machine.name if machine else None, group)
    if pool.is_mirror:
        return live_snippet(scopes, scope)
    macros = scopes.macros(scope)
    macros = layered(macros, slot_tests(macros, scopes.slots.get(scope.machine or "", {})))
    settings = _slots_option(machine, macros) | {
        name: macros.raw(name) or "" for name in macros.names()
    }
    whose = "" if scope.is_pool else f"machine {scope} in " if machine else f"{scope} in "
    heading = f"The policy of {whose}pool {pool}, at revision {pool.policy_number}."
    return write_config(_for_a_startd(settings), heading)


def config_snippet(scopes: Scopes, scope: PolicyScope, changes: Changes) -> str:
    """The edit as lines to add to the end of an HTCondor config."""
    settings = {name: text for name, text in changes.items() if text is not None}
    if scope.slot:
        settings = slot_tests(scopes.macros(scope.machine), {scope.slot: settings})
    heading = [f"For {scope}. Add it to the end of the config, then run condor_reconfig."]
    heading += [f"Delete the line for {name}." for name, text in changes.items() if text is None]
    return write_config(_for_a_startd(settings), "\n".join(heading))


def _for_a_startd(settings: dict[str, str]) -> dict[str, str]:
    """It stops at the spaces in `cpus = 2`, which we allow."""
    sizes = (name for name in settings if re.fullmatch(r"(?i)SLOT_TYPE_\d+", name))
    return settings | {name: "=".join(map(str.strip, settings[name].split("="))) for name in sizes}


def _slots_option(machine: Machine | None, macros: Macros) -> dict[str, str]:
    """What an agent's `--slots N` amounts to."""
    count = machine.hardware.get("slots") if machine else None
    if not count:
        return {}
    has_layout = any(name.upper().startswith("NUM_SLOTS") for name in macros.names())
    return {"NUM_CPUS": str(count)} | ({} if has_layout else {"NUM_SLOTS_TYPE_1": "$(NUM_CPUS)"})
