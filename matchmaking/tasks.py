from celery import shared_task
from django.utils import timezone

from matchmaking.models import Pool
from matchmaking.services.chores import chores_run
from matchmaking.services.cycle.cycles import cycle_run_wanted
from matchmaking.services.imports.requests import importer_start, imports_have_work
from matchmaking.services.jobs.periodic_rules import periodic_rules_run
from matchmaking.services.mail.delivery import sender_start
from matchmaking.services.mirror.run import mirror_start
from matchmaking.services.runs.outputs import storage_sweep
from matchmaking.services.simulations.requests import simulations_have_work, simulator_start
from matchmaking.services.upkeep import pool_tick


@shared_task
def tick() -> None:
    """Also makes up for any request for a cycle, an import or a simulation that the broker lost."""
    for pool in Pool.objects.exclude(kind=Pool.Kind.SIMULATED):
        if pool.runs_jobs and pool_tick(pool_id=pool.pk):
            negotiate.delay(pool.pk)
        if pool.runs_jobs and pool.rules_due_at <= timezone.now():
            apply_periodic_rules.delay(pool.pk)
        if pool.is_mirror:
            keep_mirror.delay(pool.pk)
    if imports_have_work():
        run_imports.delay()
    if simulations_have_work():
        run_simulations.delay()


@shared_task
def run_imports() -> None:
    importer_start()


@shared_task
def keep_mirror(pool_id: int) -> None:
    mirror_start(pool_id)


@shared_task
def run_simulations() -> None:
    simulator_start()


@shared_task
def negotiate(pool_id: int) -> None:
    cycle_run_wanted(pool_id=pool_id)


@shared_task
def apply_periodic_rules(pool_id: int) -> None:
    periodic_rules_run(pool_id=pool_id)


@shared_task
def do_chores() -> None:
    for pool in Pool.objects.exclude(kind=Pool.Kind.SIMULATED):
        if pool.runs_jobs:
            chores_run(pool_id=pool.pk)


@shared_task
def send_mail() -> None:
    sender_start()


@shared_task
def sweep_storage() -> None:
    storage_sweep()
