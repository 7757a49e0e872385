"""Prints the jobs that a submit file would make."""

import json
import shlex
from collections.abc import Iterable

import click

from matchmaking.classad import ClassAd, unparse
from matchmaking.engine.lint import FileFinding, lint_submission
from matchmaking.formats.errors import Notice
from matchmaking.formats.submit import Submission, job_arguments, job_environment
from matchmaking.formats.wording import counted
from poolweb.cli.terminal import printable

JOBS_SHOWN = 20


def print_notices(notices: Iterable[Notice], label: str) -> None:
    for notice in notices:
        click.echo(printable(f"{notice.place}: {label}: {notice.message}"), err=True)


def print_dry_run(submission: Submission, *, as_json: bool) -> None:
    findings = lint_submission(submission)
    print_notices([*submission.warnings, *(each.notice for each in findings)], "warning")
    print_notices(submission.refusals, "would be refused")
    if as_json:
        click.echo(json.dumps(_document(submission, findings)))
    else:
        click.echo("\n".join(map(printable, _summary(submission))))


def _document(submission: Submission, findings: list[FileFinding]) -> dict[str, object]:
    shared = submission.shared.to_json()
    return {
        "jobs": [shared | _own_and_evaluated(job, submission).to_json() for job in submission.jobs],
        "argv": [job_arguments(job) for job in submission.jobs],
        "env": [job_environment(job) for job in submission.jobs],
        "warnings": [str(it) for it in (*submission.warnings, *(each.notice for each in findings))],
        "findings": [each.to_json() for each in findings],
        "refusals": [str(notice) for notice in submission.refusals],
        "added_clauses": submission.added_clauses,
    }


def _own_and_evaluated(job: ClassAd, submission: Submission) -> ClassAd:
    ad = ClassAd(dict(job.own_items()))
    for name in job:
        if name.startswith("Request") or name.lower() in submission.custom_attributes:
            ad[name] = job.evaluate(name)
    return ad


def _summary(submission: Submission) -> list[str]:
    jobs = submission.jobs
    lines = [f"{counted(len(jobs), 'job')} would be submitted."]
    if not jobs:
        return lines
    lines += ["", "Unless a job says otherwise:"]
    lines += [f"  {name} = {unparse(value)}" for name, value in sorted(submission.shared.items())]
    lines += ["", "Added to Requirements:", *(f"  {c}" for c in submission.added_clauses), ""]
    for job in jobs[:JOBS_SHOWN]:
        command = shlex.join([str(job["Cmd"]), *job_arguments(job)])
        lines.append(f"Job {job['ProcId']}: {command}")
        lines += [f"  {name} = {unparse(v)}" for name, v in job.own_items() if name != "ProcId"]
    if len(jobs) > JOBS_SHOWN:
        lines.append(f"... and {len(jobs) - JOBS_SHOWN:,} more; --json lists them all.")
    return lines
