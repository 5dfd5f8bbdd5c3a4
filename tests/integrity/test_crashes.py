"""kill -9 and power cuts: no false alarm, no lost fsync, no damage excused, few digests lost."""

import contextlib
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BLOCK, PAGE_PAYLOAD, attr, digest, holds, opened
from history import ROT_AT, ROTTEN, History, Workload, check_survivors
from host import KIB, MIB, wait_until
from trials import (FIRST_BLOCK_CORRUPT, NOT_DAMAGED, SMALL_BLOCK, SMALL_BLOCKS, append, commit,
                    crash, fill, findings, plain_and_encrypted, populate, push, quick_volume,
                    read_at, reader_of, refuses, spliced, sync, verdict, volume_with, write_at)

pytestmark = plain_and_encrypted
on_both_filesystems = pytest.mark.parametrize("kind", ["ext4", "xfs"])

# The daemon then starts a background commit after every few files, and keeps few in memory.
FEW_DESCRIPTORS = ("prlimit", "--nofile=64")


def volume_on_image(sandbox, config, kind):
    disk = sandbox.disk(kind)
    volume = quick_volume(sandbox, config, disk=disk)
    disk.unmount()
    disk.mount()
    return disk, volume


def survivors(volume, folder):
    """The content of each file, none of which is called damaged or has a wrong digest."""
    found = {}
    for path in sorted((volume.mnt / folder).iterdir()):
        assert verdict(path) in NOT_DAMAGED, path
        found[path.name] = path.read_bytes()
        assert attr(path, "sha1") == digest("sha1", found[path.name]), path
        assert verdict(path) == "ok", path
    return found


def work(load, steps, fault):
    try:
        while len(load.steps) < steps and load.volume.daemon:
            load.step()
            # The daemon keeps no data to itself, so its death loses nothing that returned.
            if fault == "kill":
                load.settle()
    except (OSError, AssertionError):
        if not load.crashing.is_set():
            raise


def crash_during_work(disk, volume, fault, rng, folders):
    """Half of the crashes come right after the last step, and the others in the middle of one."""
    crashing, steps, in_flight = threading.Event(), rng.randint(1, 20), rng.random() < 0.5
    loads = [Workload(volume, folder, random.Random(rng.random()), crashing) for folder in folders]

    def let_go():
        pool.shutdown()
        for load in loads:
            load.close()

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(work, load, 99 if in_flight else steps, fault) for load in loads]
        wait_until(lambda: all(job.done() for job in jobs)
                   or in_flight and len(loads[0].steps) >= steps, "the work is under way")
        crashing.set()
        crash(disk, volume, fault, then=let_go)
    for job in jobs:
        job.result()
    return loads


@pytest.mark.timeout(1800)
@on_both_filesystems
@pytest.mark.parametrize("fault", ["kill", "cut"])
def test_crashes_during_random_work(sandbox, config, rng, long, kind, fault):
    disk, volume = volume_on_image(sandbox, config, kind)
    folders = ("a", "b")
    volume.mount(SMALL_BLOCKS)
    for folder in folders:
        (volume.mnt / folder).mkdir()
        populate(volume, {f"{folder}/old{n}": rng.randbytes(n * 90 * KIB + 1) for n in range(4)})
    populate(volume, {name: rng.randbytes(3 * ROT_AT) for name in ROTTEN})
    volume.unmount()
    for name in ROTTEN:
        volume.damage(name, ROT_AT)
        sync(volume.backing / name)
    damage = findings(volume, rc=1)
    assert set(damage) == set(ROTTEN) and verdict(volume.mount().mnt / "known") == damage["known"]
    volume.remount(SMALL_BLOCKS)

    for trial in range(250 if long else 8):
        loads = crash_during_work(disk, volume, fault, rng, folders)
        try:
            found = findings(volume, rc=1)
            assert {name: found[name] for name in found if found[name] not in NOT_DAMAGED} == damage
            volume.mount(rng.choice([SMALL_BLOCKS, "block_size=64K"]),
                         rng.choice(["backend=xxhash", "backend=cpu"]),
                         wrapper=rng.choice([(), FEW_DESCRIPTORS]))
            for load in loads:
                check_survivors(load.histories, survivors(volume, load.folder.name))
            assert volume.status()["damaged"] == []
        except BaseException:
            print(f"trial {trial}", *(load.steps for load in loads), sep="\n")
            raise
        # Otherwise the next crash may also interrupt the recovery from this one.
        if rng.random() < 0.6:
            commit(volume)


