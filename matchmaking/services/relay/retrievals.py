"""After each reading of a mirror: the events and the output of the jobs submitted here."""

import hashlib
import logging
import stat
import time
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from matchmaking.bridge.spool_terms import KEPT_DAYS, STREAM_FILES
from matchmaking.formats import protocol
from matchmaking.models import (
    Daemon,
    Handover,
    Job,
    OutputFile,
    Pool,
    Retrieval,
    Submission,
    Upload,
    User,
)
from matchmaking.models.files import CHUNK_BYTES
from matchmaking.services.bulk import BATCH
from matchmaking.services.disk_room import DiskFullError, spare_bytes
from matchmaking.services.errors import ServiceError
from matchmaking.services.mirror.htcondor import HTCondorError, htcondor_call
from matchmaking.services.relay.folders import private_folder
from matchmaking.services.relay.seam import SECONDS
from matchmaking.services.relay.submits import handover_adopt, handover_free, handover_lease
from matchmaking.services.relay.timelines import timeline_end, timelines_extend
from matchmaking.services.submit.uploads import MB, storage_quota, upload_store

JOBS_AT_ONCE = 100
MAX_BYTES = 10 * 1024 * MB
DOWNLOAD_SECONDS = 600
PASS_SECONDS = 30  # No further download is begun after this.
FIRST_RETRY, LATER_RETRIES = timedelta(seconds=10), timedelta(minutes=2)
STREAM_OF_FILE = {name: stream for stream, name in STREAM_FILES.items()}

logger = logging.getLogger(__name__)


def handovers_follow(*, pool: Pool) -> None:
    """Each submit has its turn before any has a second."""
    if not pool.takes_actions:
        return
    failing = pool.daemons.filter(kind=Daemon.Kind.SCHEDD).exclude(error="").values("name")
    waiting = list(pool.handovers.filter(is_settled=False).exclude(schedd__in=failing))
    deadline = time.monotonic() + PASS_SECONDS
    while waiting:
        handover = waiting.pop(0)
        try:
            if _follow(handover) and time.monotonic() < deadline:
                waiting.append(handover)
        except HTCondorError as error:
            logger.warning("Following the %s failed: %s", handover, error)
            waiting = [each for each in waiting if each.schedd != handover.schedd]


def _follow(handover: Handover) -> bool:
    """Returns whether it fetched anything."""
    if (submission := handover.submission) is None:
        _seek(handover)
        return False
    timelines_extend(submission)
    is_due = Q(retrieval=None) | Q(retrieval__retry_at__lte=timezone.now())
    if due := list(submission.jobs.filter(is_due, status=Job.Status.COMPLETED)[:JOBS_AT_ONCE]):
        _retrieve(handover, {job.proc_id: job for job in due})
    _let_go(handover, submission)
    is_over = Q(retrieval__is_let_go=True) | Q(status=Job.Status.REMOVED, events__kind="removed")
    if not submission.jobs.exclude(pk__in=submission.jobs.filter(is_over)).exists():
        Handover.objects.filter(pk=handover.pk).update(is_settled=True)
    return bool(due)


def _seek(handover: Handover) -> None:
    """A submit whose answer was lost may have been queued all the same."""
    if not handover_lease(handover):
        return
    try:
        if handover.submission:
            return
        if ads := htcondor_call(handover.pool, "spooling.find", handover.address, SECONDS):
            handover_adopt(handover, ads)
        else:
            Handover.objects.filter(pk=handover.pk).update(is_settled=True)
    finally:
        handover_free(handover)


def _retrieve(handover: Handover, jobs: dict[int, Job]) -> None:
    user = User.objects.get(pk=handover.user_id)
    room = min(max(0, storage_quota(user) - user.stored_bytes), MAX_BYTES)
    most_bytes = min(room, max(0, spare_bytes() // 2))  # It is copied once more.
    with private_folder() as folder:
        request: dict[str, object] = {
            **handover.address,
            "proc_ids": list(jobs),
            "folder": str(folder),
        }
        request |= {"most_bytes": most_bytes, "most_files": protocol.MAX_OUTPUT_FILES}
        for each in htcondor_call(handover.pool, "retrieval.retrieve", request, DOWNLOAD_SECONDS):
            problem, files = _problem(each, user, room, most_bytes), []
            try:
                files = [] if problem else _files_store(user, folder / str(each["proc_id"]))
            except (ServiceError, ValueError, OSError) as error:
                problem = str(error).replace(str(folder), "")
            _record(jobs[each["proc_id"]], files, problem, is_final=each["is_gone"])


def _problem(outcome: dict[str, Any], user: User, room: int, most_bytes: int) -> str:
    if outcome["is_gone"]:
        return f"The job has left the schedd's queue, which keeps output for {KEPT_DAYS} days."
    if outcome["is_too_large"] and most_bytes < room:
        return str(DiskFullError())
    if outcome["is_too_large"] and room == MAX_BYTES:
        return f"It is larger than {MAX_BYTES // MB:,} MB."
    if outcome["is_too_large"]:
        return (
            f"It does not fit in the {room / MB:,.1f} MB that {user} has left. Free some with "
            "`poolweb discard JOB`, or ask an admin to raise STORAGE_QUOTA_MB."
        )
    return str(outcome["failure"])


def _files_store(user: User, folder: Path) -> list[OutputFile]:
    files = []
    for path in sorted(folder.rglob("*")):
        status, name = path.lstat(), path.relative_to(folder).as_posix()
        if not stat.S_ISREG(status.st_mode) or (name in STREAM_OF_FILE and not status.st_size):
            continue
        protocol.inner_path(name)
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            chunks = iter(partial(file.read, CHUNK_BYTES), b"")
            upload = upload_store(user=user, chunks=chunks, sha256=sha256, size=status.st_size)
        stream, is_program = STREAM_OF_FILE.get(name, ""), bool(status.st_mode & stat.S_IXUSR)
        files.append(
            OutputFile(
                upload=upload, stream=stream, path="" if stream else name, executable=is_program
            )
        )
    return files


@transaction.atomic
def _record(job: Job, files: list[OutputFile], problem: str, *, is_final: bool) -> None:
    now = timezone.now()
    pause = LATER_RETRIES if Retrieval.objects.filter(job=job).exists() else FIRST_RETRY
    retry_at = now + pause if problem and not is_final else None
    retrieval, is_new = Retrieval.objects.update_or_create(
        job=job, defaults={"ended_at": now, "problem": problem, "retry_at": retry_at}
    )
    for file in files:
        file.retrieval = retrieval
    # From here on the files keep them, so that discarding the output frees the space at once.
    if files:
        outputs = Upload.objects.filter(pk__in=[file.upload_id for file in files], submissions=None)
        outputs.update(kept_until=now)
    OutputFile.objects.bulk_create(files, BATCH)
    if is_new:
        timeline_end(job)


def _let_go(handover: Handover, submission: Submission) -> None:
    done = Retrieval.objects.filter(job__submission=submission, retry_at=None, is_let_go=False)
    if proc_ids := dict(done.values_list("pk", "job__proc_id")[: 2 * JOBS_AT_ONCE]):
        request = {**handover.address, "proc_ids": list(proc_ids.values())}
        htcondor_call(handover.pool, "retrieval.let_go", request, SECONDS)
        Retrieval.objects.filter(pk__in=proc_ids).update(is_let_go=True)
