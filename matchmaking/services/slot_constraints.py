"""Which of a pool's slots pass a ClassAd constraint."""

import time

from matchmaking.classad import ClassAd, ClassAdSyntaxError, evaluate, is_true, parse
from matchmaking.models import Pool, Slot
from matchmaking.models.ads import slot_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.checks import require_storable
from matchmaking.services.errors import InvalidError
from matchmaking.services.snapshots import records_read

MAX_CONSTRAINT = 2000  # characters
CPU_SECONDS = 3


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
    passing, now, deadline = [], records.now.timestamp(), time.thread_time() + CPU_SECONDS
    for slot, ad in zip(slots, ads, strict=True):
        shown = ClassAd({"Absent": True}, ad) if slot.machine_id in absent else ad
        if is_true(evaluate(expr, shown, now=now)):
            passing.append(slot)
        if time.thread_time() > deadline:
            raise InvalidError("The constraint costs too much to try on every slot.", "constraint")
    return passing
