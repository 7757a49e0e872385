"""Laying out a machine's slots, and claiming and releasing them. Callers hold the pool's lock."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import count

from matchmaking.classad import ClassAd
from matchmaking.engine.machines.layout import SlotSpec, lay_out, machine_totals
from matchmaking.engine.machines.readings import REPORTED
from matchmaking.engine.machines.slot_ads import machine_attributes, size_attributes
from matchmaking.engine.machines.topology import choose_cores, whole_sockets
from matchmaking.engine.settings.checks import check_machine
from matchmaking.engine.settings.machine_groups import groups_holding
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.formats.protocol import Hardware
from matchmaking.models import Machine, MachineGroup, Slot
from matchmaking.models.machine_events import MachineEvent
from matchmaking.services.changed_rows import Changes
from matchmaking.services.machines.events import machines_note
from matchmaking.services.pools import cycle_request


def machine_configure(machine: Machine, scopes: Scopes, now: datetime) -> None:
    """Bring its attributes and slots in line with its hardware and settings. The caller saves it.

    A new layout waits until none of the old slots runs a job.
    """
    _regroup(machine, machine.reported_hardware, scopes)
    specs = machine_describe(machine, scopes)
    wanted = [spec.describe() for spec in specs]
    was_stale, machine.layout_is_stale = machine.layout_is_stale, wanted != machine.layout
    if machine.layout_is_stale and not machine.runs.filter(ended_at=None).exists():
        machine.slots.all().delete()
        Slot.objects.bulk_create(new_slot(machine, spec, now) for spec in specs)
        if machine.layout:
            change = (
                f"It has {len(specs)} slot{'s' * (len(specs) != 1)}, and had {len(machine.layout)}."
            )
            machines_note([machine.pk], MachineEvent.Kind.LAYOUT, change, now)
        machine.layout, machine.layout_is_stale = wanted, False
        machine.fault = "" if specs else machine.fault
        cycle_request(machine.pool)
    elif was_stale != machine.layout_is_stale:
        cycle_request(machine.pool)


def machine_describe(machine: Machine, scopes: Scopes) -> Sequence[SlotSpec]:
    """Give it its totals under these settings, in memory. Returns the slots that it should have."""
    hardware = machine.reported_hardware
    policy = scopes.for_machine(machine.name, hardware)
    try:
        check_machine(policy, hardware)
        totals, specs = machine_totals(policy.macros, hardware), lay_out(policy.macros, hardware)
    except SettingError as error:
        totals, specs = {}, []
        machine.fault = f"It has no slots, because of {error.name}: {error.message}."
    attributes = machine_attributes(machine.name, machine.pool.domain, hardware, totals, specs)
    reported = {name: machine.ad[name] for name in REPORTED if name in machine.ad}
    machine.ad = reported | ClassAd(attributes).to_json()
    return specs


def _regroup(machine: Machine, hardware: Hardware, scopes: Scopes) -> None:
    holding = groups_holding(scopes.grouping, machine.name, hardware)
    for group in scopes.grouping:
        belongs = group.name in holding
        if belongs != (machine.name in group.members):
            row = MachineGroup.objects.get(pool=machine.pool_id, name=group.name)
            others = [name for name in row.members if name != machine.name]
            row.members = sorted([*others, machine.name]) if belongs else others
            row.save(update_fields=["members"])
            cycle_request(machine.pool)


def new_slot(machine: Machine, spec: SlotSpec, now: datetime) -> Slot:
    """Not yet saved."""
    cores = list(range(spec.first_core, spec.first_core + spec.resources["Cpus"]))
    slot = Slot(
        pool_id=machine.pool_id,
        machine=machine,
        name=spec.name_on(machine.name),
        number=spec.number,
        type_number=spec.type_number,
        kind=spec.kind,
        state_since=now,
        activity_since=now,
        cores=cores,
        ad={
            **size_attributes(spec.resources),
            "TotalSlotSockets": len(whole_sockets(cores, spec.socket_size)),
            "CoresPerSocket": spec.socket_size,
            "FirstCore": spec.first_core,
        },
    )
    slot.resources = spec.resources
    return slot


def slot_carve(
    parent: Slot, takes: Mapping[str, float], names_in_use: set[str], spared_cores: Collection[int]
) -> Slot | None:
    """An unsaved dynamic slot cut from `parent`, or None if too little of it is left."""
    asked = {name.lower(): int(amount) for name, amount in takes.items()}
    taken = {name: asked.get(name.lower(), 0) for name in parent.resources}
    left = {name: amount - taken[name] for name, amount in parent.resources.items()}
    size, sockets = parent.ad["CoresPerSocket"], asked.get("sockets", 0)
    cores = choose_cores(parent.cores, size, taken["Cpus"], sockets, spared_cores)
    if cores is None or min(left.values()) < 0:
        return None
    prefix, _, host = parent.name.partition("@")
    names = (f"{prefix}_{number}@{host}" for number in count(1))
    name = next(name for name in names if name not in names_in_use)
    names_in_use.add(name)
    child = Slot(
        pool_id=parent.pool_id,
        machine_id=parent.machine_id,
        parent=parent,
        name=name,
        number=parent.number,
        type_number=parent.type_number,
        kind=Slot.Kind.DYNAMIC,
        cores=cores,
        ad=parent.ad | size_attributes(taken | {"Sockets": len(whole_sockets(cores, size))}),
    )
    parent.cores = sorted(set(parent.cores).difference(cores))
    parent.resources, child.resources = left, taken
    return child


def slots_release(slots: Sequence[Slot], now: datetime) -> list[Slot]:
    """Returns for each the slot that now has the free resources."""
    # Siblings may each have come with a copy of their parent.
    parents = {slot.parent_id: slot.parent for slot in slots if slot.parent}
    freed = [parents.get(slot.parent_id, slot) for slot in slots]
    changes = Changes(set(freed))
    for slot, heir in zip(slots, freed, strict=True):
        if heir is slot:
            slot.claim = {}
            slot.enter(Slot.State.UNCLAIMED, Slot.Activity.IDLE, now)
        else:
            heir.resources = {k: left + slot.resources[k] for k, left in heir.resources.items()}
            heir.cores = sorted(heir.cores + slot.cores)
            slot.delete()
    changes.save()
    return freed
