"""Uploading files and submitting the jobs that use them."""

from collections import Counter
from dataclasses import replace
from typing import Annotated

from django.db.models import Count
from ninja import Field, Router, Schema

from matchmaking.formats.errors import Notice
from matchmaking.formats.submit import Entry, Manifest
from matchmaking.formats.wait_sentences import RESTORED
from matchmaking.models import Job
from matchmaking.services.jobs.names import jobs_meant
from matchmaking.services.jobs.outputs import count_awaited
from matchmaking.services.submit.reruns import rerun_prepare
from matchmaking.services.submit.submissions import (
    Receipt,
    SubmitRequest,
    submission_create,
    submission_preview,
)
from matchmaking.services.submit.uploads import upload_store, uploads_missing
from poolweb.api.common import Sha256, UserRequest, body_chunks, body_size, pool_named
from poolweb.api.lint import PlacedFinding

router = Router(tags=["submissions"])


class Hashes(Schema):
    sha256: list[Annotated[str, Field(pattern="^[0-9a-f]{64}$")]]


class StoredFile(Schema):
    sha256: str
    size: int


class NewSubmission(Schema):
    text: str = Field(description="The submit file")
    name: str = Field("job.sub", description="What messages call it")
    manifest: Manifest | None = Field(None, description="The files and variables that it may use")
    overrides: dict[str, str] = Field({}, description="As NAME=VALUE on the command line")
    request_id: str = Field("", description="A repeated request with the same one queues nothing")

    def request(self) -> SubmitRequest:
        manifest = self.manifest or Manifest.of_uploads({})
        return SubmitRequest(self.text, manifest, self.name, self.overrides, self.request_id)


class Submitted(Schema):
    cluster_id: int
    schedd: str = Field(description="Only in an HTCondor pool")
    jobs: int
    warnings: list[str]


class Kind(Schema):
    first_job: int
    jobs: int
    fitting: int = Field(description="Slots that could ever run these jobs")
    willing: int = Field(description="Those of them whose START would take them now")


class Previewed(Schema):
    jobs: int
    warnings: list[str]
    findings: list[PlacedFinding] = Field(description="Those of the warnings that lint found")
    added_clauses: list[str]
    slots: int
    kinds: list[Kind]


class PastJobs(Schema):
    text: str = Field(description="The submit file that would run them again")
    owner: str
    stored: list[str] = Field(description="The files that the server still has")
    lost: list[str] = Field(description="The files that must be uploaded again")


class Again(Schema):
    text: str | None = Field(None, description="A submit file to use in place of the proposed one")
    uploads: dict[str, Entry] = Field(
        {}, max_length=1000, description="Uploads that replace the files of their names"
    )
    copy_inputs: bool = Field(
        False, description="For an admin: use the owner's files and variables"
    )
    request_id: str = Field("", description="A repeated request with the same one queues nothing")


@router.post("uploads/missing")
def find_missing_uploads(request: UserRequest, hashes: Hashes) -> Hashes:
    """Which of these files you have yet to upload."""
    return Hashes(sha256=sorted(uploads_missing(user=request.auth, hashes=hashes.sha256)))


@router.put("uploads/{sha256}")
def upload(request: UserRequest, sha256: Sha256) -> StoredFile:
    """The body is the file."""
    stored = upload_store(
        user=request.auth, chunks=body_chunks(request), sha256=sha256, size=body_size(request)
    )
    return StoredFile(sha256=stored.sha256, size=stored.size)


@router.post("pools/{pool}/submissions")
def submit(request: UserRequest, pool: str, new: NewSubmission) -> Submitted:
    """Queues the jobs of a submit file. The files that it names must be uploaded first."""
    return _submitted(
        submission_create(actor=request.auth, pool=pool_named(pool), request=new.request())
    )


@router.get("pools/{pool}/again/{name}")
def read_past_jobs(request: UserRequest, pool: str, name: str) -> PastJobs:
    """How the job `12.3`, or the whole submission `12`, would run again. Owner or admin only."""
    rerun = rerun_prepare(actor=request.auth, pool=pool_named(pool), name=name)
    owner = rerun.submission.owner
    return PastJobs(text=rerun.text, owner=owner, stored=[*rerun.kept], lost=[*rerun.lost])


@router.post("pools/{pool}/again/{name}")
def run_again(request: UserRequest, pool: str, name: str, again: Again) -> Submitted:
    """Queues the job `12.3`, or the whole submission `12`, again as jobs of your own."""
    found = pool_named(pool)
    rerun = rerun_prepare(actor=request.auth, pool=found, name=name)
    wanted = rerun.request(again.uploads, copy_inputs=again.copy_inputs)
    wanted = replace(wanted, text=again.text or rerun.text, request_id=again.request_id)
    return _submitted(submission_create(actor=request.auth, pool=found, request=wanted))


def _submitted(receipt: Receipt) -> Submitted:
    cluster_id = receipt.submission.cluster_id
    warnings = _worded(receipt.warnings)
    if receipt.submission.pool.matching_is_paused:
        warnings.append("Matching is paused, so the jobs will wait until the negotiator is back.")
    elif receipt.submission.pool.waits_after_restore:
        warnings.append(RESTORED)
    schedd = receipt.submission.schedd
    return Submitted(cluster_id=cluster_id, schedd=schedd, jobs=receipt.jobs, warnings=warnings)


@router.post("pools/{pool}/submissions/preview")
def preview(request: UserRequest, pool: str, new: NewSubmission) -> Previewed:
    """Refuses as a submit would. Only the lists and includes that it reads need be uploaded."""
    found = submission_preview(actor=request.auth, pool=pool_named(pool), request=new.request())
    return Previewed(
        jobs=len(found.read.jobs),
        warnings=_worded(found.warnings),
        findings=[PlacedFinding.model_validate(each.to_json()) for each in found.findings],
        added_clauses=found.read.added_clauses,
        slots=found.slots,
        kinds=[
            Kind(
                first_job=each.jobs[0],
                jobs=len(each.jobs),
                fitting=each.fitting,
                willing=each.willing,
            )
            for each in found.prospects
        ],
    )


def _worded(warnings: list[Notice]) -> list[str]:
    return [f"{each.place}: warning: {each.message}" for each in warnings]


@router.get("pools/{pool}/submissions/{cluster_id}/progress")
def read_progress(request: UserRequest, pool: str, cluster_id: str) -> dict[str, int]:
    """The number of its jobs in each status."""
    found = pool_named(pool)
    jobs = jobs_meant(request.auth, found, cluster_id).order_by()
    counts = Counter(dict(jobs.values_list("status").annotate(Count("pk"))))
    # Counted last, so that a job which has just completed cannot slip between the two.
    awaited = count_awaited(found, jobs)
    counts[Job.Status.TRANSFERRING] += awaited
    counts[Job.Status.COMPLETED] = max(0, counts[Job.Status.COMPLETED] - awaited)
    return {status.label.lower(): counts[status] for status in Job.Status}
