"""Sends one large file to a job and back, and watches the memory of every process on the way."""

import filecmp
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click
import psutil

from benchmarks.processes import POOLWEB, running

MB = 2**20
ALLOWED_GROWTH_MB = 100
SAMPLE_SECONDS = 0.05
SUBMIT_FILE = """\
executable = /bin/sh
transfer_executable = false
arguments = "-c 'cat {name} - > {name}.back'"
input = tail
transfer_input_files = {name}
queue
"""


@dataclass(frozen=True)
class Trip:
    seconds: float
    peaks_mb: dict[str, float]  # the largest resident size of each part


def round_trip(folder: Path, server: psutil.Process, name: str, megabytes: int) -> Trip:
    with (folder / name).open("wb") as file:
        file.writelines(os.urandom(MB) for _ in range(megabytes))
    # With this added, the output is a file that the server does not have yet.
    (folder / "tail").write_bytes(b"!")
    (folder / "job.sub").write_text(SUBMIT_FILE.format(name=name))
    started, peaks = time.monotonic(), dict[str, float]()
    command = [str(POOLWEB), "submit", "job.sub", "--wait"]
    client = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while client.poll() is None:
        for part, process in _parts(server, client):
            with suppress(psutil.Error):
                peaks[part] = max(peaks.get(part, 0), process.memory_info().rss / MB)
        time.sleep(SAMPLE_SECONDS)
    seconds = time.monotonic() - started
    with (folder / name).open("ab") as file:
        file.write(b"!")
    if client.returncode or not filecmp.cmp(folder / name, folder / f"{name}.back", shallow=False):
        raise click.ClickException("The file did not come back whole.")
    return Trip(seconds, peaks)


def _parts(server: psutil.Process, client: psutil.Process) -> list[tuple[str, psutil.Process]]:
    family = server.children(recursive=True)
    return [
        ("server", server),
        ("client", client),
        *(("agent", each) for each in family[:1]),
        *(("supervisor or job", each) for each in family[1:]),
    ]


@click.command(help=__doc__)
@click.option("--megabytes", type=click.IntRange(1), default=2048, show_default=True)
def main(megabytes: int) -> None:
    with tempfile.TemporaryDirectory(prefix="poolweb-transfer-") as name:
        folder = Path(name)
        for variable in ("POOLWEB_URL", "POOLWEB_TOKEN", "DATABASE_URL", "REDIS_URL"):
            os.environ.pop(variable, None)
        os.environ["POOLWEB_DATA_DIR"] = str(folder / "data")
        with running("up", "--port=0", stdout=subprocess.PIPE) as server:
            server.stdout.readline()  # the sign-in link, once it is ready
            small = round_trip(folder, server, "small", 1)
            large = round_trip(folder, server, "large", megabytes)
    click.echo(f"{megabytes:,} MB there and back in {large.seconds:.0f} s. Peak memory in MB:")
    growths = []
    for part, peak in large.peaks_mb.items():
        before = small.peaks_mb.get(part, 0)
        growths.append(peak - before)
        click.echo(f"  {part:18} {before:5.0f} with 1 MB, {peak:5.0f} now, {peak - before:+5.0f}")
    if max(growths) > ALLOWED_GROWTH_MB:
        raise click.ClickException(f"A process grew by more than {ALLOWED_GROWTH_MB} MB.")


if __name__ == "__main__":
    main()
