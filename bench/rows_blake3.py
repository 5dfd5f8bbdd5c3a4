"""Rows for one large file with BLAKE3: its first scan, and its digest after a small write."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from data import GIB, KIB, Tree, attribute, digest, make_file, size_text
from mounts import Mount, sumfs_contenders
from report import SUMFS, SUMFS_CPU, Row, compare
from rig import Rig, need_space, scratch
from rows_tree import timed
from timing import Stopwatch, Trial, Word, check, interleave, run

SCAN_BYTES, SERIAL_BYTES, EDITED_BYTES = 32 * GIB, 2 * GIB, 10 * GIB
ONE_CORE = "b3sum on one core"


def rate_of(path: Path, *command: Word) -> float:
    with Stopwatch() as watch:
        run(*command, path)
    return watch.gb_per_s(path.stat().st_size)


def first_scan(rig: Rig) -> Iterator[Row]:
    with scratch(rig.memory) as top:
        size, path, part = rig.size(SCAN_BYTES), top / "one" / "file", top / "part"
        need_space(top, size + rig.gpu * rig.size(SERIAL_BYTES))
        path.parent.mkdir()
        make_file(path, size)
        tree = Tree(path.parent, size, {path: {"blake3": digest(path, "blake3")}})

        def scan(*options: str) -> float:
            rate = timed(rig, "scan", tree, "--hash", "blake3", *options)
            tree.check_stored("blake3")
            run(rig.sumfs, "forget", tree.root)
            return rate

        trials: dict[str, Trial] = {SUMFS: scan, "b3sum": partial(rate_of, path, "b3sum")}
        serial = f"sha1sum (on {size_text(rig.size(SERIAL_BYTES))})"
        if rig.gpu:
            make_file(part, rig.size(SERIAL_BYTES))
            trials |= {SUMFS_CPU: partial(scan, "--backend", "cpu"),
                       serial: partial(rate_of, part, "sha1sum")}
        samples = interleave(trials, rig.rounds)
        work = f"First scan with BLAKE3, one file of {size_text(size)}, whole process"
        yield compare(work, "GB/s", samples, ["b3sum"], 1 if rig.gpu else 0.7)
        if rig.gpu:
            yield compare(work, "GB/s", samples, [serial], 20)


def after_edit(rig: Rig) -> Iterator[Row]:
    """From the open to the answer, so with the write's own cost."""
    with scratch(rig.memory) as top:
        size = rig.size(EDITED_BYTES)
        mount = Mount(rig, sumfs_contenders(rig, "hash=blake3")[0], top)
        need_space(top, size)
        with mount.mounted():
            make_file(mount.backing / "file", size)
            run(rig.sumfs, "scan", mount.path)

            def edit() -> float:
                with Stopwatch() as watch, open(mount.path / "file", "r+b", buffering=0) as file:
                    os.pwrite(file.fileno(), os.urandom(4 * KIB), size // 2)
                    answer = attribute(mount.path / "file", "blake3")
                check(answer == digest(mount.backing / "file", "blake3"), "user.blake3 is wrong")
                return watch.gb_per_s(size)

            samples = interleave({SUMFS: edit, ONE_CORE: partial(
                rate_of, mount.backing / "file", "b3sum", "--num-threads=1")}, rig.rounds)
        yield compare(f"user.blake3 after a 4 KiB write to {size_text(size)}", "GB/s", samples,
                      [ONE_CORE], 100)
