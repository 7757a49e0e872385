"""Queueing a checked submission at a schedd, once however often it is asked for."""

import json
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.db import transaction
from django.utils import timezone

from matchmaking.bridge.spool_terms import SOME_CLUSTER
from matchmaking.engine.mirror.schedd_jobs import jobs_for_schedd
from matchmaking.formats import submit
from matchmaking.formats.errors import FormatError
from matchmaking.models import Handover, Pool, Submission, User
from matchmaking.models.files import content_path
from matchmaking.models.policy import scopes_of
from matchmaking.services.audit import audit
from matchmaking.services.errors import ConflictError, TooLargeError
from matchmaking.services.mirror.htcondor import (
    HTCondorError,
    UnansweredError,
    connection_of,
    htcondor_call,
    owner_of,
)
from matchmaking.services.mirror.jobs import jobs_store
from matchmaking.services.relay.admission import schedd_for
from matchmaking.services.relay.folders import private_folder
from matchmaking.services.relay.seam import SECONDS, asking
from matchmaking.services.relay.timelines import timelines_extend
from matchmaking.services.submit.previews import submit_outlook
from matchmaking.services.submit.reading import (
    Receipt,
    SubmitRequest,
    inputs_of,
    inputs_store,
    read_checked,
)

# The schedd takes a copy of every input for each job, while the request waits.
MAX_FILES = 50_000
MAX_BYTES = 2 * 2**30
SECONDS_A_JOB, SECONDS_A_FILE, BYTES_A_SECOND = 0.05, 0.002, 20 * 2**20
OTHER_CLUSTER = 546_372_819
# A second click on Submit waits this long for the first.
PATIENCE_SECONDS = 8
LEASE = timedelta(minutes=10)

Ads = list[dict[str, Any]]


def queue(pool: Pool, actor: User, request: SubmitRequest) -> Receipt:
    scopes = scopes_of(pool)
    listings: set[str] = set()
    read, hints = read_checked(actor, pool, request, scopes, SOME_CLUSTER, listings)
    jobs = jobs_for_schedd(read)
    other, _ = read_checked(actor, pool, request, scopes, OTHER_CLUSTER, set())
    if json.dumps(jobs).replace(str(SOME_CLUSTER), str(OTHER_CLUSTER)) != json.dumps(
        jobs_for_schedd(other)
    ):
        message = "HTCondor chooses the cluster's number later, so use $(Cluster) only as it is"
        raise FormatError(read.end, message)
    seconds = _seconds_allowed(read, request.manifest)
    warnings = submit_outlook(pool, read, hints, scopes, timezone.now()).warnings
    inputs_store(actor, request, read, listings)
    handover = _handover(pool, actor, request, schedd_for(pool, actor, read))
    with asking(actor, pool, f"queue the jobs at {handover.schedd}"), _leased(handover):
        if not (submission := handover.submission):
            ads = _earlier_jobs(handover) or _send(handover, read, request, jobs, seconds)
            submission = handover_adopt(handover, ads)
    return Receipt(submission, len(jobs), warnings)


def handover_adopt(handover: Handover, ads: Ads) -> Submission:
    """Its jobs are in the schedd's queue."""
    pool = handover.pool
    jobs_store(pool, handover.schedd, ads)
    with transaction.atomic():
        submission = pool.submissions.get(schedd=handover.schedd, cluster_id=ads[0]["ClusterId"])
        submission.source, submission.request_id = handover.source, handover.request_id
        submission.save(update_fields=["source", "request_id"])
        handover.submission, handover.is_settled = submission, False
        handover.save(update_fields=["submission", "is_settled"])
        facts = {"jobs": len(ads), "schedd": handover.schedd, "owner": handover.owner}
        audit(handover.user, "job.submit", submission, pool, **facts)
    timelines_extend(submission)
    return submission


def _handover(pool: Pool, actor: User, request: SubmitRequest, schedd: str) -> Handover:
    fresh = {"source": request.text, "owner": owner_of(pool, actor), "schedd": schedd}
    handover, _ = pool.handovers.get_or_create(
        user=actor,
        request_id=request.request_id or secrets.token_hex(16),
        defaults=fresh | {"mark": secrets.token_hex(16)},
    )
    if (handover.source, handover.owner) != (request.text, fresh["owner"]):
        raise ConflictError("This request id was used for another submit file.")
    return handover


