"""The pools that are timed: three from tools/make-pool, and variants of `campus`."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

TOOLS = Path(__file__).with_name("tools")
SCALES = {"campus": 1.0, "busy": 1.0, "diverse": 0.5}
LEAST_SCALE = 0.01  # make-pool's

Ad = dict[str, str]  # each attribute's text


def write_pool(root: Path, name: str, scale: float, shapes: int | None = None) -> Path:
    sizes = [f"--scale={max(LEAST_SCALE, SCALES[name] * scale)}"]
    sizes += [f"--shapes={shapes}"] if shapes else []
    subprocess.run([sys.executable, TOOLS / "make-pool", name, root / name, *sizes], check=True)
    return root / name


def write_pools(root: Path, scale: float) -> dict[str, Path]:
    for name in SCALES:
        write_pool(root, name, scale)
    slots = _read(root / "campus" / "slots.ads")
    for name, vary in VARIANTS.items():
        shutil.copytree(root / "campus", root / name)
        _write(root / name / "slots.ads", vary(slots))
    return {name: root / name for name in (*SCALES, *VARIANTS)}


def _own_starts(slots: list[Ad]) -> Iterator[Ad]:
    """Each machine adds a condition with its own constants and its own structure."""
    for slot in slots:
        own = _condition(Random(slot["Machine"]), depth=3)
        yield slot | {"Start": f"({slot['Start']}) && {own}"}


def _condition(random: Random, depth: int) -> str:
    if depth and random.random() >= 0.25:
        left, right = _condition(random, depth - 1), _condition(random, depth - 1)
        return f"({left} {random.choice(['&&', '||'])} {right})"
    clauses = [
        f"TARGET.RequestMemory < {random.randint(9000, 90000)}",
        f'TARGET.Owner != "user{random.randint(1, 100):03}"',
        f"KeyboardIdle > {random.randint(0, 500)}",
        f"LoadAvg < {random.uniform(1, 3):.2f}",
        f"TARGET.ExpectedRuntime =!= {random.randint(1, 9999)}",
        f'!stringListMember(TARGET.Owner, "user{random.randint(1, 100):03},guest")',
        f"TARGET.RequestDisk * 2 < Disk + {random.randint(1, 10**8)}",
        f"ifThenElse(SlotID > {random.randint(1, 4)}, TARGET.JobPrio >= 0, true)",
    ]
    return random.choice(clauses)


def _whole_machines(slots: list[Ad]) -> Iterator[Ad]:
    """Each machine is one partitionable slot."""
    for slot in slots:
        if slot["SlotID"] == "1":
            count = int(slot["TotalSlots"])
            names = ("Cpus", "Memory", "Disk", "GPUs", "TotalSlotCpus", "TotalSlotMemory")
            sizes = {name: str(int(slot[name]) * count) for name in names}
            yield slot | sizes | {"PartitionableSlot": "true"}


def _all_partitionable(slots: list[Ad]) -> Iterator[Ad]:
    return (slot | {"PartitionableSlot": "true"} for slot in slots)


VARIANTS: dict[str, Callable[[list[Ad]], Iterator[Ad]]] = {
    "own-starts": _own_starts,
    "whole-machines": _whole_machines,
    "partitionable": _all_partitionable,
}


def _read(path: Path) -> list[Ad]:
    ads = path.read_text().strip().split("\n\n")
    return [dict(line.split(" = ", 1) for line in ad.splitlines()) for ad in ads]


def _write(path: Path, ads: Iterator[Ad]) -> None:
    texts = ("".join(f"{name} = {text}\n" for name, text in ad.items()) for ad in ads)
    path.write_text("\n".join(texts))
