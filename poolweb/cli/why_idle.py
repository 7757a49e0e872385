"""`why-idle`."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import click

from poolweb.cli.client import Client, with_client
from poolweb.cli.terminal import printable

SIDES = {"slot_clauses": "The slot's clauses", "job_clauses": "The jobs' clauses"}


@click.command()
@click.argument("slot")
@click.option("--json", "as_json", is_flag=True, help="Print the API's answer.")
@with_client
def why_idle(client: Client, slot: str, as_json: bool) -> None:
    """Say why SLOT, such as slot1@node7, has no job."""
    if not slot.strip("."):
        raise click.ClickException("Name a slot, such as slot1@node7.")
    answer = client.call("GET", f"{client.pool}/slots/{quote(slot, safe='')}/why")
    lines = [json.dumps(answer, indent=2)] if as_json else map(printable, _lines(answer))
    click.echo("\n".join(lines))


def _lines(answer: dict[str, Any]) -> Iterator[str]:
    yield f"{answer['slot']}: {answer['sentence']}"
    if answer["funnel"]:
        yield from ("", f"{'Jobs':>9}")
        yield from (f"{stage['jobs']:>9,}  {stage['label']}" for stage in answer["funnel"])
    for key, title in SIDES.items():
        if answer[key]:
            yield from ("", f"{'False':>9} {'Undefined':>9} {'Error':>9}  {title}")
        for clause in answer[key]:
            counts = " ".join(f"{clause[it]:>9,}" for it in ("false", "undefined", "error"))
            missing = f"  (missing: {', '.join(clause['missing'])})" if clause["missing"] else ""
            yield f"{counts}  {clause['text']}{missing}"
