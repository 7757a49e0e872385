"""A message or a traceback may quote a user's text, which must not pass for a record of its own."""

import logging

from poolweb.cli.terminal import printable


class PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record), keep_lines=True).replace("\n", "\n  ")
