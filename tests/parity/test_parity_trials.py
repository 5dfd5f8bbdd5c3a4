"""Random trials of parity: it heals what it promises, harms nothing, and outlasts crashes."""

import collections
import contextlib
import errno
import json
import os

import pytest

from crash_points import CrashPoints
from harness import PAGE, opened
from host import KIB, MIB, libc, remove_tree
from specimens import PART, Specimen, random_content, random_size
from trials import (checked, commit, plain_and_encrypted, push, quick_volume, spliced,
                    spoiled_blocks, sync)

pytestmark = [plain_and_encrypted, pytest.mark.timeout(3600)]

BLOCK_SIZES = [4 * KIB << shift for shift in range(9)]
FILES_A_ROUND = 20


@pytest.fixture
def tally(request):
    """Counts what the test did, and prints that for -rP to show."""
    counts = collections.Counter()
    yield counts
    print(f"tally of {request.node.name}: {json.dumps(counts, sort_keys=True)}")


def percentages(rng, long):
    return range(1, 51) if long else [5, rng.randint(1, 50)]


def report(volume, command, rc=None):
    """Maps the names of all files to their JSON lines. Those that are ok are only counted."""
    done = volume.run(command, volume.backing, "--json", rc=rc)
    assert done.returncode in (0, 1, 3), done
    *lines, last = map(json.loads, done.stdout.splitlines())
    everything = {path.name: {"status": "ok"} for path in volume.backing.glob("*.data")}
    assert last["summary"]["files"] == len(everything)
    return everything | {os.path.basename(line["path"]): line for line in lines}


def set_parity(sandbox, volume, percent):
    sandbox.sumfs("config", volume.backing, f"parity={percent}%")


def protected(sandbox, volume, rng, contents, percent, block_size, holes=False):
    """Writes files, and has the mount or a scan build their parity. Leaves the volume unmounted."""
    by_scan = rng.random() < 0.5
    print(f"parity={percent}%, block_size={block_size}, by_scan={by_scan}")
    set_parity(sandbox, volume, 0 if by_scan else percent)
    volume.mount(f"block_size={block_size}")
    files = [Specimen(volume, f"{n}.data", data) for n, data in enumerate(contents)]
    for file in files:
        if holes and len(file.data) > PAGE and rng.random() < 0.2:
            file.punch(rng)
    volume.unmount()
    if by_scan:
        set_parity(sandbox, volume, percent)
        volume.run("scan", volume.backing)
    for file in files:
        file.remember()
        assert file.parity_sectors * PAGE <= len(file.data) * (percent + 1) // 100 + 16 * KIB, file
    return files


def read_all(volume, files):
    volume.mount()
    for file in files:
        assert file.reads_right(), file
        assert file.path.stat().st_mtime_ns == file.mtime_ns, file
    volume.unmount()


def ends_ok(volume, files):
    """Once all damage to content is healed, a scan does the rest."""
    volume.run("scan", volume.backing)
    lines = report(volume, "verify", rc=0)
    for file in files:
        assert lines[file.name]["status"] == "ok" and file.is_whole() and file.has_its_mtime(), file


def all_heal(volume, rng, files, tally):
    """Some by being read, and the others by a repair."""
    lines = report(volume, "verify", rc=1)
    for file in files:
        assert lines[file.name]["status"] == "corrupt" and lines[file.name]["repairable"], file

    by_read = [file for file in files if rng.random() < 0.5]
    read_all(volume, by_read)
    for file in files:
        assert file.is_whole() == (file in by_read), file
    lines = report(volume, "repair")
    for file in files:
        assert (lines[file.name]["status"] == "healed") == (file not in by_read), (file, lines)
        assert file.is_whole() and file.has_its_mtime(), file
    read_all(volume, [file for file in files if file not in by_read])
    ends_ok(volume, files)
    tally.update({"healed by a read": len(by_read), "healed by repair": len(files) - len(by_read)})