def handover_lease(handover: Handover) -> bool:
    """Whether nobody else was sending or seeking its jobs."""
    now = timezone.now()
    free = Handover.objects.filter(pk=handover.pk, busy_until__lte=now)
    is_taken = bool(free.update(busy_until=now + LEASE, is_settled=False))
    handover.refresh_from_db()
    return is_taken


def handover_free(handover: Handover) -> None:
    Handover.objects.filter(pk=handover.pk).update(busy_until=timezone.now())


@contextmanager
def _leased(handover: Handover) -> Iterator[None]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not handover_lease(handover):
        if time.monotonic() > deadline:
            raise ConflictError("These jobs are still being sent. Look for them before you retry.")
        time.sleep(0.2)
    try:
        yield
    finally:
        handover_free(handover)


def _earlier_jobs(handover: Handover) -> Ads:
    """Being quick, it also finds out a frozen schedd before anything is at stake."""
    try:
        return list(htcondor_call(handover.pool, "spooling.find", handover.address, SECONDS))
    except UnansweredError as error:
        raise HTCondorError(f"{error} Nothing was sent this time.") from None


def _send(
    handover: Handover, read: submit.Submission, request: SubmitRequest, jobs: Ads, seconds: float
) -> Ads:
    with private_folder() as top:
        folders = _stage(top, read, request.manifest)
        placed = [job | {"folder": folder} for job, folder in zip(jobs, folders, strict=True)]
        order = {**handover.address, "folder": str(top), "jobs": placed}
        try:
            return list(htcondor_call(handover.pool, "spooling.submit", order, seconds))
        except UnansweredError:
            raise
        except HTCondorError as error:
            raise HTCondorError(f"{str(error).rstrip('.')}.{_cure(handover, str(error))}") from None


def _cure(handover: Handover, refusal: str) -> str:
    """Other refusals, such as those of SUBMIT_REQUIREMENT_NAMES, come in the site's own words."""
    if not re.search("owner|user|permi|denied|authoriz", refusal, re.I):
        return ""
    return (
        f" The schedd must have {connection_of(handover.pool).identity} in ALLOW_WRITE and "
        f"QUEUE_SUPER_USERS, and an account {handover.owner} that "
        "QUEUE_SUPER_USER_MAY_IMPERSONATE matches."
    )


def _stage(top: Path, read: submit.Submission, manifest: submit.Manifest) -> list[str]:
    """Lays out each job's inputs as its scratch folder will have them. Like jobs share a folder."""
    folders: dict[object, str] = {}
    copies: dict[tuple[str, bool], Path] = {}
    for job in read.jobs:
        if (key := tuple(read.inputs(job))) in folders:
            continue
        folders[key] = str(len(folders))
        for file in inputs_of(read, job, manifest):
            path = top / folders[key] / file["path"]
            path.parent.mkdir(parents=True, exist_ok=True)
            if first := copies.get(kind := (file["sha256"], file["executable"])):
                path.hardlink_to(first)
            else:
                copies[kind] = shutil.copyfile(content_path(file["sha256"]), path)
                path.chmod(0o755 if file["executable"] else 0o644)
    return [folders[tuple(read.inputs(job))] for job in read.jobs]


def _seconds_allowed(read: submit.Submission, manifest: submit.Manifest) -> float:
    files = size = 0
    for job in read.jobs:
        inputs = read.inputs(job)
        files += len(inputs)
        size += sum(manifest.entries[each.source_path_in_manifest].size for each in inputs)
        if files > MAX_FILES or size > MAX_BYTES:
            raise TooLargeError(
                f"HTCondor takes a copy of the inputs for each job, and one submit may send "
                f"{MAX_FILES:,} files and {MAX_BYTES // 2**30} GiB in all. Submit fewer at a time."
            )
    work = len(read.jobs) * SECONDS_A_JOB + files * SECONDS_A_FILE + size / BYTES_A_SECOND
    return round(2 * SECONDS + work)
