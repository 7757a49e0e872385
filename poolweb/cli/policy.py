"""`poolweb policy`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from matchmaking.engine.settings.scopes import BASE
from matchmaking.formats.config.writer import write_config
from matchmaking.formats.macros import Macros
from poolweb.cli.client import Client, RefusedError, json_option, with_client
from poolweb.cli.config_files import CONFIG_FILE, ConfigFiles
from poolweb.cli.previews import describe
from poolweb.cli.terminal import iso_moment, pointer, print_verbatim, printable

group_option = click.option("--group", help="For this machine group only.")
slot_option = click.option("--slot", type=int, help="For this slot of --machine only, by SlotID.")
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


def send_edit(
    client: Client, edit: Mapping[str, object], comment: str, dry_run: bool, yes: bool
) -> None:
    with refusals_explained():
        if dry_run:
            answer = client.call("POST", f"{client.pool}/policy/preview", json=edit)
        else:
            revision = {**edit, "comment": comment, "confirmed": yes}
            answer = client.call("POST", f"{client.pool}/policy", json=revision)
    warn(answer["warnings"])
    warn_of_findings(answer["findings"])
    click.echo(describe(answer) if dry_run else applied(answer))
    if answer.get("snippet"):
        click.echo(printable(f"\n{answer['snippet']}", keep_lines=True), nl=False)


def warn_of_findings(findings: Mapping[str, list[dict[str, Any]]]) -> None:
    for name, found in findings.items():
        for each in found:
            fix = f" {each['fix']['label']}." if each["fix"] else ""
            warn([f"{name}: {each['message']}{fix}"])
            click.echo(pointer(each["text"], each["start"], each["end"]), err=True)


def given(**options: object) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}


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


def applied(answer: Mapping[str, Any]) -> str:
    number = answer["number"]
    if answer.get("is_sent_later"):
        return f"Saved revision {number}. `poolweb policy machines` shows each machine's result."
    return f"Applied revision {number}." if number else "Nothing changed."


@click.group()
def policy() -> None:
    """Show and edit START, RANK and the other settings."""


@policy.command("set")
@click.argument("settings", nargs=-1, required=True, metavar="NAME=EXPR...")
@group_option
@machine_option
@slot_option
@comment_option
@dry_run_option
@yes_option
@with_client
def set_settings(
    client: Client,
    /,
    settings: tuple[str, ...],
    comment: str,
    dry_run: bool,
    yes: bool,
    **scope: object,
) -> None:
    """Apply a revision. $(NAME) in a setting's own text is its value in the wider scope."""
    send_edit(client, {"changes": assignments(settings), **scope}, comment, dry_run, yes)


@policy.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@group_option
@machine_option
@slot_option
@comment_option
@dry_run_option
@yes_option
@with_client
def unset(
    client: Client,
    /,
    names: tuple[str, ...],
    comment: str,
    dry_run: bool,
    yes: bool,
    **scope: object,
) -> None:
    """Take settings away, so that the wider scope or the default holds again."""
    send_edit(client, {"changes": dict.fromkeys(names), **scope}, comment, dry_run, yes)


@policy.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@group_option
@machine_option
@slot_option
@json_option
@with_client
def show(client: Client, /, names: tuple[str, ...], as_json: bool, **scope: object) -> None:
    """Print each scope's own settings.

    Given a scope or a NAME, print what is in force, and where it comes from.
    """
    chosen = given(**scope, name=list(names) or None)
    answer = client.call("GET", f"{client.pool}/policy{'/effective' * bool(chosen)}", params=chosen)
    if as_json:
        click.echo(json.dumps(answer, indent=2))
    elif chosen:
        for name, value in sorted(answer.items()):
            echo_settings(f"From {', extending '.join(value['sources'])}", {name: value["text"]})
    else:
        echo_settings("The pool", answer["pool"])
        for kind, title in ("groups", "Group"), ("machines", "Machine"):
            for name, own in answer[kind].items():
                echo_settings(f"{title} {name}", own)
        for name, slots in answer["slots"].items():
            for number, own in slots.items():
                echo_settings(f"Slot {number} of {name}", own)


