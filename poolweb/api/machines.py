"""Machines and their slots."""

from datetime import datetime

from ninja import Field, Query, Router, Schema

from matchmaking.models.ads import slot_ads
from matchmaking.models.machine_events import MachineEvent
from matchmaking.models.policy import scopes_of
from matchmaking.services.machines.draining import (
    group_drain,
    group_resume,
    machine_drain,
    machine_resume,
)
from matchmaking.services.machines.names import group_named, machine_named
from matchmaking.services.machines.search import (
    SLOT_STATES,
    STATUSES,
    Search,
    in_state,
    loads_of,
    machines_found,
    narrowed,
    slots_found,
)
from poolweb.api import leases, maintenance
from poolweb.api.common import Ad, AdPage, Page, Paging, UserRequest, pool_named

router = Router(tags=["machines"])
router.add_router("", maintenance.router)
router.add_router("", leases.router)


class Wanted(Paging):
    q: str = Field("", description="Part of a name")
    state: str = Field("", description=", ".join([*STATUSES, *SLOT_STATES]))
    group: str = ""
    user: str = Field("", description="As in RemoteUser")
    constraint: str = Field("", description="A ClassAd expression on a slot")

    @property
    def search(self) -> Search:
        return Search(self.q, self.state, self.group, self.user, self.constraint.strip())

    def cut_keys(self, keys: list[int]) -> tuple[list[int], int | None]:
        rest = sorted(key for key in keys if key > self.after)
        return rest[: self.limit], rest[self.limit - 1] if len(rest) > self.limit else None


class MachineListed(Schema):
    name: str
    status: str = Field(description=", ".join(STATUSES))
    reported_at: datetime | None
    system: str
    gpus: int
    cores: int
    busy_cores: int
    memory_mb: int
    busy_memory_mb: int
    states: dict[str, int] = Field(description="How many of its slots are in each")


class MachineDetail(MachineListed):
    drain: str
    drain_reason: str
    fault: str
    agent_version: str = Field(description="Empty if its agent does not say")
    maintenance: int | None = Field(description="The window that it is in")
    groups: list[str]
    ad: Ad = Field(description="What its slots share")


class Event(Schema):
    at: datetime
    kind: str = Field(description=", ".join(MachineEvent.Kind.values))
    message: str


class Drain(Schema):
    evict: bool = False
    reason: str = ""


@router.get("pools/{pool}/slots")
def list_slots(request: UserRequest, pool: str, wanted: Query[Wanted]) -> AdPage:
    """As `condor_status -json` prints them. Slots of machines that do not report are `Absent`."""
    found, search = pool_named(pool), wanted.search
    later = in_state(slots_found(found, search), search).filter(pk__gt=wanted.after)
    keys, following = wanted.cut_keys(list(later.order_by().values_list("pk", flat=True)))
    slots = list(found.slots.filter(pk__in=keys).order_by("pk").prefetch_related("machine__pool"))
    ads = slot_ads(found, slots, scopes_of(found), found.now)
    items = [
        ad.to_json() | ({"Absent": True} if slot.machine.is_absent else {})
        for slot, ad in zip(slots, ads, strict=True)
    ]
    return AdPage(items=items, next=following)


@router.get("pools/{pool}/machines")
def list_machines(request: UserRequest, pool: str, wanted: Query[Wanted]) -> Page[MachineListed]:
    """Each with its slots summed. A machine is listed if any of its slots fits the filters."""
    found = narrowed(machines_found(pool_named(pool), wanted.search), wanted.search)
    loads = {each.pk: each for each in found}
    keys, following = wanted.cut_keys(list(loads))
    return Page[MachineListed](
        items=[MachineListed.from_orm(loads[key]) for key in keys], next=following
    )


@router.get("pools/{pool}/machines/{name}")
def read_machine(request: UserRequest, pool: str, name: str) -> MachineDetail:
    """Its slots are under `slots`, and its settings under `policy`."""
    found = pool_named(pool)
    machine = machine_named(found, name)
    return MachineDetail(
        **MachineListed.from_orm(
            loads_of(found, found.machines.filter(pk=machine.pk))[0]
        ).model_dump(),
        drain=machine.drain,
        drain_reason=machine.drain_reason,
        fault=machine.fault,
        agent_version=machine.hardware.get("agent_version", ""),
        maintenance=machine.maintenance_id,
        groups=[each.name for each in found.machine_groups.all() if name in each.members],
        ad=machine.ad,
    )


@router.get("pools/{pool}/machines/{name}/events")
def list_events(request: UserRequest, pool: str, name: str, paging: Query[Paging]) -> Page[Event]:
    """Its latest hundred, oldest first."""
    return paging.page(machine_named(pool_named(pool), name).events.all(), Event.from_orm)


@router.post("pools/{pool}/machines/{name}/drain")
def drain_machine(request: UserRequest, pool: str, name: str, drain: Drain) -> dict[str, str]:
    """It takes no new job. With `evict`, its jobs leave when their retirement time is over."""
    machine = machine_named(pool_named(pool), name)
    machine_drain(actor=request.auth, machine=machine, evict=drain.evict, reason=drain.reason)
    return {"drain": machine.drain}


@router.post("pools/{pool}/machines/{name}/resume")
def resume_machine(request: UserRequest, pool: str, name: str) -> dict[str, str]:
    """Ends its drain and any retirement under way, but not a maintenance window."""
    machine = machine_named(pool_named(pool), name)
    machine_resume(actor=request.auth, machine=machine)
    return {"drain": machine.drain}


@router.post("pools/{pool}/machine-groups/{name}/drain")
def drain_group(request: UserRequest, pool: str, name: str, drain: Drain) -> dict[str, int]:
    """Drains the group's present members, and says how many that changed."""
    group = group_named(pool_named(pool), name)
    return {"machines": group_drain(actor=request.auth, group=group, **drain.model_dump())}


@router.post("pools/{pool}/machine-groups/{name}/resume")
def resume_group(request: UserRequest, pool: str, name: str) -> dict[str, int]:
    """Ends the drain of each of its members, and says how many had one."""
    return {"machines": group_resume(actor=request.auth, group=group_named(pool_named(pool), name))}
