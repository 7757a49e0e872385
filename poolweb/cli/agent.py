"""`poolweb agent`."""

import asyncio
import logging
import os
import socket
import sys
from pathlib import Path

import click
from platformdirs import user_data_path

from poolweb.agent.accounts import DEFAULT_FIRST_UID, MAX_UID
from poolweb.agent.cache import DEFAULT_CACHE_MB
from poolweb.agent.errors import AgentError
from poolweb.agent.main import Agent, Options
from poolweb.agent.restart import restart_in_place
from poolweb.agent.system import default_scratch_parent
from poolweb.cli.terminal import printable
from poolweb.log_format import PlainFormatter

FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.option("--url", envvar="POOLWEB_URL", show_envvar=True, help="The server.")
@click.option(
    "--name", default=socket.gethostname, help="The name to join under.  [default: the host name]"
)
@click.option(
    "--slots",
    type=click.IntRange(1, 4096),
    metavar="N",
    help="Offer N one-core slots, whatever the hardware.",
)
@click.option(
    "--state-dir",
    type=FOLDER,
    envvar="POOLWEB_AGENT_DIR",
    show_envvar=True,
    default=user_data_path("poolweb-agent"),
    show_default=True,
    help="Holds the credential, the records of runs and the cache.",
)
@click.option(
    "--scratch-dir",
    type=FOLDER,
    default=default_scratch_parent(),
    show_default=True,
    help="Each job gets a folder in here.",
)
@click.option(
    "--cache-size",
    type=click.IntRange(min=0),
    metavar="MB",
    default=DEFAULT_CACHE_MB,
    show_default=True,
    help="Keep this much of jobs' input files, so that each is fetched once.",
)
@click.option(
    "--first-uid",
    type=click.IntRange(1, MAX_UID),
    metavar="N",
    default=DEFAULT_FIRST_UID,
    show_default=True,
    help="As root, run each user's jobs as this uid plus the user's number.",
)
@click.option(
    "--console-device",
    "console_devices",
    type=click.Path(readable=False, path_type=Path),
    multiple=True,
    help="Take keyboard idle time from this device, not the usual ones. May be repeated.",
)
@click.option("--stop-jobs-on-exit", is_flag=True, help="End jobs on exit; else they run on.")
@click.option(
    "--restart-as",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="POOLWEB_AGENT_RESTART_AS",
    show_envvar=True,
    help="On SIGUSR2, become this `poolweb-agent`.  [default: the same command again]",
)
@click.option("--parent-pid", type=click.IntRange(1, 2**31 - 1), hidden=True)
def agent(
    *,
    url: str | None,
    name: str,
    slots: int | None,
    state_dir: Path,
    scratch_dir: Path,
    cache_size: int,
    first_uid: int,
    console_devices: tuple[Path, ...],
    stop_jobs_on_exit: bool,
    restart_as: Path | None,
    parent_pid: int | None,
) -> None:
    """Run a pool's jobs on this machine.

    The first time, set POOLWEB_JOIN_TOKEN to a join token from an admin.
    """
    if not url:
        raise click.ClickException("Name the server with --url or POOLWEB_URL.")
    os.umask(os.umask(0o077) | 0o022)  # No job may write to a file of the agent's.
    handler = logging.StreamHandler()
    handler.setFormatter(PlainFormatter("%(asctime)s agent: %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("poolweb.agent").setLevel(logging.INFO)
    options = Options(
        url=url,
        name=name,
        slots=slots,
        state_dir=state_dir.expanduser().absolute(),
        scratch_dir=scratch_dir.expanduser().absolute(),
        cache_bytes=cache_size * 2**20,
        first_uid=first_uid,
        console_devices=console_devices,
        stop_jobs_on_exit=stop_jobs_on_exit,
        parent_pid=parent_pid,
    )
    try:
        running = Agent(options)
        asyncio.new_event_loop().run_until_complete(running.run())
        if running.wants_restart:
            is_subcommand = click.get_current_context().parent is not None
            restart_in_place(restart_as, sys.argv[1 + is_subcommand :])
    except (AgentError, OSError) as error:
        click.ClickException(printable(str(error))).show()
        os._exit(1)
    # An ordinary exit would wait for threads that are resolving a name or removing a huge folder.
    os._exit(0)
