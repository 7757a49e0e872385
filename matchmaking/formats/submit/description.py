"""The commands and macros in force at one point of a submit file."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.macros import Assignment, MacroError, Macros
from matchmaking.formats.submit.commands import COMMAND_NAMES, SPELLINGS, likely_command
from matchmaking.formats.submit.limits import CHARACTERS_PER_UNIT, MAX_NOTICES
from matchmaking.formats.submit.report import Report
from matchmaking.formats.submit.setting import PLAIN_QUOTES, Setting
from matchmaking.formats.submit.workspace import Workspace

CUSTOM_PREFIX = "my."
MAX_STAGES = 20

_STRING = re.compile(r'"[^"]*"')
_REMARK = re.compile(r"(?:^|\s)#")
_OPENING_QUOTES = ("\u201c", "\u201d", "\u201e")


class Stage(NamedTuple):
    """How things stood for the first job of a queue statement."""

    first_job: int
    assignments: int  # how many had been read
    macros: Macros


class Description:
    def __init__(self, workspace: Workspace, report: Report, name: str, cluster_id: int) -> None:
        self.workspace = workspace
        self.report = report
        self.macros = Macros(
            _built_in(workspace, name, cluster_id),
            environ=workspace.environ,
            seed=workspace.seed,
            folder=workspace.folder,
        )
        # By lower-case name: each macro's or loop variable's spelling, and where it was last set.
        self.origins: dict[str, tuple[str, Place]] = {}
        self.custom_keys: list[str] = []
        self.request_keys: list[str] = []
        # The settings that were read since a caller last cleared this.
        self.seen: list[Setting] = []
        self._used: set[str] = set()
        # For lint: every definition in order, the first queue statements, and the files by name.
        self.assignments: list[Assignment] = []
        self.stages: list[Stage] = []
        self.texts: dict[str, str] = {}

    def note_stage(self, first_job: int) -> None:
        if len(self.stages) < MAX_STAGES:
            self.stages.append(Stage(first_job, len(self.assignments), self.macros.copy()))

    def define(self, assignment: Assignment) -> None:
        name, text, place = assignment.name, assignment.text, assignment.place
        if "#" in text and _REMARK.search(_STRING.sub("x", text)):
            message = f"the # remark is part of the value of {name}; give it a line of its own"
            self.report.warnings.add(place, message)
        steps = self.macros.steps
        try:
            self.macros.define(key_of(name), text)
        except MacroError as error:
            raise FormatError(place, str(error)) from None
        self.declare(name, place)
        self.assignments.append(assignment)
        self.report.spend(self.macros.steps - steps, place)

    def declare(self, name: str, place: Place) -> None:
        key = key_of(name)
        if key not in self.origins and key.startswith(CUSTOM_PREFIX):
            self.custom_keys.append(key)
        if key not in self.origins and key.startswith("request_"):
            self.request_keys.append(key)
        self.origins[key] = (name, place)

    def get(self, command: str) -> Setting | None:
        """A command under any of its spellings, or a macro by its lower-case name."""
        for key in SPELLINGS.get(command) or (command,):
            if key in self.origins and (setting := self._setting(key)):
                return setting
        return None

    def expand(self, text: str, place: Place) -> str:
        return self._expanded(text, place, is_name=False)

    def take_asked(self) -> set[str]:
        """The macros and functions that were used since the last call."""
        asked, self.macros.asked = self.macros.asked, set()
        self._used |= asked
        return asked

    def warn_of_unused(self) -> None:
        self.take_asked()
        unused = [key for key in self.origins if key not in self._used]
        for key in unused[: MAX_NOTICES + 1]:
            name, place = self.origins[key]
            if key in COMMAND_NAMES or key.startswith(CUSTOM_PREFIX):
                message = f"{name} has no effect on any job"
            elif command := likely_command(name):
                message = f"{name} is not a submit command and is not used; did you mean {command}?"
            else:
                message = f"{name} is not a submit command, and nothing uses $({name})"
            self.report.warnings.add(place, message, topic=f"unused {key}")

    def _setting(self, key: str) -> Setting | None:
        name, place = self.origins[key]
        text = self._expanded(key, place, is_name=True).strip()
        if not text:
            return None
        if not text.isascii() and text != (plain := text.translate(PLAIN_QUOTES)):
            message = (
                f"{name} has typographic quotes or non-breaking spaces. They count as plain ones "
                "only where they enclose the value, or in an expression; retype them"
            )
            self.report.warnings.add(place, message)
            text = plain if text.startswith(_OPENING_QUOTES) else text
        setting = Setting(name, text, place)
        self.seen.append(setting)
        return setting

    def _expanded(self, source: str, place: Place, *, is_name: bool) -> str:
        macros = self.macros
        steps = macros.steps
        try:
            text = (macros.lookup(source) or "") if is_name else macros.expand(source)
        except MacroError as error:
            raise FormatError(place, str(error)) from None
        self.report.spend(1 + macros.steps - steps + len(text) // CHARACTERS_PER_UNIT, place)
        if macros.missing:
            self._warn_of_missing(place)
        return text

    def _warn_of_missing(self, place: Place) -> None:
        for use in sorted(self.macros.missing):
            result = "UNDEFINED" if use.startswith("$ENV") else "nothing"
            self.report.warnings.add(place, f"{use} is not set, so it expands to {result}")
        self.macros.missing.clear()


def key_of(name: str) -> str:
    """`+Name` is another spelling of `MY.Name`."""
    return (CUSTOM_PREFIX + name[1:] if name.startswith("+") else name).lower()


def _built_in(workspace: Workspace, name: str, cluster_id: int) -> Mapping[str, str]:
    time = workspace.time
    return {
        "Cluster": str(cluster_id),
        "ClusterId": str(cluster_id),
        "JobId": f"{cluster_id}.$(ProcId)",
        **dict.fromkeys(("Process", "ProcId", "Step", "Row", "ItemIndex"), "0"),
        **dict.fromkeys(("Item", "Node"), ""),
        "SUBMIT_FILE": name.replace("$", "$(DOLLAR)"),
        "SUBMIT_TIME": str(int(time.timestamp())),
        "YEAR": str(time.year),
        "MONTH": f"{time.month:02}",
        "DAY": f"{time.day:02}",
        "IsLinux": "1",
        "IsWindows": "0",
    }
