from io import BytesIO

import pytest

from matchmaking.formats.executables import platforms_of
from tests.support.executables import ARM64, I386, PPC, X86_64, elf, fat, mach_o, pe

PROGRAMS = {
    "LINUX X86_64 2.34": elf(62, "GLIBC_2.2.5", "GLIBC_2.34", "GLIBC_2.4", "GLIBCXX_3.4"),
    "LINUX AARCH64": elf(183, "GLIBC_PRIVATE"),
    "OSX PPC 10.3": mach_o(PPC, 10, 3),
    "OSX PPC 10.3, OSX INTEL 10.4": fat(mach_o(PPC, 10, 3), mach_o(I386, 10, 4)),
    "OSX X86_64 10.13, OSX AARCH64 11.0": fat(mach_o(X86_64, 10, 13), mach_o(ARM64, 11, 0)),
    "WINDOWS X86_64 6.2": pe(0x8664, 6, 2),
}


def read(data):
    return ", ".join(map(str, platforms_of(BytesIO(data))))


@pytest.mark.parametrize("platforms", PROGRAMS)
def test_a_header_names_its_platforms(platforms):
    assert read(PROGRAMS[platforms]) == platforms


@pytest.mark.parametrize(
    "data", [b"", b"#!/bin/sh\n", b"MZ is a word", b"\xca\xfe\xba\xbe\0\0\0\x41" + bytes(2000)]
)
def test_scripts_and_java_classes_name_none(data):
    assert read(data) == ""


@pytest.mark.parametrize("platforms", PROGRAMS)
def test_a_damaged_header_names_its_own_system_or_none(platforms):
    data = PROGRAMS[platforms]
    for at in range(len(data)):
        for damaged in (
            data[:at],
            *(data[:at] + it * 8 + data[at + 8 :] for it in (b"\0", b"\xff")),
        ):
            assert read(damaged).split()[:1] in ([], platforms.split()[:1])
