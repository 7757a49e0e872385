"""Finds each command's module only when it is asked for, so that most never load Django."""

from importlib import import_module
from io import StringIO
from typing import Any

import click

from matchmaking.formats.errors import FormatError
from poolweb.cli.terminal import printable

# Each command's name, and its "module:function" in this package.
COMMANDS = {
    "agent": "agent:agent",
    "ads": "ads:ads",
    "import": "imports:import_dumps",
    "connect": "connections:connect",
    "connection": "connections:connection",
    "eval": "evaluate:evaluate_command",
    "negotiate": "negotiate:negotiate_command",
    "simulate": "simulate:simulate_command",
    "submit": "submit:submit",
    "fetch": "fetch:fetch",
    "discard": "fetch:discard",
    "tail": "tail:tail",
    "up": "server:up",
    "web": "server:web",
    "worker": "server:worker",
    "beat": "server:beat",
    "migrate": "server:migrate",
    "backup": "backups:backup",
    "restore": "backups:restore",
    "recover-admin": "server:recover_admin",
    "q": "listings:q",
    "history": "listings:history",
    "status": "machines:status",
    "userprio": "priorities:userprio",
    "usage": "priorities:usage",
    "hold": "actions:hold",
    "release": "actions:release",
    "rm": "actions:rm",
    "qedit": "qedit:qedit",
    "config": "config:config_command",
    "drain": "machines:drain",
    "resume": "machines:resume",
    "join-token": "enrolment:join_token",
    "retire": "enrolment:retire",
    "revoke": "enrolment:revoke",
    "groups": "machines:groups",
    "maintenance": "maintenance:maintenance",
    "leases": "leases:leases",
    "policy": "policy:policy",
    "why": "why:why",
    "why-idle": "why_idle:why_idle",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, function = COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"poolweb.cli.{module}"), function)
        return command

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
