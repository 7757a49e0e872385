"""Submitting jobs from the browser."""

import hashlib

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.urls import reverse

from matchmaking.engine.job_platforms import platform_summary
from matchmaking.engine.lint import FileFinding, Finding
from matchmaking.formats.errors import FormatError, Notice
from matchmaking.formats.submit import Entry, Manifest
from matchmaking.models import Pool
from matchmaking.services.checks import require_actions
from matchmaking.services.job_previews import SubmitPreview
from matchmaking.services.submissions import (
    Receipt,
    SubmitRequest,
    submission_create,
    submission_preview,
)
from poolweb.pages.common import Request, pool_page, redirect_page, refusals_shown_in
from poolweb.pages.job import asks_of
from poolweb.pages.submit_forms import SimpleForm, SubmitFileForm, SubmitForm

WARNINGS_SHOWN = 10
JOBS_SHOWN = 10


@pool_page
def simple(request: Request, pool: Pool) -> HttpResponse:
    return _page(request, pool, SimpleForm, "pages/submit.html")


@pool_page
def from_file(request: Request, pool: Pool) -> HttpResponse:
    return _page(request, pool, SubmitFileForm, "pages/submit_file.html")


def _page(request: Request, pool: Pool, kind: type[SubmitForm], template: str) -> HttpResponse:
    require_actions(pool)
    form = kind(request.POST, request.FILES) if request.method == "POST" else kind()
    context: dict[str, object] = {"pool": pool, "form": form}
    if form.is_valid():
        wanted = _request(form)
        reviewed = request.POST.get("reviewed") == wanted.request_id or not form.needs_review
        with refusals_shown_in(form):
            try:
                if reviewed and "preview" not in request.POST:
                    receipt = submission_create(actor=request.user, pool=pool, request=wanted)
                    return _to_its_jobs(request, pool, receipt, warned=form.needs_review)
                preview = submission_preview(actor=request.user, pool=pool, request=wanted)
                context |= {"review": _review(preview), "fingerprint": wanted.request_id}
            except FormatError as error:
                form.blame(error)
    return render(request, template, context | {"pointer": form.pointer})


def _request(form: SubmitForm) -> SubmitRequest:
    entries, attached = {}, {}
    for name, file in form.uploads().items():
        hasher = hashlib.sha256()
        for chunk in file.chunks():
            hasher.update(chunk)
        entries[name] = Entry(size=file.size, sha256=hasher.hexdigest())
        attached[hasher.hexdigest()] = file.chunks
    return SubmitRequest(
        form.submit_file(),
        Manifest.of_uploads(entries),
        name=form.cleaned_data.get("name", SubmitFileForm.pasted_name),
        request_id=form.request_id(entries),
        attached=attached,
    )


def _review(preview: SubmitPreview) -> dict[str, object]:
    jobs = [
        asks_of(job) | {"platform": platform_summary(job)} for job in preview.read.jobs[:JOBS_SHOWN]
    ]
    for each in preview.prospects:
        for index in filter(lambda index: index < JOBS_SHOWN, each.jobs[:JOBS_SHOWN]):
            jobs[index] |= {"fitting": each.fitting, "refusing": each.fitting - each.willing}
    return {
        "count": len(preview.read.jobs),
        "jobs": jobs,
        "slots": preview.slots,
        "warnings": _first(preview.notices),
        "findings": _by_line(preview.findings),
        "added_clauses": preview.read.added_clauses,
    }


def _by_line(findings: list[FileFinding]) -> dict[str, list[Finding]]:
    by_line: dict[str, list[Finding]] = {}
    for name, place, finding in findings:
        by_line.setdefault(f"{place.file}:{place.line}: {name}", []).append(finding)
    return by_line


def _first(warnings: list[Notice]) -> list[str]:
    more = len(warnings) - WARNINGS_SHOWN
    rest = [f"And {more:,} more: poolweb submit --dry-run lists them all."] if more > 0 else []
    return [*map(str, warnings[:WARNINGS_SHOWN]), *rest]


def _to_its_jobs(request: Request, pool: Pool, receipt: Receipt, *, warned: bool) -> HttpResponse:
    messages.success(request, f"Submitted {receipt.jobs:,} job{pluralize(receipt.jobs)}.")
    for warning in [] if warned else _first(receipt.warnings):
        messages.warning(request, warning)
    url = f"{reverse('jobs', args=[pool.name])}?submission={receipt.submission.cluster_id}"
    return redirect_page(request, url)
