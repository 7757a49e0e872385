"""Whether a disk has room. Supervisors load it: standard library only."""

import shutil
from pathlib import Path

from poolweb.agent.system import has_fewer_inodes

# With less than this, a write has probably failed.
FULL_BYTES = 256 * 1024
# With less than the smaller of these, a machine takes no new job.
LOW_BYTES = 100 * 2**20
LOW_SHARE = 0.05
LOW_INODES = 32


def is_full(folder: str) -> bool:
    try:
        return shutil.disk_usage(folder).free < FULL_BYTES or has_fewer_inodes(folder, 1)
    except OSError:
        return False


def disk_fault(*folders: Path) -> str:
    """A sentence if one of them has too little room for a new job."""
    for folder in folders:
        try:
            usage = shutil.disk_usage(folder)
            is_low = usage.free < max(min(LOW_BYTES, usage.total * LOW_SHARE), FULL_BYTES)
            if is_low or has_fewer_inodes(str(folder), LOW_INODES):
                return f"The disk of {str(folder)[:500]!r} is full."
        except OSError:
            continue  # The next job makes the folder again, or says what is wrong with it.
    return ""
