"""What the agent measures of a running job: CPU and disk. Its supervisor measures memory."""

import asyncio
import math
import os
import stat
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from poolweb.agent import system
from poolweb.agent.system.common import Load

FIRST_DISK_PAUSE_SECONDS = 1.0
DISK_PAUSE_SECONDS = 30.0
# A huge folder is walked for at most this share of the time.
DISK_TIME_SHARE = 0.01


@dataclass
class Usage(Load):
    peak_disk_kb: int = 0

    @asynccontextmanager
    async def measuring_disk(self, scratch: Path) -> AsyncIterator[None]:
        """Now and then while the block runs, and once after it."""
        measuring = asyncio.create_task(self._keep_measuring_disk(scratch))
        try:
            yield
        finally:
            measuring.cancel()
        await self._measure_disk(scratch)

    async def _keep_measuring_disk(self, scratch: Path) -> None:
        pause = FIRST_DISK_PAUSE_SECONDS
        while True:
            await asyncio.sleep(pause)
            began = time.monotonic()
            await self._measure_disk(scratch)
            affordable = (time.monotonic() - began) / DISK_TIME_SHARE
            pause = max(min(2 * pause, DISK_PAUSE_SECONDS), affordable)

    async def _measure_disk(self, scratch: Path) -> None:
        used = await asyncio.to_thread(disk_kb, scratch)
        self.peak_disk_kb = max(self.peak_disk_kb, used)


def disk_kb(folder: Path) -> int:
    """A file with several names counts once."""
    total = 0
    counted = set()
    for info in _walk(folder):
        if info.st_nlink > 1:
            if info.st_ino in counted:
                continue
            counted.add(info.st_ino)
        total += system.bytes_on_disk(info)
    return math.ceil(total / 1024)


def _walk(top: Path) -> Iterator[os.stat_result]:
    """Follows no link, and passes over what vanishes or cannot be read."""
    folders = [str(top)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    yield (info := entry.stat(follow_symlinks=False))
                    if stat.S_ISDIR(info.st_mode) and not system.is_link(info):
                        folders.append(entry.path)
