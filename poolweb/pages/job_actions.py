"""The buttons that hold, release and remove jobs."""

from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from matchmaking.models import Job, Pool
from matchmaking.services.jobs import Outcome, job_hold, job_release, job_remove, jobs_named
from poolweb.pages.common import Request, pool_page
from poolweb.pages.jobs import job_rows

# The service, what it did, and why it would leave a job alone.
ACTIONS = {
    "hold": (job_hold, "Held", "already held or finished"),
    "release": (job_release, "Released", "not held"),
    "remove": (job_remove, "Removed", "already finished"),
}
JOBS_NAMED = 10


@require_POST
@pool_page
def act(request: Request, pool: Pool, verb: str) -> HttpResponse:
    names, back = request.POST.getlist("job"), _way_back(request, pool)
    if not names:
        messages.warning(request, f"Tick the jobs to {verb} first.")
        return HttpResponseRedirect(back)
    jobs = jobs_named(pool, names)
    if verb == "remove" and "confirmed" not in request.POST and (count := jobs.queued().count()):
        context = {
            "pool": pool,
            "names": names,
            "back": back,
            "count": count,
            "running": jobs.filter(status__in=Job.ON_A_SLOT).count(),
            "jobs": job_rows(jobs.queued())[:JOBS_NAMED],
            "unnamed": max(0, count - JOBS_NAMED),
        }
        return render(request, "pages/jobs_remove.html", context)
    service, done, obstacle = ACTIONS[verb]
    outcome = service(actor=request.user, pool=pool, jobs=jobs)
    level = messages.SUCCESS if outcome.changed else messages.WARNING
    messages.add_message(request, level, _sentence(outcome, done, obstacle))
    return HttpResponseRedirect(back)


def _way_back(request: Request, pool: Pool) -> str:
    back = request.POST.get("back", "")
    is_ours = back.startswith("/") and url_has_allowed_host_and_scheme(back, allowed_hosts=None)
    return back if is_ours else reverse("jobs", args=[pool.name])


def _sentence(outcome: Outcome, done: str, obstacle: str) -> str:
    sentence = f"{done} {outcome.changed:,} job{pluralize(outcome.changed)}."
    if outcome.unchanged:
        sentence += f" {outcome.unchanged:,} {pluralize(outcome.unchanged, 'was,were')} {obstacle}."
    return sentence
