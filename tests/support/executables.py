"""The smallest headers that name a platform."""

import struct

PPC, I386, X86_64, ARM64 = 18, 7, 0x1000007, 0x100000C


def mach_o(cpu, major, minor):
    order, is_wide = ">" if cpu == PPC else "<", cpu > 0xFFFFFF
    head = struct.pack(f"{order}7I", 0xFEEDFACE + is_wide, cpu, 0, 2, 2, 0, 0) + bytes(4 * is_wide)
    release = major << 16 | minor << 8
    least = (0x32, 16, 1, release) if major > 10 else (0x24, 16, release, 0)
    return head + struct.pack(f"{order}2I8x4I", 0x1B, 16, *least)


def fat(*slices):
    head, start = struct.pack(">2I", 0xCAFEBABE, len(slices)), 8 + 20 * len(slices)
    for each in slices:
        head += struct.pack(">8x2I4x", start, len(each))
        start += len(each)
    return head + b"".join(slices)


def elf(machine, *versions):
    base, dynamic, needs = 0x400000, 176, 224
    names = needs + 16 + 16 * len(versions)
    return b"".join(
        [
            struct.pack("<4s2B12xH12xQ14x2H6x", b"\x7fELF", 2, 1, machine, 64, 56, 2),
            struct.pack("<I4x2Q8xQ16x", 1, 0, base, 4096),
            struct.pack("<I4x2Q8xQ16x", 2, dynamic, base + dynamic, 48),
            struct.pack("<4Q16x", 5, base + names, 0x6FFFFFFE, base + needs),
            struct.pack("<8x2I", 16, 0),
            *(
                struct.pack("<8x2I", 16 * number, 16 * (number < len(versions)))
                for number in range(1, len(versions) + 1)
            ),
            *(name.encode().ljust(16, b"\0") for name in ("", *versions)),
        ]
    )


def pe(machine, major, minor):
    return struct.pack("<2s58xI4sH66x2H", b"MZ", 64, b"PE", machine, major, minor)
