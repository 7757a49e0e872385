"""Keeping a row for each startd of a mirror, with what the policy wants of it."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone

from matchmaking.engine.mirror.config import LASTING
from matchmaking.engine.mirror.overlay import startd_of
from matchmaking.engine.mirror.texts import templates_for
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models import Pool, Slot, Startd
from matchmaking.models.policy import scopes_of
from matchmaking.services.bulk import BATCH, batches, save_all
from matchmaking.services.pools import any_pool_locked

# After this long away, a startd is taken to have restarted.
RUNTIME_REMEMBERED = timedelta(days=30)

_READ = ("MyAddress", "CondorVersion", "DaemonStartTime", "DaemonLastReconfigTime")
_KEPT = ["machine", "address", "release", "stamp", "wanted", "result", "detail", "due_at"]


class Listing(NamedTuple):
    """What a startd's slots say of it."""

    stamp: str
    machine: str
    address: str
    release: int


def startds_align(pool: Pool) -> None:
    """Makes due each startd that is new, has restarted, has read its config or has an edit."""
    listed = _listed(pool)
    with any_pool_locked(pool.pk):
        scopes, rows = scopes_of(pool), {row.name: row for row in pool.startds.all()}
        changed, gone = [], []
        for name, row in rows.items():
            before = [getattr(row, column) for column in _KEPT]
            if name not in listed and _can_be_forgotten(row):
                gone.append(row.pk)
                continue
            _align(row, listed.get(name), scopes)
            changed += [row] if before != [getattr(row, column) for column in _KEPT] else []
        save_all(changed, _KEPT)
        new = [Startd(pool=pool, name=name) for name in listed.keys() - rows.keys()]
        for row in new:
            _align(row, listed[row.name], scopes)
        Startd.objects.bulk_create(new, BATCH)
        for keys in batches(gone):
            Startd.objects.filter(pk__in=keys).delete()


def _align(row: Startd, listing: Listing | None, scopes: Scopes) -> None:
    if listing is None:
        row.result, row.due_at = Startd.Result.AWAY, None
        row.detail = "It has left the collector. If it returns, it gets the policy then in force."
        return
    is_news = (row.stamp, row.address) != (listing.stamp, listing.address)
    row.stamp, row.machine, row.address, row.release = listing
    try:
        wanted = templates_for(scopes, row.machine)
    except SettingError as error:  # It has joined groups that no machine was in together.
        row.result, row.detail, row.due_at = Startd.Result.REFUSED, f"Not sent. {error}.", None
        return
    was_set_aside = row.result in (Startd.Result.AWAY, Startd.Result.REFUSED) and not row.due_at
    if wanted != row.wanted or was_set_aside:
        row.wanted, row.due_at = wanted, timezone.now()
        row.result, row.detail = Startd.Result.PENDING, ""
    # The reconfig after an edit that it ignored would have the edit sent again, without end.
    elif is_news and row.result != Startd.Result.IGNORED:
        row.due_at = timezone.now()


def _can_be_forgotten(row: Startd) -> bool:
    if not row.forms or not row.read_at:
        return True
    is_lasting = any(LASTING in forms for forms in row.forms.values())
    return not is_lasting and timezone.now() - row.read_at > RUNTIME_REMEMBERED


def _listed(pool: Pool) -> dict[str, Listing]:
    """Slots are advertised one by one, so the latest stamp counts."""
    return dict(sorted(_listings(pool)))


def _listings(pool: Pool) -> Iterator[tuple[str, Listing]]:
    columns = [f"ad__{name}" for name in _READ]
    machines = {key: rest for key, *rest in pool.machines.values_list("pk", "name", *columns)}
    slots = pool.slots.exclude(kind=Slot.Kind.DYNAMIC).order_by()
    for slot, key, *own in slots.values_list("name", "machine", *columns):
        if key in machines:
            machine, *shared = machines[key]
            values = (str(one or other or "") for one, other in zip(own, shared, strict=True))
            address, version, started, reconfigured = values
            major = re.search(r"(\d{1,4})\.\d", version)
            stamp = f"{started} {reconfigured}"[:64]
            yield startd_of(slot), Listing(stamp, machine, address, int(major[1]) if major else 0)
