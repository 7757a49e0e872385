"""Makes and removes the folders that jobs run in."""

import os
import shutil
import stat
from pathlib import Path

from poolweb.agent import system
from poolweb.agent.errors import AgentError
from poolweb.agent.run_folder import Account


def ensure_scratch_parent(path: Path) -> Path:
    """Make the folder if it is missing, check that nobody else controls it; its real path."""
    for folder in (*reversed(path.parents), path):
        if not os.path.lexists(folder):
            folder.mkdir(mode=0o755, exist_ok=True)
            _check(folder, system.foreign_control(folder))
            folder.chmod(0o755)
        _check(folder, system.foreign_control(folder))
    real = path.resolve()
    for folder in (*real.parents, real):
        _check(folder, system.foreign_control(folder) or _closed_to_jobs(folder))
    if system.forbids_programs(real):
        _check(real, "is mounted noexec")
    if not (real.is_dir() and os.access(real, os.W_OK | os.X_OK)):
        _check(real, "is not a folder that the agent can write to")
    return real


def _check(folder: Path, fault: str | None) -> None:
    if fault:
        raise AgentError(
            f"Jobs cannot be run under {folder}, which {fault}. "
            "Choose another place with --scratch-dir."
        )


def _closed_to_jobs(folder: Path) -> str | None:
    if system.can_switch_accounts() and not folder.stat().st_mode & stat.S_IXOTH:
        return "their accounts cannot enter"
    return None


def make_scratch(scratch: Path) -> None:
    # Checked each time: a cleaner of /var/tmp may have removed the parent, for anyone to remake.
    ensure_scratch_parent(scratch.parent)
    scratch.mkdir(mode=0o700)


def hand_over(scratch: Path, files: list[str], account: Account) -> None:
    """The top folder goes last, so the account cannot interfere while root is at work inside."""
    contents = {path for file in map(Path, files) for path in (file, *file.parents[:-1])}
    for path in (*contents, Path()):
        system.give_file(scratch / path, account)


def remove_tree(path: Path) -> None:
    """Never follows a link."""
    if not os.path.lexists(path):
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        system.force_removal(path)
