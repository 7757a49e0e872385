"""Bringing a mirror, or a part of it, up to date now. Call these outside any transaction."""

from collections.abc import Sequence

from django.utils import timezone

from matchmaking.models import Connection, Pool
from matchmaking.services.mirror.htcondor import htcondor_call, htcondor_call_all
from matchmaking.services.mirror.priorities import priorities_store
from matchmaking.services.mirror.slots import slots_store

SLOTS_SECONDS = 10


def refresh_request(pool: Pool) -> None:
    """The mirror's process reads every daemon within a moment."""
    Connection.objects.filter(pool=pool).update(refresh_wanted_at=timezone.now())


def machines_refresh(pool: Pool, names: Sequence[str]) -> dict[str, str]:
    """Returns the error of each that could not be read, and so stays as it was."""
    orders = [("reading.slots_of", {"machine": name}) for name in names]
    outcomes = htcondor_call_all(pool, orders, SLOTS_SECONDS)
    slots_store(pool, [ad for each in outcomes for ad in each.answer or ()])
    return {name: each.error for name, each in zip(names, outcomes, strict=True) if each.error}


def priorities_refresh(pool: Pool) -> None:
    began = timezone.now()
    priorities_store(pool, htcondor_call(pool, "reading.priorities"), began)
