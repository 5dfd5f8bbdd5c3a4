"""A mapped page that is written back must not undo a change that went past the kernel's pages."""

import contextlib
import ctypes
import mmap
import os
import sys

import pytest

from harness import holds, opened
from host import spawn, wait_until
from trials import KEEP_SIZE, PUNCH_HOLE, checked, libc

pytestmark = pytest.mark.configs("auto", "encrypted")

ROUNDS = 40

# It may die of SIGBUS once the file is emptied. Unlike msync, its flush waits for no other call.
MAPPER = """
import ctypes, mmap, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
fd = os.open(sys.argv[1], os.O_RDWR)
mapping, libc, zero = mmap.mmap(fd, 0), ctypes.CDLL(None), ctypes.c_int64(0)
print(flush=True)
"""
STORE = "while True: mapping[2000] = ord('m')"
STORE_AND_FLUSH = STORE + "; libc.sync_file_range(fd, zero, zero, 7)"
STORE_AND_STAT = "while True: mapping[0] = ord('m'); os.fstat(fd)"
ANSWER = f"""
for offset in range({ROUNDS}):
    while mapping[offset] != ord("w"): pass
    mapping[offset] = ord("m")
"""


@contextlib.contextmanager
def mapped_by(path, code):
    with spawn(sys.executable, "-Sc", MAPPER + code, path, stdout=-1) as mapper:
        try:
            mapper.stdout.readline()
            yield mapper
        finally:
            mapper.kill()


@pytest.mark.parametrize("writer_first", [True, False], ids=["opened first", "opened last"])
def test_a_write_outlasts_an_earlier_store_to_its_page(volume, writer_first):
    (path := volume.mnt / "f").write_bytes(b"a" * 8192)
    with contextlib.ExitStack() as stack:
        order = [os.O_WRONLY, os.O_RDWR] if writer_first else [os.O_RDWR, os.O_WRONLY]
        fds = {flags: stack.enter_context(opened(path, flags)) for flags in order}
        mapping = stack.enter_context(mmap.mmap(fds[os.O_RDWR], 0))
        mapping[4:5] = b"m"
        os.pwrite(fds[os.O_WRONLY], b"word", 0)
        assert mapping[:6] == b"wordma"
        mapping[:1] = b"c"
    holds(path, b"cordm".ljust(8192, b"a"))


@pytest.mark.parametrize("flags", [os.O_WRONLY, os.O_RDWR | os.O_DIRECT], ids=["only", "direct"])
def test_writes_outlast_stores_beside_them(volume, flags):
    (path := volume.mnt / "f").write_bytes(bytes(4096))
    with opened(path, flags) as fd, mapped_by(path, STORE):
        for offset in range(2000):
            os.pwrite(fd, b"w", offset)
    holds(path, (b"w" * 2000 + b"m").ljust(4096, b"\0"))


@pytest.mark.parametrize("flags, options", [
    (os.O_WRONLY, []), (os.O_WRONLY | os.O_APPEND, []), (os.O_RDWR | os.O_APPEND, ["strict"])])
def test_writes_past_the_end_outlast_stores_before_it(volume, flags, options):
    volume.remount(*options)
    (path := volume.mnt / "f").write_bytes(b"a")
    with opened(path, flags) as fd, mapped_by(path, STORE_AND_FLUSH.replace("2000", "0")):
        for offset in range(1, 2000):
            os.pwrite(fd, b"w", offset)
    holds(path, b"m".ljust(2000, b"w"))


def test_appends_outlast_a_mapping_that_follows_them(volume):
    (path := volume.mnt / "f").write_bytes(b"a")
    with opened(path, os.O_WRONLY | os.O_APPEND) as fd, mapped_by(path, STORE_AND_STAT):
        for _ in range(2000):
            os.write(fd, b"w")
    holds(path, b"m" + b"w" * 2000)


def test_a_store_outlasts_the_write_that_it_has_seen(volume):
    (path := volume.mnt / "f").write_bytes(bytes(4096))
    with opened(path, os.O_WRONLY) as fd, mapped_by(path, ANSWER) as mapper:
        for offset in range(ROUNDS):
            os.pwrite(fd, b"w", offset)
        assert mapper.wait() == 0
    holds(path, (b"m" * ROUNDS).ljust(4096, b"\0"))


def test_holes_outlast_stores_beside_them(volume):
    (path := volume.mnt / "f").write_bytes(b"a" * 4096)
    with opened(path, os.O_WRONLY) as fd, mapped_by(path, STORE_AND_FLUSH):
        for offset in map(ctypes.c_int64, range(10 * ROUNDS)):
            checked(libc.fallocate(fd, PUNCH_HOLE | KEEP_SIZE, offset, ctypes.c_int64(1)))
    holds(path, (bytes(10 * ROUNDS).ljust(2000, b"a") + b"m").ljust(4096, b"a"))


def test_copies_outlast_stores_beside_them(volume):
    (path := volume.mnt / "f").write_bytes(b"a" * 4096)
    (source := volume.mnt / "source").write_bytes(b"c")
    with opened(path, os.O_WRONLY) as fd, opened(source) as source_fd, \
            mapped_by(path, STORE_AND_FLUSH):
        for offset in range(10 * ROUNDS):
            assert os.copy_file_range(source_fd, fd, 1, 0, offset) == 1
    holds(path, ((b"c" * 10 * ROUNDS).ljust(2000, b"a") + b"m").ljust(4096, b"a"))


@pytest.mark.parametrize("options", [[], ["strict"]], ids=str)
def test_no_page_fills_a_file_again_that_open_has_emptied(volume, options):
    volume.remount(*options)
    for path in (volume.mnt / str(number) for number in range(ROUNDS // 4)):
        path.write_bytes(b"a" * 4096)
        with mapped_by(path, STORE_AND_FLUSH):
            while path.read_bytes()[2000] != ord("m"):
                pass
            os.close(os.open(path, os.O_WRONLY | os.O_TRUNC))
        holds(path, b"")


@pytest.mark.parametrize("copied", [False, True], ids=["write", "copy"])
def test_stores_past_the_end_do_not_become_content(volume, copied):
    (path := volume.mnt / "f").write_bytes(b"a" * 10_000)
    (source := volume.mnt / "source").write_bytes(b"w")
    with opened(path, os.O_WRONLY) as fd, opened(path) as both, opened(source) as source_fd, \
            mmap.mmap(both, 0) as mapping:
        ctypes.memset(ctypes.addressof(ctypes.c_char.from_buffer(mapping)) + 10_000, ord("m"), 2000)
        if copied:
            os.copy_file_range(source_fd, fd, 1, 0, 20_000)
        else:
            os.pwrite(fd, b"w", 20_000)
    holds(path, (b"a" * 10_000).ljust(20_000, b"\0") + b"w")


@pytest.mark.configs("auto")
@pytest.mark.parametrize("access", [os.O_WRONLY, os.O_RDWR], ids=["only", "both"])
def test_an_append_leaves_no_page_where_the_end_once_was(volume, access):
    (path := volume.mnt / "f").write_bytes(b"a" * 4096)
    with opened(path) as both, opened(path, access | os.O_APPEND) as fd:
        os.fsync(fd)
        with open(volume.backing / "f", "ab") as outside:
            outside.write(b"o" * 4096)
        os.write(fd, b"w" * 4096)
        wait_until(lambda: os.pread(both, 4, 4096) == b"oooo", "the page is dropped", 10)
    holds(path, b"a" * 4096 + b"o" * 4096 + b"w" * 4096)
