"""A month of ended jobs behind a pool's queue, written by SQL. For PostgreSQL only."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from random import Random
from typing import Any

from django.db import connection
from django.db.models import Model

from matchmaking.engine.fair_share.stints import MEASURES
from matchmaking.models import AuditRecord, Cycle, Job, JobEvent, Pool, Run, Submission
from matchmaking.models.usage import DAY, QUARTER, UsageTotal
from matchmaking.services.cycle.cycle_log import KEPT_IN_FULL

PAST = timedelta(days=29)
JOBS, BATCHES = 1_000_000, 20_000
LARGEST_SHARE = 0.02  # of all jobs, in one batch


@dataclass(frozen=True)
class Size:
    jobs: int
    batches: int

    @classmethod
    def at(cls, scale: float) -> "Size":
        return cls(round(JOBS * scale), round(BATCHES * scale))

    def of_batches(self) -> list[int]:
        """Most are small, and a few hold much of the whole."""
        random = Random(1)
        weights = [random.lognormvariate(0, 2) for _ in range(self.batches)]
        unit = (self.jobs - self.batches) / sum(weights)
        sizes = [1 + int(min(each * unit, self.jobs * LARGEST_SHARE)) for each in weights]
        more, rest = divmod(self.jobs - sum(sizes), self.batches)
        return [size + more + (at < rest) for at, size in enumerate(sizes)]


def keys_reserve(size: Size) -> None:
    """Call it before the queue is loaded, so that the past has the lower keys."""
    for model in (Submission, Job, Run, JobEvent, AuditRecord):
        sequence = "pg_get_serial_sequence(%s, 'id')"
        _run(f"SELECT setval({sequence}, %s)", model._meta.db_table, size.jobs)


def history_add(pool: Pool, size: Size) -> None:
    """Each batch is a copy of a queued one. The queue's numbers must be above `size.batches`."""
    _run("SET session_replication_role = replica; SET maintenance_work_mem = '256MB'")
    _submissions(pool, size)
    with _indexed_afterwards(Job, Run, JobEvent):
        _jobs(pool)
        _runs(pool, size)
    _usage(pool)
    _cycles(pool)
    _run("RESET session_replication_role")


def _submissions(pool: Pool, size: Size) -> None:
    _run(
        """CREATE TEMPORARY TABLE batch AS
        SELECT n, size, sum(size) OVER (ORDER BY n) - size AS key,
        now() - interval '6 hours' - %s * (1 - n::float / %s) AS at
        FROM unnest(%s::int[]) WITH ORDINALITY AS sizes(size, n)""",
        PAST,
        size.batches,
        size.of_batches(),
    )
    # A queued job is drawn, not a batch, so whoever has most in the queue has most in the past.
    queued = list(pool.jobs.values_list("submission", flat=True))
    _insert(
        Submission,
        """batch JOIN unnest(%s::bigint[]) WITH ORDINALITY AS drawn(id, n) USING (n)
        JOIN matchmaking_submission model USING (id) ORDER BY batch.n""",
        Random(1).choices(queued, k=size.batches),
        id="n",
        pool_id="pool_id",
        cluster_id="n",
        user_id="user_id",
        owner="owner",
        name="'run' || n",
        created_at="at",
        ad="""ad || jsonb_build_object('ClusterId', n, 'JobBatchName', 'run' || n,
        'QDate', extract(epoch FROM at)::bigint,
        'Cmd', '/home/' || owner || '/run' || n || '/analyse')""",
    )
    _insert(
        AuditRecord,
        "batch JOIN matchmaking_submission ON id = n ORDER BY batch.n",
        id="n",
        pool_id="pool_id",
        actor_id="user_id",
        at="at",
        action="'job.submit'",
        subject="n::text",
        detail="jsonb_build_object('jobs', size)",
    )


def _jobs(pool: Pool) -> None:
    """Of a hundred, three were removed and four failed."""
    _insert(
        Job,
        """(SELECT n, at, proc, key + proc + 1 AS id, at + proc * interval '0.5 s' AS began,
            (key + proc) * 7919 %% 100 AS luck, 60 + (key + proc) * 104729 %% 7200 AS seconds
            FROM batch, generate_series(0, size - 1) AS proc) AS job
        JOIN (SELECT row_number() OVER () - 1 AS place, name FROM matchmaking_slot) AS slot
            ON place = id * 31 %% %s ORDER BY job.id""",
        pool.slots.count(),
        id="id",
        pool_id=str(pool.pk),
        submission_id="n",
        proc_id="proc",
        ad="""jsonb_build_object('Arguments', '--part ' || proc || ' --seed ' || id,
        'Out', 'out.' || proc, 'Err', 'err.' || proc)""",
        status=f"CASE WHEN luck < 3 THEN {Job.Status.REMOVED} ELSE {Job.Status.COMPLETED} END",
        queued_at="at",
        status_since="began + seconds * interval '1 s'",
        reason="CASE WHEN luck < 3 THEN 'Removed by its owner.' ELSE '' END",
        slot_name="name",
        starts="1",
        first_started_at="began",
        started_at="began",
        wall_seconds="seconds",
        cpu_seconds="seconds * 0.9",
        memory_mb="100 + id * 613 %% 3000",
        disk_kb="1000 + id * 811 %% 90000",
        completions="(luck >= 3)::int",
        exit_code="CASE WHEN luck >= 7 THEN 0 WHEN luck >= 3 THEN luck - 2 END",
    )


