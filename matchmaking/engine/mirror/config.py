"""What a real startd's configuration says: its START and RANK, and how they can be changed."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from matchmaking.engine.mirror.texts import OWN, UNSET

# The two ways to set a value from afar. The second is lost when the startd restarts.
LASTING, RUNTIME = "lasting", "runtime"

_SETTABLE = r"(STARTD[._])?SETTABLE_ATTRS_\w+"
_OF_A_TYPE = r"SLOT_TYPE_\d+_(START|RANK)"
NAMES_READ = (
    rf"(STARTD\.)?(START|RANK)|{_OF_A_TYPE}|{_SETTABLE}"
    r"|ENABLE_(RUNTIME|PERSISTENT)_CONFIG|PERSISTENT_CONFIG_DIR"
)
_SWITCHES = {LASTING: "ENABLE_PERSISTENT_CONFIG", RUNTIME: "ENABLE_RUNTIME_CONFIG"}


@dataclass(frozen=True)
class StartdConfig:
    values: Mapping[str, str]  # expanded, by upper-case name

    def value(self, name: str) -> str:
        return self.values.get(name) or UNSET[name]

    def allows(self, form: str) -> bool:
        is_on = self.values.get(_SWITCHES[form], "").lower() in ("true", "t", "yes", "1")
        return is_on and (form == RUNTIME or bool(self.values.get("PERSISTENT_CONFIG_DIR")))

    def obstacle(self, names: Collection[str], forms: Collection[str]) -> str:
        """Why these cannot be set in any of the forms, or nothing."""
        if hidden := [name for name in names if self.values.get(f"STARTD.{name}")]:
            return f"Its STARTD.{hidden[0]} hides {hidden[0]}. Rename it in its configuration."
        lines = []
        if not any(map(self.allows, forms)):
            lines.append(f"{_SWITCHES[RUNTIME if RUNTIME in forms else LASTING]} = true")
            lines += [] if RUNTIME in forms else ["a PERSISTENT_CONFIG_DIR"]
        then = "a restart of its startd" if lines else "condor_reconfig"
        if not all(map(self._is_settable, names)):
            lines.append("STARTD.SETTABLE_ATTRS_ADMINISTRATOR = START, RANK")
        return f"It needs {' and '.join(lines)}, then {then}." if lines else ""

    def slot_types(self) -> dict[str, str]:
        """As templates. A startd gives only expanded text, so $(START) is known by its value."""
        templates = {}
        for setting, text in self.values.items():
            if text and (found := re.fullmatch(_OF_A_TYPE, setting)):
                value = re.escape(self.value(found[1]))
                operand = rf"((?:^|\(|&&|\|\||\+)\s*){value}(?=\s*(?:$|\)|&&|\|\||\+))"
                templates[setting] = re.sub(operand, rf"\g<1>{OWN[found[1]]}", text)
        return templates

    def _is_settable(self, name: str) -> bool:
        lists = (text for key, text in self.values.items() if re.fullmatch(_SETTABLE, key))
        return any(fnmatchcase(name, it) for it in re.findall(r"[^\s,]+", " ".join(lists).upper()))
