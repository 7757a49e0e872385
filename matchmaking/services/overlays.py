"""The overlay that previews an edit on a pool that we do not run."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from matchmaking.classad import ClassAd
from matchmaking.engine.live_overlay import LiveOverlay, OwnConfig
from matchmaking.engine.overlay import Overlay
from matchmaking.engine.scopes import Scopes
from matchmaking.engine.tenants import Tenant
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