def spoil_within_promise(rng, file, percent, tally):
    choice, size = rng.random(), len(file.data)
    if choice < 0.15:
        file.spoil_sectors(rng, [rng.randrange(file.sectors)])
    elif choice < 0.6:
        file.spoil_runs(rng, percent)
    else:
        # A bad parity shard costs its stripe as much as a run of a column's length does, and that
        # is up to 1/128 of the file. A bad header costs nothing.
        has_room = size * percent * 9 // 1000 // 2 >= size // 128 + 3 * PAGE
        file.spoil_runs(rng, percent, share=0.5 if has_room else 1)
        file.spoil_parity(rng, rng.randrange(file.parity_sectors) if has_room
                          else rng.choice([0, file.parity_sectors - 1]))
        tally["with any parity sector bad" if has_room else "with a parity header bad"] += 1


def test_damage_within_the_promise_heals(sandbox, config, rng, long, tally):
    for percent in percentages(rng, long):
        volume = quick_volume(sandbox, config)
        sizes = [random_size(rng, 1, 16 * KIB) for _ in range(4)] + [random_size(rng, MIB, 8 * MIB)]
        sizes += [random_size(rng, 4 * KIB, 2 * MIB) for _ in range(FILES_A_ROUND - len(sizes))]
        contents = [random_content(rng, size) for size in sizes]
        block_size = rng.choice(BLOCK_SIZES)
        files = protected(sandbox, volume, rng, contents, percent, block_size, holes=True)
        for file in files:
            spoil_within_promise(rng, file, percent, tally)
        all_heal(volume, rng, files, tally)
        remove_tree(volume.backing)


@pytest.mark.long
@pytest.mark.parametrize("size_mib, percent", [(254, 50), (257, 1), (400, 10), (513, 5), (600, 2)])
def test_each_part_of_a_large_file_survives_a_run(sandbox, config, rng, tally, size_mib, percent):
    volume = quick_volume(sandbox, config)
    data = random_content(rng, size_mib * MIB + rng.randrange(MIB))
    files = protected(sandbox, volume, rng, [data], percent, rng.choice(BLOCK_SIZES))
    files[0].spoil_runs(rng, percent)
    all_heal(volume, rng, files, tally)


@pytest.mark.long
def test_200_scattered_sectors_heal(sandbox, config, rng, tally):
    volume = quick_volume(sandbox, config)
    files = protected(sandbox, volume, rng, [random_content(rng, PART)], 5, 64 * KIB)
    for _ in range(5):
        files[0].spoil_sectors(rng, rng.sample(range(files[0].sectors), 200))
        all_heal(volume, rng, files, tally)


def spoil_beyond_promise(rng, file, twin):
    """The twin differs from the file only in its first byte. Returns what was done."""
    # No code gives back more sectors than it has, and two of those are headers.
    too_many = file.parity_sectors - 1
    ways = ["parity overwritten", "parity missing", "foreign parity", "forged parity"]
    way = rng.choice(ways + ["long run", "many sectors"] * 4 * (too_many <= file.sectors))
    if way in ways:
        file.spoil_sectors(rng, [0])
    else:
        count = rng.choice([too_many, rng.randint(too_many, file.sectors)])
        first = rng.randint(0, file.sectors - count)
        if way == "long run":
            file.spoil(rng, [(first * PAGE, (first + count) * PAGE)])
        else:
            file.spoil_sectors(rng, rng.sample(range(file.sectors), count))

    if way == "parity overwritten":
        file.spoil_parity(rng, 1, file.parity_sectors - 2)
    elif way == "parity missing":
        file.lose_parity()
    elif way in ways:
        file.take_parity_of(twin, forged=way == "forged parity")
    return way


def none_reads_wrong(volume, files, block_size):
    volume.mount()
    for file in files:
        refused = file.refused_blocks(block_size)
        spoiled = spoiled_blocks(volume, file.stored, file.damaged, block_size, len(file.data))
        assert refused and refused <= spoiled, file
    volume.unmount()


