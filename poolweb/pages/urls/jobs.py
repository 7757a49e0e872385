from django.urls import path, re_path

from poolweb.pages import holds, job, job_actions, jobs
from poolweb.pages.job_verbs import VERBS

JOB = r"^jobs/(?P<name>[0-9]+\.[0-9]+)/"

pool_pages = [
    path("jobs/", jobs.jobs, name="jobs"),
    path("jobs/holds/", holds.holds, name="holds"),
    re_path(f"^jobs/(?P<verb>{'|'.join(VERBS)})/$", job_actions.act, name="jobs-act"),
    re_path(JOB + "$", job.job, name="job"),
    re_path(JOB + "why/$", job.why, name="job-why"),
    re_path(
        JOB + r"runs/(?P<run>[0-9]+)/(?P<stream>stdout|stderr)$", job.download_stream, name="output"
    ),
    re_path(JOB + r"files/(?P<file>[0-9]+)$", job.download_file, name="output-file"),
    re_path(JOB + r"discard/$", job.discard, name="output-discard"),
]
