"""Reading a pool's slots, with their machines."""

from itertools import compress
from operator import ne
from typing import NamedTuple

import orjson
from django.db.models import F, TextField
from django.db.models.functions import Cast

from matchmaking.classad import ClassAd
from matchmaking.formats.protocol import Hardware
from matchmaking.models import Machine, Pool, Slot
from matchmaking.models.ads import Facts
from matchmaking.models.prepared import record_of
from matchmaking.services.cycle.kept_rows import KeptRows, Row, columns_of

# Read no other column of a kept machine: Django would fetch it once, and it would go stale.
_NARROW = ("id", "pool_id", "name", "layout_is_stale", "drain")
_TEXTS = (Cast("ad", TextField()), Cast("hardware", TextField()))
_NESTED = frozenset([list, dict])
_OF_A_SLOT = columns_of(Slot)


class _KnownMachine(NamedTuple):
    narrow: list[object]
    row: Machine
    ad_text: str
    stored: dict[str, object]
    ad: ClassAd
    hardware_text: str
    hardware: Hardware | None


class _KnownSlot(NamedTuple):
    row: Slot
    ad: ClassAd


class SlotReader(Facts):
    """Keeps one pool's rows, and the ads made of them, for as long as they stay the same."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._kept_slots = KeptRows(
            lambda: Slot.objects.filter(pool=pool),
            _OF_A_SLOT,
            self._slots_again,
            block=F("machine_id"),
        )
        self._kept_machines = KeptRows(
            lambda: Machine.objects.filter(pool=pool).order_by(),
            [*_NARROW, *_TEXTS],
            _machine_again,
        )
        self._slots: dict[int, _KnownSlot] = {}  # by the row's identity
        self._machines: dict[int, _KnownMachine] = {}

    def read(self) -> list[Slot]:
        by_machine = self._kept_slots.read()
        machines = self._kept_machines.read()
        slots, attach = {}, Slot.machine.field.set_cached_value
        for key, own in by_machine.items():
            if machine := machines.get(key):
                for slot in own.values():
                    attach(slot.row, machine.row)
                    slots[id(slot.row)] = slot
        self._slots, self._machines = slots, machines
        return [slot.row for slot in slots.values()]

    def of_slot(self, pool: Pool, slot: Slot) -> ClassAd:
        """Also of a slot that is not among the rows, such as one that a preview has changed."""
        known = self._slots.get(id(slot))
        return known.ad if known else super().of_slot(pool, slot)

    def of_machine(self, pool: Pool, machine: Machine) -> tuple[ClassAd, Hardware | None]:
        known = self._machines.get(machine.id)
        if known and known.row is machine:
            return known.ad, known.hardware
        return super().of_machine(pool, machine)

    def _slots_again(
        self, rows: list[Row], old: dict[int, _KnownSlot] | None
    ) -> dict[int, _KnownSlot]:
        """One machine's, by their marks."""
        known = old or {}
        return {row[-2]: known.get(row[-2]) or self._slot(row[:-2]) for row in rows}

    def _slot(self, values: Row) -> _KnownSlot:
        row = record_of(Slot, _OF_A_SLOT, values)
        return _KnownSlot(row, super().of_slot(self._pool, row))


def _machine_again(rows: list[Row], old: _KnownMachine | None) -> _KnownMachine:
    """Every report changes a machine's ad, but hardly ever the rest."""
    *narrow, ad_text, hardware_text, _, _ = rows[0]
    if old and (old.narrow, old.hardware_text) == (narrow, hardware_text):
        row, hardware = old.row, old.hardware
    else:
        row = record_of(Machine, _NARROW, narrow)
        row.hardware = orjson.loads(hardware_text)
        hardware = row.reported_hardware if row.hardware else None
    return _KnownMachine(narrow, row, ad_text, *_ad_again(old, ad_text), hardware_text, hardware)


def _ad_again(old: _KnownMachine | None, text: str) -> tuple[dict[str, object], ClassAd]:
    """A report changes a few readings, so only those are converted again."""
    if old and text == old.ad_text:
        return old.stored, old.ad
    stored = orjson.loads(text)
    if not old or _outline(stored) != _outline(old.stored) or len(stored) != len(old.ad.own):
        return stored, ClassAd.from_json(stored)
    changed = dict(compress(stored.items(), map(ne, stored.values(), old.stored.values())))
    changed |= compress(stored.items(), map(_NESTED.__contains__, map(type, stored.values())))
    ad = old.ad.copy()
    ad.own.update(ClassAd.from_json(changed).own)
    return stored, ad


def _outline(stored: dict[str, object]) -> list[object]:
    """To Python 1 equals 1.0 and True, so values are compared only where their types agree."""
    return [*stored, *map(type, stored.values())]
