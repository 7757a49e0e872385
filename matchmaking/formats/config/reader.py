"""Reads an HTCondor config file. Nothing in it is ever run."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import accumulate, pairwise

from matchmaking.formats.config.templates import TEMPLATES, TemplateError, Use
from matchmaking.formats.errors import FormatError, Notice, Place
from matchmaking.formats.macros import Assignment, Directive, MacroError, Macros, StatementReader

MAX_CHARACTERS = 4_000_000
MAX_STEPS = 1_000_000
MAX_INCLUDES = 200
MAX_INCLUDE_DEPTH = 20

# Gives an included file's text, by its path and the including file's; None if there is none.
Includer = Callable[[str, str], str | None]

KEYWORD = re.compile(r"(use|include|error|warning)\b([^:=]*):(.*)", re.I | re.S)
OLD_ASSIGNMENT = re.compile(r"([\w.]+)\s*:(.*)", re.S)
TEMPLATE_CALL = re.compile(r"(\w+)\s*(?:\((.*)\))?", re.S)
STRAIGHT_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019\u00a0", "\"\"'' ")


@dataclass
class Config:
    macros: Macros
    # The file's texts, in which $(NAME) of a setting from a wider scope is left to bind late.
    typed: Macros
    places: dict[str, Place] = field(default_factory=dict)  # by lower-case name
    warnings: list[Notice] = field(default_factory=list)
    # For lint: every definition in order, the `use` lines that made some, and the files by name.
    assignments: list[Assignment] = field(default_factory=list)
    template_places: set[Place] = field(default_factory=set)
    texts: dict[str, str] = field(default_factory=dict)

    def knobs(self) -> dict[str, str]:
        return {name: self.expanded(name) or "" for name in self.typed.names()}

    def expanded(self, name: str) -> str | None:
        place = self.places.get(name.lower()) or next(iter(self.places.values()), Place("config"))
        try:
            if self.macros.steps > MAX_STEPS:
                raise MacroError(f"the file takes over {MAX_STEPS:,} macro substitutions")
            return self.macros.lookup(name)
        except MacroError as error:
            raise FormatError(place, str(error)) from None


def read_config(
    text: str, name: str, start: Macros, include: Includer, wider: Iterable[str] | None = None
) -> Config:
    """`start` holds what is defined before the file; `wider` names what of that may change."""
    typed = start.copy() if wider is None else Macros({each: f"$({each})" for each in wider})
    reader = _Reader(Config(start.copy(), typed), include)
    reader.read(text, name, depth=0)
    return reader.config


@dataclass
class _Reader:
    config: Config
    include: Includer
    includes: int = 0
    characters: int = 0

    def read(self, text: str, name: str, depth: int) -> None:
        self._spend(Place(name), len(text))
        self.config.texts[name] = text
        for statement in StatementReader(text, name, self.config.macros):
            try:
                if isinstance(statement, Assignment):
                    self._assign(statement)
                else:
                    self._obey(statement, depth)
            except MacroError as error:
                raise FormatError(statement.place, str(error)) from None
            if self.config.macros.steps > MAX_STEPS:
                raise FormatError(statement.place, f"over {MAX_STEPS:,} macro substitutions")

    def _spend(self, place: Place, characters: int) -> None:
        self.characters += characters
        if self.characters > MAX_CHARACTERS:
            raise FormatError(place, f"a config may have at most {MAX_CHARACTERS:,} characters")

    def _warn(self, place: Place, message: str) -> None:
        self.config.warnings.append(Notice(place, message))

    def _assign(self, assignment: Assignment) -> None:
        place, text = assignment.place, assignment.text
        # Beside straight quotes, curly ones are more likely part of a string.
        if '"' not in text and text != (straight := text.translate(STRAIGHT_QUOTES)):
            self._warn(place, "curly quotes and non-breaking spaces are read as plain ones.")
            text = straight
        if assignment.name.upper() in ("LOCAL_CONFIG_FILE", "LOCAL_CONFIG_DIR") and text:
            self._warn(place, f"{assignment.name} is not followed; `include` those files instead.")
        self._define(place, assignment.name, text)

    def _define(self, place: Place, name: str, text: str) -> None:
        if not re.fullmatch(r"[+-]?[\w./]+", name):
            raise FormatError(place, f"{name[:80]!r} is not the name of a setting")
        self.config.macros.define(name, text)
        self.config.typed.define(name, text)
        self.config.places[name.lower()] = place
        self.config.assignments.append(Assignment(place, name, text))
        # Self-reference can grow a short file into a huge one.
        self._spend(place, max(0, len(self.config.macros.raw(name) or "") - len(text)) // 100)

    def _obey(self, directive: Directive, depth: int) -> None:
        place, line = directive.place, directive.text
        if found := KEYWORD.fullmatch(line):
            words, rest = found[2].lower().split(), self.config.macros.expand(found[3]).strip()
            match found[1].lower():
                case "use":
                    self._use(place, found[2].strip().upper(), found[3])
                case "include":
                    self._include(place, words, rest, depth)
                case "warning":
                    self._warn(place, rest)
                case _:
                    raise FormatError(place, rest or "the file stops itself with `error`")
        elif found := OLD_ASSIGNMENT.fullmatch(line):
            self._warn(place, f"the colon after {found[1]} is an old spelling of =.")
            self._assign(Assignment(place, found[1], found[2].strip()))
        elif re.search(r"\{[{%]|<%", line):
            raise FormatError(place, "this is a template for a config file; render it first")
        elif not line.startswith("["):
            raise FormatError(place, f"expected NAME = value, but found {line[:60]!r}")

    def _include(self, place: Place, words: list[str], path: str, depth: int) -> None:
        if "command" in words or path.endswith("|"):
            self._warn(place, f"commands are never run, so the output of {path!r} is left out.")
            return
        self.includes += 1
        if depth >= MAX_INCLUDE_DEPTH or self.includes > MAX_INCLUDES:
            raise FormatError(place, "too many includes; does a file include itself?")
        text = self.include(path, place.file)
        if text is not None:
            self.read(text, path, depth + 1)
        elif "ifexist" not in words and "ifexists" not in words:
            raise FormatError(place, f"the included file {path!r} is not there")

    def _use(self, place: Place, category: str, calls: str) -> None:
        if category not in TEMPLATES:
            raise FormatError(place, f"after `use` comes one of {', '.join(TEMPLATES)}")
        known = {name.lower(): name for name in TEMPLATES[category]}
        for call in filter(None, _split(self.config.macros.expand(calls), ", \t")):
            found = TEMPLATE_CALL.fullmatch(call)
            if not found:
                raise FormatError(place, f"{call[:60]!r} is not a template with its arguments")
            if name := known.get(found[1].lower()):
                self._apply(place, category, name, _split(found[2] or "", ","))
                continue
            near = get_close_matches(found[1].lower(), known, 1, 0.85)
            advice = f" Did you mean {known[near[0]]}?" if near else ""
            self._warn(place, f"use {category} : {found[1]} has no effect here.{advice}")

    def _apply(self, place: Place, category: str, name: str, arguments: list[str]) -> None:
        self.config.template_places.add(place)
        use = Use(arguments, lambda setting: bool(self.config.macros.raw(setting)))
        try:
            for setting, text in TEMPLATES[category][name](use):
                self._define(place, setting, text)
        except TemplateError as error:
            raise FormatError(place, f"use {category} : {name} {error}") from None


def _split(text: str, separators: str) -> list[str]:
    """Split outside brackets. A space before a bracket belongs to the call."""
    text = re.sub(r"(?<=\w)[ \t]+\(", "(", text) if " " in separators else text
    depths = accumulate((each == "(") - (each == ")") for each in text)
    cuts = [at for at, depth in enumerate(depths) if not depth and text[at] in separators]
    return [text[start + 1 : end].strip() for start, end in pairwise([-1, *cuts, len(text)])]
