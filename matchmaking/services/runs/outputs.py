"""What runs leave behind: receiving it, following it live, and letting it go."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from matchmaking.formats import protocol
from matchmaking.models import Job, Machine, OutputFile, Pool, Retrieval, Run, Upload, User
from matchmaking.models.jobs import JobQuerySet
from matchmaking.models.policy import scopes_of
from matchmaking.models.runs import HAS_OUTPUT, STREAMS, RunQuerySet, Stream
from matchmaking.services.audit import audit
from matchmaking.services.bulk import BATCH, batches
from matchmaking.services.checks import require_actions, require_managed
from matchmaking.services.disk_room import require_disk_room
from matchmaking.services.errors import InvalidError, TooLargeError
from matchmaking.services.pools import pool_locked
from matchmaking.services.relay.folders import folders_sweep
from matchmaking.services.submit.uploads import (
    MB,
    incoming_folder,
    make_room,
    storage_charge,
    upload_received,
    uploads_collect,
)

# An agent that cuts a stream at its limit adds a closing note.
STREAM_ALLOWANCE = protocol.MAX_STREAM_BYTES + 4096
FOLLOW_FOR = timedelta(seconds=30)
ABANDONED_AFTER = timedelta(days=1)


def output_store(*, run: Run, chunks: Iterable[bytes], sha256: str, size: int) -> None:
    """It gets its name with the run's result."""
    with upload_received(_user_of(run), chunks, sha256, size) as upload:
        run.outputs.get_or_create(upload=upload, path="")


def outputs_name(run: Run, result: protocol.Result) -> list[str]:
    """Returns the paths of those that never arrived. The caller holds the pool's lock."""
    named = result.outputs
    if named and result.kind != "failed":  # They supersede what earlier runs saved.
        OutputFile.objects.filter(run__job=run.job_id).exclude(run=run).delete()
    arrived = dict(run.outputs.values_list("upload__sha256", "upload"))
    if arrived:
        run.outputs.all().delete()
    files = (
        OutputFile(
            run=run, path=each.path, upload_id=arrived[each.sha256], executable=each.executable
        )
        for each in {each.path: each for each in named}.values()
        if each.sha256 in arrived
    )
    OutputFile.objects.bulk_create(files, BATCH)
    return [each.path for each in named if each.sha256 not in arrived]


def stream_store(
    *, run: Run, stream: Stream, chunks: Iterable[bytes], offset: int, length: int
) -> int:
    """Write the bytes from `offset` on. Returns the stream's size."""
    path, user, before = run.stream_path(stream), _user_of(run), run.stream_size(stream)
    end = offset + length
    if not 0 <= offset <= before:
        raise InvalidError(f"The stream has only {before:,} bytes here.")
    if end > STREAM_ALLOWANCE:
        raise TooLargeError(f"A stream may have at most {protocol.MAX_STREAM_BYTES // MB} MB.")
    if end > max(before, protocol.STREAM_BYTES_ALWAYS_TAKEN):
        make_room(user, end - before)
    require_disk_room(end - before)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch()
    try:
        with path.open("r+b") as file:
            file.seek(offset)
            file.writelines(chunks)
            if file.tell() != end:
                raise InvalidError(f"Only {file.tell() - offset:,} of {length:,} bytes arrived.")
            file.truncate()
            os.fsync(file.fileno())
    finally:
        storage_charge(user.pk, run.stream_size(stream) - before)
    return end


def run_follow(*, actor: User, run: Run) -> None:
    """Have the run's agent send its streams as they grow, for a while."""
    require_managed(actor, run.job)
    now = timezone.now()
    if run.ended_at or (run.followed_until and run.followed_until > now + FOLLOW_FOR / 2):
        return
    with pool_locked(run.pool_id):
        Run.objects.filter(pk=run.pk).update(followed_until=now + FOLLOW_FOR)
        Machine.objects.filter(pk=run.machine_id).update(has_orders=True)


def output_discard(*, actor: User, pool: Pool, jobs: JobQuerySet) -> int:
    """Delete the output of those that have ended, and inputs that no queued job needs."""
    require_actions(pool)
    if not actor.is_admin and (foreign := jobs.exclude(submission__user=actor).first()):
        require_managed(actor, foreign)
    finished = jobs.finished()
    uploads = Upload.objects.filter(user__in=finished.values("submission__user"))
    # Uploads with no submission are left from a submit that was refused or broken off.
    uploads.filter(Q(submissions__jobs__in=finished) | Q(submissions=None)).update(
        kept_until=timezone.now()
    )
    runs_expire(Run.objects.filter(job__in=finished))
    _retrievals_expire(Retrieval.objects.filter(job__in=finished))
    uploads_collect(uploads)
    count = finished.count()
    if first := finished.first():
        audit(actor, "job.discard-output", first, pool, jobs=count)
    return count


def storage_sweep() -> None:
    """Let old output expire, and delete the files that nothing needs."""
    now = timezone.now()
    for pool in Pool.objects.all():
        if pool.is_live and (days := scopes_of(pool).settings.retention_days):
            ended = now - timedelta(days=min(days, 36500))
            runs_expire(pool.runs.filter(job__status__in=Job.FINAL, job__status_since__lt=ended))
            _retrievals_expire(Retrieval.objects.filter(job__pool=pool, ended_at__lt=ended))
    uploads_collect(Upload.objects.all())
    folders_sweep()
    for path in incoming_folder().glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > ABANDONED_AFTER.total_seconds():
                path.unlink()


def runs_expire(runs: RunQuerySet) -> None:
    unexpired = runs.filter(HAS_OUTPUT)
    for ids in batches(list(unexpired.values_list("pk", flat=True))):
        with transaction.atomic():
            locked = Run.objects.select_for_update(of=["self"]).filter(
                pk__in=ids, has_expired=False
            )
            for run in locked:
                if size := sum(map(run.stream_size, STREAMS)):
                    storage_charge(_user_of(run).pk, -size)
                for stream in STREAMS:
                    run.stream_path(stream).unlink(missing_ok=True)
            OutputFile.objects.filter(run__in=ids).delete()
            Run.objects.filter(pk__in=ids).update(has_expired=True)


@transaction.atomic
def _retrievals_expire(retrievals: QuerySet[Retrieval]) -> None:
    """Output that could not be fetched is given up."""
    unexpired = retrievals.filter(has_expired=False)
    OutputFile.objects.filter(retrieval__in=unexpired).delete()
    unexpired.update(has_expired=True, problem="", retry_at=None)


def _user_of(run: Run) -> User:
    return User.objects.get(submissions__jobs=run.job_id)
