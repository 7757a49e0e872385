"""`transfer_output_remaps = "name = new name; folder = elsewhere"`."""

import posixpath
import re

from matchmaking.classad import ClassAd

_PAIR = re.compile(r"((?:\\.|[^=;])*)=((?:\\.|[^;])*)")


def remapped(job: ClassAd, path: str) -> str:
    """Where an output belongs, from the job's `Iwd`. Its user chose that, so it can be anywhere."""
    return posixpath.join(*filter(None, remap_parts(job, path)))


def remap_parts(job: ClassAd, path: str) -> tuple[str, str]:
    """The part of that place which the user wrote, and the rest, which the job named."""
    text = job.evaluate("TransferOutputRemaps")
    pairs = _PAIR.findall(text) if isinstance(text, str) else []
    remaps = {_plain(old).rstrip("/"): _plain(new) for old, new in reversed(pairs)}
    folder = path
    while folder:
        if remaps.get(folder):
            is_folder = remaps[folder].endswith("/") and folder == path
            rest = posixpath.basename(path) if is_folder else path[len(folder) + 1 :]
            return remaps[folder], rest
        folder = posixpath.dirname(folder).rstrip("/")
    return "", path


def _plain(text: str) -> str:
    return re.sub(r"\\([=;\\])", r"\1", text.strip())
