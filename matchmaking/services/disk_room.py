"""Room on the disk of the server's data folder."""

import shutil
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from matchmaking.models.server_pulse import ServerPulse
from matchmaking.services.errors import ServiceError

# Kept free, since the database may share the disk.
LARGEST_RESERVE = 256 * 2**20
RESERVED_SHARE = 0.02
REFUSAL_SHOWN_FOR = timedelta(minutes=1)


class DiskFullError(ServiceError):
    """Agents keep what they were sending, and try again."""

    status = 507

    def __init__(self) -> None:
        super().__init__(
            "The server's disk is full, so it cannot store files. Tell an admin, and try later."
        )


def spare_bytes() -> int:
    folder = Path(settings.DATA_DIR)
    usage = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists()))
    return usage.free - min(int(usage.total * RESERVED_SHARE), LARGEST_RESERVE)


def require_disk_room(size: int) -> None:
    """Not for use inside a transaction, which would forget the refusal."""
    if size > max(spare_bytes(), 0):
        ServerPulse.objects.update(refused_file_at=timezone.now())
        raise DiskFullError


def disk_is_short() -> bool:
    lately = timezone.now() - REFUSAL_SHOWN_FOR
    return spare_bytes() <= 0 or ServerPulse.objects.filter(refused_file_at__gt=lately).exists()
