"""What must be sent to a startd for it to have the templates that are wanted."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from matchmaking.engine.mirror.config import LASTING, RUNTIME, StartdConfig
from matchmaking.engine.mirror.texts import OWN, UNSET, Templates, filled, own_within


@dataclass(frozen=True, slots=True)
class Change:
    name: str
    text: str  # empty to take ours away
    expected: str  # the startd's value afterwards
    forms: list[str]  # to try, in this order
    held: list[str]  # the forms in which it may have something of ours already


def own_value(name: str, present: str, templates: Iterable[str], last_known: str | None) -> str:
    """Its value without ours, which is one of `templates`. One that extends nothing hides it."""
    for template in templates:
        if (own := own_within(name, template, present)) is not None:
            return own or last_known or UNSET[name]
    return present


def lacking(config: StartdConfig, wanted: Templates) -> list[str]:
    return [it for it, text in wanted.items() if own_within(it, text, config.value(it)) is None]


def forms_for(held: Sequence[str], has_tool: bool) -> list[str]:
    """A value set at run time would extend a lasting one, where it should replace it."""
    return [LASTING] * has_tool + [RUNTIME] * (LASTING not in held)


def changes_for(
    config: StartdConfig,
    *,
    wanted: Templates,
    sent: Templates,
    own: Mapping[str, str],
    held: Mapping[str, list[str]],
    has_tool: bool,
) -> list[Change]:
    drifted = lacking(config, wanted)
    return [
        Change(
            name,
            text=wanted.get(name, ""),
            expected=filled(name, wanted.get(name, OWN[name]), own[name]),
            forms=list(filter(config.allows, forms_for(held.get(name, ()), has_tool))),
            held=held.get(name, []),
        )
        for name in OWN
        if name in drifted
        or wanted.get(name) != sent.get(name)
        or len(held.get(name, ())) != (name in wanted)
    ]
