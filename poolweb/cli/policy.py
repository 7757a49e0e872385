"""`poolweb policy`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import click

from matchmaking.engine.scopes import BASE
from matchmaking.formats.config.writer import write_config
from matchmaking.formats.macros import Macros
from poolweb.cli.client import Client, RefusedError, json_option, with_client
from poolweb.cli.config import CONFIG_FILE, ConfigFiles
from poolweb.cli.terminal import counted, printable

EFFECTS = {
    "starting": "Would start",
    "evicted": "Would be evicted",
    "stranded": "Would have no machine to run on",
}
JOBS_NAMED = 10

machine_option = click.option("--machine", help="For this machine only, not the whole pool.")
comment_option = click.option("--comment", "-m", default="", help="Why; kept with the revision.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what it would do.")
yes_option = click.option("--yes", is_flag=True, help="Even if it evicts or strands jobs.")


def assignments(words: Iterable[str]) -> dict[str, str]:
    pairs = [word.partition("=") for word in words]
    for name, equals, _ in pairs:
        if not equals:
            raise click.ClickException(
                f"Write NAME=EXPR, in quotes if it has spaces, not {name!r}."
            )
    return {name.strip(): text for name, _, text in pairs}


def describe(preview: Mapping[str, list[str]]) -> str:
    lines = [
        f"{effect}: {counted(len(jobs), 'job')} "
        f"({' '.join(jobs[:JOBS_NAMED])}{' ...' * (len(jobs) > JOBS_NAMED)})"
        for key, effect in EFFECTS.items()
        if (jobs := preview[key])
    ]
    return "\n".join(lines) or "No job in the queue would start, be evicted or be stranded by this."


def pointer(text: str, offset: int) -> str:
    """The line of `text` around `offset`, with a mark under that character."""
    start = max(text.rfind("\n", 0, offset) + 1, offset - 60)
    line = text[start : offset + 30].partition("\n")[0]
    return f"  {printable(line)}\n  {' ' * (offset - start)}^"


def send_edit(
    client: Client,
    changes: Mapping[str, str | None],
    machine: str | None,
    comment: str,
    dry_run: bool,
    yes: bool,
) -> None:
    edit = {"changes": changes, "machine": machine}
    with refusals_explained():
        if dry_run:
            answer = client.call("POST", f"{client.pool}/policy/preview", json=edit)
        else:
            revision = edit | {"comment": comment, "confirmed": yes}
            answer = client.call("POST", f"{client.pool}/policy", json=revision)
    warn(answer["warnings"])
    click.echo(describe(answer) if dry_run else applied(answer["number"]))


@contextmanager
def refusals_explained() -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        details, lines = error.details, [error.details["error"]]
        if "offset" in details:
            lines.append(pointer(details["text"], details["offset"]))
        if "preview" in details:
            lines += [describe(details["preview"]), "Add --yes to apply it."]
        raise RefusedError(details | {"error": "\n".join(lines)}) from None


def warn(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        click.echo(printable(sentence), err=True)


def applied(number: int | None) -> str:
    return f"Applied revision {number}." if number else "Nothing changed."


@click.group()
def policy() -> None:
    """Show and edit START, RANK and the other settings."""


@policy.command("set")
@click.argument("settings", nargs=-1, required=True, metavar="NAME=EXPR...")
@machine_option
@comment_option
@dry_run_option
@yes_option
@with_client
def set_settings(
    client: Client,
    settings: tuple[str, ...],
    machine: str | None,
    comment: str,
    dry_run: bool,
    yes: bool,
) -> None:
    """Apply a revision. $(NAME) in a setting's own text is its value in the wider scope."""
    send_edit(client, assignments(settings), machine, comment, dry_run, yes)


@policy.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@machine_option
@comment_option
@dry_run_option
@yes_option
@with_client
def unset(
    client: Client,
    names: tuple[str, ...],
    machine: str | None,
    comment: str,
    dry_run: bool,
    yes: bool,
) -> None:
    """Take settings away, so that the wider scope or the default holds again."""
    send_edit(client, dict.fromkeys(names), machine, comment, dry_run, yes)


@policy.command()
@json_option
@with_client
def show(client: Client, as_json: bool) -> None:
    """Print the settings that differ from the defaults."""
    in_force = client.call("GET", f"{client.pool}/policy")
    if as_json:
        click.echo(json.dumps(in_force, indent=2))
        return
    scopes = {"The pool": in_force["pool"]}
    scopes |= {f"Machine {name}": own for name, own in in_force["machines"].items()}
    for scope, settings in scopes.items():
        click.echo(f"# {printable(scope)}")
        for name, text in sorted(settings.items()):
            click.echo(printable(f"{name} = {text}", keep_lines=True))


@policy.command("import")
@click.argument("file", type=CONFIG_FILE)
@machine_option
@dry_run_option
@yes_option
@with_client
def import_config(client: Client, file: str, machine: str | None, dry_run: bool, yes: bool) -> None:
    """Take what applies here from an HTCondor config file, as one revision."""
    files = ConfigFiles(file)
    files.read(Macros(BASE))  # finds the files that it includes
    upload = {"text": files.text, "name": file, "includes": files.includes}
    options = {"machine": machine, "dry_run": dry_run, "confirmed": yes}
    with refusals_explained():
        answer = client.call("POST", f"{client.pool}/policy/import", json=upload | options)
    warn(answer["warnings"] + answer["left_out"])
    click.echo(printable(write_config(answer["taken"], "Taken:"), keep_lines=True))
    click.echo(describe(answer["preview"]) if dry_run else applied(answer["number"]))


@policy.command()
@machine_option
@with_client
def export(client: Client, machine: str | None) -> None:
    """Print the policy in force as a config file for HTCondor."""
    chosen = {"machine": machine} if machine else {}
    with client.stream("GET", f"{client.pool}/policy/export", params=chosen) as response:
        click.echo(response.read(), nl=False)
