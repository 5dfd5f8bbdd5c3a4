"""Random files, and their digests according to hashlib."""

import hashlib
import mmap
import os
from dataclasses import dataclass
from pathlib import Path

from timing import check, in_parallel, run

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PIECE_BYTES = 32 * MIB
FILES_IN_FOLDER = 256


def size_text(size: int) -> str:
    return f"{size / GIB:.3g} GiB" if size >= GIB else f"{size // MIB} MiB"


def make_file(path: Path, size: int) -> None:
    """Fills it through mappings, since writes to one file would take turns."""
    with open(path, "w+b") as file:
        file.truncate(size)

        def fill(start: int) -> None:
            length = min(PIECE_BYTES, size - start)
            with mmap.mmap(file.fileno(), length, offset=start) as piece, \
                    open("/dev/urandom", "rb") as source:
                check(source.readinto(piece) == length, "too few random bytes")

        in_parallel(fill, range(0, size, PIECE_BYTES))


def digest(path: Path, algorithm: str = "sha1") -> str:
    if algorithm == "blake3":
        return run("b3sum", "--no-names", path).strip()
    with open(path, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def attribute(path: Path, name: str) -> str:
    return os.getxattr(path, f"user.{name}").decode()


@dataclass(frozen=True)
class Tree:
    root: Path
    size: int
    digests: dict[Path, dict[str, str]]  # By file, then by algorithm.

    def check_stored(self, *algorithms: str) -> None:
        """The attributes of the backing files are the true digests."""
        for path, expected in self.digests.items():
            for algorithm in algorithms:
                check(attribute(path, algorithm) == expected[algorithm],
                      f"user.{algorithm} of {path} is wrong")


def make_tree(root: Path, count: int, file_bytes: int, *algorithms: str) -> Tree:
    paths = [root / f"{n // FILES_IN_FOLDER:04}" / f"{n:06}" for n in range(count)]
    for path in paths[::FILES_IN_FOLDER]:
        path.parent.mkdir(parents=True)

    def make(path: Path) -> dict[str, str]:
        content = os.urandom(file_bytes)
        path.write_bytes(content)
        return {name: hashlib.new(name, content).hexdigest() for name in algorithms}

    return Tree(root, count * file_bytes, dict(zip(paths, in_parallel(make, paths))))


def flip_bit(path: Path, offset: int) -> None:
    """Damages the file as a bad disk would, keeping mtime. A second call undoes it."""
    before = path.stat()
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 1]), offset)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def flip_last_bit(path: Path) -> None:
    flip_bit(path, path.stat().st_size - 1)
