"""START and RANK as they are sent to a real startd.

A template is one line of config. Its only macro is the setting's own name, which the startd fills
from its own configuration. So sending it again adds nothing, and the site's later changes count.
"""

import re
from functools import lru_cache

from matchmaking.classad import Attribute, ClassAdSyntaxError, Expr, Literal, parse, unparse
from matchmaking.classad.nodes import walk
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.origins import typed_text
from matchmaking.engine.settings.scopes import AnyScope, Scopes, Settings, as_scope
from matchmaking.engine.settings.values import SettingSyntaxError
from matchmaking.formats.old_spellings import modern_expression

# The template that changes nothing. HTCondor acts on a RANK of 0, yet `$(RANK)` finds no text.
OWN = {"START": "$(START)", "RANK": "$(RANK:0)"}
UNSET = {"START": "true", "RANK": "0"}
MAX_LENGTH = 20_000

Templates = dict[str, str]  # by setting; one that poolweb leaves alone is not among them

_CONSTANTS = {"minute": "60", "hour": "3600"}
_CONSTANT = re.compile(r"\$\((MINUTE|HOUR)\)", re.I)
_MACRO = re.compile(r"\$[\w$]*\([\w.:]{0,40}\)?|\$\$\[")
_PLACE = "__own__"


def templates_for(scopes: Scopes, scope: AnyScope) -> Templates:
    """All that poolweb sets there. A machine's include its slots', as tests of SlotID."""
    at = as_scope(scope)
    layers = [scopes.own(each) for each in scopes.chain(at) if not each.slot]
    slots = sorted(scopes.slots.get(at.machine or "", {}).items())
    composed = {
        name: _composed(
            name,
            tuple(text for layer in layers if (text := typed_text(layer, name)) is not None),
            tuple((n, text) for n, own in slots if (text := typed_text(own, name)) is not None),
        )
        for name in OWN
    }
    return {name: text for name, text in composed.items() if text != OWN[name]}


def filled(name: str, template: str, own: str) -> str:
    return template.replace(OWN[name], own)


def own_within(name: str, template: str, present: str) -> str | None:
    """What the template extends to give `present`: "" if it extends nothing, None if it cannot."""
    head, *rest = template.split(OWN[name])
    length = (len(present) - len(head) - sum(map(len, rest))) // len(rest) if rest else 0
    own = present[len(head) : len(head) + max(length, 0)]
    return own if filled(name, template, own) == present else None


def require_live(settings: Settings) -> None:
    for name, text in settings.items():
        if name.upper() not in OWN:
            raise SettingError(name, "only START and RANK can be set on a real HTCondor pool")
        template_of(name.upper(), text)


@lru_cache(maxsize=1024)
def template_of(name: str, typed: str) -> str:
    """Raises SettingError for what a config file would read in another way."""
    if not typed.strip():
        raise SettingError(name, "cannot be empty")
    text = _CONSTANT.sub(lambda use: _CONSTANTS[use[1].lower()], modern_expression(typed))
    text, uses = re.subn(rf"(?i)(?<!\$)\$\({name}(:{UNSET[name]})?\)", f" {_PLACE} ", text)
    _require_no_macro(name, text)
    try:
        expr = parse(text, old_syntax=True)
    except ClassAdSyntaxError as error:
        if text == typed:
            raise SettingSyntaxError(name, text, error) from None
        raise SettingError(name, error.message) from None
    line = unparse(expr, old_syntax=True)
    _require_no_macro(name, line)
    _require_plain_strings(name, expr, line)
    if not uses == line.count(_PLACE) == sum(each == Attribute(_PLACE) for each in walk(expr)):
        raise SettingError(name, f"$({name}) must stand for a whole value, outside quotes")
    # Without brackets, `$(START) && x` would let in whatever the machine's `a || b` has in `a`.
    bare = rf"(?<!\(){_PLACE}|{_PLACE}(?!\))"
    return (line if line == _PLACE else re.sub(bare, f"({_PLACE})", line)).replace(
        _PLACE, OWN[name]
    )


def _require_no_macro(name: str, text: str) -> None:
    if use := _MACRO.search(text):
        raise SettingError(
            name,
            f"each machine would expand {use[0]} in its own way, even within quotes. "
            f"Write its value out; only $({name}), $(MINUTE) and $(HOUR) can be used",
        )


def _require_plain_strings(name: str, expr: Expr, line: str) -> None:
    values = (each.value for each in walk(expr) if isinstance(each, Literal))
    strings = [value for value in values if isinstance(value, str)]
    if any(each.endswith("\\") for each in strings):
        raise SettingError(name, "a text in quotes cannot end in a backslash in a config file")
    if not all(map(str.isprintable, (line, *strings))):
        raise SettingError(name, "a text in quotes cannot hold a line break or control character")


@lru_cache(maxsize=1024)
def _composed(name: str, layers: tuple[str, ...], slots: tuple[tuple[int, str], ...]) -> str:
    template = OWN[name]
    for typed in layers:
        template = _extended(name, template_of(name, typed), template)
    if not slots:
        return template
    tests = "".join(f"MY.SlotID == {n} ? ({template_of(name, typed)}) : " for n, typed in slots)
    return _extended(name, f"{tests}({OWN[name]})", template)


def _extended(name: str, template: str, wider: str) -> str:
    if len(template) + template.count(OWN[name]) * (len(wider) - len(OWN[name])) > MAX_LENGTH:
        raise SettingError(name, f"with what it extends, it is over {MAX_LENGTH:,} characters")
    return filled(name, template, wider)
