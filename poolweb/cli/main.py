"""Finds each command's module only when it is asked for, so that most never load Django."""

from importlib import import_module
from io import StringIO
from typing import Any

import click

from matchmaking.formats.errors import FormatError
from poolweb.cli.condor_options import with_two_dashes
from poolweb.cli.terminal import printable

# Under its heading in the help: each command's name, and its "module:function" in this package.
SECTIONS = {
    "Jobs": {
        "submit": "submit:submit",
        "q": "listings:q",
        "why": "why:why",
        "tail": "tail:tail",
        "fetch": "fetch:fetch",
        "history": "listings:history",
        "hold": "actions:hold",
        "release": "actions:release",
        "rm": "actions:rm",
        "qedit": "qedit:qedit",
        "discard": "fetch:discard",
    },
    "The pool": {
        "status": "machines:status",
        "why-idle": "why_idle:why_idle",
        "policy": "policy:policy",
        "userprio": "priorities:userprio",
        "usage": "priorities:usage",
        "groups": "machines:groups",
        "drain": "machines:drain",
        "resume": "machines:resume",
        "maintenance": "maintenance:maintenance",
        "join-token": "enrolment:join_token",
        "revoke": "enrolment:revoke",
        "retire": "enrolment:retire",
        "leases": "leases:leases",
    },
    "HTCondor pools": {
        "import": "imports:import_dumps",
        "connect": "connections:connect",
        "connection": "connections:connection",
    },
    "With no server": {
        "eval": "evaluate:evaluate_command",
        "config": "config:config_command",
        "ads": "ads:ads",
        "negotiate": "negotiate:negotiate_command",
        "simulate": "simulate:simulate_command",
    },
    "Running poolweb": {
        "up": "server:up",
        "agent": "agent:agent",
        "migrate": "server:migrate",
        "web": "server:web",
        "worker": "server:worker",
        "beat": "server:beat",
        "backup": "backups:backup",
        "restore": "backups:restore",
        "recover-admin": "server:recover_admin",
    },
}
COMMANDS = {name: place for section in SECTIONS.values() for name, place in section.items()}


def _load(name: str) -> click.Command:
    module, function = COMMANDS[name].split(":")
    command: click.Command = getattr(import_module(f"poolweb.cli.{module}"), function)
    return command


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return _load(cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        return name, command, with_two_dashes(name, command, words) if name and command else words

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name, _load(name).get_short_help_str(200)) for name in names])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FormatError as error:
            click.echo(printable(str(error), keep_lines=True), err=True)
            ctx.exit(1)
        except click.ClickException as error:
            error.show(shown := StringIO())
            click.echo(printable(shown.getvalue(), keep_lines=True), err=True, nl=False)
            ctx.exit(error.exit_code)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="poolweb")
def main() -> None:
    """A dashboard and matchmaker for compute pools in HTCondor's style."""
