import os
import pwd
import time

import psutil
import pytest

from matchmaking.formats.protocol import Gpu
from poolweb.agent import gpus
from poolweb.agent.emulators import find_emulated
from poolweb.agent.system.posix import host
from poolweb.agent.usage import Usage
from tests.agent.machine import AWAIT_RELEASE, IS_ROOT, eventually, release

NVIDIA_SMI = """#!/bin/sh
each() { echo "GPU-0123abcd-1111-2222$1"; echo "GPU-4567ef01-3333-4444$2"; }
case $1 in
    --query) echo "Driver Version    : 550.54.15"; echo "CUDA Version      : 12.4" ;;
    *=uuid) each ;;
    *,name) each ", NVIDIA A100-SXM4-40GB" ", NVIDIA GB10" ;;
    *,memory.total) each ", 40960" ", [N/A]" ;;
    *,compute_cap) [ -z "$OLD_DRIVER" ] && each ", 8.0" ", 12.1" ;;
esac
"""


def install_nvidia_smi(folder):
    (folder / "nvidia-smi").write_text(NVIDIA_SMI)
    (folder / "nvidia-smi").chmod(0o755)


def test_the_agent_reports_its_hardware_and_keyboard(machine):
    install_nvidia_smi(machine.folder)
    old, recent = machine.folder / "old", machine.folder / "recent"
    for device, idle in ((old, 9000), (recent, 5000)):
        device.touch()
        os.utime(device, (time.time() - idle, time.time()))
    report = machine.start(
        *("--slots", "5", "--console-device", old, "--console-device", recent),
        env={"PATH": str(machine.folder)},
        preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
    )
    hardware = report.hardware
    assert (hardware.cpus, hardware.slots, hardware.opsys) == (1, 5, "LINUX")
    assert 0 < hardware.memory_mb <= psutil.virtual_memory().total >> 20
    assert 0 < hardware.disk_kb <= psutil.disk_usage(machine.scratch).total >> 10
    assert hardware.gpu_ids == ["GPU-0123abcd", "GPU-4567ef01"]
    assert hardware.gpus == {
        "GPU-0123abcd": Gpu(
            name="NVIDIA A100-SXM4-40GB", capability=8, memory_mb=40960, cuda_version=12040
        ),
        "GPU-4567ef01": Gpu(name="NVIDIA GB10", capability=12.1, memory_mb=0, cuda_version=12040),
    }
    assert hardware.can_switch_accounts == IS_ROOT
    assert hardware.account == pwd.getpwuid(os.geteuid()).pw_name
    assert (hardware.can_suspend, hardware.can_pin) == (True, True)
    assert 5000 <= report.readings.keyboard_idle < 5100
    old.touch()
    assert machine.server.next_report().readings.keyboard_idle < 100


