"""Calls that fail halfway and rare states of a record: no false alarm, and no laundering."""

import contextlib
import errno
import os
import resource

import pytest

from harness import BLOCK, PAGE, attr, fails, holds, mtime_kept, opened
from host import GIB, KIB, MIB, wait_until
from trials import (KEEP_SIZE, NOT_DAMAGED, PUNCH_HOLE, SMALL_BLOCK, SMALL_BLOCKS, ZERO_RANGE,
                    append, commit, fallocate, fill, findings, plain_and_encrypted, populate,
                    quick_volume, read_at, reader_of, refuses, spliced, verdict, write_at)

pytestmark = plain_and_encrypted

FIRST_BLOCK_CORRUPT = f"corrupt 0-{SMALL_BLOCK - 1}"


def volume_with(sandbox, config, data, **options):
    """Not mounted. Its file f has small blocks."""
    volume = quick_volume(sandbox, config, **options).mount(SMALL_BLOCKS)
    populate(volume, {"f": data})
    volume.unmount()
    return volume


@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_zeroing_that_runs_out_of_space_raises_no_alarm(sandbox, config, rng, kind):
    volume = volume_with(sandbox, config, rng.randbytes(MIB), disk=sandbox.disk(kind)).mount()
    path = volume.mnt / "f"
    os.truncate(path, GIB)
    commit(volume)
    with fails(errno.ENOSPC):
        fallocate(path, ZERO_RANGE, 0, GIB)
    assert verdict(path) in NOT_DAMAGED
    os.truncate(path, MIB)
    volume.remount()
    holds(path, path.read_bytes(), ["sha1"])


def test_a_short_write_does_not_bless_the_rest_of_a_bad_block(sandbox, config, rng):
    disk = sandbox.disk("ext4", 32 * MIB)
    volume = quick_volume(sandbox, config, disk=disk).mount()
    populate(volume, {"f": rng.randbytes(4 * BLOCK)})
    volume.unmount()
    with mtime_kept(volume.backing / "f"):
        fallocate(volume.backing / "f", PUNCH_HOLE | KEEP_SIZE, BLOCK + PAGE, BLOCK - PAGE)
    volume.mount()
    ballast = fill(disk)
    os.truncate(ballast, ballast.stat().st_size - 16 * KIB)
    with opened(volume.mnt / "f") as fd:
        try:
            assert os.pwrite(fd, rng.randbytes(BLOCK), BLOCK) < BLOCK
        except OSError as error:
            assert error.errno == errno.ENOSPC
    ballast.unlink()
    assert verdict(volume.mnt / "f") != "ok"
    assert verdict(volume.remount().mnt / "f") != "ok"


def test_running_out_of_inodes_costs_no_record(sandbox, config, rng):
    disk = sandbox.disk("ext4", 64 * MIB)
    volume = volume_with(sandbox, config, rng.randbytes(4 * SMALL_BLOCK), disk=disk)
    volume.damage("f", 9)
    with fails(errno.ENOSPC):
        for number in range(100_000):
            os.mknod(disk.path / str(number))
    volume.mount()
    append(volume.mnt / "f", rng.randbytes(100 * SMALL_BLOCK))
    with contextlib.suppress(OSError):  # Marking it may need the table file that cannot be made.
        write_at(volume.mnt / "f", 2 * SMALL_BLOCK + 9, b"x")
    volume.run("unmount", volume.mnt, rc=2)
    volume.wait(2)
    assert findings(volume, rc=1) == {"f": FIRST_BLOCK_CORRUPT}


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


@pytest.mark.configs("auto")
@pytest.mark.parametrize("spare", [1, 2, 3])
def test_a_passing_lack_of_descriptors_does_not_lose_a_table(sandbox, config, rng, spare):
    data = rng.randbytes(130 * SMALL_BLOCK)
    volume = volume_with(sandbox, config, data)
    volume.damage("f", 9)
    path = volume.mount().mnt / "f"
    path.stat()
    used = set(map(int, os.listdir(f"/proc/{volume.pid}/fd")))
    free = [fd for fd in range(len(used) + spare + 1) if fd not in used]
    limits = resource.prlimit(volume.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(volume.pid, resource.RLIMIT_NOFILE, (free[spare], limits[1]))
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError as error:
        assert error.errno == errno.EMFILE
    resource.prlimit(volume.pid, resource.RLIMIT_NOFILE, limits)
    assert read_at(path, 100 * SMALL_BLOCK, 99) == data[100 * SMALL_BLOCK:][:99]
    assert verdict(path) == FIRST_BLOCK_CORRUPT


@pytest.fixture
def half_known(sandbox, config, rng):
    """An unmounted volume whose file f has a partial record, and that file's content."""
    data, piece = rng.randbytes(5 * MIB), rng.randbytes(MIB)
    volume = volume_with(sandbox, config, data)
    os.removexattr(volume.backing / "f", "user.sumfs.record")
    write_at(volume.mount(SMALL_BLOCKS).mnt / "f", 0, piece)
    volume.unmount()
    assert reader_of(volume).record("f").partial and reader_of(volume).check("f") == "unverified"
    return volume, spliced(data, 0, piece)


def test_a_bad_table_page_of_a_partial_record_fails_no_write(half_known):
    volume, data = half_known
    write_at(reader_of(volume).table_path("f"), 5 * PAGE + 99, b"spoilt")
    write_at(volume.mount().mnt / "f", 0, b"x" * SMALL_BLOCK)
    holds(volume.mnt / "f", spliced(data, 0, b"x" * SMALL_BLOCK), ["sha1"])


def test_another_mtime_leaves_a_partial_record_in_force(half_known):
    volume, _ = half_known
    os.utime(volume.backing / "f", (1, 1))
    assert findings(volume, rc=3) == {"f": "unverified"}


def test_under_strict_a_digest_request_records_nothing(sandbox, config, rng):
    volume = volume_with(sandbox, config, rng.randbytes(9 * PAGE))
    os.removexattr(volume.backing / "f", "user.sumfs.record")
    os.truncate(volume.backing / "f", 2 * PAGE)
    assert len(attr(volume.mount("strict").mnt / "f", "sha1")) == 40
    refuses(volume.mnt / "f", 0)
    assert verdict(volume.remount().mnt / "f") == "new"


def test_a_short_write_does_not_bless_a_bad_block_of_zeros(sandbox, config, rng):
    volume = quick_volume(sandbox, config).mount()
    populate(volume, {"f": rng.randbytes(BLOCK) + bytes(BLOCK) + rng.randbytes(BLOCK)})
    volume.unmount()
    volume.damage("f", 2 * BLOCK - 10_000)
    volume.mount()
    resource.prlimit(volume.pid, resource.RLIMIT_FSIZE, (BLOCK + 16 * KIB, resource.RLIM_INFINITY))
    with opened(volume.mnt / "f") as fd:
        assert 0 < os.pwrite(fd, rng.randbytes(BLOCK), BLOCK) < BLOCK
    assert verdict(volume.mnt / "f") != "ok"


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
