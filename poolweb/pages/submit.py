"""Submitting jobs from the browser."""

from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from matchmaking.formats.errors import FormatError
from matchmaking.formats.submit import Entry, Manifest
from matchmaking.models import Pool
from matchmaking.services.checks import require_actions
from matchmaking.services.submissions import Receipt, SubmitRequest, submission_create
from matchmaking.services.uploads import upload_store
from poolweb.pages.common import Request, is_htmx, pool_page, refusals_shown_in
from poolweb.pages.submit_forms import SimpleForm, SubmitFileForm, SubmitForm

WARNINGS_SHOWN = 10


@pool_page
def simple(request: Request, pool: Pool) -> HttpResponse:
    return _page(request, pool, SimpleForm, "pages/submit.html")


@pool_page
def from_file(request: Request, pool: Pool) -> HttpResponse:
    return _page(request, pool, SubmitFileForm, "pages/submit_file.html")


def _page(request: Request, pool: Pool, kind: type[SubmitForm], template: str) -> HttpResponse:
    require_actions(pool)
    form = kind(request.POST, request.FILES) if request.method == "POST" else kind()
    if form.is_valid():
        with refusals_shown_in(form):
            try:
                return _to_its_jobs(request, pool, _submit(request, pool, form))
            except FormatError as error:
                form.blame(error)
    return render(request, template, {"pool": pool, "form": form, "pointer": form.pointer})


def _submit(request: Request, pool: Pool, form: SubmitForm) -> Receipt:
    entries = {}
    for name, file in form.uploads().items():
        stored = upload_store(user=request.user, chunks=file.chunks())
        entries[name] = Entry(size=stored.size, sha256=stored.sha256)
    manifest = Manifest.of_uploads(entries)
    wanted = SubmitRequest(form.submit_file(), manifest, request_id=form.request_id(entries))
    return submission_create(actor=request.user, pool=pool, request=wanted)


def _to_its_jobs(request: Request, pool: Pool, receipt: Receipt) -> HttpResponse:
    messages.success(request, f"Submitted {receipt.jobs:,} job{pluralize(receipt.jobs)}.")
    for warning in receipt.warnings[:WARNINGS_SHOWN]:
        messages.warning(request, str(warning))
    if (unshown := len(receipt.warnings) - WARNINGS_SHOWN) > 0:
        messages.warning(request, f"And {unshown:,} more: poolweb submit --dry-run lists them all.")
    url = f"{reverse('jobs', args=[pool.name])}?submission={receipt.submission.cluster_id}"
    return HttpResponseClientRedirect(url) if is_htmx(request) else HttpResponseRedirect(url)