def test_a_driver_too_old_to_know_capabilities_still_describes_its_gpus(tmp_path, monkeypatch):
    install_nvidia_smi(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("OLD_DRIVER", "yes")
    gpu = gpus.describe_gpus()["GPU-0123abcd"]
    assert (gpu.capability, gpu.memory_mb) == (0, 40960)


def test_disk_use_counts_each_file_once_and_nothing_behind_a_link(busy):
    script = "mkdir d; head -c 3M /dev/urandom > d/f; ln d/f d/twin; ln -s /usr away"
    assert 3072 <= busy.server.reaches(busy.shell(script), "ended").disk_kb < 3200


def test_disk_use_is_reported_while_a_job_runs_and_its_peak_is_kept(busy):
    script = f"head -c 2M /dev/urandom > f; touch ready; {AWAIT_RELEASE}; rm f"
    token, scratch = busy.running(script)
    eventually(lambda: busy.server.next_report() and busy.server.runs[token].disk_kb >= 2048)
    release(scratch)
    assert busy.server.reaches(token, "ended").disk_kb >= 2048


def test_a_job_is_measured_while_it_runs_children_and_all(machine):
    machine.server.report_seconds = 0.1
    machine.start()
    # Each dd keeps a full 40 MB buffer, because nothing reads it.
    hog = "dd if=/dev/zero bs=40M count=1 | sleep 100"
    token, _ = machine.running(f"{hog} & {hog} & touch ready; while :; do :; done")
    eventually(lambda: machine.server.runs[token].memory_mb >= 80)
    eventually(lambda: machine.server.runs[token].cpu_seconds)
    live = machine.server.runs[token]
    assert min(live.cpu_seconds, live.load_avg, live.wall_seconds) > 0
    machine.server.want(token, "kill")
    final = machine.server.reaches(token, "ended")
    assert live.cpu_seconds <= final.cpu_seconds
    assert live.memory_mb <= final.memory_mb < 200


def test_a_job_too_short_to_be_sampled_still_has_its_usage(busy):
    run = busy.server.reaches(busy.shell("dd if=/dev/zero of=/dev/null bs=60M count=1"), "ended")
    assert 60 <= run.memory_mb < 100
    assert min(run.cpu_seconds, run.wall_seconds) > 0


def test_a_jobs_load_rises_and_falls_like_the_machines():
    usage = Usage()
    usage.add(cpu_seconds=1200, wall_seconds=600)
    assert usage.load_avg == pytest.approx(2, abs=0.01)
    usage.add(cpu_seconds=1200, wall_seconds=660)
    assert usage.load_avg == pytest.approx(0.74, abs=0.01)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/outer/inner",
            {
                "outer/inner/cpu.max": "max 100000",
                "outer/cpu.max": "250000 100000",
                "outer/inner/memory.max": "4096",
                "outer/memory.max": "max",
            },
        ),
        (
            "3:cpu,cpuacct:/outer\n2:memory:/unseen/in/a/container\n1:cpuset:/",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/outer/cpu.cfs_quota_us": "250000",
                "cpu,cpuacct/outer/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "4096",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_cgroup_limits_are_found_at_any_level(tmp_path, membership, files):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(host.cgroup_cpu_limits(tmp_path)) == [2.5]
    assert list(host.cgroup_memory_limits(tmp_path)) == [4096]


def test_cores_are_grouped_by_socket_only_where_the_system_says(tmp_path):
    for core in range(4):
        topology = tmp_path / f"sys/devices/system/cpu/cpu{core}/topology"
        topology.mkdir(parents=True)
        (topology / "physical_package_id").write_text(f"{core % 2}\n")
    assert host.cores_by_socket({3, 2, 1, 0}, tmp_path) == [[0, 2], [1, 3]]
    assert host.cores_by_socket({0, 4}, tmp_path) == []


def test_rosetta_and_enabled_binfmt_rules_are_found(tmp_path):
    assert find_emulated(tmp_path) == []
    rules = tmp_path / "proc/sys/fs/binfmt_misc"
    rules.mkdir(parents=True)
    (rules / "status").write_text("enabled\n")
    elf = "offset 0\nmagic 7f454c46020101000000000000000000"
    (rules / "qemu-aarch64").write_text(f"enabled\n{elf}0200b700\n")
    (rules / "qemu-riscv64").write_text(f"disabled\n{elf}0200f300\n")
    (rules / "python3").write_text("enabled\noffset 0\nmagic a70d0d0a\n")
    (tmp_path / "usr/libexec/oah").mkdir(parents=True)
    (tmp_path / "usr/libexec/oah/translate").touch()
    assert find_emulated(tmp_path) == ["AARCH64", "PPC"]


def test_a_job_is_pinned_to_those_of_its_cores_that_exist(busy):
    core = max(os.sched_getaffinity(0))
    token = busy.shell("grep Cpus_allowed_list /proc/self/status", cores=[core, 100_000])
    assert busy.server.output(token).split()[1] == str(core)
