"""Submitting jobs from the browser."""

import hashlib
import json
from dataclasses import replace

from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.http import require_POST

from matchmaking.formats.errors import FormatError
from matchmaking.formats.submit import Entry, Manifest
from matchmaking.formats.submit.simple import SCRIPT_NAME
from matchmaking.models import Pool
from matchmaking.models.files import content_chunks
from matchmaking.services.errors import InvalidError, ServiceError
from matchmaking.services.mail.outbox import pool_sends_mail
from matchmaking.services.submit.reading import require_submitter
from matchmaking.services.submit.reruns import Rerun, rerun_prepare
from matchmaking.services.submit.submissions import (
    Receipt,
    SubmitRequest,
    submission_create,
    submission_preview,
)
from matchmaking.services.submit.templates import (
    MAX_TEXT_LENGTH,
    template_find,
    template_save,
    templates_of,
)
from poolweb.pages.common import (
    Request,
    fingerprint_of,
    pool_page,
    redirect_page,
    refusals_shown_in,
)
from poolweb.pages.submit_forms import FILE_NAME, SubmitForm, controls_of
from poolweb.pages.submit_review import first_warnings, review_of

TEMPLATES_SHOWN = 6
LINES_SHOWN = 8
# Beyond these, a review takes too long to repeat at each pause in typing.
LIVE_JOBS, LIVE_SLOTS = 1000, 2000

Context = dict[str, object]


@pool_page
def submit(request: Request, pool: Pool) -> HttpResponse:
    require_submitter(request.user, pool)
    rerun, context = _rerun(request, pool), Context()
    form = SubmitForm(request.POST, request.FILES) if request.POST else _fresh(request, rerun)
    if form.is_valid() and "save" in request.POST:
        context = _save(request, form)
    elif form.is_valid():
        wanted = _request(form, rerun)
        # What the form cannot show in full is shown as jobs before it is queued.
        is_seen = request.POST.get("reviewed") == wanted.request_id
        is_simple = "kind" in request.POST and not form.reading.others
        with refusals_shown_in(form):
            try:
                if (is_seen or is_simple) and "preview" not in request.POST:
                    receipt = submission_create(actor=request.user, pool=pool, request=wanted)
                    return _to_its_jobs(request, pool, receipt, warned=not is_simple)
                context = _review(request, pool, wanted) | {"asks": "preview" not in request.POST}
            except FormatError as error:
                form.blame(error)
    if not pool.runs_jobs:
        form.offer_no_sockets()
    for name in form.locked_controls:
        form.fields[name].widget.attrs["disabled"] = True
    templates = templates_of(request.user).defer("text", "script").order_by("-saved_at")
    context |= _beyond(form) | {
        "pool": pool,
        "form": form,
        "pointer": form.pointer,
        "rerun": rerun,
        "templates": templates[:TEMPLATES_SHOWN],
        "sends_mail": pool.runs_jobs and pool_sends_mail(pool),
    }
    return render(request, "pages/submit.html", context)


@require_POST
@pool_page
def in_step(request: Request, pool: Pool) -> HttpResponse:
    """What the page must change for its form and its file to agree."""
    form = SubmitForm(request.POST, request.FILES)
    errors = {name: " ".join(map(str, found)) for name, found in form.errors.items()}
    answer = {
        "text": form.submit_file,
        "shown": json.dumps(form.reading.values),
        "values": controls_of(form.outdated),
        "locked": form.locked_controls,
        "errors": errors,
        "beyond": render_to_string("parts/submit_beyond.html", _beyond(form)),
    }
    return JsonResponse(answer)


