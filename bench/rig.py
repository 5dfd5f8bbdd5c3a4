"""What all rows share: the programs, the work directories and the settings."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from data import MIB, size_text
from timing import check


@dataclass(frozen=True)
class Rig:
    gpu: bool
    build: Path
    sumfs: Path
    disk: Path
    memory: Path
    scale: float
    rounds: int
    release_1: Path | None

    def size(self, full_bytes: int) -> int:
        """Scaled, in whole MiB."""
        return self.count(full_bytes // MIB) * MIB

    def count(self, full: int) -> int:
        return max(1, round(full * self.scale))


def need_space(folder: Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    check(free >= size, f"{folder} has {size_text(free)} free, and needs {size_text(size)}")


@contextlib.contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sumfs-bench-", dir=parent) as name:
        yield Path(name)
