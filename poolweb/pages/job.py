"""One job: its timeline, facts, runs, ad and output."""

from dataclasses import dataclass

from django.http import FileResponse, HttpResponse
from django.shortcuts import render

from matchmaking.classad import ClassAd, as_number, unparse
from matchmaking.formats.submit.manifest import UPLOADS_FOLDER
from matchmaking.models import Job, Pool, Run
from matchmaking.models.ads import job_ad
from matchmaking.models.runs import Stream
from matchmaking.services.errors import ForbiddenError, NotFoundError
from matchmaking.services.jobs import jobs_named
from poolweb.pages.common import Request, pool_page

STREAMS: dict[Stream, str] = {"stdout": "Standard output", "stderr": "Standard error"}
SHOWN_BYTES = 64 * 1024
# A job that is evicted again and again gathers these without end.
EVENTS_SHOWN = 100
RUNS_SHOWN = 20


@dataclass(frozen=True)
class Output:
    stream: Stream
    title: str
    text: str
    size: int

    @property
    def is_cut(self) -> bool:
        return self.size > SHOWN_BYTES


@pool_page
def job(request: Request, pool: Pool, name: str) -> HttpResponse:
    found = _job_named(request, pool, name)
    is_managed = found.submission.is_managed_by(request.user)
    events = list(found.events.reverse()[: EVENTS_SHOWN + 1])
    runs = list(found.runs.select_related("machine").reverse()[:RUNS_SHOWN])
    ad = job_ad(found, request.user)
    context = {
        "pool": pool,
        "job": found,
        "is_managed": is_managed,
        "events": events[:EVENTS_SHOWN][::-1],
        "has_earlier_events": len(events) > EVENTS_SHOWN,
        "runs": runs,
        "ad": ad,
        "asks": asks_of(ad),
        "outputs": [_output(runs[0], stream) for stream in STREAMS] if is_managed and runs else [],
        "source": found.submission.source[:SHOWN_BYTES] if is_managed else "",
        "source_is_cut": len(found.submission.source) > SHOWN_BYTES,
    }
    return render(request, "pages/job.html", context)


@pool_page
def download(request: Request, pool: Pool, name: str, run: str, stream: Stream) -> FileResponse:
    found = _job_named(request, pool, name)
    if not found.submission.is_managed_by(request.user):
        raise ForbiddenError(f"Job {found} belongs to {found.submission.owner}.")
    attempt = found.runs.filter(pk=run).first()
    if attempt is None or not attempt.stream_path(stream).exists():
        raise NotFoundError(f"That run of job {found} left no {STREAMS[stream].lower()}.")
    return FileResponse(
        attempt.stream_path(stream).open("rb"),
        as_attachment=True,
        filename=f"{found}.{stream}.txt",
        content_type="application/octet-stream",
        headers={"Content-Security-Policy": "sandbox; default-src 'none'"},
    )


def _job_named(request: Request, pool: Pool, name: str) -> Job:
    """Each of an HTCondor pool's schedds numbers its jobs by itself."""
    jobs = list(jobs_named(pool, [name]).select_related("submission"))
    return next(
        (job for job in jobs if job.submission.schedd == request.GET.get("schedd")), jobs[0]
    )


def asks_of(ad: ClassAd) -> dict[str, object]:
    words = (ad.evaluate("Cmd"), ad.evaluate("Arguments"), ad.evaluate("Args"))
    command = " ".join(word for word in words if word and isinstance(word, str))
    return {
        "command": command.removeprefix(f"{UPLOADS_FOLDER}/").encode(errors="replace").decode(),
        "cores": as_number(ad.evaluate("RequestCpus")),
        "memory_mb": as_number(ad.evaluate("RequestMemory")),
        "requirements": unparse(ad.get("Requirements", True), old_syntax=True),
    }


def _output(run: Run, stream: Stream) -> Output:
    path, size, tail = run.stream_path(stream), 0, b""
    if path.exists():
        size = path.stat().st_size
        with path.open("rb") as file:
            file.seek(max(0, size - SHOWN_BYTES))
            tail = file.read(SHOWN_BYTES)
    return Output(stream, STREAMS[stream], tail.decode(errors="replace"), size)
