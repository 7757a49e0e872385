"""Writes a dump's slots and their machines."""

from collections import defaultdict
from dataclasses import dataclass, field

from django.db import transaction

from matchmaking.engine.machines.slot_ads import without_child_number
from matchmaking.formats.errors import FormatError, Notice, Place
from matchmaking.models import Machine, Pool, Slot
from matchmaking.services.bulk import batches
from matchmaking.services.imports.rows import Fields, UnusableError, slot_row
from matchmaking.services.imports.sharing import share
from matchmaking.services.imports.warnings import Warnings

MAX_SLOTS = 1_000_000


def parent_name(slot: Slot) -> str | None:
    return without_child_number(slot.name) if slot.kind == Slot.Kind.DYNAMIC else None


@dataclass(slots=True)
class _Partitionable:
    place: Place
    cpus_given_out: int


@dataclass
class SlotWriter:
    pool: Pool
    warnings: Warnings
    _pending: defaultdict[str, list[Slot]] = field(default_factory=lambda: defaultdict(list))
    _keys: dict[str, int] = field(default_factory=dict)  # by name; 0 until it is saved
    _partitionable: dict[str, _Partitionable] = field(default_factory=dict)
    _children: defaultdict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    _repeated: set[str] = field(default_factory=set)  # in the file that is being read

    def add(self, place: Place, fields: Fields) -> None:
        machine, slot = slot_row(fields)
        parent = parent_name(slot)
        # In a second dump of a partitionable slot, even new children are counted in the first.
        if slot.name in self._keys or parent in self._repeated:
            self._repeated.add(slot.name)
            raise UnusableError("it, or the slot that it is cut from, was given before")
        if len(self._keys) >= MAX_SLOTS:
            raise FormatError(place, f"An import may have at most {MAX_SLOTS:,} slots.")
        if parent:
            self._children[parent][slot.name] = slot.cpus
        elif slot.kind == Slot.Kind.PARTITIONABLE:
            given_out = (fields.whole("TotalSlotCpus") or 0) - slot.cpus
            self._partitionable[slot.name] = _Partitionable(place, given_out)
        self._keys[slot.name] = 0
        self._pending[machine].append(slot)

    def end_file(self) -> None:
        self._repeated.clear()

    def flush(self) -> None:
        machines = {each.name: each for each in self.pool.machines.filter(name__in=self._pending)}
        for name, slots in self._pending.items():
            machine = machines.setdefault(name, Machine(pool=self.pool, name=name))
            share(machine, slots)
            for slot in slots:
                slot.pool, slot.machine = self.pool, machine
        Machine.objects.bulk_create(each for each in machines.values() if each.pk is None)
        saved = Slot.objects.bulk_create(slot for slots in self._pending.values() for slot in slots)
        self._keys.update((slot.name, slot.pk) for slot in saved)
        self._pending.clear()

    def finish(self) -> None:
        """Put dynamic slots under their parents, which may have come later or in another file."""
        for batch in batches(self._partitionable.items()):
            with transaction.atomic():
                for name, parent in batch:
                    self._adopt(name, parent)

    def _adopt(self, name: str, parent: _Partitionable) -> None:
        children = self._children.get(name, {})
        for names in batches(children):
            keys = [self._keys[child] for child in names]
            Slot.objects.filter(pk__in=keys).update(parent=self._keys[name])
        if sum(children.values()) < parent.cpus_given_out:
            message = "Dynamic slots of a partitionable slot are missing, so totals are too low."
            self.warnings.add(Notice(parent.place, message))
