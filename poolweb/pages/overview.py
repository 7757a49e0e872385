"""A pool at a glance."""

from datetime import timedelta

from django.db.models import Count, Q, Sum
from django.http import HttpResponse
from django.shortcuts import redirect, render

from matchmaking.models import Job, Machine, Pool, Slot
from poolweb.pages.common import Request, pool_page
from poolweb.pages.jobs import job_rows
from poolweb.pages.machines import BUSY

RECENT_JOBS = 10
TROUBLES_NAMED = 5
NO_SLOTS = Q(layout=[]) & ~Q(fault="")


def home(request: Request) -> HttpResponse:
    return redirect("overview", Pool.objects.all()[0].name)


@pool_page
def overview(request: Request, pool: Pool) -> HttpResponse:
    now = pool.now
    machines = Machine.objects.filter(pool=pool)
    present = machines.present(now) if pool.runs_jobs else machines
    troubled = pool.machines.filter(~Q(pk__in=present) | Q(resting_until__gt=now) | NO_SLOTS)
    jobs = Job.objects.filter(pool=pool)
    lately = jobs.filter(status=Job.Status.COMPLETED, status_since__gt=now - timedelta(days=1))
    context = {
        "pool": pool,
        "queue": jobs.queued().aggregate(
            running=Count("pk", filter=Q(status__in=Job.ON_A_SLOT)),
            idle=Count("pk", filter=Q(status=Job.Status.IDLE)),
            held=Count("pk", filter=Q(status=Job.Status.HELD)),
        ),
        "completed": lately.count(),
        "cores": Slot.objects.filter(machine__in=present).aggregate(
            total=Sum("cpus", default=0), busy=Sum("cpus", filter=BUSY, default=0)
        ),
        "machines": {"total": machines.count(), "present": present.count()},
        "troubled": troubled[:TROUBLES_NAMED],
        "troubled_unnamed": max(0, troubled.count() - TROUBLES_NAMED),
        "jobs": job_rows(jobs)[:RECENT_JOBS],
        "cycle": pool.cycles.first(),
    }
    return render(request, "pages/overview.html", context)
