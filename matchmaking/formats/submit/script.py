"""Steps through a submit file, from one `queue` statement to the next."""

import re
from collections.abc import Iterator, Mapping

from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.macros import Assignment, Directive, StatementReader
from matchmaking.formats.submit import files, limits
from matchmaking.formats.submit.commands import likely_command
from matchmaking.formats.submit.description import Description, key_of
from matchmaking.formats.submit.queue import Queue, read_queue
from matchmaking.formats.submit.workspace import absolute

COMMAND_LINE = Place("command line")

_OURS = ("cluster", "clusterid", "process", "procid", "step", "row", "itemindex")
_QUEUE = re.compile(r"queue(?:\s(.*))?", re.I | re.S)
_DIRECTIVE = re.compile(r"(include|error|warning)\b([\w\s]*):(.*)", re.I | re.S | re.A)


class Script:
    def __init__(self, description: Description, given: Mapping[str, str]) -> None:
        """`given` is read as if it stood at the top of the file."""
        self._description = description
        self._includes = 0
        self._after_queue: list[Assignment] = []
        for name, text in given.items():
            if not re.fullmatch(r"\+?[\w.]+", name, re.A):
                raise FormatError(COMMAND_LINE, f"{name!r} is not the name of a command or macro")
            if "\0" in text:
                raise FormatError(COMMAND_LINE, f"the value of {name} has a null character")
            description.define(Assignment(COMMAND_LINE, name, text))

    def queues(self, text: str, name: str) -> Iterator[Queue]:
        """At each one, the description holds what is in force there."""
        jobs = number = 0
        for number, queue in enumerate(self._read(text, name), start=1):
            jobs += queue.size
            if jobs > limits.MAX_JOBS:
                message = f"this makes {jobs:,} jobs; a submission holds {limits.MAX_JOBS:,}"
                raise FormatError(queue.place, message)
            if number > limits.MAX_QUEUE_STATEMENTS:
                message = f"a file may have {limits.MAX_QUEUE_STATEMENTS:,} queue statements"
                raise FormatError(queue.place, f"{message}; use `queue ... from` a list")
            self._after_queue.clear()
            yield queue
        if not number:
            raise FormatError(end_of(text, name), "there is no queue statement; end with `queue`")
        for late in self._after_queue:
            message = f"{late.name} comes after the last queue statement, so it has no effect"
            self._description.report.warnings.add(
                late.place, message, f"unused {key_of(late.name)}"
            )

    def _read(self, text: str, name: str) -> Iterator[Queue]:
        self._description.texts[name] = text
        reader = StatementReader(text, name, self._description.macros)
        for statement in reader:
            if isinstance(statement, Assignment):
                self._assign(statement)
            elif match := _QUEUE.fullmatch(statement.text):
                yield read_queue(match[1] or "", statement.place, reader.lines(), self._description)
            else:
                yield from self._direct(statement)

    def _assign(self, assignment: Assignment) -> None:
        key, place = key_of(assignment.name), assignment.place
        if key == "queue":
            raise FormatError(place, "queue takes no =; write `queue 3`")
        if key in _OURS:
            message = f"{assignment.name} is numbered for each job, so this line has no effect"
            self._description.report.warnings.add(place, message, f"unused {key}")
            return
        _, earlier = self._description.origins.get(key, ("", None))
        if earlier == COMMAND_LINE and f"$({key}" not in assignment.text.lower():
            message = (
                f"this replaces the {assignment.name} from the command line; "
                f"to give only a default, use $({assignment.name}:default)"
            )
            self._description.report.warnings.add(place, message)
        self._description.define(assignment)
        self._after_queue.append(assignment)

    def _direct(self, directive: Directive) -> Iterator[Queue]:
        place, match = directive.place, _DIRECTIVE.fullmatch(directive.text)
        if not match:
            raise FormatError(place, _not_understood(directive.text))
        word, text = match[1].lower(), self._description.expand(match[3], place).strip()
        if word == "error":
            raise FormatError(place, text)
        if word == "warning":
            self._description.report.warnings.add(place, text)
        else:
            yield from self._include(text, match[2].lower().split(), place)

    def _include(self, name: str, options: list[str], place: Place) -> Iterator[Queue]:
        workspace = self._description.workspace
        if options not in ([], ["ifexist"]):
            raise FormatError(place, "commands are never run; only `include : FILE` is read")
        if options and not workspace.find(absolute(workspace.folder, name)):
            return
        self._includes += 1
        if self._includes > limits.MAX_INCLUDES:
            raise FormatError(place, f"there are more than {limits.MAX_INCLUDES} includes")
        yield from self._read(files.read_text(workspace, name, limits.MAX_FILE_BYTES, place), name)


def end_of(text: str, name: str) -> Place:
    return Place(name, text.removesuffix("\n").count("\n") + 1)


def _not_understood(line: str) -> str:
    word = re.split(r"[\s=:]", line, maxsplit=1)[0]
    if line.startswith("{\\rtf"):
        return "this is a rich text file; save it as plain text"
    if word.lower() == "use":
        return "`use` templates come from an HTCondor pool's config; write out their commands"
    command = likely_command(word)
    hint = f"; did you mean `{command} = ...`?" if command else ""
    return f"{line[:80]!r} is neither `name = value` nor a queue statement{hint}"
