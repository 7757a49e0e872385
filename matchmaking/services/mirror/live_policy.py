"""The policy of a mirror: what may be in it, and how its machines stand."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from matchmaking.engine.mirror.texts import OWN, Templates, own_within, require_live, templates_for
from matchmaking.engine.mirror.words import reads_site_files, require_attributes, require_functions
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.origins import sources
from matchmaking.engine.settings.scopes import WHOLE_POOL, PolicyScope, Scopes
from matchmaking.formats.config.writer import write_config
from matchmaking.formats.wording import first_few
from matchmaking.models import NegotiatorConfig, Pool, Startd
from matchmaking.services.policy.pool_samples import pool_sample

ITS_OWN = "its own configuration"
ASSUMED = "The preview shows it with the edit all the same."
NAMED_IN_A_WARNING = 3


@dataclass(frozen=True, slots=True)
class PresentValue:
    name: str
    text: str
    origin: str
    own: str  # what it has without poolweb, as last seen


@dataclass(frozen=True, slots=True)
class MachineResult:
    startd: str
    machine: str
    result: str
    detail: str
    values: tuple[PresentValue, ...]  # none until it has been read
    slot_types: dict[str, str]
    read_at: datetime | None


def check_live(pool: Pool, scopes: Scopes) -> None:
    """Raises SettingError for the first setting that may not be sent."""
    for scope in (WHOLE_POOL, *scopes.narrower()):
        require_live(scopes.own(scope))
        for name, template in templates_for(scopes, scope).items():
            require_functions(name, template, release=0)
            require_attributes(name, template, lambda key: _has_attribute(pool, key))
    checked = set()
    for machine, release in pool.startds.values_list("machine", "release"):
        try:
            for name, template in templates_for(scopes, machine).items():
                if (name, template, release) not in checked:
                    checked.add((name, template, release))
                    require_functions(name, template, release)
        except SettingError as error:
            error.message += f" (on {machine})"
            raise


def live_warnings(pool: Pool, before: Scopes, after: Scopes) -> list[str]:
    """Where the real pool may do other than the preview says."""
    doubts: defaultdict[str, list[str]] = defaultdict(list)
    templates: set[tuple[str, str]] = set()
    for row in pool.startds.exclude(result=Startd.Result.AWAY):
        old, new = (templates_for(each, row.machine) for each in (before, after))
        if names := [name for name in OWN if old.get(name) != new.get(name)]:
            templates.update(new.items())
            for doubt in _doubts(row, names, pool.takes_actions):
                doubts[doubt].append(row.name)
    sentences = [
        f"{first_few(names, NAMED_IN_A_WARNING)}: {doubt}" for doubt, names in doubts.items()
    ]
    if any(reads_site_files(*each) for each in templates):
        sentences.append("The preview cannot read the machines' files for userMap and userHome.")
    negotiator = NegotiatorConfig.objects.filter(pool=pool).first()
    if negotiator is None or negotiator.error:
        why = negotiator.error if negotiator else "They have not been read yet."
        sentences.append(f"The preview may lack some of the negotiator's settings. {why}")
    return sentences


def machine_results(
    pool: Pool, scopes: Scopes, scope: PolicyScope = WHOLE_POOL
) -> list[MachineResult]:
    """By name."""
    alike: dict[object, tuple[PresentValue, ...]] = {}
    results = []
    for row in _startds_in(pool, scopes, scope):
        has_settings = row.machine in scopes.machines or row.machine in scopes.slots
        groups = tuple(it.name for it in scopes.grouping if row.machine in it.members)
        texts = (tuple(each.items()) for each in (row.wanted, row.sent, row.present, row.own))
        if (key := (has_settings and row.machine, groups, *texts)) not in alike:
            alike[key] = _values(row, scopes)
        rest = row.result, row.detail, alike[key], row.slot_types, row.read_at
        results.append(MachineResult(row.name, row.machine, *rest))
    return results


def usual_own(pool: Pool, machines: Collection[str] | None) -> dict[str, str]:
    """The commonest of the own values, of these machines or of all."""
    rows = (
        pool.startds.order_by() if machines is None else pool.startds.filter(machine__in=machines)
    )
    counts = Counter(item for own in rows.values_list("own", flat=True) for item in own.items())
    return {name: f"({text})" for (name, text), _ in reversed(counts.most_common())}


def result_counts(results: Iterable[MachineResult]) -> dict[str, int]:
    """Trouble first."""
    counts = Counter(each.result for each in results)
    return {result: counts[result] for result in Startd.Result.values if counts[result]}


def live_snippet(scopes: Scopes, scope: PolicyScope) -> str:
    """All that poolweb sets at the scope, as lines for those machines' own configuration."""
    templates: Templates = templates_for(scopes, scope)
    whose = "every machine" if scope.is_pool else scope.machine or f"the machines of {scope}"
    if not templates:
        return write_config({}, f"Nothing is set for {whose}: no line is needed.")
    heading = f"For {whose}. Add it to the end of the config, then run condor_reconfig."
    return write_config(templates, heading)


def _has_attribute(pool: Pool, key: str) -> bool:
    sample = pool_sample(pool)
    return any(ad.lookup(key) is not None for ad in (*sample.slots, *sample.jobs))


def _doubts(row: Startd, names: list[str], is_sent: bool) -> Iterable[str]:
    if not row.present or row.result == Startd.Result.UNREACHABLE:
        yield f"its startd has not answered. {ASSUMED}"
    elif is_sent and (obstacle := next(filter(None, map(row.obstacles.get, names)), "")):
        yield f"it will refuse the edit. {obstacle} {ASSUMED}"
    elif is_sent and row.result in (Startd.Result.REFUSED, Startd.Result.IGNORED):
        yield f"it has not taken the last edit. {row.detail} {ASSUMED}"
    for setting, template in sorted(row.slot_types.items()):
        if (name := setting.rpartition("_")[2]) in names and OWN[name] not in template:
            yield f"its {setting} does not use $({name}), so those slots stay as they are."


def _startds_in(pool: Pool, scopes: Scopes, scope: PolicyScope) -> Iterable[Startd]:
    rows: QuerySet[Startd] = pool.startds.defer("address", "obstacles", "forms")
    if scope.group:
        members = next(it.members for it in scopes.grouping if it.name == scope.group)
        return (row for row in rows if row.machine in members)
    return rows.filter(machine=scope.machine) if scope.machine else rows


def _values(row: Startd, scopes: Scopes) -> tuple[PresentValue, ...]:
    return tuple(
        PresentValue(name, row.present[name], _origin(row, name, scopes), row.own[name])
        for name in OWN
        if name in row.present
    )


def _origin(row: Startd, name: str, scopes: Scopes) -> str:
    template = row.sent.get(name)
    if template is None or own_within(name, template, row.present[name]) is None:
        return ITS_OWN
    if template != row.wanted.get(name):
        named = ["an earlier revision"]
    else:
        slots = (PolicyScope(row.machine, slot=n) for n in scopes.slots.get(row.machine, {}))
        found = [each for each in slots if sources(scopes, each, name)[:1] == [each]]
        named = [f"slot {each.slot}" for each in found]
        for each in sources(scopes, PolicyScope(row.machine), name):
            named.append(
                "the pool" if each.is_pool else str(each) if each.group else "this machine"
            )
    return ", extending ".join(named + [ITS_OWN] * (OWN[name] in template))
