"""`python -m benchmarks.mirror`: what mirroring a large HTCondor pool costs. Needs root."""

import json
import resource
import time
from collections.abc import Callable
from typing import Any

import click

from benchmarks.database import throwaway_database
from tests.support.htcondor import CondorPool, why_unavailable

SLOTS_EACH = 4
JOBS_EACH = 1000
ROW = "{:<34}{:>14}{:>13}{:>9}"


@click.command()
@click.option("--machines", type=click.IntRange(10), default=2500)
@click.option("--jobs", type=click.IntRange(JOBS_EACH), default=20_000)
@click.option("--sqlite", is_flag=True)
def main(machines: int, jobs: int, sqlite: bool) -> None:
    """Real daemons hold copies of a real slot's ad, and jobs that are held."""
    if reason := why_unavailable():
        raise click.ClickException(reason)
    condor: Any = CondorPool("NEGOTIATOR_INTERVAL = 3600\nSCHEDD_INTERVAL = 3600\n")
    try:
        condor.start()
        clusters = [condor.submit("hold = true", count=JOBS_EACH) for _ in range(jobs // JOBS_EACH)]
        _advertise(condor, machines, load=0)
        with throwaway_database(sqlite=sqlite):
            _measure(condor, machines, clusters)
    finally:
        condor.stop()


def _measure(condor: Any, machines: int, clusters: list[str]) -> None:
    from matchmaking.models import User
    from matchmaking.services.mirror.connections import connection_create
    from matchmaking.services.mirror.readers import Reader

    admin = User.objects.create_user("admin", is_superuser=True)
    pool = connection_create(
        actor=admin, name="big", collector=condor.collector, token=condor.token
    )
    click.echo(ROW.format("READING", "MIRROR CPU S", "CHILD CPU S", "WALL S"))
    slots = Reader(pool.daemons.get())
    _time("Slots, the first time", lambda: slots.read(pool))
    _advertise(condor, machines // 10, load=1)
    _time("Slots, a tenth changed", lambda: slots.read(pool))
    queue = Reader(pool.daemons.filter(kind="schedd")[0])
    _time("Jobs, the first time", lambda: queue.read(pool))
    condor.run("condor_qedit", "-constraint", "ProcId % 10 == 0", "JobPrio", "1")
    _time("Jobs, a tenth changed", lambda: queue.read(pool))
    errors = [each.error for each in pool.daemons.all() if each.error]
    counts = {"slots": pool.slots.count(), "queued jobs": pool.jobs.queued().count()}
    click.echo(json.dumps(counts | {"changed jobs": pool.jobs.filter(priority=1).count()}))
    if errors or counts["queued jobs"] != len(clusters) * JOBS_EACH:
        raise click.ClickException(f"The mirror is not whole. {' '.join(errors)}")


def _advertise(condor: Any, machines: int, load: int) -> None:
    model = condor.run("condor_status", "-long", "slot1@node1.example.org").strip()
    ads = (
        f'{model}\nName = "slot{slot}@n{number}"\nMachine = "n{number}"\nLoadAvg = {load}\n\n'
        for number in range(machines)
        for slot in range(1, SLOTS_EACH + 1)
    )
    condor.run("condor_advertise", "-tcp", "-multiple", "UPDATE_STARTD_AD", stdin="".join(ads))


def _time(title: str, work: Callable[[], object]) -> None:
    def clocks() -> tuple[float, ...]:
        return (
            time.process_time(),
            sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
            time.time(),
        )

    before = clocks()
    work()
    click.echo(ROW.format(title, *(f"{b - a:.1f}" for a, b in zip(before, clocks(), strict=True))))


if __name__ == "__main__":
    main()
