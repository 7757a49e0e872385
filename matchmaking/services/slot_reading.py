"""Reading a pool's slots, with their machines."""

from django.db.models import QuerySet

from matchmaking.classad import ClassAd
from matchmaking.models import Machine, Pool, Slot
from matchmaking.models.ads import slot_facts
from matchmaking.services.kept_rows import KeptRows, columns_of


class SlotReader:
    """Keeps one pool's rows, and the ads made of them, for as long as they stay the same."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._machines = KeptRows[Machine, Machine](columns_of(Machine), lambda row: row)
        self._slots = KeptRows[Slot, tuple[Slot, ClassAd]](
            columns_of(Slot), lambda row: (row, slot_facts(pool, row))
        )
        self._last: dict[int, tuple[Slot, ClassAd]] = {}

    def read(self, slots: QuerySet[Slot]) -> list[Slot]:
        self._last = kept = self._slots.read(slots)
        machines = self._machines.read(self._pool.machines.order_by().defer("layout"))
        rows = [slot for slot, _ in kept.values() if slot.machine_id in machines]
        attach = Slot.machine.field.set_cached_value
        for slot in rows:
            attach(slot, machines[slot.machine_id])
        return rows

    def facts_of(self, slot: Slot) -> ClassAd:
        """Also of a slot that is not among the rows, such as one that a preview has changed."""
        kept = self._last.get(slot.pk)
        return kept[1] if kept and kept[0] is slot else slot_facts(self._pool, slot)
