"""A contended day of 1,000 slots and 10,000 jobs, replayed with and without the short-job lane."""

import time
from random import Random

from matchmaking.classad import ClassAd, parse
from matchmaking.engine.machines.slot_ads import identity_attributes, size_attributes
from matchmaking.engine.recipes.editing import with_recipe
from matchmaking.engine.recipes.short_lane import ShortLane
from matchmaking.engine.settings.scopes import ANY_MACHINE, Scopes
from matchmaking.engine.simulation.figures import simulate
from matchmaking.engine.simulation.run_times import Basis
from matchmaking.engine.simulation.setup import Setup
from matchmaking.engine.simulation.workload import Task, Workload

START = 1_750_000_000
REQUIREMENTS = parse(
    'TARGET.Arch == "X86_64" && TARGET.OpSys == "LINUX" && TARGET.Disk >= RequestDisk'
    " && TARGET.Memory >= RequestMemory && TARGET.Cpus >= RequestCpus"
)


def simulated_day_seconds() -> float:
    """CPU seconds for both policies."""
    present = Scopes()
    proposed = Scopes(with_recipe(ShortLane(), present, None))  # type: ignore[call-arg]
    setups, workload = [pool(each) for each in (present, proposed)], day()
    started = time.process_time()
    simulate(setups[0], setups[1], workload, lambda _: None)
    return time.process_time() - started


def pool(scopes: Scopes, static: int = 100, partitionable: int = 25, cores: int = 8) -> Setup:
    """So many machines of one-core slots, and so many that are one partitionable slot."""
    slots = []
    for number in range(static + partitionable):
        name, count = f"node{number}", cores if number < static else 1
        kind = "Static" if number < static else "Partitionable"
        size = {"Cpus": cores // count, "Memory": 4096 * cores // count, "Disk": 10**9 // count}
        machine = ClassAd(scopes.for_machine(name, ANY_MACHINE).common)
        machine.update(Machine=name, Arch="X86_64", OpSys="LINUX", KFlops=10**6 + number)
        machine.update(TotalSlots=count, TotalCpus=cores, MachineResources="Cpus Memory Disk")
        machine["WithinResourceLimits"] = parse(
            " && ".join(f"TARGET.Request{each} <= MY.{each}" for each in size)
        )
        for slot_id in range(1, count + 1):
            own = identity_attributes(f"slot{slot_id}@{name}", slot_id, 0, kind)
            slots.append(ClassAd({**own, **size, **size_attributes(size)}, machine))
    return Setup(slots, {}, "example.org", scopes.negotiator, scopes.settings, START)


def day(jobs: int = 10_000, hours: int = 24, pace: float = 1, seed: int = 7) -> Workload:
    """Thirty users ask for about a third more than the pool can do. `pace` scales the long runs."""
    random, tasks = Random(seed), list[Task]()
    while len(tasks) < jobs:
        is_short, is_wide = random.random() < 0.3, random.random() < 0.08
        shared = ClassAd(
            {
                "Owner": f"user{int(30 * random.random() ** 2):02}",
                "ClusterId": len(tasks) + 1,
                "RequestCpus": 4 if is_wide else 1,
                "RequestMemory": random.choice([512, 1024, 2048, 4000]),
                "RequestDisk": 10**6,
                "Requirements": REQUIREMENTS,
                "Rank": 0.0,
                **({"ExpectedRuntime": 600} if is_short else {}),
            }
        )
        arrives = START + int(3600 * hours * 0.9 * random.random() ** 1.5)
        usual = 240 if is_short else pace * random.choice([0.5, 1, 3, 6]) * 3600
        count = min(random.choice([1, 1, 5, 10, 20, 100]), jobs // 10, jobs - len(tasks))
        for number in range(count):
            seconds = 1 + int(usual * random.lognormvariate(0, 0.4))
            tasks.append(
                Task(ClassAd({"ProcId": number}, shared), arrives, seconds, Basis.MEASURED)
            )
    return Workload(START, hours, tasks)
