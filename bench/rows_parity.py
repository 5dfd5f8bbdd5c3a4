"""Rows for parity: what it adds to a scan and to writing, and what healing reads."""

import contextlib
import os
import random
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from data import (FILES_IN_FOLDER, GIB, KIB, MIB, Tree, digest, flip_bit, flip_last_bit, make_file,
                  make_tree, size_text)
from mounts import Contender, Mount, sumfs_contenders
from report import SUMFS, SUMFS_CPU, Row, compare
from rig import Rig, need_space, scratch
from rows_tree import LazyArchives, scan, summary_of
from timing import CORES, TIMEOUT_S, Stopwatch, Trial, check, interleave, run

PERCENT = 5
NO_GPU_TREE_BYTES = 4 * GIB
HEALED_FILE_BYTES = 10 * GIB
SECTOR_BYTES = 4 * KIB
WRITTEN_FILES, WRITTEN_FILE_BYTES = 16, 256 * MIB
WITHOUT = "sumfs without parity"


def set_parity(rig: Rig, root: Path, percent: int = PERCENT) -> None:
    run(rig.sumfs, "config", root, f"parity={percent}%")


def check_protected(rig: Rig, root: Path, files: int) -> None:
    summary = summary_of(rig, "verify", root, "--cached", "--quick")
    check(summary["ok"] == files, f"not every file has good parity: {summary}")


def check_heals(rig: Rig, tree: Tree) -> None:
    """verify compares parity with its own checks; only healing shows that it fits the data."""
    path = max(tree.digests)
    flip_last_bit(path)
    run(rig.sumfs, "repair", path)
    check(digest(path) == tree.digests[path]["sha1"], f"{path} was not healed")


def adopt(rig: Rig, tree: Tree, percent: int, *options: str) -> float:
    run(rig.sumfs, "forget", tree.root)
    set_parity(rig, tree.root, percent)
    with Stopwatch() as watch:
        summary = summary_of(rig, "scan", tree.root, *options)
    check(summary["bytes_read"] == tree.size, f"scan did not read everything once: {summary}")
    if rig.gpu and "cpu" not in options:
        check(summary["gpu_parity_bytes" if percent else "gpu_bytes"] > 0
              and summary["backend"] == "cuda", f"the GPU is not at work: {summary}")
    tree.check_stored("sha1")
    if percent:
        check_protected(rig, tree.root, len(tree.digests))
        check_heals(rig, tree)
    return watch.gb_per_s(tree.size)


def par2_create(rig: Rig, root: Path, paths: list[Path]) -> float:
    with scratch(rig.memory) as output:
        index = output / "set.par2"
        with Stopwatch() as watch:
            run("par2", "create", f"-r{PERCENT}", f"-t{CORES}", f"-T{CORES}", "-q", f"-B{root}",
                index, *paths)
        size = sum(path.stat().st_size for path in paths)
        check(sum(path.stat().st_size for path in output.iterdir()) >= size * PERCENT / 100,
              "par2 wrote too little")
    return watch.gb_per_s(size)


def scan_rows(rig: Rig, tree: Tree) -> Iterator[Row]:
    # par2 cuts any set into 2,000 blocks, so its work for each byte does not depend on the size.
    part = sorted(tree.digests)[:rig.count(FILES_IN_FOLDER)]
    par2 = f"{run('par2', '-V').split()[0]} -r{PERCENT} (on {len(part)} files)"
    trials: dict[str, Trial] = {SUMFS: partial(adopt, rig, tree, PERCENT),
                                par2: partial(par2_create, rig, tree.root, part)}
    if rig.gpu:
        trials |= {WITHOUT: partial(adopt, rig, tree, 0),
                   SUMFS_CPU: partial(adopt, rig, tree, PERCENT, "--backend", "cpu")}
    # Memory can be slow the first time it is touched, and only parity needs more of it.
    trials[SUMFS]()
    samples = interleave(trials, rig.rounds)
    work = f"scan with parity, {len(tree.digests):,} files of 1 MiB"
    if rig.gpu:
        yield compare(work, "GB/s", samples, [WITHOUT], 0.75)
    yield compare(work, "GB/s", samples, [par2], 20 if rig.gpu else 5)


