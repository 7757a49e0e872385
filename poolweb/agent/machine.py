"""What the machine has, and how busy it is."""

import logging
import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from matchmaking.formats.protocol import Hardware, Readings
from poolweb.agent import system
from poolweb.agent.accounts import can_switch_accounts

log = logging.getLogger(__name__)


def measure_hardware(scratch_parent: Path, slots: int | None) -> Hardware:
    platform = system.describe_platform()
    return Hardware(
        cpus=max(1, int(min([system.allowed_cpus(), *system.cgroup_cpu_limits()]))),
        memory_mb=min([psutil.virtual_memory().total, *system.cgroup_memory_limits()]) >> 20,
        disk_kb=shutil.disk_usage(scratch_parent).free >> 10,
        gpu_ids=_gpu_ids(),
        arch=platform.arch,
        opsys=platform.opsys,
        opsys_name=platform.name,
        opsys_major_version=platform.major_version,
        slots=slots,
        can_switch_accounts=can_switch_accounts(),
    )


def _gpu_ids() -> list[str]:
    program = shutil.which("nvidia-smi")
    if program is None:
        return []
    command = [program, "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        answer = subprocess.check_output(command, text=True, errors="replace", timeout=30)
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("Offering no GPUs, because nvidia-smi failed: %s", error)
        return []
    # HTCondor's short form, which CUDA_VISIBLE_DEVICES accepts too.
    return [uuid[: len("GPU-01234567")] for uuid in answer.split() if uuid.startswith("GPU-")]


def take_readings(console_devices: Sequence[Path]) -> Readings:
    idle = _idle_seconds(console_devices or system.console_devices())
    return Readings(
        load_avg=os.getloadavg()[0], keyboard_idle=idle, utc_offset=time.localtime().tm_gmtoff
    )


def _idle_seconds(devices: Sequence[Path]) -> int:
    """Typing sets a terminal's access time; a program's output does not."""
    uses = []
    for device in devices:
        with suppress(OSError):
            uses.append(device.stat().st_atime)
    return max(0, int(time.time() - (max(uses) if uses else psutil.boot_time())))
