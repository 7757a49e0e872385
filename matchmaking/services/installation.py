"""Keeping all of a server's processes on one data folder."""

from pathlib import Path

from django.conf import settings

from matchmaking.models import Installation
from matchmaking.services.errors import ConflictError

MARK_FILE = "folder-mark"


def data_folder_claim(*, mark: str) -> None:
    """The first folder that a database is used with is its folder from then on."""
    found, _ = Installation.objects.get_or_create(pk=1, defaults={"folder_mark": mark})
    if found.folder_mark != mark:
        raise ConflictError(
            f"POOLWEB_DATA_DIR ({settings.DATA_DIR}) is not this database's data folder. Give "
            f"every part the same folder. If that one is lost, write {found.folder_mark} into "
            f"{Path(settings.DATA_DIR, MARK_FILE)}."
        )
