"""Files with parity, and random damage that lies within or beyond what parity promises to heal."""

import errno
import math
import os

import reader
from harness import PAGE, PAGE_PAYLOAD, mtime_kept, opened
from host import MIB
from trials import KEEP_SIZE, PUNCH_HOLE, fallocate, read_at, reader_of, spliced, write_at

PART = 256 * MIB  # Of a backing file. Each survives one run of damage.
PARITY_FIELD, HEADER_CSUM_AT = 1, 4038
KINDS = ("flips", "zeros", "garbage")


def random_size(rng, smallest, largest):
    """Of any magnitude, and often at the edge of a sector or of a cipher page."""
    size = round(math.exp(rng.uniform(math.log(smallest), math.log(largest))))
    if rng.random() < 0.3:
        unit = rng.choice([PAGE, PAGE_PAYLOAD])
        size += -size % unit + rng.choice([-1, 0, 1])
    return max(size, smallest)


def random_content(rng, size):
    """It repeats after a prime number of bytes, so no two sectors are equal."""
    tile = rng.randbytes(min(size, 1_048_583))
    return tile * (size // len(tile)) + tile[:size % len(tile)]


def spoil(rng, path, start, end, kind):
    """Changes at least the first and the last byte of a range, as a bad disk would: mtime stays."""
    old = read_at(path, start, end - start)
    new = bytearray(old if kind == "flips" else
                    len(old) if kind == "zeros" else rng.randbytes(len(old)))
    if kind == "flips":
        for at in range(0, len(old), PAGE // 2):
            new[rng.randrange(at, min(at + PAGE // 2, len(old)))] ^= 1 << rng.randrange(8)
    for at in (0, -1):
        if new[at] == old[at]:
            new[at] ^= 1 << rng.randrange(8)
    with mtime_kept(path):
        write_at(path, start, new)


class Specimen:
    """A file that is written through the mount, and spoiled while the volume is unmounted."""

    def __init__(self, volume, name, data):
        self.volume, self.name, self.data = volume, name, data
        self.path, self.backing = volume.mnt / name, volume.backing / name
        self.path.write_bytes(data)
        self.history = []

    def __repr__(self):
        return f"<{self.name} of {len(self.data)} bytes: {', '.join(self.history)}>"

    def punch(self, rng):
        """Makes a hole, which leaves the first sector alone."""
        start = rng.randrange(PAGE, len(self.data))
        length = rng.randint(1, len(self.data) - start)
        fallocate(self.path, PUNCH_HOLE | KEEP_SIZE, start, length)
        self.data = spliced(self.data, start, bytes(length))

    def remember(self):
        """Takes the backing file as right."""
        self.stored = self.damaged = self.backing.read_bytes()
        self.mtime_ns = self.backing.stat().st_mtime_ns
        self.history = []

    @property
    def sectors(self):
        return -(-len(self.stored) // PAGE)

    @property
    def parity(self):
        name = reader_of(self.volume).record(self.name).head_fields[PARITY_FIELD][1:17].hex()
        return self.volume.backing / ".sumfs" / name[:2] / f"{name}.parity"

    @property
    def parity_sectors(self):
        return self.parity.stat().st_size // PAGE

    def spoil(self, rng, ranges):
        kind = rng.choice(KINDS)
        self.history.append(f"{kind} in {ranges[:8]}")
        for start, end in ranges:
            spoil(rng, self.backing, start, min(end, len(self.stored)), kind)
        self.damaged = self.backing.read_bytes()

    def spoil_sectors(self, rng, sectors):
        self.spoil(rng, [(sector * PAGE, (sector + 1) * PAGE) for sector in sectors])

    def spoil_parity(self, rng, first, count=1):
        self.history.append(f"{count} parity sectors from {first}")
        spoil(rng, self.parity, first * PAGE, (first + count) * PAGE, rng.choice(KINDS))

    def spoil_runs(self, rng, percent, share=1):
        """In each part, that share of the longest run that is promised, or else a sector."""
        part = PART // PAGE * PAGE_PAYLOAD if self.volume.encrypted else PART
        ranges = []
        for first in range(0, len(self.data), part):
            length = min(part, len(self.data) - first)
            run = max(int(length * percent * 9 // 1000 * share), 1)
            start = first + rng.choice([0, length - run, *[rng.randint(0, length - run)] * 4])
            start, last = map(self.volume.stored_offset, (start, start + run - 1))
            whole_sector = start // PAGE == last // PAGE and rng.random() < 0.7
            ranges.append((start - start % PAGE, start - start % PAGE + PAGE) if whole_sector
                          else (start, last + 1))
        self.spoil(rng, ranges)

    def lose_parity(self):
        self.history.append("no parity")
        self.parity.unlink()

    def lose_record(self):
        self.history.append("no record")
        os.removexattr(self.backing, reader.RECORD)

    def take_parity_of(self, other, forged):
        """If forged, its headers are made to say that it is this file's."""
        sectors = reader.split(other.parity.read_bytes(), PAGE)
        if forged:
            stored = reader_of(self.volume)
            key = stored.bookkeeping_key(stored.record(self.name).file_id)
            own, head = read_at(self.parity, 0, PAGE), sectors[0][:HEADER_CSUM_AT]
            body = reader.unseal(own, HEADER_CSUM_AT, key, own[HEADER_CSUM_AT - 6:HEADER_CSUM_AT])
            sectors[0] = sectors[-1] = reader.seal(head, body, key, head[-6:])
        self.history.append("forged parity" if forged else "foreign parity")
        self.parity.write_bytes(b"".join(sectors))

    def reads_right(self):
        with open(self.path, "rb") as file:
            return all(file.read(MIB) == self.data[at:at + MIB]
                       for at in range(0, len(self.data) + MIB, MIB))

    def refused_blocks(self, block_size):
        """The blocks that give EIO. All others must give the right bytes."""
        refused = set()
        with opened(self.path, os.O_RDONLY) as fd:
            for block, at in enumerate(range(0, len(self.data), block_size)):
                try:
                    right = os.pread(fd, block_size, at) == self.data[at:at + block_size]
                    assert right, f"wrong bytes in block {block} of {self}"
                except OSError as error:
                    assert error.errno == errno.EIO, self
                    refused.add(block)
        return refused

    def is_whole(self):
        return self.backing.read_bytes() == self.stored

    def is_no_worse(self):
        """Each stored sector is right, or as the damage left it."""
        versions = [reader.split(version, PAGE)
                    for version in (self.backing.read_bytes(), self.stored, self.damaged)]
        return (len(versions[0]) == self.sectors
                and all(now in before for now, *before in zip(*versions)))

    def has_its_mtime(self):
        return self.backing.stat().st_mtime_ns == self.mtime_ns