@require_POST
@pool_page
def live_review(request: Request, pool: Pool) -> HttpResponse:
    form, context = SubmitForm(request.POST, request.FILES), Context()
    if pool.slots.filter(parent=None)[LIVE_SLOTS:].exists():
        context = {"remark": "This pool is too large to review as you type. Press Preview."}
    elif form.is_valid():
        try:
            wanted = replace(_request(form, _rerun(request, pool)), max_jobs=LIVE_JOBS)
            context = _review(request, pool, wanted)
        except (FormatError, ServiceError) as error:
            context = {"remark": f"No review yet. {error}"}
    return render(request, "parts/submit_review.html", context)


def _rerun(request: Request, pool: Pool) -> Rerun | None:
    name = request.GET.get("again")
    return rerun_prepare(actor=request.user, pool=pool, name=name) if name else None


def _fresh(request: Request, rerun: Rerun | None) -> SubmitForm:
    if rerun:
        return SubmitForm.showing(rerun.text, script=_script_of(rerun))
    if not (number := request.GET.get("template")):
        return SubmitForm.showing()
    if not number.isdecimal() or len(number) > 18:
        raise InvalidError("The template in this address is not a number.")
    template = template_find(request.user, int(number))
    return SubmitForm.showing(template.text, script=template.script, save_as=template.name)


def _script_of(rerun: Rerun) -> str:
    """The script, if it would come back from its box unchanged. Otherwise it stays a file."""
    entry = rerun.kept.get(SCRIPT_NAME)
    if rerun.is_foreign or not entry or not entry.sha256 or entry.size > MAX_TEXT_LENGTH:
        return ""
    text = b"".join(content_chunks(entry.sha256)).decode(errors="replace")
    is_plain = text == f"{text.strip()}\n" and not set(text) & set("\0\r\ufffd")
    return text if is_plain and text.startswith("#!") else ""


def _beyond(form: SubmitForm) -> Context:
    reading = form.reading
    labels = {name: form[name].label for name in reading.locked if name != "executable"}
    return {
        "locked": {labels.get(name, "What to run"): why for name, why in reading.locked.items()},
        "others": list(reading.others.items())[:LINES_SHOWN],
        "more": max(0, len(reading.others) - LINES_SHOWN),
    }


def _save(request: Request, form: SubmitForm) -> Context:
    try:
        template = template_save(
            actor=request.user,
            name=form.cleaned_data["save_as"],
            text=form.submit_file,
            script=form.typed_script,
            replace=form.cleaned_data["replace"],
        )
    except ServiceError as error:
        form.add_error("save_as", str(error))
        return {}
    return {"saved": template}


def _request(form: SubmitForm, rerun: Rerun | None) -> SubmitRequest:
    entries, attached = {}, {}
    for name, file in form.uploads().items():
        hasher = hashlib.sha256()
        for chunk in file.chunks():
            hasher.update(chunk)
        entries[name] = Entry(size=file.size, sha256=hasher.hexdigest())
        attached[hasher.hexdigest()] = file.chunks
    base = SubmitRequest("", Manifest.of_uploads(entries))
    if rerun:
        base = rerun.request(entries, copy_inputs=form.cleaned_data["copy_inputs"])
    # The same for a double click, but not for a form that was gone back to and changed.
    request_id = fingerprint_of(form.cleaned_data["nonce"], form.submit_file, base.manifest.entries)
    files = {**base.attached, **attached}
    return SubmitRequest(form.submit_file, base.manifest, FILE_NAME, {}, request_id, files)


def _review(request: Request, pool: Pool, wanted: SubmitRequest) -> Context:
    preview = submission_preview(actor=request.user, pool=pool, request=wanted)
    return {"review": review_of(preview), "fingerprint": wanted.request_id}


def _to_its_jobs(request: Request, pool: Pool, receipt: Receipt, *, warned: bool) -> HttpResponse:
    messages.success(request, f"Submitted {receipt.jobs:,} job{pluralize(receipt.jobs)}.")
    for warning in [] if warned else first_warnings(receipt.warnings):
        messages.warning(request, warning)
    url = f"{reverse('jobs', args=[pool.name])}?submission={receipt.submission.cluster_id}"
    return redirect_page(request, url)
