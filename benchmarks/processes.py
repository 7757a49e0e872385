"""Starting the `poolweb` command."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

POOLWEB = Path(sys.executable).with_name("poolweb")


@contextmanager
def running(*words: str, **options: Any) -> Iterator[psutil.Popen]:
    """After the block it is told to stop, and waited for. The options are Popen's."""
    with psutil.Popen([POOLWEB, *words], **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
