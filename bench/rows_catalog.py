"""Rows for the catalogue: what it costs with many small files, and how well --limit holds."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from data import GIB, KIB, MIB, make_file, make_tree
from mounts import Mount, sumfs_contenders
from report import SUMFS, Row, compare
from rig import Rig, need_space, scratch
from timing import Samples, Stopwatch, Trial, Word, check, in_parallel, interleave, run

COUNTS = 100_000, 1_000_000
FILES_IN_FOLDER = 200
FILE_BYTES = 100
RELEASE_1, FIND = "release 1", "find -printf"
LIMIT_BYTES_PER_S = 50 * MIB


def make_photos(root: Path, count: int) -> None:
    """A row holds its file's path, so the paths are of a usual length: 48 bytes."""
    def make_folder(first: int) -> None:
        number = first // FILES_IN_FOLDER
        folder = root / f"photos/{2000 + number // 200}/{number % 200:03} by the river"
        folder.mkdir(parents=True, exist_ok=True)
        for n in range(first, min(first + FILES_IN_FOLDER, count)):
            (folder / f"IMG_{n:011}.jpg").write_bytes(os.urandom(FILE_BYTES))

    in_parallel(make_folder, range(0, count, FILES_IN_FOLDER))


class Trials:
    """Commands on one tree. Each gives its seconds, and notes the memory that sumfs took."""

    def __init__(self, rig: Rig, top: Path, count: int) -> None:
        self.rig, self.root, self.count = rig, top / "tree", count
        self.usage = top / "usage"
        self.peak_mib = 0.0

    def timed(self, *command: Word, discard: bool = False) -> tuple[float, str]:
        with Stopwatch() as watch:
            output = run("time", "--format=%M", f"--output={self.usage}", *command,
                         discard=discard)
        if command[0] == self.rig.sumfs:
            self.peak_mib = max(self.peak_mib, int(self.usage.read_text()) * KIB / MIB)
        return watch.seconds, output

    def scan(self, program: Path, recorded: int) -> float:
        seconds, output = self.timed(program, "scan", self.root, "--json")
        summary = json.loads(output)["summary"]
        check((summary["ok"], summary["recorded"]) == (self.count, recorded), f"scan: {summary}")
        return seconds

    def scan_twice(self, program: Path, rescans: list[float]) -> float:
        if (self.root / ".sumfs").exists():
            run(self.rig.sumfs, "forget", self.root)
        os.sync()
        seconds = self.scan(program, self.count)
        rescans.append(self.scan(program, 0))
        return seconds

    def find(self) -> float:
        return self.timed("find", self.root, "-printf", "%s %T@\n", discard=True)[0]

    def diff(self) -> float:
        return self.timed(self.rig.sumfs, "diff", self.root)[0]

    def scrub(self, *options: str, bytes_read: int) -> float:
        seconds, output = self.timed(self.rig.sumfs, "scrub", self.root, "--json", *options)
        check(json.loads(output)["summary"]["bytes_read"] == bytes_read, f"scrub: {output}")
        return seconds

    def health(self) -> float:
        seconds, output = self.timed(self.rig.sumfs, "health", self.root, "--json")
        check(json.loads(output)["files"] == self.count, f"health: {output}")
        return seconds


def rows_for(rig: Rig, top: Path, count: int) -> Iterator[Row]:
    trials, files = Trials(rig, top, count), f"{count:,} files"
    make_photos(trials.root, count)
    if rig.release_1:
        programs = {RELEASE_1: rig.release_1, SUMFS: rig.sumfs}
        rescans = Samples((name, []) for name in programs)
        scans = interleave({name: partial(trials.scan_twice, program, rescans[name])
                            for name, program in programs.items()}, rig.rounds)
        yield compare(f"First scan, {files}", "s", scans, [RELEASE_1], 1.2, at_most=True)
        yield compare(f"Second scan, {files}", "s", rescans, [RELEASE_1], 1.2, at_most=True)
    trials.scan_twice(rig.sumfs, [])
    trials.scrub(bytes_read=count * FILE_BYTES)

    walk = partial(trials.scrub, "--older-than", "7d", bytes_read=0)
    walks: dict[str, Trial] = {"diff": trials.diff, "The walk of a scrub": walk}
    for work, trial in walks.items():
        samples = interleave({SUMFS: trial, FIND: trials.find}, rig.rounds)
        yield compare(f"{work}, {files}", "s", samples, [FIND], 2, at_most=True)
    samples = interleave({SUMFS: trials.health}, rig.rounds)
    yield Row(f"health, {files}", "s", samples.median(SUMFS), 1, True, samples=samples)
    yield Row(f"Most memory of these and a whole scrub, {files}", "MiB", trials.peak_mib, 128, True)
    yield Row(f"The catalogue, {files}", "bytes a file",
              (trials.root / ".sumfs/catalog.db").stat().st_size / count, 400, True)


def many_files(rig: Rig) -> Iterator[Row]:
    for count in map(rig.count, COUNTS):
        need_space(rig.disk, count * 10 * KIB)
        with scratch(rig.disk) as top:
            yield from rows_for(rig, top, count)


def deviation(rig: Rig, path: Path, size: int) -> float:
    """How far the rate of a whole scrub is from its limit, in per cent."""
    with Stopwatch() as watch:
        output = run(rig.sumfs, "scrub", path, "--json", "--limit", str(LIMIT_BYTES_PER_S))
    check(json.loads(output)["summary"]["bytes_read"] == size, f"scrub: {output}")
    return abs(size / watch.seconds / LIMIT_BYTES_PER_S - 1) * 100


def limit(rig: Rig) -> Iterator[Row]:
    size = rig.size(GIB // 4)
    with scratch(rig.disk) as top:
        mount = Mount(rig, sumfs_contenders(rig)[0], top)
        make_file(mount.backing / "large", size)
        make_tree(mount.backing / "small", size // (256 * KIB), 256 * KIB)
        run(rig.sumfs, "scan", mount.backing)
        os.sync()

        def row(where: str, path: Path) -> Row:
            samples = interleave({SUMFS: partial(deviation, rig, path, 2 * size)}, rig.rounds)
            return Row(f"Distance from --limit 50M, {where}", "%", samples.median(SUMFS), 10, True,
                       samples=samples)

        yield row("unmounted", mount.backing)
        with mount.mounted():
            yield row("mounted", mount.path)