@on_both_filesystems
@pytest.mark.parametrize("first", ["push_pages", "push_journal"])
def test_one_change_whose_parts_land_out_of_order(sandbox, config, rng, kind, first):
    """Alone on its disk, since any other file's fsync would commit the journal too."""
    disk, volume = volume_on_image(sandbox, config, kind)
    volume.mount(SMALL_BLOCKS)
    for change in ("overwrite", "append", "truncate", "punch", "rewrite", "touch"):
        (volume.mnt / change).mkdir()
        populate(volume, {f"{change}/f": rng.randbytes(rng.choice([30, 300]) * KIB)})
        commit(volume)
        load = Workload(volume, change, rng, threading.Event())
        for step in (change, first):
            getattr(load, step)(load.live[0])
        crash(disk, volume, "cut")
        check_survivors(load.histories, survivors(volume.mount(SMALL_BLOCKS), change))


@pytest.mark.timeout(1800)
@pytest.mark.configs("encrypted")
@on_both_filesystems
@pytest.mark.parametrize("fault", ["kill", "cut", "full"])
def test_fsynced_bytes_survive_a_change_to_their_page(sandbox, config, rng, long, kind, fault):
    disk, volume = volume_on_image(sandbox, config, kind)
    volume.mount()
    for trial in range(200 if long else 4):
        files = [History(f"{trial}-{n}", rng.randbytes(rng.randint(1, 3 * PAGE_PAYLOAD)))
                 for n in range(6)]
        populate(volume, {file.name: file.data for file in files[:4]})
        if trial % 2:
            commit(volume)
        populate(volume, {file.name: file.data for file in files[4:]})
        for path in [*volume.mnt.iterdir(), volume.mnt]:
            sync(path)
        ballast = fill(disk) if fault == "full" else None

        for n, file in enumerate(files):
            offset = rng.randrange(len(file.data)) if n % 2 else len(file.data)
            piece = rng.randbytes(rng.randint(1, rng.choice([50, 2 * PAGE_PAYLOAD])))
            file.versions.append(spliced(file.data, offset, piece))
            with opened(volume.mnt / file.name) as fd, \
                    contextlib.suppress(*[OSError] if ballast else []):
                os.pwrite(fd, piece, offset)
        for file in files:
            push(volume.backing / file.name)
        crash(disk, volume, "kill" if ballast else fault)
        if ballast:
            ballast.unlink()

        check_survivors(files, survivors(volume.mount(), ""))
        for file in files:
            (volume.mnt / file.name).unlink()


def write_islands(path, rng, offsets):
    for offset in offsets:
        write_at(path, offset, rng.randbytes(2 * BLOCK))


def damage_is_caught_at(volume, offsets):
    """`offsets` maps names to the start of a block. The volume is not mounted."""
    for name, offset in offsets.items():
        volume.damage(name, offset + 20000)
    volume.mount()
    for name, offset in offsets.items():
        path = volume.mnt / name
        refuses(path, offset)
        assert verdict(path) == f"corrupt {offset}-{offset + BLOCK - 1}", name
        assert len(read_at(path, offset + BLOCK, BLOCK)) == BLOCK