def scan_many(lazy: LazyArchives, rig: Rig) -> Iterator[Row]:
    """The last to use the archives, since it leaves parity in them."""
    return scan_rows(rig, lazy.get(rig).many)


def scan_many_on_cpu(rig: Rig) -> Iterator[Row]:
    with scratch(rig.memory) as top:
        tree = make_tree(top, rig.size(NO_GPU_TREE_BYTES) // MIB, MIB, "sha1")
        scan(rig, top)
        yield from scan_rows(rig, tree)


def read_sector(path: Path, offset: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), SECTOR_BYTES, offset)


def evict(folder: Path) -> None:
    """Takes its files out of the page cache."""
    run("sync", "-f", folder)
    for path in filter(Path.is_file, folder.rglob("*")):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def heal(rig: Rig) -> Iterator[Row]:
    size = rig.size(HEALED_FILE_BYTES)
    with scratch(rig.disk) as top:
        need_space(top, size + size // 10)
        mount = Mount(rig, sumfs_contenders(rig)[0], top)
        stored = mount.backing / "file"
        make_file(stored, size)
        set_parity(rig, mount.backing)
        scan(rig, mount.backing)

        def trial() -> float:
            offset = random.randrange(0, size, SECTOR_BYTES)
            good = read_sector(stored, offset)
            flip_bit(stored, offset)
            evict(mount.backing)
            with mount.mounted():
                before = mount.bytes_read()
                answer = read_sector(mount.path / stored.name, offset)
                used = max(now - then for now, then in zip(mount.bytes_read(), before))
            check(answer == good, f"the read at {offset} returned wrong data")
            check(read_sector(stored, offset) == good, f"the sector at {offset} was not rewritten")
            return used / MIB

        samples = interleave({SUMFS: trial}, rig.rounds)
        yield Row(f"Read by the daemon to heal one sector in a cold file of {size_text(size)}",
                  "MiB", samples.median(SUMFS), 32, at_most=True, samples=samples)


def await_parity(mount: Mount) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while mount.status()["parity_queue_files"]:
        check(time.monotonic() < deadline, "the mount does not finish its parity")
        time.sleep(0.05)


def write_in_turn(rig: Rig, mount: Mount, source: Path) -> float:
    """The parity of each file is built while later ones are written."""
    targets = [mount.path / str(number) for number in range(WRITTEN_FILES)]
    before = mount.status()
    with Stopwatch() as watch:
        for target in targets:
            run("dd", f"if={source}", f"of={target}", "bs=1M", "status=none")
    size = sum(target.stat().st_size for target in targets)
    check(size == len(targets) * source.stat().st_size, "a short file")
    if mount.contender.name != WITHOUT:
        check(mount.status()["parity_queue_files"] < len(targets),
              "too little data for parity to be built during the writes")
        await_parity(mount)
        check_protected(rig, mount.path, len(targets))
        check(not rig.gpu or mount.status()["gpu_parity_bytes"] > before["gpu_parity_bytes"],
              "the GPU built no parity")
    for target in targets:
        target.unlink()
    return watch.gb_per_s(size)


def write(rig: Rig) -> Iterator[Row]:
    size = rig.size(WRITTEN_FILE_BYTES)
    with scratch(rig.memory) as memory, scratch(rig.disk) as top, contextlib.ExitStack() as stack:
        make_file(memory / "source", size)
        mounts = {name: Mount(rig, Contender(name, "sumfs"), top) for name in (SUMFS, WITHOUT)}
        set_parity(rig, mounts[SUMFS].backing)
        for mount in mounts.values():
            stack.enter_context(mount.mounted())
        trials: dict[str, Trial] = {name: partial(write_in_turn, rig, mount, memory / "source")
                                    for name, mount in mounts.items()}
        # Memory can be slow the first time it is touched; no contender should pay for that.
        trials[WITHOUT]()
        yield compare(f"Write {WRITTEN_FILES} × {size_text(size)} in turn with parity, until close",
                      "GB/s", interleave(trials, rig.rounds), [WITHOUT], 0.9)