@policy.command()
@group_option
@machine_option
@json_option
@with_client
def machines(client: Client, /, as_json: bool, **scope: object) -> None:
    """On an HTCondor pool, list each machine's result, START and RANK."""
    items: list[dict[str, Any]] = []
    after = ""
    while after is not None:
        wanted = given(**scope, after=after)
        answer = client.call("GET", f"{client.pool}/policy/machines", params=wanted)
        items, after = items + answer["items"], answer["next"]
    if as_json:
        click.echo(json.dumps(items, indent=2))
        return
    if not items:
        click.echo("No machine of an HTCondor pool has been seen here.")
    for each in items:
        lines = [f"{each['startd']}: {each['result']}. {each['detail']}".rstrip()]
        lines += [f"  {it['name']} = {it['text']}  (from {it['origin']})" for it in each["values"]]
        click.echo("\n".join(printable(line.replace("\n", " ")) for line in lines))


def echo_settings(heading: str, settings: Mapping[str, str]) -> None:
    click.echo(f"# {printable(heading)}")
    for name, text in sorted(settings.items()):
        click.echo(printable(f"{name} = {text}", keep_lines=True))


@policy.command()
@group_option
@machine_option
@slot_option
@click.option("--limit", "-n", type=click.IntRange(1, 200), default=20, help="How many to list.")
@click.option("--before", "after", type=int, help="Only those older than this revision.")
@json_option
@with_client
def history(client: Client, /, as_json: bool, **wanted: object) -> None:
    """List revisions, newest first: who, when, why, and what changed."""
    answer = client.call("GET", f"{client.pool}/policy/revisions", params=given(**wanted))
    if as_json:
        click.echo(json.dumps(answer["items"], indent=2))
        return
    for each in answer["items"]:
        author = each["author"] or "the installation"
        when = iso_moment(each["created_at"])
        lines = [f"Revision {each['number']} for {each['scope']}, by {author}, {when}"]
        lines += [f"  {each['comment']}"] if each["comment"] else []
        for it in each["differences"]:
            sides = ("-", it["old"]), ("+", it["new"])
            lines += [f"  {sign} {it['name']} = {text}" for sign, text in sides if text is not None]
        click.echo("\n".join(printable(line.replace("\n", " ")) for line in lines))


@policy.command()
@click.argument("number", type=click.IntRange(min=1))
@click.option("--before", is_flag=True, help="Go back to just before the revision.")
@dry_run_option
@yes_option
@with_client
def restore(client: Client, number: int, before: bool, dry_run: bool, yes: bool) -> None:
    """Put a revision's scope back as the revision left it. This makes a new revision."""
    options = {"before": before, "dry_run": dry_run, "confirmed": yes}
    with refusals_explained():
        answer = client.call(
            "POST", f"{client.pool}/policy/revisions/{number}/restore", json=options
        )
    click.echo(describe(answer["preview"]) if dry_run else applied(answer))


@policy.command("import")
@click.argument("file", type=CONFIG_FILE)
@group_option
@machine_option
@dry_run_option
@yes_option
@with_client
def import_config(client: Client, /, file: str, dry_run: bool, yes: bool, **scope: object) -> None:
    """Take what applies here from an HTCondor config file, as one revision."""
    files = ConfigFiles(file)
    files.read(Macros(BASE))  # finds the files that it includes
    upload = {"text": files.text, "name": file, "includes": files.includes}
    options = {"dry_run": dry_run, "confirmed": yes, **scope}
    with refusals_explained():
        answer = client.call("POST", f"{client.pool}/policy/import", json=upload | options)
    warn(answer["warnings"] + answer["left_out"])
    click.echo(printable(write_config(answer["taken"], "Taken:"), keep_lines=True))
    click.echo(describe(answer["preview"]) if dry_run else applied(answer))


@policy.command()
@group_option
@machine_option
@with_client
def export(client: Client, /, **scope: object) -> None:
    """Print the policy in force as a config file for HTCondor."""
    with client.stream("GET", f"{client.pool}/policy/export", params=given(**scope)) as response:
        print_verbatim(response.read().decode())
