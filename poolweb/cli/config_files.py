"""A config file on this machine, and the files that it includes."""

import os
from pathlib import Path

import click

from matchmaking.formats.config.reader import MAX_CHARACTERS, Config, read_config
from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.macros import Macros
from matchmaking.formats.text import decode

CONFIG_FILE = click.Path(exists=True, dir_okay=False)


class ConfigFiles:
    """Reads a config file and those that it includes, and keeps their texts."""

    def __init__(self, path: str) -> None:
        self.name = path
        self.text = _text_of(Path(path), path)
        self.includes: dict[str, str] = {}
        self._folders = {path: Path(path).parent}

    def read(self, start: Macros) -> Config:
        return read_config(self.text, self.name, start, self._include)

    def _include(self, name: str, by: str) -> str | None:
        path = self._folders[by] / name
        if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a name that is too long
            return None
        self._folders[name], self.includes[name] = path.parent, _text_of(path, name)
        return self.includes[name]


def _text_of(path: Path, name: str) -> str:
    try:
        with path.open("rb") as file:
            # Enough bytes for the reader to see that a longer file is too long.
            return decode(file.read(4 * MAX_CHARACTERS + 4), name)
    except OSError as error:
        raise FormatError(Place(name), f"cannot be read: {error.strerror}") from None
