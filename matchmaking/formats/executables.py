"""The platforms that a program was built for, read from its header: ELF, Mach-O or PE."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

Release = tuple[int, ...]

ELF_MAGIC = b"\x7fELF"
# No header makes us read more than this at once, or follow more records.
MAX_READ = 1024 * 1024
MAX_RECORDS = 512
# A Java class starts like a fat binary, and has its version, 45 or more, in place of the count.
MAX_SLICES = 30

# By e_machine, and for CPUs that share one, by word size and byte order.
_ELF_ARCHES = {3: "INTEL", 20: "PPC", 40: "ARM", 62: "X86_64", 183: "AARCH64", 258: "LOONGARCH64"}
_ELF_VARIANTS = {(21, 2, 1): "PPC64LE", (21, 2, 2): "PPC64", (22, 2, 2): "S390X"}
_ELF_VARIANTS |= {(243, 2, 1): "RISCV64"}
_PT_LOAD, _PT_DYNAMIC, _DT_STRTAB, _DT_VERNEED = 1, 2, 5, 0x6FFFFFFE
_WEAK_VERSION = 2
_GLIBC = re.compile(rb"GLIBC_(\d{1,3})\.(\d{1,3})")

_MACH_ORDERS = {b"\xfe\xed\xfa\xce": ">", b"\xfe\xed\xfa\xcf": ">"}
_MACH_ORDERS |= {magic[::-1]: "<" for magic in _MACH_ORDERS}
_FAT_RECORDS = {b"\xca\xfe\xba\xbe": ">8xI8x", b"\xca\xfe\xba\xbf": ">8xQ16x"}
_WIDE = 0x1000000
_MACH_ARCHES = {7: "INTEL", 18: "PPC", 7 | _WIDE: "X86_64", 12 | _WIDE: "AARCH64"}
_MACH_ARCHES |= {18 | _WIDE: "PPC64"}
# Where the least release is in LC_VERSION_MIN_MACOSX, and in LC_BUILD_VERSION.
_MACH_RELEASE_OFFSETS = {0x24: 8, 0x32: 12}

_PE_ARCHES = {0x14C: "INTEL", 0x1C4: "ARM", 0x8664: "X86_64", 0xAA64: "AARCH64"}


class Platform(NamedTuple):
    opsys: str
    arch: str
    release: Release = ()  # the oldest that will do; on Linux, of glibc

    def __str__(self) -> str:
        return f"{self.opsys} {self.arch} {'.'.join(map(str, self.release))}".strip()


class _DamagedError(Exception):
    pass


class _Reader:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size = file, file.seek(0, io.SEEK_END)

    def bytes_at(self, offset: int, size: int) -> bytes:
        self._file.seek(min(offset, self._size))
        return self._file.read(min(size, MAX_READ))

    def numbers(self, layout: str, offset: int) -> tuple[int, ...]:
        try:
            return struct.unpack(layout, self.bytes_at(offset, struct.calcsize(layout)))
        except struct.error:
            raise _DamagedError from None


def platforms_of(file: IO[bytes]) -> list[Platform]:
    """None for a script, an unknown CPU, or a header too damaged to name one."""
    reader = _Reader(file)
    magic = reader.bytes_at(0, 4)
    with suppress(_DamagedError):
        if magic == ELF_MAGIC:
            return _elf(reader)
        if magic in _FAT_RECORDS:
            return _fat(reader, _FAT_RECORDS[magic])
        return _pe(reader) if magic.startswith(b"MZ") else _mach(reader, 0)
    return []


def elf_arch(head: bytes) -> str | None:
    """From the first 20 bytes of a program."""
    if len(head) < 20 or not head.startswith(ELF_MAGIC):
        return None
    machine = int.from_bytes(head[18:20], "big" if head[5] == 2 else "little")
    return _ELF_ARCHES.get(machine) or _ELF_VARIANTS.get((machine, head[4], head[5]))


def _elf(reader: _Reader) -> list[Platform]:
    head, release = reader.bytes_at(0, 20), Release()
    if not (arch := elf_arch(head)):
        return []
    with suppress(_DamagedError):
        elf = _Elf(reader, ">" if head[5] == 2 else "<", is_wide=head[4] == 2)
        release = max(elf.glibc_releases(), default=())
    return [Platform("LINUX", arch, release)]


class _Elf:
    """Reads segments, as the loader does, since a program may be stripped of its sections."""

    def __init__(self, reader: _Reader, order: str, *, is_wide: bool) -> None:
        self._reader, self._order = reader, order
        self._entry = order + ("QQ" if is_wide else "II")
        start, step, count = reader.numbers(order + ("32xQ14xHH" if is_wide else "28xI10xHH"), 0)
        # Its type, offset, address and size.
        layout = order + ("I4xQQ8xQ" if is_wide else "III4xI")
        self._segments = [
            reader.numbers(layout, start + at * step) for at in range(min(count, MAX_RECORDS))
        ]

    def glibc_releases(self) -> Iterator[Release]:
        tags = dict(self._dynamic_tags())
        if _DT_VERNEED not in tags or _DT_STRTAB not in tags:
            return
        names = self._offset_of(tags[_DT_STRTAB])
        for _, name in zip(range(MAX_RECORDS), self._needs(tags[_DT_VERNEED]), strict=False):
            if name and (found := _GLIBC.match(self._reader.bytes_at(names + name, 16))):
                yield int(found[1]), int(found[2])

    def _dynamic_tags(self) -> Iterator[tuple[int, int]]:
        step = struct.calcsize(self._entry)
        for _, offset, _, size in [each for each in self._segments if each[0] == _PT_DYNAMIC][:1]:
            for at in range(min(size // step, MAX_RECORDS)):
                tag, value = self._reader.numbers(self._entry, offset + at * step)
                yield tag, value

    def _needs(self, address: int) -> Iterator[int]:
        """Where the name of each version is among the strings; 0 for one that it can do without."""
        for library in self._chain(self._offset_of(address)):
            (first,) = self._reader.numbers(self._order + "8xI", library)
            for version in self._chain(library + first):
                flags, name = self._reader.numbers(self._order + "4xH2xI", version)
                yield 0 if flags & _WEAK_VERSION else name

    def _chain(self, offset: int) -> Iterator[int]:
        """Each record ends with the distance to the next."""
        yield offset
        while step := self._reader.numbers(self._order + "12xI", offset)[0]:
            offset += step
            yield offset

    def _offset_of(self, address: int) -> int:
        for kind, offset, start, size in self._segments:
            if kind == _PT_LOAD and start <= address < start + size:
                return offset + address - start
        raise _DamagedError


def _fat(reader: _Reader, record: str) -> list[Platform]:
    (count,) = reader.numbers(">I", 4)
    if count > MAX_SLICES:
        return []
    starts = [reader.numbers(record, 8 + at * struct.calcsize(record))[0] for at in range(count)]
    return list(dict.fromkeys(each for start in starts for each in _mach(reader, start)))


def _mach(reader: _Reader, start: int) -> list[Platform]:
    if not (order := _MACH_ORDERS.get(reader.bytes_at(start, 4))):
        return []
    cpu, commands = reader.numbers(order + "4xI8xI", start)
    release = Release()
    with suppress(_DamagedError):
        release = _mach_release(reader, order, start + (32 if cpu & _WIDE else 28), commands)
    return [Platform("OSX", _MACH_ARCHES[cpu], release)] if cpu in _MACH_ARCHES else []


def _mach_release(reader: _Reader, order: str, offset: int, commands: int) -> Release:
    for _ in range(min(commands, MAX_RECORDS)):
        command, size = reader.numbers(order + "II", offset)
        if command in _MACH_RELEASE_OFFSETS:
            (packed,) = reader.numbers(order + "I", offset + _MACH_RELEASE_OFFSETS[command])
            release = (packed >> 16, packed >> 8 & 0xFF, packed & 0xFF)
            return _plausible(release if release[2] else release[:2])
        offset += size
    return ()


def _pe(reader: _Reader) -> list[Platform]:
    (start,) = reader.numbers("<I", 0x3C)
    # The subsystem's version is the one that Windows checks.
    machine, *release = reader.numbers("<4xH66xHH", start)
    if reader.bytes_at(start, 4) != b"PE\0\0" or machine not in _PE_ARCHES:
        return []
    return [Platform("WINDOWS", _PE_ARCHES[machine], _plausible(tuple(release)))]


def _plausible(release: Release) -> Release:
    return release if 0 < max(release) < 1000 else ()