def test_damage_beyond_the_promise_gives_eio(sandbox, config, rng, long, tally):
    for percent in percentages(rng, long):
        volume, block_size = quick_volume(sandbox, config), rng.choice(BLOCK_SIZES)
        sizes = [random_size(rng, 1, 16 * KIB) for _ in range(3)]
        sizes += [random_size(rng, 520 * KIB, 1200 * KIB) for _ in range(3)]
        sizes += [random_size(rng, 4 * KIB, 512 * KIB) for _ in range(FILES_A_ROUND - len(sizes))]
        contents = [random_content(rng, size) for size in sizes]
        contents += [bytes([data[0] % 255 + 1]) + data[1:] for data in contents]
        both = protected(sandbox, volume, rng, contents, percent, block_size)
        files, twins = both[:FILES_A_ROUND], both[FILES_A_ROUND:]
        for file, twin in zip(files, twins):
            tally[spoil_beyond_promise(rng, file, twin)] += 1

        for step in rng.sample(["read", "repair", "scan"], 3):
            if step == "read":
                none_reads_wrong(volume, files, block_size)
            else:
                report(volume, step, rc=1 if step == "repair" else None)
            for file in files:
                assert file.is_no_worse() and file.has_its_mtime(), (step, file)
        none_reads_wrong(volume, files, block_size)
        lines = report(volume, "verify", rc=1)
        for file, twin in zip(files, twins):
            assert lines[file.name]["status"] == "corrupt", file
            assert not lines[file.name]["repairable"], file
            assert lines[twin.name]["status"] == "ok", twin
            tally["healed in part"] += file.backing.read_bytes() != file.damaged
        remove_tree(volume.backing)


