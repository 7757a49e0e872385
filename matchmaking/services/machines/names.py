"""Finding a machine, or a group of them, by its name."""

from matchmaking.models import Machine, MachineGroup, Pool
from matchmaking.services.errors import NotFoundError


def machine_named(pool: Pool, name: str) -> Machine:
    machine = pool.machines.filter(name=name).first() if name.isprintable() else None
    if machine is None:
        raise NotFoundError(f"There is no machine named {name}.")
    return machine


def group_named(pool: Pool, name: str) -> MachineGroup:
    group = pool.machine_groups.filter(name=name).first() if name.isprintable() else None
    if group is None:
        raise NotFoundError(f"There is no machine group named {name}.")
    return group
