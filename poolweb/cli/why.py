"""`poolweb why`."""

from urllib.parse import quote

import click

from poolweb.cli.client import Client, json_option, with_client
from poolweb.cli.why_text import print_explanation


@click.command()
@click.argument("job")
@json_option
@with_client
def why(client: Client, job: str, as_json: bool) -> None:
    """Say why a job waits, and what would help. A job is 12.3."""
    if not job.replace(".", "", 1).isdecimal():
        raise click.ClickException(f"{job[:40]!r} names no job: write 12.3.")
    explanation = client.call("GET", f"{client.pool}/jobs/{quote(job, safe='')}/why")
    print_explanation(explanation, as_json=as_json, can_edit=explanation["can_edit"])
