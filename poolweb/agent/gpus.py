"""Finds NVIDIA GPUs with nvidia-smi."""

import logging
import re
import shutil
import subprocess

from matchmaking.formats.protocol import Gpu

log = logging.getLogger(__name__)


def find_gpu_ids() -> list[str]:
    return list(_query())


def describe_gpus() -> dict[str, Gpu]:
    # Asked apart, because a driver older than 510 refuses a query that names it.
    capabilities = _query("compute_cap")
    memories = _query("memory.total")
    version = re.search(r"CUDA Version\s*:\s*(\d+)\.(\d+)", _ask("--query"))
    return {
        gpu_id: Gpu(
            name=name,
            capability=_number(capabilities.get(gpu_id, "")),
            memory_mb=int(_number(memories.get(gpu_id, ""))),
            cuda_version=int(version[1]) * 1000 + int(version[2]) * 10 if version else 0,
        )
        for gpu_id, name in _query("name").items()
    }


def _query(*fields: str) -> dict[str, str]:
    """By HTCondor's short form of the id, which CUDA_VISIBLE_DEVICES accepts too."""
    answer = _ask(f"--query-gpu={','.join(['uuid', *fields])}", "--format=csv,noheader,nounits")
    return {
        line[: len("GPU-01234567")]: line.partition(",")[2].strip()
        for line in answer.splitlines()
        if line.startswith("GPU-")
    }


def _ask(*options: str) -> str:
    program = shutil.which("nvidia-smi")
    if program is None:
        return ""
    try:
        return subprocess.check_output([program, *options], text=True, errors="replace", timeout=30)
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("GPUs may be missing or lack details, because nvidia-smi failed: %s", error)
        return ""


def _number(text: str) -> float:
    """0 for what the driver does not know, which it calls "[N/A]"."""
    return float(text) if re.fullmatch(r"\d+(\.\d+)?", text) else 0
