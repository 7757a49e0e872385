"""Keeping a mirror's machines and slots as the collector has them. A row lasts as its name does."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.utils import timezone

from matchmaking.models import Machine, Pool, Slot
from matchmaking.services.bulk import BATCH, batches, save_all
from matchmaking.services.cycle.kept_rows import columns_of
from matchmaking.services.imports.rows import Fields, UnusableError, slot_row
from matchmaking.services.imports.sharing import share
from matchmaking.services.imports.slots import parent_name
from matchmaking.services.mirror.rows import Ad, fields_of, fingerprint, pieces, whole_reading
from matchmaking.services.pools import any_pool_locked

MACHINES_AT_A_TIME = 1000
# What a startd has told us itself outranks the collector for this long.
COLLECTOR_LAG = timedelta(seconds=3)

_SLOT_COLUMNS = [each for each in columns_of(Slot) if each not in ("id", "pool_id", "name")]


@dataclass
class _Found:
    machine: Machine
    slots: list[Slot]
    mark: bytes = b""


@dataclass
class SlotMirror:
    """Remembers the last reading, so that only machines whose ads have changed are written."""

    skipped: Counter[str] = field(default_factory=Counter)
    _names: dict[bytes, str] = field(default_factory=dict)  # by fingerprint

    def write(self, pool: Pool, lines: Iterable[bytes], began: datetime) -> None:
        """Each line has all the ads of one machine."""
        self.skipped.clear()
        names: dict[bytes, str] = {}
        listed: set[str] = set()
        with whole_reading():
            for piece, is_last in pieces(self._changed(lines, began, names), MACHINES_AT_A_TIME):
                with any_pool_locked(pool.pk):
                    newer = pool.machines.filter(reported_at__gt=began)
                    spared = set(newer.values_list("name", flat=True))
                    taken = [each for each in piece if each.machine.name not in spared]
                    _save(pool, taken)
                    names |= {each.mark: each.machine.name for each in taken if each.mark}
                    listed |= {each.machine.name for each in piece}
                    if is_last:
                        _delete_others(pool, {*listed, *names.values(), *spared})
        self._names = names

    def _changed(
        self, lines: Iterable[bytes], now: datetime, unchanged: dict[bytes, str]
    ) -> Iterator[_Found]:
        for line in lines:
            if (mark := fingerprint(line)) in self._names:
                unchanged[mark] = self._names[mark]
                continue
            faults = self.skipped.total()
            for found in _machines(json.loads(line), now, self.skipped):
                found.mark = mark if faults == self.skipped.total() else b""
                yield found


def slots_store(pool: Pool, ads: Iterable[Ad]) -> None:
    """All the slots of some machines, as their startds have just told them."""
    machines = _machines(ads, timezone.now(), Counter())
    with any_pool_locked(pool.pk):
        for each in machines:
            each.machine.reported_at = timezone.now() + COLLECTOR_LAG
        _save(pool, machines)


def _machines(ads: Iterable[Ad], now: datetime, skipped: Counter[str]) -> list[_Found]:
    machines: dict[str, _Found] = {}
    for ad in ads:
        try:
            fields = fields_of(ad, now)
            name, slot = slot_row(fields)
        except UnusableError as error:
            skipped[str(error)] += 1
            continue
        found = machines.setdefault(name, _Found(Machine(name=name), []))
        found.slots.append(slot)
        _note_drain(found.machine, fields)
    for found in machines.values():
        share(found.machine, found.slots)
    return list(machines.values())


def _note_drain(machine: Machine, slot: Fields) -> None:
    """HTCondor's mildest drain still evicts a job once its retirement time is over."""
    if slot.is_true("Draining"):
        machine.drain, machine.drain_reason = Machine.Drain.EVICT, slot.text("DrainReason", 1000)


def _save(pool: Pool, found: list[_Found]) -> None:
    machines = [each.machine for each in found]
    known = pool.machines.filter(name__in=[each.name for each in machines])
    keys = dict(known.values_list("name", "pk"))
    for machine in machines:
        machine.pool, machine.pk = pool, keys.get(machine.name)
    save_all([each for each in machines if each.pk], ["ad", "drain", "drain_reason", "reported_at"])
    Machine.objects.bulk_create([each for each in machines if not each.pk], BATCH)
    slots: dict[str, Slot] = {}
    for each in found:
        for slot in each.slots:
            slot.pool, slot.machine = pool, each.machine
            slots[slot.name] = slot
    _slots_save(slots)
    held = Slot.objects.filter(machine__in=keys.values()).values_list("pk", "name").order_by()
    for gone in batches([key for key, name in held if name not in slots]):
        Slot.objects.filter(pk__in=gone).only("pk").delete()


def _slots_save(slots: dict[str, Slot]) -> None:
    """Parents first, since their children need their keys."""
    generations: defaultdict[bool, list[Slot]] = defaultdict(list)
    for slot in slots.values():
        parent = slots.get(parent_name(slot) or "")
        if parent and parent.kind == Slot.Kind.PARTITIONABLE:
            slot.parent = parent
        generations[slot.parent is not None].append(slot)
    for is_child in (False, True):
        Slot.objects.bulk_create(
            generations[is_child],
            BATCH,
            update_conflicts=True,
            unique_fields=["pool", "name"],
            update_fields=_SLOT_COLUMNS,
        )


def _delete_others(pool: Pool, names: set[str]) -> None:
    held = pool.machines.values_list("pk", "name").order_by()
    for gone in batches([key for key, name in held if name not in names]):
        Machine.objects.filter(pk__in=gone).only("pk").delete()
