"""Copies a job's standard output or error from a pipe to a file that the job cannot reach."""

import os
from pathlib import Path

PIPE_READ_BYTES = 1 << 16


class Capture:
    def __init__(self, path: Path, limit: int) -> None:
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.reader, False)
        self._file = path.open("xb")
        self._limit = limit
        self._is_cut = False

    def copy(self) -> bool:
        """Copy what has arrived; False at the end of the stream."""
        try:
            data = os.read(self.reader, PIPE_READ_BYTES)
        except BlockingIOError:
            return False
        if not self._is_cut:
            self._file.write(data)
            if self._file.tell() > self._limit:
                self._cut()
            self._file.flush()
        return bool(data)

    def finish(self) -> None:
        while not self._is_cut and self.copy():
            pass
        if self._file.tell():
            os.fsync(self._file.fileno())
        self._file.close()

    def _cut(self) -> None:
        note = f"\n[poolweb kept only the first {self._limit >> 20} MB of this output.]\n".encode()
        self._file.seek(self._limit - len(note))
        self._file.write(note)
        self._file.truncate()
        self._is_cut = True
