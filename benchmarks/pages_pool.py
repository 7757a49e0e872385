"""`campus` as a full pool with a past, and the changes that its agents would go on making."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from itertools import count
from pathlib import Path

from django.db import connection
from django.db.models import F, Value
from django.db.models.expressions import RawSQL
from django.db.models.functions import Mod
from django.utils import timezone

from benchmarks.pages_history import Size, history_add, keys_reserve
from benchmarks.stored_pools import as_native
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.models import Import, Job, Pool, Run, User
from matchmaking.models.machines import REPORT_INTERVAL
from matchmaking.models.samples import Sample, Span
from matchmaking.models.shares import ShareSample
from matchmaking.services.accounting.shares import shares_sample
from matchmaking.services.cycle.cycles import cycle_run_wanted
from matchmaking.services.samples import sample_take
from tests.pages.busy import KEY
from tests.support.mirrors import stand_in_mirror

HELD_ONE_IN = 200
TURNS = REPORT_INTERVAL.seconds  # one a second, in each of which some of the machines report


def pool_with_a_past(folder: Path, scale: float) -> Pool:
    size = Size.at(scale)
    keys_reserve(size)
    admin = User.objects.create_user("admin", is_superuser=True)
    Pool.objects.all().delete()  # The catalogue's addresses have the first pool's name.
    pool = as_native(folder, "main", admin)
    _queue_hand_over(pool, size.batches)
    _fill(pool)
    _samples_add(pool)
    _catalogued_rows_add(pool, admin)
    history_add(pool, size)
    connection.cursor().execute("VACUUM ANALYZE")
    return pool


def _queue_hand_over(pool: Pool, past_batches: int) -> None:
    """To its owners, as if they had just submitted it."""
    for owner in set(pool.submissions.values_list("owner", flat=True)):
        pool.submissions.filter(owner=owner).update(user=User.objects.create_user(owner))
    for batch in pool.submissions.order_by("-cluster_id"):
        batch.cluster_id = batch.ad["ClusterId"] = batch.cluster_id + past_batches
        batch.created_at = timezone.now() - timedelta(hours=1)
        batch.save()
        batch.jobs.update(queued_at=batch.created_at)
    pool.last_cluster_id, pool.cycle_wanted = past_batches + pool.submissions.count(), True
    pool.save()
    held = pool.jobs.alias(turn=Mod("pk", HELD_ONE_IN)).filter(turn=0)
    held.update(status=Job.Status.HELD, hold_code=HoldCode.USER_REQUEST, reason="Held by admin.")


def _fill(pool: Pool) -> None:
    pool.machines.update(reported_at=timezone.now())
    cycle_run_wanted(pool_id=pool.pk)
    now = timezone.now()
    pool.runs.update(phase=Run.Phase.RUNNING, started_at=now)
    running = pool.jobs.filter(status=Job.Status.RUNNING)
    running.update(starts=1, started_at=now, first_started_at=now, memory_mb=500)
    pool.machines.update(has_orders=False, reported_at=now)
    connection.cursor().execute("ANALYZE")


def _samples_add(pool: Pool) -> None:
    """Every step of every chart is as the present one."""
    sample_take(pool=pool)
    shares_sample(pool=pool)
    samples: list[Sample | ShareSample] = [*pool.samples.all(), *ShareSample.objects.all()]
    for sample in samples:
        span = Span(sample.span)
        for _ in range(span.length // span.step):
            sample.pk, sample.at = None, sample.at - span.step
            sample.save()


def _catalogued_rows_add(pool: Pool, admin: User) -> None:
    """Those that the catalogue names, besides the pool's own."""
    start = timezone.now() + timedelta(days=300)
    end = start + timedelta(hours=2)
    pool.maintenance_windows.create(pk=KEY, starts_at=start, ends_at=end, reason="New disks")
    User.objects.create_user("cy", pk=KEY)
    Import.objects.create(pk=KEY, user=admin, name="campus", files=["condor_q.json"])
    pool.simulations.create(pk=KEY, user=admin, changes={"RANK": "1"}, hours=1, default_minutes=60)
    stand_in_mirror(admin, "condor")  # type: ignore[no-untyped-call]


@contextmanager
def agents_reporting(pool: Pool) -> Iterator[None]:
    """Each machine's row, and those of its jobs and runs, change once in half a minute."""
    done = threading.Event()

    def keep_reporting() -> None:
        with closing(connection):
            for turn in count():
                if done.wait(1):
                    return
                _report(pool, turn % TURNS)

    for turn in range(TURNS):
        _report(pool, turn)
    thread = threading.Thread(target=keep_reporting)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _report(pool: Pool, turn: int) -> None:
    now = timezone.now()
    Pool.objects.filter(pk=pool.pk).update(ticked_at=now)
    machines = pool.machines.alias(turn=Mod("pk", TURNS)).filter(turn=Value(turn))
    keys = list(machines.values_list("pk", flat=True))
    idle = "ad || jsonb_build_object('KeyboardIdle', (ad->'KeyboardIdle')::bigint + 30)"
    machines.update(reported_at=now, ad=RawSQL(idle, []))
    runs = Run.objects.live().filter(machine__in=keys)
    jobs = list(runs.values_list("job", flat=True))
    runs.update(cpu_seconds=F("cpu_seconds") + 30)
    Job.objects.filter(pk__in=jobs).update(memory_mb=F("memory_mb") + 1)
