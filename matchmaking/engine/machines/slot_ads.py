"""The attributes that a machine's hardware gives its slots, and the macros that it defines."""

import re
from collections.abc import Mapping, Sequence

from matchmaking.classad import Value
from matchmaking.engine.machines.layout import SlotSpec
from matchmaking.formats.protocol import Hardware

# `--slots N` offers N slots whatever the hardware, so each must fit a job that names no memory.
LEAST_SLOT_MEMORY_MB = 512
_CHILD_NUMBER = re.compile(r"_\d+(?=@|\Z)")


def detected_macros(name: str, hardware: Hardware) -> dict[str, str]:
    cpus = str(hardware.slots or hardware.cpus)
    memory = max(hardware.memory_mb, (hardware.slots or 0) * LEAST_SLOT_MEMORY_MB)
    return {
        "DETECTED_CPUS": cpus,
        "DETECTED_CORES": cpus,
        "DETECTED_PHYSICAL_CPUS": cpus,
        "DETECTED_MEMORY": str(memory),
        "ARCH": hardware.arch,
        "OPSYS": hardware.opsys,
        "OPSYSANDVER": f"{hardware.opsys_name}{hardware.opsys_major_version}",
        "FULL_HOSTNAME": name,
        "HOSTNAME": name.partition(".")[0],
    }


def machine_attributes(
    name: str, domain: str, hardware: Hardware, totals: Mapping[str, int], slots: Sequence[SlotSpec]
) -> dict[str, Value]:
    return {
        "MyType": "Machine",
        "Machine": name,
        "UidDomain": domain,
        "FileSystemDomain": name,
        "HasFileTransfer": True,
        "HasAccountSwitching": hardware.can_switch_accounts,
        "HasSuspension": hardware.can_suspend,
        "HasPinning": hardware.can_pin,
        "AgentAccount": hardware.account,
        "Arch": hardware.arch,
        "OpSys": hardware.opsys,
        "OpSysName": hardware.opsys_name,
        "OpSysMajorVer": hardware.opsys_major_version,
        "OpSysAndVer": f"{hardware.opsys_name}{hardware.opsys_major_version}",
        **({"KFlops": hardware.kflops} if hardware.kflops else {}),
        "DetectedCpus": hardware.cpus,
        "DetectedMemory": hardware.memory_mb,
        "TotalSlots": len(slots),
        **{f"Total{resource}": amount for resource, amount in totals.items()},
    }


def identity_attributes(name: str, number: int, type_number: int, kind: str) -> dict[str, Value]:
    return {
        "Name": name,
        "SlotID": number,
        "VirtualMachineID": number,
        "SlotTypeID": type_number,
        "SlotType": kind,
        **({} if kind == "Static" else {f"{kind}Slot": True}),
    }


def without_child_number(name: str) -> str:
    """A dynamic slot's parent: slot1_3@node is part of slot1@node."""
    return _CHILD_NUMBER.sub("", name, 1)


def size_attributes(resources: Mapping[str, int]) -> dict[str, int]:
    """A slot's whole size, which a partitionable slot's Cpus and Memory do not show."""
    return {f"TotalSlot{name}": amount for name, amount in resources.items()}
