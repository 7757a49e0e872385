"""Named texts, and their expansion."""

import copy
from collections.abc import Mapping
from random import Random
from types import MappingProxyType

from matchmaking.formats.macros.functions import Surroundings, call
from matchmaking.formats.macros.template import (
    NAME,
    MacroError,
    Template,
    Use,
    parse_template,
    replace_name,
)

MAX_LENGTH = 1_000_000
MAX_STEPS = 50_000
MAX_DEPTH = 100
_NOTHING: Mapping[str, str] = MappingProxyType({})


class Macros:
    """Names ignore case and bind late. Nothing is taken from this process's environment."""

    def __init__(
        self,
        defaults: Mapping[str, str] = _NOTHING,
        *,
        environ: Mapping[str, str] = _NOTHING,
        seed: int = 0,
        folder: str = "",
    ) -> None:
        """`environ` answers `$ENV`, `seed` starts `$RANDOM_...`, and `$Ff` starts at `folder`."""
        self._defaults = {name.lower(): text for name, text in defaults.items()}
        self._texts: dict[str, str] = {}
        self._spellings: dict[str, str] = {}
        self._surroundings = Surroundings(environ, Random(seed), folder)
        self._open: list[str] = []
        self._depth = 0
        self._last_step = 0
        # Values by lower-case name that hide the definitions, such as a loop's variables.
        self.bound: dict[str, str] = {}
        # Each lower-case name asked for, and each function as `$NAME`. Callers may clear it.
        self.asked: set[str] = set()
        # What `$(name)` or `$ENV(name)` asked for in vain. Callers may clear it.
        self.missing: set[str] = set()
        # The work done so far, for callers that bound a whole file.
        self.steps = 0

    def define(self, name: str, text: str) -> None:
        """A `$(name)` in `text` takes the earlier value at once."""
        key = name.lower()
        if "$" in text:
            earlier = self._texts.get(key, self._defaults.get(key))
            text = replace_name(text, key, earlier, MAX_LENGTH)
            self.steps += len(text) // 1000
        self._texts[key] = text
        self._spellings.setdefault(key, name)

    def raw(self, name: str) -> str | None:
        key = name.lower()
        self.asked.add(key)
        if key in self.bound:
            return self.bound[key]
        return self._texts[key] if key in self._texts else self._defaults.get(key)

    def lookup(self, name: str) -> str | None:
        text = self.raw(name)
        if text is None or "$" not in text:
            return text
        key = name.lower()
        if key in self._open:
            circle = [*self._open[self._open.index(key) :], key]
            raise MacroError(f"macros refer to each other in a circle: {' -> '.join(circle)}")
        self._open.append(key)
        try:
            return self.expand(text)
        finally:
            self._open.pop()

    def expand(self, text: str) -> str:
        if not self._depth:
            self._last_step = self.steps + MAX_STEPS
        text = self._fill(parse_template(text))
        self.steps += len(text) // 1000
        return text

    def names(self) -> list[str]:
        """The defined names, as first spelt. Defaults are not among them."""
        return list(self._spellings.values())

    def copy(self) -> "Macros":
        twin = copy.copy(self)
        twin._texts, twin._spellings = dict(self._texts), dict(self._spellings)
        twin._surroundings = self._surroundings._replace(
            random=copy.copy(self._surroundings.random)
        )
        twin.bound, twin.asked, twin.missing = dict(self.bound), set(), set()
        twin._open = []
        return twin

    def _fill(self, template: Template) -> str:
        if self._depth >= MAX_DEPTH:
            raise MacroError(f"macros refer to each other more than {MAX_DEPTH} deep")
        self._depth += 1
        try:
            text = ""
            for piece in template:
                text += piece if isinstance(piece, str) else self._value(piece)
                if len(text) > MAX_LENGTH:
                    raise MacroError(f"the macros expand to over {MAX_LENGTH:,} characters")
            return text
        finally:
            self._depth -= 1

    def _value(self, use: Use) -> str:
        self.steps += 1
        if self.steps > self._last_step:
            raise MacroError(f"one value takes over {MAX_STEPS:,} macro substitutions")
        if use.function:
            return self._call(use.function, self._fill(use.body))
        name = use.key or self._fill(use.body)
        if name and use.key is None and not NAME.fullmatch(name):
            default = "" if use.default is None else f":{self._fill(use.default)}"
            return f"$({name}{default})"
        if use.key == "dollar":
            return "$"
        value = self.lookup(name)
        if not value and use.default is not None:
            return self._fill(use.default)
        if value is None and name:
            self.missing.add(f"$({self._fill(use.body)})")
        return value or ""

    def _call(self, function: str, body: str) -> str:
        self.asked.add(f"${function}")
        # Functions parse their arguments, so they cost more than a substitution.
        self.steps += 10 + len(body) // 10
        value = call(function, body, self.lookup, self._surroundings)
        if value is None:
            self.missing.add(f"${function}({body})")
        return "UNDEFINED" if value is None else value
