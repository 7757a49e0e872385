"""What the banner on a pool's pages announces."""

from datetime import datetime

from django import template
from django.utils import timezone

from matchmaking.models import Pool
from matchmaking.models.maintenance import MaintenanceWindow

register = template.Library()

MOST_BANNERS = 2


@register.filter
def appointment(at: datetime) -> str:
    """In the reader's zone. Unlike a `moment`, it always has both its day and its time."""
    local = timezone.localtime(at)
    year = "" if local.year == timezone.localdate().year else f" {local.year}"
    return f"{local:%a} {local.day} {local:%b}{year} {local:%H:%M}"


@register.simple_tag
def announced_windows(pool: Pool | None) -> list[MaintenanceWindow]:
    if not pool or not pool.runs_jobs:
        return []
    windows = MaintenanceWindow.objects.filter(pool=pool).ahead(pool.now)
    return list(windows.defer("group__members")[:MOST_BANNERS])
