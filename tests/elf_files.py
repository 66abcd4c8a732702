"""Writes tiny shared libraries without a compiler. They hold no code, and the real loader takes them."""

import platform
import struct
from pathlib import Path

# This machine's ELF number, and its relocation that stores a symbol's address.
MACHINE, RELOCATION = {"aarch64": (183, 257)}.get(platform.machine(), (62, 1))
BUCKETS = 3


def write_library(path, **content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(library(**content))
    return path


def library(
    *,
    soname=None,
    needs=(),
    rpath=None,
    runpath=None,
    exports=(),
    imports=(),
    weak_imports=(),
    defines_versions=(),
    needs_versions=None,
    hash_style="gnu",
    machine=MACHINE,
):
    """`needs_versions` maps a name in `needs` to versions: {"libc.so.6": ["GLIBC_2.35"]}."""
    strings = bytearray(b"\0")

    def string(text):
        strings.extend(str(text).encode() + b"\0")
        return len(strings) - len(str(text).encode()) - 1

    exports = sorted(exports, key=lambda name: _gnu_hash(name) % BUCKETS)
    undefined = [*imports, *weak_imports]
    symbols = bytes(24)
    for name in [*undefined, *exports]:
        kind = 0x21 if name in weak_imports else 0x11
        section, address = (1, 8) if name in exports else (0, 0)
        symbols += struct.pack("<IBBHQQ", string(name), kind, 0, section, address, 0)

    tags = [(1, string(name)) for name in needs]
    tags += [(tag, string(text)) for tag, text in ((14, soname), (15, rpath), (29, runpath)) if text]
    tables = {6: symbols}
    if hash_style == "gnu":
        tables[0x6FFFFEF5] = _gnu_table(exports, 1 + len(undefined))
    else:
        tables[4] = _sysv_table([*undefined, *exports])
    if defines_versions:
        tables[0x6FFFFFFC] = _definitions([soname, *defines_versions], string)
        tags.append((0x6FFFFFFD, 1 + len(defines_versions)))
    if needs_versions:
        tables[0x6FFFFFFE] = _requirements(needs_versions, 2 + len(defines_versions), string)
        tags.append((0x6FFFFFFF, len(needs_versions)))
    if defines_versions or needs_versions:
        tables[0x6FFFFFF0] = struct.pack("<H", 1) * (len(symbols) // 24)
    slot = 64 + 3 * 56  # after the headers: where every relocation is written
    tables[7] = b"".join(
        struct.pack("<QQq", slot, n + 1 << 32 | RELOCATION, 0) for n in reversed(range(len(undefined)))
    )
    tables[5] = bytes(strings)
    tags += [(8, len(tables[7])), (9, 24), (10, len(strings)), (11, 24)]

    body = bytes(8)
    for tag, table in tables.items():
        tags.append((tag, slot + len(body)))
        body += table + bytes(-len(table) % 8)
    dynamic = b"".join(struct.pack("<QQ", *tag) for tag in [*tags, (0, 0)])
    start, size = slot + len(body), slot + len(body) + len(dynamic)
    header = struct.pack("<16sHHIQQQI6H", b"\x7fELF\2\1\1", 3, machine, 1, 0, 64, 0, 0, 64, 56, 3, 0, 0, 0)
    header += struct.pack("<II6Q", 1, 6, 0, 0, 0, size, size, 0x10000)
    header += struct.pack("<II6Q", 2, 6, start, start, start, len(dynamic), len(dynamic), 8)
    header += struct.pack("<II6Q", 0x6474E551, 6, 0, 0, 0, 0, 0, 16)  # asks for no executable stack
    return header + body + dynamic


def _gnu_hash(name):
    value = 5381
    for byte in name.encode():
        value = (value * 33 + byte) % 2**32
    return value


def _sysv_hash(name):
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        high = value & 0xF0000000
        value = (value ^ high >> 24) & ~high
    return value


def _gnu_table(names, first):
    hashes = [_gnu_hash(name) for name in names]
    buckets, chains = [0] * BUCKETS, []
    for n, value in enumerate(hashes):
        buckets[value % BUCKETS] = buckets[value % BUCKETS] or first + n
        last = n + 1 == len(hashes) or hashes[n + 1] % BUCKETS != value % BUCKETS
        chains.append(value & ~1 | last)
    passes_all = 2**64 - 1  # the Bloom filter
    return struct.pack(f"<4IQ{BUCKETS + len(chains)}I", BUCKETS, first, 1, 6, passes_all, *buckets, *chains)


def _sysv_table(names):
    buckets, chains = [0] * BUCKETS, [0]
    for n, name in enumerate(names, 1):
        chains.append(buckets[_sysv_hash(name) % BUCKETS])
        buckets[_sysv_hash(name) % BUCKETS] = n
    return struct.pack(f"<{2 + BUCKETS + len(chains)}I", BUCKETS, len(chains), *buckets, *chains)


def _definitions(names, string):
    table = b""
    for n, name in enumerate(names, 1):
        step = 28 if n < len(names) else 0
        table += struct.pack("<4H5I", 1, n == 1, n, 1, _sysv_hash(name), 20, step, string(name), 0)
    return table


def _requirements(wanted, number, string):
    table = b""
    for n, (file, versions) in enumerate(wanted.items(), 1):
        step = 16 + 16 * len(versions) if n < len(wanted) else 0
        table += struct.pack("<HHIII", 1, len(versions), string(file), 16, step)
        for m, version in enumerate(versions, 1):
            number += 1
            step = 16 if m < len(versions) else 0
            table += struct.pack("<IHHII", _sysv_hash(version), 0, number, string(version), step)
    return table
