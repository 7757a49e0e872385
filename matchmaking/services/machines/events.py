"""What has happened to each machine. Callers hold the pool's lock."""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import Count

from matchmaking.models.machine_events import MachineEvent
from matchmaking.services.bulk import batches

EVENTS_KEPT = 100  # for each machine
LONGEST_MESSAGE = 1200


def machines_note(
    machine_ids: Iterable[int], kind: MachineEvent.Kind, message: str, at: datetime
) -> None:
    events = MachineEvent.objects
    for keys in batches(machine_ids):
        events.bulk_create(
            MachineEvent(machine_id=key, at=at, kind=kind, message=message[:LONGEST_MESSAGE])
            for key in keys
        )
        counts = events.filter(machine__in=keys).values("machine").annotate(count=Count("pk"))
        for key in counts.filter(count__gt=EVENTS_KEPT).values_list("machine", flat=True):
            events.filter(pk__in=events.filter(machine=key).values("pk")[EVENTS_KEPT:]).delete()
