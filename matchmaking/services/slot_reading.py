"""Reading a pool's slots, with their machines."""

import json
from typing import NamedTuple

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from matchmaking.classad import ClassAd
from matchmaking.formats.protocol import Hardware
from matchmaking.models import Machine, Pool, Slot
from matchmaking.models.ads import FRESH_FACTS, Facts
from matchmaking.services.kept_rows import KeptRows, columns_of

# A machine's other columns are fetched if they are asked for.
_NARROW = ("id", "pool_id", "name", "layout_is_stale")


class _KnownMachine(NamedTuple):
    row: Machine
    ad_text: str
    stored: dict[str, object]
    ad: ClassAd
    hardware_text: str
    hardware: Hardware | None


class SlotReader(Facts):
    """Keeps one pool's rows, and the ads made of them, for as long as they stay the same."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._kept = KeptRows[Slot, tuple[Slot, ClassAd]](
            columns_of(Slot), lambda row: (row, FRESH_FACTS.of_slot(pool, row))
        )
        self._slots: dict[int, tuple[Slot, ClassAd]] = {}
        self._machines: dict[int, _KnownMachine] = {}

    def read(self, slots: QuerySet[Slot]) -> list[Slot]:
        self._slots = kept = self._kept.read(slots)
        self._machines = machines = self._read_machines()
        rows, attach = [], Slot.machine.field.set_cached_value
        for slot, _ in kept.values():
            if machine := machines.get(slot.machine_id):
                attach(slot, machine.row)
                rows.append(slot)
        return rows

    def of_slot(self, pool: Pool, slot: Slot) -> ClassAd:
        """Also of a slot that is not among the rows, such as one that a preview has changed."""
        kept = self._slots.get(slot.id)
        return kept[1] if kept and kept[0] is slot else super().of_slot(pool, slot)

    def of_machine(self, pool: Pool, machine: Machine) -> tuple[ClassAd, Hardware | None]:
        known = self._machines.get(machine.id)
        if known and known.row is machine:
            return known.ad, known.hardware
        return super().of_machine(pool, machine)

    def _read_machines(self) -> dict[int, _KnownMachine]:
        """Every report changes a machine's row and its ad, but hardly ever its hardware."""
        texts = (Cast(column, TextField()) for column in ("ad", "hardware"))
        rows, machines = self._pool.machines.order_by().values_list(*_NARROW, *texts), {}
        for *narrow, ad_text, hardware_text in rows:
            row, old = Machine.from_db(rows.db, _NARROW, narrow), self._machines.get(narrow[0])
            stored, ad = _ad_again(old, ad_text)
            if old and old.hardware_text == hardware_text:
                row.hardware, hardware = old.row.hardware, old.hardware
            else:
                row.hardware = json.loads(hardware_text)
                hardware = row.reported_hardware if row.hardware else None
            machines[row.id] = _KnownMachine(row, ad_text, stored, ad, hardware_text, hardware)
        return machines


def _ad_again(old: _KnownMachine | None, text: str) -> tuple[dict[str, object], ClassAd]:
    """A report changes a few readings, so only those are converted again."""
    if old and text == old.ad_text:
        return old.stored, old.ad
    stored = json.loads(text)
    if not old or list(stored) != list(old.stored) or len(stored) != len(old.ad.own):
        return stored, ClassAd.from_json(stored)
    # To Python 1 equals 1.0 and True, so only whole numbers and text are surely the same.
    changed = {
        name: value
        for (name, value), was in zip(stored.items(), old.stored.values(), strict=True)
        if value is not was and not (type(value) is type(was) in (int, str) and value == was)
    }
    ad = old.ad.copy()
    ad.own.update(ClassAd.from_json(changed).own)
    return stored, ad
