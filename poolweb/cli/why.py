"""`poolweb why`."""

from urllib.parse import quote

import click

from poolweb.cli.client import Client, json_option, with_client
from poolweb.cli.job_terms import at_schedd, job_name
from poolweb.cli.why_text import print_explanation


@click.command()
@click.argument("job", type=job_name)
@json_option
@with_client
def why(client: Client, job: str, as_json: bool) -> None:
    """Say why a job waits, and what would help.

    JOB is 12.3, or 12 for that submission's first idle job.
    """
    if "." not in job.partition("@")[0]:
        job = _most_telling(client, job)
    explanation = client.call("GET", f"{client.pool}/jobs/{quote(job, safe='')}/why")
    print_explanation(explanation, as_json=as_json, can_edit=explanation["can_edit"])


def _most_telling(client: Client, submission: str) -> str:
    for state in ("idle", "queued", "all"):
        for job in client.items("jobs", {"job": submission, "state": state}, 1):
            return f"{job['ClusterId']}.{job['ProcId']}{at_schedd(submission)}"
    raise click.ClickException(f"There is no submission {submission}.")
