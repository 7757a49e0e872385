"""Finding machines and slots, and summing them up. Only a constraint reads any slot's ad."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Case, Count, F, Func, JSONField, Q, QuerySet, Sum, Value, When
from django.db.models.fields.json import KT

from matchmaking.models import Machine, Pool, Slot
from matchmaking.models.machines import MachineQuerySet
from matchmaking.services.checks import require_storable
from matchmaking.services.errors import InvalidError
from matchmaking.services.key_lists import among
from matchmaking.services.machines.names import group_named
from matchmaking.services.machines.slot_constraints import slots_passing

# The first that holds is a machine's status.
STATUSES = {
    "retiring": "Being retired",
    "revoked": "Revoked",
    "maintenance": "In maintenance",
    "left": "Shut down",
    "silent": "Silent",
    "awaited": "Not back yet",
    "failing": "Failing",
    "draining": "Draining",
    "changing": "Changing slots",
    "up": "Up",
}
# A slot's state, but for four that say more: its activity, that it is all given out, its absence.
BUSY_STATES = ("Claimed", "Suspended", "Retiring", "Preempting")
SLOT_STATES = (
    *(*BUSY_STATES, "Matched", "Backfill", "Unclaimed"),
    *("Full", "Owner", "Drained", "Absent"),
)
_FACTS = ("OpSysAndVer", "OpSys", "Arch", "TotalGPUs")


class _Facts(Func):
    """The _FACTS of an ad as a list. Read one by one, each would unpack the ad again."""

    template = (
        "(SELECT jsonb_build_array({}) FROM jsonb_to_record(%(expressions)s) AS ad({}))".format(
            ", ".join(f'"{name}"' for name in _FACTS),
            ", ".join(f'"{name}" jsonb' for name in _FACTS),
        )
    )
    output_field = JSONField()

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        paths = ", ".join(f"'$.{name}'" for name in _FACTS)
        return self.as_sql(compiler, connection, template=f"json_extract(%(expressions)s, {paths})")


@dataclass(frozen=True)
class Search:
    """A machine is found if any of its slots is."""

    q: str = ""  # part of a name
    state: str = ""  # of STATUSES or of SLOT_STATES
    group: str = ""
    user: str = ""  # as in RemoteUser
    constraint: str = ""

    def __post_init__(self) -> None:
        for name in ("q", "state", "group", "user"):
            require_storable(getattr(self, name), name, 255)
        if self.state not in ("", *STATUSES, *SLOT_STATES):
            known = ", ".join([*STATUSES, *SLOT_STATES])
            raise InvalidError(f"The state must be one of {known}.", "state")

    @property
    def slot_state(self) -> str:
        return self.state if self.state in SLOT_STATES else ""

    def admits(self, tally: "Tally") -> bool:
        return self.slot_state in ("", tally.state) and self.user in ("", tally.user)


class Tally(NamedTuple):
    """Slots of one machine that are alike."""

    state: str
    user: str
    slots: int
    cores: int
    memory_mb: int


@dataclass(slots=True, kw_only=True)
class Load:
    slots: int = 0
    cores: int = 0
    busy_cores: int = 0
    memory_mb: int = 0
    busy_memory_mb: int = 0


@dataclass(slots=True)
class MachineLoad(Load):
    pk: int
    name: str
    status: str
    reported_at: datetime | None
    system: str
    gpus: int
    tallies: list[Tally] = field(default_factory=list)

    @property
    def status_label(self) -> str:
        return STATUSES[self.status]

    @property
    def states(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for each in self.tallies:
            counts[each.state] = counts.get(each.state, 0) + each.slots
        return counts

    def add(self, tally: Tally) -> None:
        self.tallies.append(tally)
        self.slots += tally.slots
        self.cores += tally.cores
        self.memory_mb += tally.memory_mb
        if tally.user or tally.state in BUSY_STATES:
            self.busy_cores += tally.cores
            self.busy_memory_mb += tally.memory_mb


class Total(Load):
    def __init__(self, loads: Iterable[MachineLoad]) -> None:
        self.members = members = list(loads)
        super().__init__(
            slots=sum(each.slots for each in members),
            cores=sum(each.cores for each in members),
            busy_cores=sum(each.busy_cores for each in members),
            memory_mb=sum(each.memory_mb for each in members),
            busy_memory_mb=sum(each.busy_memory_mb for each in members),
        )

    @property
    def statuses(self) -> list[tuple[str, str, int]]:
        """Each status that occurs, its label, and how many machines have it."""
        counts = Counter(each.status for each in self.members)
        return [(key, label, counts[key]) for key, label in STATUSES.items() if counts[key]]


def machines_found(pool: Pool, search: Search) -> list[MachineLoad]:
    """By all but the slot state and the user, which `Search.admits` tells for each tally."""
    machines = _machines(pool, search)
    if search.q:
        # A slot's name finds its machine.
        machines = machines.filter(name__icontains=search.q.rpartition("@")[2])
    if search.constraint:
        passing = {slot.machine_id for slot in slots_passing(pool, search.constraint)}
        machines = machines.filter(pk__in=among(passing))
    return loads_of(pool, machines)


def narrowed(loads: list[MachineLoad], search: Search) -> list[MachineLoad]:
    if not (search.slot_state or search.user):
        return loads
    return [each for each in loads if any(map(search.admits, each.tallies))]


def slots_found(pool: Pool, search: Search) -> QuerySet[Any]:
    """As `shown_slots`, by all but the slot state, so that the states can be counted."""
    slots = shown_slots(pool, _machines(pool, search))
    if search.q:
        slots = slots.filter(name__icontains=search.q)
    if search.user:
        slots = slots.filter(claim__RemoteUser=search.user)
    if search.constraint:
        slots = slots.filter(pk__in=among(it.pk for it in slots_passing(pool, search.constraint)))
    return slots


def counted_by_state(slots: QuerySet[Any]) -> Counter[str]:
    return Counter(dict(slots.order_by().values_list("shown_state").annotate(n=Count("*"))))


def in_state(slots: QuerySet[Any], search: Search) -> QuerySet[Any]:
    return slots.filter(shown_state=search.slot_state) if search.slot_state else slots


def shown_slots(pool: Pool, machines: Iterable[Machine | int] | None = None) -> QuerySet[Any]:
    """Slots, each with its `shown_state` of SLOT_STATES."""
    cases = [
        When(state="Claimed", activity__in=("Suspended", "Retiring"), then=F("activity")),
        When(state="Unclaimed", kind=Slot.Kind.PARTITIONABLE, cpus=0, then=Value("Full")),
    ]
    if pool.runs_jobs:
        absent = ~Q(machine__in=pool.machines.present(pool.now))
        cases.insert(0, When(absent, then=Value("Absent")))
    slots = pool.slots.all() if machines is None else pool.slots.filter(machine__in=machines)
    return slots.annotate(shown_state=Case(*cases, default=F("state")))


def loads_of(pool: Pool, machines: MachineQuerySet) -> list[MachineLoad]:
    """By name, in two queries."""
    cases = [When(test, then=Value(key)) for key, test in _status_tests(pool).items()]
    rows = machines.values_list(
        "pk", "name", Case(*cases, default=Value("up")), "reported_at", _Facts("ad")
    )
    loads = {}
    for key, name, status, reported_at, (version, system, arch, gpus) in rows:
        platform = " ".join(str(each) for each in (version or system, arch) if each)
        count = int(gpus) if str(gpus).isdecimal() and len(str(gpus)) < 9 else 0
        loads[key] = MachineLoad(key, name, status, reported_at, platform, count)
    slots = shown_slots(pool, machines).annotate(user=KT("claim__RemoteUser")).order_by()
    alike = slots.values_list("machine", "shown_state", "user")
    sums = alike.annotate(count=Count("*"), cores_sum=Sum("cpus"), memory=Sum("memory_mb"))
    place = {state: at for at, state in enumerate(SLOT_STATES)}
    for key, state, user, *amounts in sorted(sums, key=lambda it: (place[it[1]], str(it[2]))):
        if key in loads:
            loads[key].add(Tally(state, str(user or ""), *amounts))
    return list(loads.values())


def _machines(pool: Pool, search: Search) -> MachineQuerySet:
    machines = group_named(pool, search.group).machines() if search.group else pool.machines.all()
    tests = _status_tests(pool)
    if search.state == "up":
        for test in tests.values():
            machines = machines.exclude(test)
    elif search.state in STATUSES:
        machines = machines.filter(tests.get(search.state, Q(pk=None)))
    return machines


def _status_tests(pool: Pool) -> dict[str, Q]:
    """A machine may pass several, and a filter finds it by each."""
    if not pool.runs_jobs:
        return {"draining": Q(pk__in=pool.slots.filter(state="Drained").values("machine"))}
    machines, now = pool.machines.all(), pool.now
    return {
        "retiring": Q(is_retiring=True),
        "revoked": Q(revoked_at__isnull=False),
        "maintenance": Q(maintenance__isnull=False),
        "left": Q(has_left=True),
        "silent": Q(pk__in=machines.silent(now)),
        "awaited": Q(excused_until__gt=now) & ~Q(pk__in=machines.present(now)),
        "failing": Q(pk__in=machines.failing()),
        "draining": ~Q(drain=""),
        "changing": Q(layout_is_stale=True),
    }
