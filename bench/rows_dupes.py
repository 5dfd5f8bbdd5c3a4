"""Rows for `sumfs dupes`: a cold tree beside jdupes, and very many files."""

import json
import shutil
from collections.abc import Iterator
from functools import partial

from data import MIB, make_tree
from report import SUMFS, Row, compare
from rig import Rig, need_space, scratch
from rows_catalog import COUNTS, Trials, make_photos
from rows_cold import cold
from timing import Stopwatch, Word, check, interleave, run

COLD_FILES = 4096


def cold_tree(rig: Rig) -> Iterator[Row]:
    """Each file has one copy."""
    with scratch(rig.disk) as top:
        groups = rig.count(COLD_FILES) // 2
        need_space(top, 2 * groups * MIB)
        shutil.copytree(make_tree(top / "one", groups, MIB).root, top / "two")
        run(rig.sumfs, "scan", top, "--quiet")

        def find(*command: Word) -> float:
            with Stopwatch() as watch:
                output = run(*command, top)
            check(len(output.strip().split("\n\n")) == groups, f"{command[0]}: wrong groups")
            return watch.gb_per_s(2 * groups * MIB)

        samples = interleave({SUMFS: partial(cold, partial(find, rig.sumfs, "dupes")),
                              "jdupes -r": partial(cold, partial(find, "jdupes", "-r"))},
                             rig.rounds)
        yield compare(f"dupes, {2 * groups:,} cold files of 1 MiB, half of them copies", "GB/s",
                      samples, ["jdupes -r"], 20)


def many_files(rig: Rig) -> Iterator[Row]:
    """They all have one size, and half of them are copies."""
    figures = []
    for count in map(rig.count, COUNTS):
        with scratch(rig.disk) as top:
            trials = Trials(rig, top, count)
            make_photos(trials.root / "one", count // 2)
            run("cp", "-r", trials.root / "one", trials.root / "two")
            run(rig.sumfs, "scan", trials.root, "--quiet")

            def find() -> float:
                seconds, output = trials.timed(rig.sumfs, "dupes", trials.root, "--json")
                summary = json.loads(output.splitlines()[-1])["summary"]
                check(summary["groups"] == count // 2, f"dupes: {summary}")
                return seconds / count * 1e6

            figures.append(interleave({SUMFS: find}, rig.rounds).median(SUMFS))
    yield Row(f"dupes, {count:,} files", "µs a file", figures[1], 1.25, True,
              f"{rig.count(COUNTS[0]):,} files", figures[0])
    yield Row("Its memory", "MiB", trials.peak_mib, 256, True)
