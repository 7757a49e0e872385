"""The overlay that previews an edit on a pool that we do not run."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from matchmaking.classad import ClassAd
from matchmaking.engine.mirror.overlay import LiveOverlay, OwnConfig
from matchmaking.engine.previews.overlay import Overlay
from matchmaking.engine.previews.tenants import Tenant
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models import Pool


def overlay_for(
    pool: Pool,
    before: Scopes,
    after: Scopes,
    now: datetime,
    tenants_of: Callable[[Sequence[ClassAd]], Iterable[Tenant]],
) -> Overlay:
    if not pool.is_mirror:
        return Overlay(before, after, now.timestamp(), tenants_of)
    rows = pool.startds.values_list("name", "own", "slot_types")
    startds = {name: OwnConfig(own, slot_types) for name, own, slot_types in rows}
    return LiveOverlay(before, after, now.timestamp(), tenants_of, startds)
