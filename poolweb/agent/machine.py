"""What the machine has, and how busy it is."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from matchmaking.formats.protocol import Hardware, Readings
from poolweb.agent import system
from poolweb.agent.disks import disk_fault
from poolweb.agent.emulators import find_emulated
from poolweb.agent.gpus import describe_gpus, find_gpu_ids
from poolweb.agent.system.common import last_access


def measure_hardware(scratch_parent: Path, slots: int | None) -> Hardware:
    """All but its speed, which takes a while to measure."""
    platform = system.describe_platform()
    gpu_ids = find_gpu_ids()
    return Hardware(
        cpus=system.allowed_cpus(),
        memory_mb=system.allowed_memory_bytes(psutil.virtual_memory().total) >> 20,
        disk_kb=free_kb(scratch_parent),
        gpu_ids=gpu_ids,
        gpus=describe_gpus() if gpu_ids else {},
        arch=platform.arch,
        opsys=platform.opsys,
        opsys_name=platform.name,
        opsys_major_version=platform.major_version,
        slots=slots,
        can_switch_accounts=system.can_switch_accounts(),
        account=system.own_account(),
        can_suspend=system.CAN_SUSPEND,
        can_pin=system.CAN_PIN,
        sockets=system.sockets(),
        os_release=system.os_release(),
        emulates=find_emulated(),
    )


def free_kb(folder: Path) -> int:
    return shutil.disk_usage(folder).free >> 10


def take_readings(console_devices: Sequence[Path], folders: Sequence[Path] = ()) -> Readings:
    used = last_access(console_devices) if console_devices else system.last_console_use()
    return Readings(
        load_avg=system.load_average(),
        keyboard_idle=max(0, int(time.time() - (used or psutil.boot_time()))),
        utc_offset=time.localtime().tm_gmtoff,
        disk_fault=disk_fault(*folders),
    )
