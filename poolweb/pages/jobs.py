"""The list of jobs, in batches or one by one."""

from dataclasses import replace
from functools import partial
from typing import Any

from django.db.models import TextField, Value, Window
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Coalesce, Left, RowNumber
from django.http import HttpResponse
from django.shortcuts import render

from matchmaking.models import Job, Pool
from matchmaking.models.jobs import JobQuerySet
from matchmaking.services.errors import BadExpressionError, InvalidError
from matchmaking.services.jobs.lists import BATCH_SORTS, JOB_SORTS, JobList
from matchmaking.services.jobs.selection import HISTORY_STATUSES, Selection
from poolweb.pages.batch_rows import JOBS_SHOWN, batch_rows
from poolweb.pages.common import Request, is_htmx, pool_page
from poolweb.pages.job_filter import filter_chips, filter_query, selection_of, wanted_by
from poolweb.pages.lists import COUNT_CAP, Sorting, capped, page_read
from poolweb.pages.pointer import Pointer

QUEUE_TABS = {"idle": (Job.Status.IDLE,), "running": Job.ON_A_SLOT, "held": (Job.Status.HELD,)}
HISTORY_TABS = ("completed", "failed", "removed")
BULK_VERBS = ("hold", "release", "prioritise", "edit", "remove")
# Any of these can run to megabytes.
BULKY = ("ad", "inputs", "submission__ad", "submission__inputs", "submission__source")
WORDS_READ = 200
# The search form has fields for these, and hides the rest of the address.
TYPED = ("q", "constraint", "user", "machine", "exit_code", "from", "to")


def job_rows(jobs: JobQuerySet) -> JobQuerySet:
    """For parts/job_table.html, newest submission first."""
    return jobs.select_related("submission").defer(*BULKY).order_by("-submission_id", "proc_id")


def wide_rows(keys: list[int]) -> list[Job]:
    """With their commands, which are read only once the rows are chosen."""
    rows = job_rows(Job.objects.filter(pk__in=keys)).annotate(
        program=_text_of("Cmd"), arguments=_text_of("Arguments", "Args")
    )
    found = {row.pk: row for row in rows}
    return [found[key] for key in keys if key in found]


def _text_of(*names: str) -> Left:
    held = (KeyTextTransform(name, ad) for ad in ("ad", "submission__ad") for name in names)
    return Left(Coalesce(*held, Value(""), output_field=TextField()), WORDS_READ)


@pool_page
def jobs(request: Request, pool: Pool) -> HttpResponse:
    wanted, selection = wanted_by(request), selection_of(request, pool)
    is_flat = wanted["view"] == "jobs" or (selection.submission is not None and not wanted["view"])
    sort = _sort(request, is_flat)
    is_live = _is_cheap(selection, sort)
    context: dict[str, Any] = {
        "pool": pool,
        "now": pool.now,
        "wanted": wanted,
        "is_mine": bool(selection.owners) and not wanted["user"],
        "is_flat": is_flat,
        "is_live": is_live,
        "chips": filter_chips(request, selection),
        "filter_query": filter_query(request),
        "kept": [pair for pair in request.GET.items() if pair[0] not in (*TYPED, "page", "open")],
        "sorting": Sorting(sort.removeprefix("-"), sort.startswith("-"), ()),
        "history_tabs": HISTORY_TABS,
        "bulk_verbs": BULK_VERBS,
    }
    if not is_live and not is_htmx(request):
        context["live_frame"] = "parts/job_results.html"
    if selection.submission is not None:
        named = pool.submissions.filter(cluster_id=selection.submission)
        named = named.filter(schedd=selection.schedd) if selection.schedd else named
        context["submission"] = named.only(
            "pool", "cluster_id", "name", "owner", "user", "schedd"
        ).first()
    try:
        listed = JobList(request.user, pool, selection)
    except InvalidError as error:
        if error.field != "constraint":
            raise
        if isinstance(error, BadExpressionError):
            context["pointer"] = Pointer.at("constraint", error.text, error.offset)
        return render(request, "pages/jobs.html", context | {"problem": error}, status=400)
    context |= _counts(request, pool, selection, listed, is_live)
    context |= _flat(request, listed, sort) if is_flat else _batched(request, listed, sort)
    return render(request, "pages/jobs.html", context)


def _sort(request: Request, is_flat: bool) -> str:
    sort, known = request.GET.get("sort", ""), JOB_SORTS if is_flat else BATCH_SORTS
    if sort and sort.removeprefix("-") not in known:
        raise InvalidError(f"This list sorts by {', '.join(known)}, not by {sort[:40]}.")
    return sort


def _is_cheap(selection: Selection, sort: str) -> bool:
    """Whether the list may refresh itself. One that searches history or evaluates may not."""
    if selection.constraint.strip():
        return False
    if selection.is_within_queue or selection.submission is not None:
        return True
    return not sort and replace(selection, owners=()).is_everything


def _counts(
    request: Request, pool: Pool, selection: Selection, listed: JobList, is_live: bool
) -> dict[str, object]:
    """A constraint is evaluated once, so under a status it leaves the other tabs uncounted."""
    knows_tabs = not (selection.status and selection.constraint.strip())
    whole = listed
    if selection.status not in ("", "queued") and knows_tabs:
        whole = JobList(request.user, pool, replace(selection, status=""))
    tabs = {
        name: sum(each.jobs for each in whole.queued if each.status in statuses)
        for name, statuses in QUEUE_TABS.items()
    }
    queued = 0 if selection.status in HISTORY_STATUSES else sum(tabs.values())
    queued = tabs.get(selection.status, queued)
    spares_history = is_live and selection.submission is None and not selection.is_within_queue
    is_of_queue = spares_history or selection.is_within_queue
    return {
        "tabs": tabs,
        "knows_tabs": knows_tabs,
        "queued": queued,
        "count": queued if is_of_queue else capped(listed.count(COUNT_CAP + 1)),
        "noun": "queued job" if spares_history else "job",
    }


def _flat(request: Request, listed: JobList, sort: str) -> dict[str, object]:
    page = page_read(request, partial(listed.keys, sort))
    return {"page": page, "jobs": wide_rows(page.object_list)}


def _batched(request: Request, listed: JobList, sort: str) -> dict[str, object]:
    page = page_read(request, partial(listed.batches, sort))
    rows = batch_rows(request, page.object_list)
    keys = [row.key for row in rows if row.is_open]
    if not keys:
        return {"page": page, "batches": rows}
    place = Window(RowNumber(), partition_by="submission", order_by="proc_id")
    firsts = (
        listed.jobs.filter(submission__in=keys).annotate(place=place).filter(place__lte=JOBS_SHOWN)
    )
    by_key = {row.key: row for row in rows}
    for job in wide_rows(list(firsts.values_list("pk", flat=True))):
        by_key[job.submission_id].jobs.append(job)
    return {"page": page, "batches": rows}
