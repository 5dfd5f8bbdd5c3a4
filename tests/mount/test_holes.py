"""Sparse files: allocating, zeroing, punching and finding holes."""

import errno
import os

import pytest

from harness import BLOCK, PAGE, fails, holds, ok, opened
from host import GIB, MIB, run, wait_until


def test_fallocate(folder, rng):
    path, data = folder / "f", rng.randbytes(BLOCK + 5)
    path.write_bytes(data)
    run("fallocate", "--keep-size", "-l", MIB, path)
    holds(path, data)
    run("fallocate", "-o", 100, "-l", 3 * BLOCK, path)
    holds(path, data.ljust(3 * BLOCK + 100, b"\0"))


@pytest.mark.parametrize("how", ["--punch-hole", "--zero-range"])
def test_zeroing_ranges(folder, sandbox, rng, how):
    path, reference = folder / "f", sandbox.path / "f"
    for each in path, reference:
        each.write_bytes(rng.randbytes(16 * BLOCK + 11) if each == path else path.read_bytes())
    for offset, length in [(5, 10), (BLOCK, BLOCK), (3 * BLOCK - 7, 8 * BLOCK), (15 * BLOCK, MIB)]:
        # tmpfs cannot zero a range; the mount may then refuse, but must change nothing.
        done = run("fallocate", how, "-o", offset, "-l", length, reference, rc=None).returncode == 0
        if run("fallocate", how, "-o", offset, "-l", length, path, rc=None).returncode:
            assert not done
        elif not done:
            with opened(reference) as fd:
                os.pwrite(fd, bytes(length), offset)
        holds(path, reference.read_bytes(), ["sha1", "xxh3"])


def test_punched_hole_frees_space_and_is_found(folder, rng):
    path = folder / "f"
    path.write_bytes(rng.randbytes(4 * MIB))
    sectors = path.stat().st_blocks
    run("fallocate", "--punch-hole", "-o", MIB, "-l", 2 * MIB, path)
    with opened(path) as fd:
        os.fsync(fd)
        assert MIB <= os.lseek(fd, 0, os.SEEK_HOLE) <= MIB + BLOCK
        assert 3 * MIB - BLOCK <= os.lseek(fd, 2 * MIB, os.SEEK_DATA) <= 3 * MIB
        assert os.lseek(fd, 3 * MIB, os.SEEK_HOLE) == 4 * MIB
        with fails(errno.ENXIO):
            os.lseek(fd, 4 * MIB, os.SEEK_DATA)
    wait_until(lambda: (sectors - path.stat().st_blocks) * 512 > MIB, "the space is free", 10)


def test_sparse_files(home, long):
    def check(path):
        with opened(path, os.O_RDONLY) as fd:
            assert offset - 64 * 1024 <= os.lseek(fd, 0, os.SEEK_DATA) <= offset
            assert offset < os.lseek(fd, offset, os.SEEK_HOLE) <= offset + 64 * 1024
            assert os.pread(fd, 3, offset - 1) == b"\0x\0"
            assert os.fstat(fd).st_size == size and os.fstat(fd).st_blocks * 512 < MIB

    size, offset = GIB if long and home.user is None else 16 * MIB, 5_000_000
    home.sh(f"""
        truncate -s {size} f; printf x | dd of=f bs=1 seek={offset} conv=notrunc status=none
        cp f g
    """)
    for name in "f", "g":
        home.call(check, home.path / name)
    home.call(ok, home.path / "g")
    home.sh(f"truncate -s {offset + 1} f g")


@pytest.mark.configs("auto", "encrypted")
def test_holes_begin_and_end_at_whole_pages(folder, rng):
    pages = {*rng.sample(range(2000), 150), 2000}
    with opened(folder / "f") as fd:
        for page in pages:
            os.pwrite(fd, b"x" * PAGE, page * PAGE)
        os.fsync(fd)
        end, found = 0, set()
        while end < 2001 * PAGE:
            start = os.lseek(fd, end, os.SEEK_DATA)
            end = os.lseek(fd, start, os.SEEK_HOLE)
            assert start < end and start % PAGE == end % PAGE == 0
            assert {start // PAGE, end // PAGE - 1} <= pages
            found.update(range(start // PAGE, end // PAGE))
    assert pages <= found and len(found) < 1000


@pytest.mark.root
@pytest.mark.configs("auto", "encrypted")
def test_a_write_does_not_turn_the_preallocated_space_behind_it_into_data(sandbox, config):
    volume = sandbox.volume(config, disk=sandbox.disk("ext4")).mount()
    with opened(volume.mnt / "f") as fd:
        os.posix_fallocate(fd, 0, 4 * MIB)
        os.pwrite(fd, b"x" * 14 * PAGE, 0)
        os.pwrite(fd, b"x" * PAGE, 2 * MIB)
        for _ in range(2):
            assert os.lseek(fd, 0, os.SEEK_HOLE) == 14 * PAGE
            assert os.lseek(fd, 14 * PAGE, os.SEEK_DATA) == 2 * MIB
