"""Names from when HTCondor called a slot a virtual machine. Real policies still use them."""

import re

Spellings = list[tuple[re.Pattern[str], str]]


def _spellings(*pairs: tuple[str, str]) -> Spellings:
    return [(re.compile(old, re.IGNORECASE), new) for old, new in pairs]


IN_NAMES = _spellings(
    (r"^NUM_VIRTUAL_MACHINES", "NUM_SLOTS"),
    (r"^VIRTUAL_MACHINE_TYPE_", "SLOT_TYPE_"),
    (r"^VIRTUAL_MACHINES_CONNECTED_TO_", "SLOTS_CONNECTED_TO_"),
    (r"^VM(\d+)_", r"SLOT\1_"),
)
IN_EXPRESSIONS = _spellings(
    (r"\bVirtualMachineID\b", "SlotID"),
    (r"\bTotalVirtualMachines\b", "TotalSlots"),
    (r"\bvm(\d+)(@|_(?=[a-z]))", r"slot\1\2"),
)


def modern_name(name: str) -> str:
    return _respelt(name, IN_NAMES)


def modern_expression(text: str) -> str:
    return _respelt(text, IN_EXPRESSIONS)


def hints(text: str) -> list[str]:
    """A sentence for each old spelling in an expression."""
    found = (old.search(text) for old, _ in IN_EXPRESSIONS)
    return [hint(old[0], modern_expression(old[0])) for old in found if old]


def hint(old: str, new: str) -> str:
    return f"{old} is an old spelling; it is read as {new}."


def _respelt(text: str, spellings: Spellings) -> str:
    for old, new in spellings:
        text = old.sub(new, text)
    return text
