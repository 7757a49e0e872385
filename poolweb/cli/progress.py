"""Telling the user how far a long command has got, on standard error."""

import shutil
import sys
from collections.abc import Iterable, Iterator
from typing import Self

import click

from poolweb.cli.terminal import printable

LARGE_BYTES = 16 * 2**20


class Progress:
    """One line that is rewritten on a terminal; elsewhere, a line for each change."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._shown = ""
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._erase()

    def show(self, text: str) -> None:
        if self._is_terminal:
            text = text[: shutil.get_terminal_size().columns - 1]
        if text != self._shown:
            self._erase()
            click.echo(printable(text), err=True, nl=not self._is_terminal)
            self._shown = text

    def say(self, text: str) -> None:
        """A line that stays."""
        self._erase()
        click.echo(printable(text), err=True)

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)

    def metered(self, chunks: Iterable[bytes], what: str, size: int) -> Iterator[bytes]:
        """Passes the chunks on, and shows how far a large transfer has got."""
        step, done = 1 if self._is_terminal else 25, 0
        for chunk in chunks:
            done += len(chunk)
            if size >= LARGE_BYTES:
                self.show(f"{what}: {100 * done // size // step * step}% of {size / 2**20:,.0f} MB")
            yield chunk

    def _erase(self) -> None:
        if self._is_terminal and self._shown:
            click.echo("\r\x1b[K", err=True, nl=False)
            self._shown = ""
