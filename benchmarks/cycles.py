"""One cycle on a pool's folder, by poolweb or by HTCondor."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.processes import POOLWEB
from benchmarks.workloads import TOOLS

_MATCHED = re.compile(r" Matched \S+ (?P<user>\S+) \S+ preempting (?P<victim>\S+)")


@dataclass(frozen=True)
class Cycle:
    cpu_seconds: float
    matches: Counter[str]  # by submitter
    preemptions: int
    wall_seconds: float | None = None


def by_poolweb(folder: Path) -> Cycle:
    result = json.loads(subprocess.check_output([POOLWEB, "negotiate", folder, "--json"]))
    return Cycle(
        result["cycle_cpu_s"],
        Counter(match["user"] for match in result["matches"]),
        sum(match["preempts"] is not None for match in result["matches"]),
    )


def has_condor() -> bool:
    """Whether `tools/refpool install` has been run, and we may use what it made."""
    root = Path(os.environ.get("REFPOOL_ROOT") or Path(os.environ.get("TMPDIR", "/tmp"), "refpool"))
    return os.geteuid() == 0 and (root / "usr/sbin/condor_master").exists()


def by_condor(folder: Path) -> Cycle:
    log = folder / "NegotiatorLog"
    command = [sys.executable, str(TOOLS / "time-condor"), str(folder), f"--log={log}"]
    result = json.loads(subprocess.check_output(command))
    if not result["complete"]:
        sys.exit(f"HTCondor's cycle on {folder.name} was cut short.")
    cycle = from_log(log.read_text(), result["negotiator_cpu_s"])
    return replace(cycle, wall_seconds=result["cycle_wall_s"])


def from_log(text: str, cpu_seconds: float) -> Cycle:
    matches = list(_MATCHED.finditer(text))
    return Cycle(
        cpu_seconds,
        Counter(match["user"] for match in matches),
        sum(match["victim"] != "none" for match in matches),
    )
