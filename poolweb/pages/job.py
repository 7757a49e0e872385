"""One job: its timeline, facts, runs, ad and output."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.http import require_POST

from matchmaking.classad import ClassAd, as_number, unparse
from matchmaking.engine.negotiation.plan import BLOCKED
from matchmaking.formats.submit.manifest import UPLOADS_FOLDER
from matchmaking.formats.submit.remaps import remapped
from matchmaking.formats.submit.spooled import as_submitted
from matchmaking.formats.text import storable
from matchmaking.models import Job, OutputFile, Pool, Run
from matchmaking.models.ads import job_ad
from matchmaking.models.files import content_path
from matchmaking.models.runs import Stream
from matchmaking.services.checks import require_managed
from matchmaking.services.errors import NotFoundError
from matchmaking.services.explain.job_reasons import job_explain
from matchmaking.services.jobs.hold_causes import is_about_memory
from matchmaking.services.jobs.memory import memory_advice, memory_warning
from matchmaking.services.jobs.names import jobs_meant
from matchmaking.services.jobs.outputs import Source, absences, files_of, sources_of
from matchmaking.services.runs.outputs import output_discard, run_follow
from poolweb.downloads import download
from poolweb.pages.common import Request, pool_page

STREAMS: dict[Stream, str] = {"stdout": "Standard output", "stderr": "Standard error"}
SHOWN_BYTES = 64 * 1024
# A job that is evicted again and again gathers these without end.
EVENTS_SHOWN = 100
RUNS_SHOWN = 20
FILES_SHOWN = 200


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
    attempts = found.runs.count() if len(runs) == RUNS_SHOWN else len(runs)
    ad = job_ad(found, request.user)
    latest = (runs[0] if runs else _fetched(pool, found)) if is_managed else None
    files = _files(ad, latest) if latest else []
    if isinstance(latest, Run):
        run_follow(actor=request.user, run=latest)
    schedd = found.submission.schedd
    context = {
        "pool": pool,
        "job": found,
        "is_managed": is_managed,
        "why_key": _why_key(found),
        "events": events[:EVENTS_SHOWN][::-1],
        "has_earlier_events": len(events) > EVENTS_SHOWN,
        "runs": runs,
        "latest": latest,
        "absence": absences(pool, [found]).get(found.pk) if is_managed else "",
        "at_schedd": f"?{urlencode({'schedd': schedd})}" if schedd else "",
        "attempts": list(zip(range(attempts, 0, -1), runs, strict=False)),
        "ad": ad,
        "now": pool.now,
        "memory": _memory(pool, found) if is_managed else None,
        "asks": asks_of(ad),
        "outputs": [_output(latest, stream) for stream in STREAMS] if latest else [],
        "files": files[:FILES_SHOWN],
        "has_more_files": len(files) > FILES_SHOWN,
        "source": found.submission.source[:SHOWN_BYTES] if is_managed else "",
        "source_is_cut": len(found.submission.source) > SHOWN_BYTES,
    }
    return render(request, "pages/job.html", context)


@pool_page
def why(request: Request, pool: Pool, name: str) -> HttpResponse:
    found = _job_named(request, pool, name)
    analysis = job_explain(actor=request.user, pool=pool, job=found).analysis
    context = {"pool": pool, "job": found, "analysis": analysis, "now": pool.now}
    return render(request, "parts/job_why.html", context)


def _fetched(pool: Pool, job: Job) -> Source | None:
    return sources_of(pool, job).last() if pool.is_mirror else None


def _memory(pool: Pool, job: Job) -> dict[str, object] | None:
    """The offer to raise it, for a job that is held for lack of it."""
    is_held = job.status == Job.Status.HELD
    if not (is_held and pool.takes_actions and is_about_memory(job.hold_code, job.reason)):
        return None
    advice = memory_advice(pool, Job.objects.filter(pk=job.pk))
    return {"advice": advice, "warning": memory_warning(advice.proposed_mb, advice.largest_slot_mb)}


def _why_key(job: Job) -> str:
    """Changes when the analysis is out of date. A job goes to and fro among the blocked causes."""
    return f"{job.version}-{'blocked' if job.wait.cause in BLOCKED else job.wait.cause}"


@pool_page
def download_stream(
    request: Request, pool: Pool, name: str, run: str, stream: Stream
) -> HttpResponseBase:
    found = _job_named(request, pool, name)
    require_managed(request.user, found)
    attempt = sources_of(pool, found).filter(pk=run).first()
    if attempt is None or not attempt.stream_size(stream):
        raise NotFoundError(f"That run of job {found} left no {STREAMS[stream].lower()}.")
    return download(attempt.stream_path(stream), f"{found}.{stream}.txt")


@pool_page
def download_file(request: Request, pool: Pool, name: str, file: str) -> HttpResponseBase:
    found = _job_named(request, pool, name)
    require_managed(request.user, found)
    output = files_of(found).filter(pk=file).exclude(path="").first()
    if output is None:
        raise NotFoundError(f"Job {found} has no such file; it may have expired.")
    saved_as = PurePosixPath(_shown_name(job_ad(found), output)).name
    return download(content_path(output.upload.sha256), saved_as)


@require_POST
@pool_page
def discard(request: Request, pool: Pool, name: str) -> HttpResponse:
    found = _job_named(request, pool, name)
    output_discard(actor=request.user, pool=pool, jobs=Job.objects.filter(pk=found.pk))
    return redirect(reverse("job", args=[pool.name, name], query=request.GET))


def _files(ad: ClassAd, run: Source) -> list[tuple[str, OutputFile]]:
    named = run.outputs.exclude(path="").select_related("upload")[: FILES_SHOWN + 1]
    return [(_shown_name(ad, each), each) for each in named]


def _shown_name(ad: ClassAd, output: OutputFile) -> str:
    name = remapped(as_submitted(ad), output.path)
    return name if name.isprintable() else output.path


def _job_named(request: Request, pool: Pool, name: str) -> Job:
    schedd = request.GET.get("schedd")
    jobs = jobs_meant(request.user, pool, f"{name}@{schedd}" if schedd else name)
    return jobs.select_related("submission")[0]


def asks_of(ad: ClassAd) -> dict[str, object]:
    words = (ad.evaluate("Cmd"), ad.evaluate("Arguments"), ad.evaluate("Args"))
    command = " ".join(word for word in words if word and isinstance(word, str))
    return {
        "command": storable(command.removeprefix(f"{UPLOADS_FOLDER}/")),
        "cores": as_number(ad.evaluate("RequestCpus")),
        "memory_mb": as_number(ad.evaluate("RequestMemory")),
        "requirements": unparse(ad.get("Requirements", True), old_syntax=True),
    }


def _output(run: Source, stream: Stream) -> Output:
    size, tail = run.stream_size(stream), b""
    if size:
        with run.stream_path(stream).open("rb") as file:
            file.seek(max(0, size - SHOWN_BYTES))
            tail = file.read(SHOWN_BYTES)
    return Output(stream, STREAMS[stream], tail.decode(errors="replace"), size)
