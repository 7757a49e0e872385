"""Which GPUs a machine has, and which of them a job gets."""

from collections.abc import Collection, Sequence

from matchmaking.classad import ClassAd, Value, evaluate, is_true, parse
from matchmaking.engine.machines.layout import device_names
from matchmaking.formats.macros import Macros
from matchmaking.formats.protocol import Hardware

SUITS = parse("countMatches(MY.RequireGPUs, TARGET.Only) > 0")


def free_gpus(
    macros: Macros, hardware: Hardware, count: int, taken: Collection[str]
) -> list[ClassAd]:
    """As HTCondor's AvailableGPUs describes them. An admin may name them, or only count them."""
    named = device_names(macros, "MACHINE_RESOURCE_GPUs") or hardware.gpu_ids
    ids = [*named, *map(str, range(len(named), min(count, 256)))][:count]
    return [_described(each, hardware) for each in ids if each not in taken]


def _described(gpu_id: str, hardware: Hardware) -> ClassAd:
    facts: dict[str, Value] = {"Id": gpu_id}
    if gpu := hardware.gpus.get(gpu_id):
        facts |= {
            "DeviceName": gpu.name,
            "Capability": gpu.capability,
            "GlobalMemoryMb": gpu.memory_mb,
            "MaxSupportedVersion": gpu.cuda_version,
        }
    return ClassAd(facts)


def suitable_gpus(job: ClassAd, gpus: Sequence[ClassAd]) -> list[str]:
    """The ids of those that meet the job's `require_gpus`."""
    return [
        str(gpu["Id"])
        for gpu in gpus
        if "RequireGPUs" not in job or is_true(evaluate(SUITS, job, ClassAd({"Only": [gpu]})))
    ]
