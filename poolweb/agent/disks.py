"""Whether a disk has room. Supervisors load it: standard library only."""

import os
import shutil
import sys
from pathlib import Path

# With less than this, a write has probably failed.
FULL_BYTES = 256 * 1024
# With less than the smaller of these, a machine takes no new job.
LOW_BYTES = 100 * 2**20
LOW_SHARE = 0.05
LOW_INODES = 32


def is_full(folder: str) -> bool:
    try:
        return shutil.disk_usage(folder).free < FULL_BYTES or _has_fewer_inodes(folder, 1)
    except OSError:
        return False


def disk_fault(*folders: Path) -> str:
    """A sentence if one of them has too little room for a new job."""
    for folder in folders:
        try:
            usage = shutil.disk_usage(folder)
            is_low = usage.free < max(min(LOW_BYTES, usage.total * LOW_SHARE), FULL_BYTES)
            if is_low or _has_fewer_inodes(str(folder), LOW_INODES):
                return f"The disk of {str(folder)[:500]!r} is full."
        except OSError:
            continue  # The next job makes the folder again, or says what is wrong with it.
    return ""


def _has_fewer_inodes(folder: str, count: int) -> bool:
    if sys.platform == "win32":
        return False
    else:  # noqa: RET505 (mypy understands only this form)
        found = os.statvfs(folder)
        return found.f_files > 0 and found.f_favail < count
