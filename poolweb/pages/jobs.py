"""The list of jobs."""

from django import forms
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import render

from matchmaking.models import Job, Pool
from matchmaking.models.jobs import JobQuerySet
from poolweb.pages.common import Request, filters_of, paged, pool_page

STATUS_TABS = {
    "idle": (Job.Status.IDLE,),
    "running": Job.ON_A_SLOT,
    "held": (Job.Status.HELD,),
    "completed": (Job.Status.COMPLETED,),
    "removed": (Job.Status.REMOVED,),
}
# Any of these can run to megabytes.
BULKY = ("ad", "inputs", "submission__ad", "submission__inputs", "submission__source")


class JobFilter(forms.Form):
    who = forms.ChoiceField(choices=[("everyone", "everyone")], required=False)
    status = forms.ChoiceField(choices=[(name, name) for name in STATUS_TABS], required=False)
    submission = forms.IntegerField(min_value=1, required=False)


def job_rows(jobs: JobQuerySet) -> JobQuerySet:
    """For parts/job_table.html, newest submission first."""
    return jobs.select_related("submission").defer(*BULKY).order_by("-submission_id", "proc_id")


@pool_page
def jobs(request: Request, pool: Pool) -> HttpResponse:
    wanted = filters_of(JobFilter(request.GET))
    found, submission = Job.objects.filter(pool=pool), None
    if wanted["submission"]:
        found = found.filter(submission__cluster_id=wanted["submission"])
        named = pool.submissions.filter(cluster_id=wanted["submission"])
        submission = named.only("pool", "cluster_id", "name", "owner", "user").first()
    elif not wanted["who"] and pool.takes_actions:
        found = found.filter(submission__user=request.user)
    counts = dict(found.order_by().values_list("status").annotate(Count("pk")))
    tabs = {name: sum(counts.get(each, 0) for each in tab) for name, tab in STATUS_TABS.items()}
    if wanted["status"]:
        found = found.filter(status__in=STATUS_TABS[wanted["status"]])
    context = {
        "pool": pool,
        "wanted": wanted,
        "tabs": tabs,
        "total": sum(counts.values()),
        "page": paged(request, job_rows(found)),
        "submission": submission,
    }
    return render(request, "pages/jobs.html", context)