class CrashTrials:
    """
    A volume on a disk image, whose files are all ok between trials. Each kind of work prepares
    itself, runs until it is killed, and returns the files that parity must be able to heal then.
    """

    SIZES = (1, 9 * KIB, 300 * KIB + 1, 1100 * KIB)

    def __init__(self, sandbox, config, rng, kind, work):
        self.sandbox, self.rng, self.work = sandbox, rng, getattr(self, work)
        self.disk = sandbox.disk(kind)
        self.volume = quick_volume(sandbox, config, disk=self.disk)
        self.percent = rng.randint(5, 20)
        contents = [random_content(rng, size) for size in self.SIZES]
        self.files = protected(sandbox, self.volume, rng, contents, self.percent, 4 * KIB)
        self.points = CrashPoints(rng, sandbox.top / "trace",
                                  ".data" if work in ("repair", "read") else ".parity")

    def make_durable(self):
        sync(self.disk.path, lambda fd: checked(libc.syncfs(fd)))

    def spoil_one(self):
        """Building must not cost a damaged file its parity. Returns it, and the others."""
        damaged, *others = self.rng.sample(self.files, len(self.files))
        damaged.spoil_runs(self.rng, self.percent)
        return damaged, others

    def scan(self):
        """Damaged parity is built in place. Otherwise the scan makes a new parity file."""
        damaged, others = self.spoil_one()
        for file in others:
            if self.rng.random() < 0.4:
                file.spoil_parity(self.rng, self.rng.randrange(file.parity_sectors))
            else:
                self.rng.choice([file.lose_parity, file.lose_record])()
        self.make_durable()
        self.points.run(self.volume, "scan")
        return [damaged]

    def convert(self):
        """At every moment each file has the old parity or the new."""
        self.spoil_one()
        self.percent = self.rng.choice([other for other in range(5, 21) if other != self.percent])
        set_parity(self.sandbox, self.volume, self.percent)
        self.make_durable()
        self.points.run(self.volume, "scan")
        return self.files

    def background(self):
        """The files are edited or written anew, and synced. Closing them starts the work."""
        damaged, others = self.spoil_one()
        self.volume.mount("block_size=4K")
        with contextlib.ExitStack() as stack:
            for file in others:
                anew = self.rng.random() < 0.3
                if anew:
                    file.path.unlink()
                fd = stack.enter_context(opened(file.path))
                offset, piece = self.rng.randrange(len(file.data)), self.rng.randbytes(100)
                file.data = spliced(file.data, offset, piece)
                os.pwrite(fd, *((file.data, 0) if anew else (piece, offset)))
            commit(self.volume)
            self.make_durable()
            for file in others:
                file.remember()
            with self.points.attached(self.volume), daemon_may_die():
                stack.close()
        return [damaged]

    def spoil_all(self):
        for file in self.files:
            file.spoil_runs(self.rng, self.percent)
        self.make_durable()

    def repair(self):
        self.spoil_all()
        self.points.run(self.volume, "repair")
        return self.files

    def read(self):
        self.spoil_all()
        with self.points.attached(self.volume.mount()), daemon_may_die():
            for file in self.rng.sample(self.files, len(self.files)):
                assert file.reads_right(), file
        return self.files

    def cut_power(self):
        """First some pages, and perhaps the journal, get to the disk ahead of the rest."""
        for path in sorted(self.volume.backing.rglob("*")):
            if path.suffix in (".data", ".parity", ".table") and self.rng.random() < 0.4:
                start = self.rng.randrange(path.stat().st_size + 1)
                push(path, *self.rng.choice([(0, 0), (0, PAGE), (0, start), (start, 0)]))
        if self.rng.random() < 0.6:
            (self.disk.path / "journal").touch()
            sync(self.disk.path / "journal")
        self.disk.cut()
        self.disk.unmount()
        self.disk.mount()

    def recover(self, healable):
        lines = report(self.volume, "verify")
        for file in self.files:
            line = lines[file.name]
            assert file.is_no_worse(), file
            if "no record" in file.history:
                assert line["status"] in ("ok", "unprotected", "new"), (file, line)
            elif file.is_whole():
                assert line["status"] in ("ok", "unprotected", "unverified"), (file, line)
            else:
                assert line["status"] == "corrupt" and line["repairable"], (file, line)

        # Only healing shows that parity is still of use.
        for file in healable:
            if not file.history:
                file.spoil_sectors(self.rng, [self.rng.randrange(file.sectors)])
        steps = self.rng.choice([[], ["repair"], ["scan"], ["scan", "repair"]])
        print("recovery:", steps, lines)
        for step in steps:
            report(self.volume, step)
        read_all(self.volume, self.files)
        ends_ok(self.volume, self.files)
        assert set(self.volume.backing.rglob("*.parity")) == {file.parity for file in self.files}
        for file in self.files:
            file.remember()

    def run(self, fault):
        """Returns whether the fault came in the middle of the work."""
        healable = self.work()
        hit = self.points.has_hit()
        print(f"{fault} at {self.points.point}, hit={hit}:", *self.files)
        if fault == "cut":
            self.cut_power()
        self.recover(healable)
        return hit


@contextlib.contextmanager
def daemon_may_die():
    try:
        yield
    except OSError as error:
        assert error.errno in (errno.ENOTCONN, errno.ECONNABORTED), error


@pytest.mark.root
@pytest.mark.parametrize("kind", ["ext4", pytest.param("xfs", marks=pytest.mark.long)])
@pytest.mark.parametrize("work", ["scan", "convert", "background", "repair", "read"])
def test_crashes_make_nothing_worse(sandbox, config, rng, long, tally, work, kind):
    trials, count = CrashTrials(sandbox, config, rng, kind, work), 50 if long else 1
    for fault in ("kill", "cut"):
        while tally[fault] < count:
            if trials.run(fault):
                tally[fault] += 1
                tally[f"at {trials.points.point[0]}"] += 1
            else:
                tally["missed"] += 1
                assert tally["missed"] < 20 + 2 * count, "the crashes do not meet the work"
