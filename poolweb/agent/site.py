"""What all runs on a machine share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from poolweb.agent.cache import Cache
from poolweb.agent.chunks import Lanes
from poolweb.agent.server import Server
from poolweb.agent.system.supervision import Supervisors


@dataclass(frozen=True)
class Site:
    server: Server
    supervisors: Supervisors
    runs_folder: Path
    scratch_parent: Path
    first_uid: int
    on_change: Callable[[], None]
    cache: Cache
    # For hashing and copying; the server has lanes of its own.
    disk: Lanes
