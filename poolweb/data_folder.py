"""The folder that holds a server's files, and the private files in it."""

import errno
import os
import secrets
import tempfile
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

# Tells clients on this machine where `poolweb up` listens, and holds their token.
CONNECTION_FILE = "connection.json"


def data_folder() -> Path:
    chosen = os.environ.get("POOLWEB_DATA_DIR")
    return Path(chosen).expanduser().absolute() if chosen else user_data_path("poolweb")


def require_writable(folder: Path) -> None:
    """Makes it if need be. It writes no byte, so a server can still start on a full disk."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, "This user may not write there")


def write_private(path: Path, text: str) -> None:
    """Replace a file, all at once, with one that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False, encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)


def stored_secret(folder: Path, name: str = "secret-key") -> str:
    """Random text that is made on first use, and then kept in the folder."""
    path = folder / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(folder / f"{name}.lock"):
        if not path.exists():
            write_private(path, secrets.token_urlsafe(50))
    return path.read_text(encoding="utf-8").strip()
