"""Finds the other CPUs whose programs this machine can run."""

from contextlib import suppress
from pathlib import Path

from matchmaking.formats.executables import elf_arch

BINFMT_MISC = "proc/sys/fs/binfmt_misc"
ROSETTAS = {
    "usr/libexec/oah/translate": "PPC",
    "Library/Apple/usr/libexec/oah/libRosettaRuntime": "X86_64",
}


def find_emulated(root: Path = Path("/")) -> list[str]:
    found = {arch for path, arch in ROSETTAS.items() if (root / path).exists()}
    if _lines(root / BINFMT_MISC / "status") == ["enabled"]:
        found.update(filter(None, map(_arch_handled, (root / BINFMT_MISC).iterdir())))
    return sorted(found)


def _arch_handled(rule: Path) -> str | None:
    """A rule's magic is the start of the programs that it takes."""
    lines = _lines(rule)
    magics = [line.removeprefix("magic ") for line in lines if line.startswith("magic ")]
    is_usable = magics and "enabled" in lines and "offset 0" in lines
    return elf_arch(bytes.fromhex(magics[0])) if is_usable else None


def _lines(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text(encoding="utf-8", errors="replace").splitlines()
    return []
