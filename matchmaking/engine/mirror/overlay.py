"""An edit laid over a mirror's slots, as their startds would take it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from matchmaking.classad import ERROR, ClassAd, ClassAdSyntaxError, as_expr, parse, unparse
from matchmaking.classad.ad import Stored
from matchmaking.engine.mirror.texts import OWN, UNSET, Templates, filled, templates_for
from matchmaking.engine.previews.overlay import Changes, Overlay, following_start
from matchmaking.engine.previews.tenants import machine_of


@dataclass(frozen=True, slots=True)
class OwnConfig:
    """What a startd has without poolweb."""

    values: Mapping[str, str] = field(default_factory=dict)
    slot_types: Mapping[str, str] = field(default_factory=dict)  # SLOT_TYPE_N_START, as a template


@dataclass
class LiveOverlay(Overlay):
    """The slots already have `before` in them, so the edit starts from each startd's own."""

    startds: Mapping[str, OwnConfig] = field(default_factory=dict)

    def changes_of_each(self, slots: Sequence[ClassAd]) -> list[Changes]:
        names = list(map(machine_of, slots))
        edits = {name: self._edit_of(name) for name in set(names)}
        return [self._changes(slot, edits[name]) for slot, name in zip(slots, names, strict=True)]

    def layout_warnings(self, slots: Sequence[ClassAd]) -> list[str]:
        return []

    def _edit_of(self, machine: str) -> Templates:
        old, new = (OWN | templates_for(each, machine) for each in (self.before, self.after))
        return {name: template for name, template in new.items() if template != old[name]}

    def _changes(self, slot: ClassAd, edit: Templates) -> Changes:
        changes: dict[str, Stored] = {}
        config = self.startds.get(startd_of(slot.text("Name"))) or OwnConfig()
        type_id = slot.lookup("slottypeid")
        prefix = f"SLOT_TYPE_{abs(type_id) if isinstance(type_id, int) else 0}_"
        for name, template in edit.items():
            of_type = config.slot_types.get(prefix + name, OWN[name])
            if OWN[name] in of_type:
                own = config.values.get(name) or _advertised(slot, name)
                changes[name.title()] = _parsed(filled(name, of_type, filled(name, template, own)))
        if "Start" in changes and "Start" in slot:
            changes["Requirements"] = following_start(slot)
        return changes


def startd_of(slot_name: str) -> str:
    """A machine may run several, as in slot1@glidein_7@node."""
    return slot_name.partition("@")[2] or slot_name


def _advertised(slot: ClassAd, name: str) -> str:
    value = slot.get(name)
    return UNSET[name] if value is None else unparse(as_expr(value), old_syntax=True)


@lru_cache(maxsize=1024)
def _parsed(text: str) -> Stored:
    try:
        return parse(text, old_syntax=True)
    except ClassAdSyntaxError:
        return ERROR
