"""What the banner on a pool's pages announces."""

from django import template

from matchmaking.models import Pool
from matchmaking.models.maintenance import MaintenanceWindow

register = template.Library()

MOST_BANNERS = 2


@register.simple_tag
def announced_windows(pool: Pool | None) -> list[MaintenanceWindow]:
    if not pool or not pool.runs_jobs:
        return []
    windows = MaintenanceWindow.objects.filter(pool=pool).ahead(pool.now)
    return list(windows.defer("group__members")[:MOST_BANNERS])
