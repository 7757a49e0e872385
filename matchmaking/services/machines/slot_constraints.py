"""Which of a pool's slots pass a ClassAd constraint."""

import time
from itertools import compress

from matchmaking.classad import ClassAd, ClassAdSyntaxError, parse
from matchmaking.classad.columns import Sheet, Side, Table, filled
from matchmaking.models import Pool, Slot
from matchmaking.models.ads import slot_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.checks import require_storable
from matchmaking.services.cycle.snapshots import records_read
from matchmaking.services.errors import InvalidError

MAX_CONSTRAINT = 2000  # characters
CPU_SECONDS = 3
# The clock is read between stretches of slots, which grow for as long as they prove quick.
FIRST_STRETCH, GROWTH, QUICK_SECONDS = 8, 8, 0.05


def slots_passing(pool: Pool, constraint: str) -> list[Slot]:
    """It works on the ads that this process keeps. The rows are shared, so change none."""
    require_storable(constraint, "constraint", MAX_CONSTRAINT)
    try:
        expr = parse(constraint, old_syntax=True)
    except ClassAdSyntaxError as error:
        sentence = f"The constraint is wrong at character {error.offset + 1}: {error.message}."
        raise InvalidError(sentence, "constraint") from None
    records = records_read(pool, pool.now, jobs=[])
    slots, absent = [*records.slots, *records.absent_slots], records.absent_machines
    ads = list(slot_ads(pool, slots, scopes_of(pool), records.now, records.facts))
    for at, slot in enumerate(slots if absent else ()):
        if slot.machine_id in absent:
            ads[at] = ClassAd({"Absent": True}, ads[at])
    passing: list[Slot] = []
    start, size, deadline = 0, FIRST_STRETCH, time.thread_time() + CPU_SECONDS
    while start < len(slots):
        began, stretch = time.thread_time(), slice(start, start + size)
        table = Table(Sheet(ads[stretch]), records.now.timestamp())
        holds = table.evaluate(expr, Side.ROW, table.probe(ClassAd())).holds
        passing += compress(slots[stretch], filled(holds, len(table)).tolist())
        if time.thread_time() > deadline:
            raise InvalidError("The constraint costs too much to try on every slot.", "constraint")
        start += size
        size *= GROWTH if time.thread_time() - began < QUICK_SECONDS else 1
    return passing
