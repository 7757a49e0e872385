"""Writes settings as a config file that HTCondor reads back the same."""

from collections.abc import Mapping
from itertools import count


def write_config(settings: Mapping[str, str], heading: str) -> str:
    lines = [f"# {line}".rstrip() for line in heading.splitlines()]
    return "\n".join([*lines, *(_statement(*each) for each in settings.items()), ""])


def _statement(name: str, text: str) -> str:
    """A block keeps a line break from starting a new setting, and a backslash from joining one."""
    if "\n" not in text and "\r" not in text and not text.endswith("\\"):
        return f"{name} = {text}".rstrip()
    tags = (f"end{number or ''}" for number in count())
    tag = next(tag for tag in tags if f"@{tag}" not in text)
    return f"{name} @={tag}\n{text}\n@{tag}"
