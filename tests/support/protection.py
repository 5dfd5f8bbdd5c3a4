"""Helpers for tests of parity, and the parity file's geometry and code as sumfs-format(5) says."""

import os
from dataclasses import dataclass
from functools import cache

import pytest

from archive import Archive
from harness import PAGE, PAGE_PAYLOAD, attr, mtime_kept, opened
from host import KIB, MIB, run, wait_until

GROUP = 256 * MIB
PLAIN_AND_ENCRYPTED = ("mounted", "mounted-encrypted")
ON_A_GPU = ["unmounted-fake-gpu", "mounted-fake-gpu", "mounted-encrypted-fake-gpu",
            *(pytest.param(place, marks=pytest.mark.cuda)
              for place in ("unmounted-cuda", "mounted-cuda", "mounted-encrypted-cuda"))]


def protected(sandbox, place, percent=5, **options):
    archive = Archive(sandbox, place, **options)
    set_parity(archive, percent, archive.backing)
    return archive


def set_parity(archive, percent, path=None):
    run(archive.volume.program, "config", path or archive.top, f"parity={percent}%")


def parity_files(archive):
    return sorted((archive.backing / ".sumfs").glob("*/*.parity"))


def parity_file(archive, name):
    """The one that was made for this file: its id ends in the inode's number."""
    number = (archive.backing / name).stat().st_ino.to_bytes(8, "little").hex()
    [path] = [path for path in parity_files(archive) if path.stem.endswith(number)]
    return path


def parity_state(path):
    return attr(path, "sumfs.parity")


def await_parity(path):
    wait_until(lambda: parity_state(path) == "current", f"{path} has parity")


def spoil(path, offset, length=1):
    """Inverts stored bytes, as a bad disk might: mtime stays."""
    with mtime_kept(path), opened(path, os.O_RDWR) as fd:
        os.pwrite(fd, os.pread(fd, length, offset).translate(bytes(range(255, -1, -1))), offset)


def zero(path, offset, length):
    with mtime_kept(path), opened(path, os.O_RDWR) as fd:
        os.pwrite(fd, bytes(length), offset)


def ceiling(a, b):
    return -(-a // b)


@dataclass
class Geometry:
    shards: int
    stripes: int
    columns: int
    rows: int
    nonces: bool

    @property
    def check_bytes(self):
        return 4 * (self.shards + self.rows * self.stripes) + 18 * self.shards * self.nonces

    @property
    def check_pages(self):
        return 0 if self.check_bytes <= 4000 else ceiling(self.check_bytes, PAGE) + 1

    @property
    def parity_offset(self):
        return (1 + self.check_pages) * PAGE

    @property
    def region_bytes(self):
        return self.parity_offset + (self.rows * self.stripes + 1) * PAGE


def geometry(percent, length, encrypted):
    """Of a group with this much content."""
    payload = PAGE_PAYLOAD if encrypted else PAGE
    full, shards = 65536 * payload, ceiling(length, payload)
    limit = length * (percent + 1) // 100 + (16 * KIB if length < full else 0)

    def touched(part):
        damaged = ceiling(part * percent * 9, 1000)
        return part and min((damaged + payload - 2) // payload + 1, ceiling(part, payload))

    parts = [length] if length < full else [GROUP, length - full]
    for share, nonces in (percent, encrypted), (0, encrypted), (0, False):
        for stripes in range(ceiling(shards, 128), 0, -1):
            columns = ceiling(shards, stripes)
            rows = max(sum(ceiling(touched(part), stripes) for part in parts),
                       ceiling(columns * share, 100))
            found = Geometry(shards, stripes, columns, rows, nonces)
            if columns + rows <= 256 and rows <= 128 and found.region_bytes <= limit:
                return found
    raise AssertionError("no geometry fits")


def multiply(a, b):
    product = 0
    for bit in range(8):
        product ^= a if b >> bit & 1 else 0
        a = a << 1 ^ (0x11d if a & 0x80 else 0)
    return product


@cache
def division_table(divisor):
    inverse = next(x for x in range(256) if multiply(x, divisor) == 1)
    return bytes(multiply(byte, inverse) for byte in range(256))


def reed_solomon(stored, shape):
    """The parity shards of a group's stored bytes, with no help from ISA-L."""
    width = shape.stripes * PAGE
    parity = b""
    for row in range(shape.rows):
        total = 0
        for column in range(shape.columns):
            table = division_table((shape.columns + row) ^ column)
            total ^= int.from_bytes(stored[column * width:][:width].translate(table), "little")
        parity += total.to_bytes(width, "little")
    return parity