def _runs(pool: Pool, size: Size) -> None:
    _insert(
        Run,
        """matchmaking_job job JOIN matchmaking_slot slot ON slot.name = slot_name
        JOIN matchmaking_submission batch ON batch.id = submission_id
        JOIN matchmaking_submitter payer ON split_part(payer.name, '@', 1) = owner
        WHERE job.id <= %s""",
        size.jobs,
        id="job.id",
        pool_id=str(pool.pk),
        job_id="job.id",
        machine_id="machine_id",
        slot_name="slot_name",
        submitter_id="payer.id",
        weight="1",
        token="md5(job.id::text)",
        phase="'ended'",
        matched_at="started_at",
        started_at="started_at",
        ended_at="status_since",
        outcome="CASE WHEN exit_code IS NULL THEN 'stopped' ELSE 'exited' END",
        showing="'good'",
        wall_seconds="wall_seconds",
        cpu_seconds="cpu_seconds",
        memory_mb="job.memory_mb",
        has_expired="status_since < now() - interval '7 days'",
    )
    _insert(
        JobEvent,
        "matchmaking_job WHERE id <= %s",
        size.jobs,
        id="id",
        job_id="id",
        at="status_since",
        kind="CASE WHEN exit_code IS NULL THEN 'removed' ELSE 'completed' END",
        message="reason",
    )


def _usage(pool: Pool) -> None:
    """Every user ran something in every quarter hour."""
    for length in (QUARTER, DAY):
        now = int(pool.now.timestamp()) // length * length
        _insert(
            UsageTotal,
            """generate_series(%s::bigint, %s, %s) AS since,
            (SELECT DISTINCT owner FROM matchmaking_submission) AS owners""",
            now - PAST.days * DAY,
            now,
            length,
            pool_id=str(pool.pk),
            length=str(length),
            since="since",
            user="owner",
            **dict.fromkeys(MEASURES, f"{length} * (1 + random())"),
        )


def _cycles(pool: Pool) -> None:
    """As many as the log keeps, each like the real one."""
    count, real = 2 * KEPT_IN_FULL, pool.cycles.get()
    pool.cycles.update(number=count + 1)
    Cycle.objects.bulk_create(
        Cycle(
            pool=pool,
            number=count + 1 - back,
            started_at=real.started_at - timedelta(minutes=back),
            seconds=real.seconds / (1 + back % 7),
            policy_number=real.policy_number,
            slots=real.slots,
            idle_jobs=real.idle_jobs,
            matches=back % 40,
            dropped=0,
            waiting=real.waiting,
        )
        for back in range(1, count + 1)
    )


@contextmanager
def _indexed_afterwards(*models: type[Model]) -> Iterator[None]:
    """Building an index is many times quicker than growing it."""
    indexes = _run(
        """SELECT indexname, indexdef FROM pg_indexes
        WHERE tablename = ANY(%s) AND indexname NOT IN (SELECT conname FROM pg_constraint)""",
        [model._meta.db_table for model in models],
    )
    _run(f"DROP INDEX {', '.join(name for name, _ in indexes)}")
    yield
    _run("; ".join(definition for _, definition in indexes))


def _insert(model: type[Model], source: str, /, *parameters: object, **given: str) -> None:
    """A row for each of `source`. The columns that are not given take the model's defaults."""
    defaults = {
        field.attname: field.get_db_prep_save(field.get_default(), connection)
        for field in model._meta.concrete_fields
        if field.attname not in given and not field.null and not field.primary_key
    }
    columns = ", ".join(map(connection.ops.quote_name, [*defaults, *given]))
    values = ", ".join([*["%s"] * len(defaults), *given.values()])
    insert = f"INSERT INTO {model._meta.db_table} ({columns}) SELECT {values} FROM {source}"
    _run(insert, *defaults.values(), *parameters)


def _run(sql: str, *parameters: Any) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else []
