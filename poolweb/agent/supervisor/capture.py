"""Copies a job's standard output or error from a pipe to a file that the job cannot reach."""

import os
from pathlib import Path

from poolweb.agent import system
from poolweb.agent.run_folder import STREAMS, Plan, RunFolder
from poolweb.agent.supervisor.job_files import OwnFile


class Capture:
    def __init__(self, path: Path, limit: int, own_file: OwnFile | None) -> None:
        self.reader, self.writer = system.capture_pipe()
        self._file = path.open("xb")
        self._own_file = own_file
        self._limit = limit
        self._is_cut = False

    def copy(self) -> bool:
        """Copy what has arrived; False at the end of the stream."""
        data = system.read_waiting(self.reader)
        if not self._is_cut:
            self._keep(data)
        if self._own_file:
            self._own_file.write(data)
        return bool(data)

    def finish(self) -> None:
        while (self._own_file or not self._is_cut) and self.copy():
            pass
        if self._file.tell():
            os.fsync(self._file.fileno())
        self._file.close()
        if self._own_file:
            self._own_file.close()

    def _keep(self, data: bytes) -> None:
        """Only ever appends, since the agent may have sent what is there."""
        note = f"\n[poolweb kept only the first {self._limit >> 20} MB of this output.]\n".encode()
        room = self._limit - len(note) - self._file.tell()
        self._is_cut = len(data) > room
        self._file.write(data[:room] + note if self._is_cut else data)
        self._file.flush()


def open_captures(folder: RunFolder, plan: Plan) -> list[Capture]:
    """For output, then for error; or one for both if they share a file, to keep their order."""
    out, err = (
        OwnFile(path, plan.account) if path else None for path in (plan.stdout, plan.stderr)
    )
    own_files = [out] if out and err and out.is_same_as(err) else [out, err]
    return [
        Capture(folder.stream(name), plan.max_stream_bytes, own_file)
        for name, own_file in zip(STREAMS, own_files, strict=False)
    ]