@on_both_filesystems
@pytest.mark.parametrize("fault", ["kill", "cut"])
def test_damage_far_from_the_writes_is_still_caught(sandbox, config, rng, kind, fault):
    disk, volume = volume_on_image(sandbox, config, kind)
    far = {"overwritten": 130 * MIB, "appended": 130 * MIB, "truncated": 0, "touched": 200 * MIB}
    volume.mount()
    for name in far:
        write_islands(volume.mnt / name, rng, [0, 130 * MIB, 200 * MIB, 300 * MIB])
    commit(volume)
    write_islands(volume.mnt / "overwritten", rng, [5, 300 * MIB - 5])
    append(volume.mnt / "appended", rng.randbytes(BLOCK))
    os.truncate(volume.mnt / "truncated", 200 * MIB + 5)
    os.utime(volume.mnt / "touched")
    for name in far:
        push(volume.backing / name)
    crash(disk, volume, fault)

    damage_is_caught_at(volume, far)
    # A write protects the marked ranges again, and must not take the damage in with them.
    for name in far:
        write_at(volume.mnt / name, 70 * MIB, b"recover")
    volume.remount()
    for name, offset in far.items():
        refuses(volume.mnt / name, offset)


def test_protection_returns_within_30_seconds(sandbox, config, rng):
    """For files that stay open, and all but one of which are written elsewhere without a pause."""
    volume = quick_volume(sandbox, config).mount()
    stored, names, far = reader_of(volume), ("idle", "overwritten", "growing", "young"), 200 * MIB
    for name in names[:2]:
        write_islands(volume.mnt / name, rng, [0, far])
    populate(volume, {"growing": b""})
    commit(volume)

    def is_protected(name):
        record = stored.record(name)
        return record and record.size > 0 and not record.is_marked(0)

    with contextlib.ExitStack() as stack:
        fds = {name: stack.enter_context(opened(volume.mnt / name)) for name in names}
        for fd in fds.values():
            os.pwrite(fd, rng.randbytes(2 * BLOCK), 0)
        deadline, written = time.monotonic() + 30, 0
        while waiting := [name for name in names if not is_protected(name)]:
            assert time.monotonic() < deadline, waiting
            os.pwrite(fds["overwritten"], b"busy", far)
            os.pwrite(fds["growing"], b"busy", far + written)
            os.pwrite(fds["young"], b"busy", far + written)
            written += 4
            time.sleep(0.01)
        volume.kill()
        with contextlib.suppress(OSError):  # Closing a file of a dead mount fails.
            stack.close()
    damage_is_caught_at(volume, dict.fromkeys(names, 0))


def test_touching_a_file_that_crashed_in_a_cut_keeps_its_record(sandbox, config, rng):
    volume = volume_with(sandbox, config, rng.randbytes(10 * SMALL_BLOCK))
    volume.damage("f", 9)
    os.truncate(volume.mount().mnt / "f", 3 * SMALL_BLOCK + 500)
    volume.kill()
    os.utime(volume.mount().mnt / "f")
    volume.unmount()
    assert findings(volume, rc=1) == {"f": FIRST_BLOCK_CORRUPT}


def test_a_log_that_is_emptied_while_open_stays_empty_after_a_crash(sandbox, config, rng):
    volume = volume_with(sandbox, config, rng.randbytes(MIB))
    os.removexattr(volume.backing / "f", "user.sumfs.record")
    path, stored = volume.mount().mnt / "f", reader_of(volume)
    with contextlib.ExitStack() as stack:
        fd = stack.enter_context(opened(path, os.O_WRONLY | os.O_APPEND))
        os.write(fd, b"x")
        os.truncate(path, 0)
        wait_until(lambda: stored.record("f"), "a background commit has run")
        volume.kill()
        with contextlib.suppress(OSError):  # Closing a file of a dead mount fails.
            stack.close()
    assert verdict(volume.mount().mnt / "f") in NOT_DAMAGED
    holds(path, b"")


def test_repair_keeps_an_mtime_that_was_set_just_before_a_crash(sandbox, config, rng):
    data, copy = rng.randbytes(2 * SMALL_BLOCK), sandbox.folder() / "f"
    copy.write_bytes(data)
    volume = volume_with(sandbox, config, data)
    volume.damage("f", 9)
    os.utime(volume.mount().mnt / "f", (1_000_000, 1_000_000))
    volume.kill()
    volume.run("repair", volume.backing / "f", "--from", copy)
    assert (volume.backing / "f").stat().st_mtime == 1_000_000
    holds(volume.mount().mnt / "f", data)
