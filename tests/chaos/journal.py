"""Jobs that write down when they run, and what their journal proves without the server."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise

import psutil

# A killed run writes no end, so each also writes a line for every tenth of a second that it lives.
# Each machine's scratch folder is named after the machine.
SCRIPT = r"""#!/bin/bash
journal=$1 name=$2 label=$3 cores=$4 tenths=$5
scratch=${_CONDOR_SCRATCH_DIR##*/scratch-}
note() { echo "$name $label ${scratch%%/*} $cores $$ $1 $EPOCHREALTIME" >> "$journal"; }
note start
for ((beat = 0; beat < tenths; beat++)); do sleep 0.1; note alive; done
note end
"""


@dataclass
class Record:
    """One run, which was certainly alive from `first` to `last`."""

    name: str  # the test's own for the job; `label` is the server's
    label: str
    machine: str
    cores: int
    pid: int
    first: float
    last: float
    has_ended: bool = False

    @property
    def seconds(self):
        return self.last - self.first


class Journal:
    def __init__(self, path):
        self.path = path
        path.touch()
        path.chmod(0o666)  # jobs run under accounts of their own
        self.records = []
        self.ended = set()
        self._open = {}
        self._offset = 0

    def catch_up(self):
        with self.path.open("rb") as file:
            file.seek(self._offset)
            whole_lines = b"".join(file.read().rpartition(b"\n")[:2])
        self._offset += len(whole_lines)
        for line in whole_lines.decode().splitlines():
            name, label, machine, cores, pid, event, at = line.split()
            if event == "start":
                record = Record(name, label, machine, int(cores), int(pid), float(at), float(at))
                self._open[name, pid] = record
                self.records.append(record)
            self._open[name, pid].last = float(at)
            if event == "end":
                self._open.pop((name, pid)).has_ended = True
                self.ended.add(name)

    def supervisors(self, state_folders):
        """Those of the jobs that run now, under agents whose state is below `state_folders`."""
        found = []
        for record in self._open.values():
            with suppress(psutil.NoSuchProcess):
                job = psutil.Process(record.pid)
                parent = job.parent()
                is_ours = parent and {str(self.path), record.name} <= set(job.cmdline())
                if is_ours and str(state_folders) in " ".join(parent.cmdline()):
                    found.append(parent)
        return found


def grouped(items, attribute):
    groups = defaultdict(list)
    for item in items:
        groups[getattr(item, attribute)].append(item)
    return groups


def overlaps(records):
    """Pairs of runs of one job that were alive at once."""
    return [
        (earlier, later)
        for runs in grouped(records, "name").values()
        for earlier, later in pairwise(sorted(runs, key=lambda run: run.first))
        if later.first <= earlier.last
    ]


def peak_cores(records):
    """For each machine, the most cores that were in use at once."""
    peaks = {}
    for machine, runs in grouped(records, "machine").items():
        steps = [(run.first, run.cores) for run in runs] + [(run.last, -run.cores) for run in runs]
        peaks[machine] = max(accumulate(cores for _, cores in sorted(steps)))
    return peaks
