"""Expands a setting's macros, and remembers which typed characters each part came from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from matchmaking.classad import Span
from matchmaking.classad.nodes import NO_SPAN
from matchmaking.engine.machines.slot_ads import detected_macros
from matchmaking.engine.settings.scopes import ANY_MACHINE
from matchmaking.formats.errors import Place
from matchmaking.formats.macros import Macros
from matchmaking.formats.macros.template import Use, parse_template

MAX_DEPTH = 150
MAX_USES = 2000
MAX_EXPANDED = 200_000
# What differs from one machine, job or reading to the next.
VARYING = {name.lower() for name in detected_macros("", ANY_MACHINE)}
VARYING |= {"$ENV", "$RANDOM_CHOICE", "$RANDOM_INTEGER", "cluster", "clusterid", "submit_time"}


class TooIntricateError(Exception):
    pass


class Origin(Enum):
    TYPED = auto()  # the text under review
    KEPT = auto()  # a setting that is not being edited
    GIVEN = auto()  # written by a `use` template


@dataclass(frozen=True, eq=False)
class Definition:
    """`name = text`. In the text, `$(name)` is the `earlier` definition."""

    name: str
    text: str
    origin: Origin = Origin.TYPED
    earlier: "Definition | None" = None
    place: Place | None = None


Definitions = dict[str, Definition]  # by lower-case name


@dataclass
class Part:
    """What a definition, or a `$(...)` that none explains, became in the expanded text."""

    definition: Definition | None
    use: str  # as typed in the part around it
    typed: Span  # where that is
    expanded: Span = NO_SPAN
    parts: list["Part"] = field(default_factory=list)
    varies: bool = False
    is_unset: bool = False

    def holds(self, span: Span) -> bool:
        return self.expanded.start <= span.start < self.expanded.end >= span.end

    def meets(self, span: Span) -> bool:
        return self.expanded.start < span.end and span.start < self.expanded.end

    def typed_span(self, span: Span) -> Span:
        """Where `span` is in the definition's text. An end within a macro takes in all of it."""
        start, end = (at - self.expanded.start for at in span)
        for part in self.parts:
            shift = part.typed.end - part.expanded.end
            if span.start >= part.expanded.end:
                start = span.start + shift
            elif span.start >= part.expanded.start:
                start = part.typed.start
            if span.end > part.expanded.end:
                end = span.end + shift
            elif span.end > part.expanded.start:
                end = part.typed.end
        return Span(start, max(start, end))

    def descendants(self) -> Iterator["Part"]:
        for part in self.parts:
            yield part
            yield from part.descendants()


class Source:
    """Raises MacroError or TooIntricateError. Without `macros`, a $ is only a character."""

    def __init__(
        self, definition: Definition, table: Mapping[str, Definition], macros: Macros | None
    ) -> None:
        self.text = ""
        self._table, self._macros, self._uses = table, macros, 0
        self.root = Part(definition, definition.name, Span(0, 0))
        self._fill(self.root, definition, 0)
        self.parts = list(self.root.descendants())
        self._varying = [part for part in self.parts if part.varies]

    def path(self, span: Span) -> list[Part]:
        """The parts that hold all of `span`, outermost first."""
        path = [self.root]
        while inner := next((part for part in path[-1].parts if part.holds(span)), None):
            path.append(inner)
        return path

    def is_spelt_out(self, span: Span) -> bool:
        """Whether it stands in one definition, with no macro in it."""
        return not any(part.meets(span) for part in self.path(span)[-1].parts)

    def varies(self, span: Span) -> bool:
        return any(part.meets(span) for part in self._varying)

    def meets_recipe(self, span: Span) -> bool:
        names = (
            part.definition.name for part in self.parts if part.definition and part.meets(span)
        )
        return any(name.upper().startswith("RECIPE_") for name in names)

    def _fill(self, part: Part, definition: Definition, depth: int) -> None:
        start, position, text = len(self.text), 0, definition.text
        for use in parse_template(text) if self._macros else ():
            if isinstance(use, Use):
                self.text += text[position : use.start]
                part.parts.append(self._used(use, definition, depth + 1))
                position = use.end
        self.text += text[position:]
        part.expanded = Span(start, len(self.text))

    def _used(self, use: Use, user: Definition, depth: int) -> Part:
        self._uses += 1
        is_too_much = depth > MAX_DEPTH or self._uses > MAX_USES or len(self.text) > MAX_EXPANDED
        if is_too_much or self._macros is None:
            raise TooIntricateError
        macros, typed = self._macros, Span(use.start, use.end)
        is_own = use.key == user.name.lower()
        found = user.earlier if is_own else self._table.get(use.key or "")
        part = Part(None, user.text[use.start : use.end], typed)
        if found and found.text and use.key not in macros.bound:
            part.definition = found
            self._fill(part, found, depth)
            return part
        macros.asked.clear()
        macros.missing.clear()
        # With nothing before it, a setting's own name gives only what follows the colon.
        value = macros.expand(part.use[:-1].partition(":")[2] if is_own else part.use)
        part.varies = not macros.asked.isdisjoint(VARYING | macros.bound.keys())
        part.is_unset = bool(use.key and macros.missing and not value)
        part.expanded = Span(len(self.text), len(self.text) + len(value))
        self.text += value
        return part


def define(
    table: Definitions, name: str, text: str, origin: Origin, place: Place | None = None
) -> None:
    table[name.lower()] = Definition(name, text, origin, table.get(name.lower()), place)
