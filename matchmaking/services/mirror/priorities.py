"""Keeping a mirror's submitters as its negotiator has them."""

from contextlib import suppress
from datetime import datetime

from matchmaking.classad import ClassAd
from matchmaking.formats.ads.kinds import split_priorities
from matchmaking.models import Daemon, Pool, Submitter
from matchmaking.services.bulk import BATCH, batches
from matchmaking.services.cycle.kept_rows import columns_of
from matchmaking.services.imports.rows import Fields, UnusableError, submitter_row
from matchmaking.services.mirror.rows import Ad
from matchmaking.services.pools import any_pool_locked

_COLUMNS = [each for each in columns_of(Submitter) if each not in ("id", "pool_id", "name")]


def priorities_store(pool: Pool, ad: Ad, began: datetime) -> None:
    """Unless a reading that began later has been stored already."""
    rows: dict[str, Submitter] = {}
    for each in split_priorities(ClassAd.from_json(ad)):
        fields = Fields(each, began)
        if not fields.is_true("IsAccountingGroup"):
            with suppress(UnusableError):
                row = submitter_row(fields)
                row.pool, rows[row.name] = pool, row
    with any_pool_locked(pool.pk):
        negotiator = pool.daemons.filter(kind=Daemon.Kind.NEGOTIATOR)
        if negotiator.filter(read_at__gt=began).exists():
            return
        negotiator.update(read_at=began)
        Submitter.objects.bulk_create(
            rows.values(),
            BATCH,
            update_conflicts=True,
            unique_fields=["pool", "name"],
            update_fields=_COLUMNS,
        )
        held = pool.submitters.values_list("pk", "name").order_by()
        for gone in batches([key for key, name in held if name not in rows]):
            Submitter.objects.filter(pk__in=gone).delete()
