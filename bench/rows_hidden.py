"""Rows for many small files with hidden names, beside gocryptfs."""

import os
from collections.abc import Iterator
from functools import partial

from data import make_tree
from mounts import GOCRYPTFS, Contender, Mount
from report import SUMFS, Row, compare
from rig import Rig, scratch
from rows_small import SMALL_BYTES, SMALL_FILES
from timing import Stopwatch, check, interleave, run

CONTENDERS = [Contender(SUMFS, "sumfs", encrypted=True, init_options=("--hide-names",)), GOCRYPTFS]


def small_files(rig: Rig) -> Iterator[Row]:
    with scratch(rig.memory) as memory, scratch(rig.disk) as top:
        count = rig.count(SMALL_FILES)
        run("tar", "-cf", memory / "tar", "-C", make_tree(memory / "tree", count, SMALL_BYTES).root,
            ".")
        filled: dict[str, Mount] = {}

        def unpack(contender: Contender) -> float:
            # Kept to the end: ext4 is slow to allocate inodes among recently deleted ones.
            mount = filled[contender.name] = Mount(rig, contender, top / str(len(os.listdir(top))))
            run("sync", "-f", top)
            with mount.mounted(), Stopwatch() as watch:
                run("tar", "-xf", memory / "tar", "-C", mount.path)
                mount.unmount()
                run("sync", "-f", top)
            return watch.seconds

        def list_all(mount: Mount) -> float:
            with mount.mounted(), Stopwatch() as watch:
                listed = run("ls", "-lRn", mount.path)
            check(sum(line.startswith("-") and f" {SMALL_BYTES} " in line
                      for line in listed.splitlines()) == count, "files are missing")
            return watch.seconds

        samples = interleave({each.name: partial(unpack, each) for each in CONTENDERS}, rig.rounds)
        for mount in filled.values():
            with mount.mounted():
                run("diff", "-r", memory / "tree", mount.path)
        yield compare(f"Unpack {count:,} files of 4 KiB with hidden names, unmount and sync", "s",
                      samples, [GOCRYPTFS.name], 1, at_most=True)
        samples = interleave({name: partial(list_all, mount) for name, mount in filled.items()},
                             rig.rounds)
        yield compare("ls -lR of them, after a remount", "s", samples, [GOCRYPTFS.name], 1,
                      at_most=True)
