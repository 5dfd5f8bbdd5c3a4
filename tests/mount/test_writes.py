"""Every way of writing a file keeps its digests true."""

import fcntl
import mmap
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BLOCK, PAGE_PAYLOAD, attr, digest, holds, opened
from host import MIB

EDGES = [0, 1, 55, 56, 64, PAGE_PAYLOAD - 1, PAGE_PAYLOAD, PAGE_PAYLOAD + 1, 4096,
         BLOCK - 1, BLOCK, BLOCK + 1, 3 * BLOCK + 17, MIB, MIB + 1]


def overwrite(fd, model, offset, data):
    assert os.pwrite(fd, data, offset) == len(data)
    model.extend(bytes(max(0, offset - len(model))))
    model[offset:offset + len(data)] = data


def test_sizes_around_every_boundary(folder, rng):
    for size in EDGES:
        data = rng.randbytes(size)
        (folder / str(size)).write_bytes(data)
        holds(folder / str(size), data)


@pytest.mark.parametrize("piece", [1000, BLOCK, BLOCK + 1, MIB + 4097])
def test_written_in_pieces(folder, rng, piece):
    data = rng.randbytes(min(300 * piece, 5 * MIB) + 5)
    with opened(folder / "f", os.O_WRONLY | os.O_CREAT) as fd:
        for start in range(0, len(data), piece):
            os.write(fd, data[start:start + piece])
    holds(folder / "f", data)


def test_written_backwards(folder, rng):
    data = rng.randbytes(MIB)
    with opened(folder / "f") as fd:
        for start in reversed(range(0, len(data), 50_000)):
            os.pwrite(fd, data[start:start + 50_000], start)
    holds(folder / "f", data)


def test_digests_are_fresh_after_each_write(folder, rng):
    model = bytearray()
    with opened(folder / "f") as fd:
        for _ in range(40):
            offset = rng.choice([len(model), rng.randrange(8 * BLOCK), rng.randrange(8) * BLOCK])
            overwrite(fd, model, offset, rng.randbytes(rng.choice(EDGES[1:-2])))
            holds(folder / "f", model, ["sha1"])
    holds(folder / "f", model)


def test_append_after_reopening(folder, rng):
    data = b""
    for size in EDGES:
        with open(folder / "f", "ab") as file:
            file.write(more := rng.randbytes(size))
        data += more
        assert attr(folder / "f", "sha1") == digest("sha1", data)
    holds(folder / "f", data)


def test_append_flag_can_be_cleared_and_set(folder):
    with opened(folder / "f", os.O_WRONLY | os.O_CREAT | os.O_APPEND) as fd:
        os.write(fd, b"0123")
        fcntl.fcntl(fd, fcntl.F_SETFL, 0)
        os.pwrite(fd, b"x", 1)
        fcntl.fcntl(fd, fcntl.F_SETFL, os.O_APPEND)
        os.pwrite(fd, b"y", 0)
    holds(folder / "f", b"0x23y")


def test_truncate(folder, rng):
    path, data = folder / "f", rng.randbytes(5 * BLOCK + 9)
    path.write_bytes(data)
    for size in [5 * BLOCK, 2 * BLOCK + 5, 4 * BLOCK + 1, PAGE_PAYLOAD, 7, BLOCK, 9 * MIB, 0, 3]:
        os.truncate(path, size)
        data = data[:size].ljust(size, b"\0")
        holds(path, data, ["sha1", "xxh3"])
    path.write_bytes(b"anew")
    holds(path, b"anew")


def test_table_grows_out_of_the_record_and_back(folder, rng):
    path, data = folder / "f", b""
    for blocks in [10, 70, 300]:
        with open(path, "ab") as file:
            file.write(more := rng.randbytes(blocks * BLOCK - len(data)))
        data += more
        holds(path, data, ["sha1"])
    os.truncate(path, 2 * BLOCK + 1)
    holds(path, data[:2 * BLOCK + 1])


def test_copy_file_range(folder, rng):
    data, model = rng.randbytes(2 * MIB + 3), bytearray(rng.randbytes(BLOCK))
    (folder / "from").write_bytes(data)
    (folder / "to").write_bytes(model)
    with opened(folder / "from") as source, opened(folder / "to") as target:
        done = 0
        while count := os.copy_file_range(source, target, 4 * MIB, 7 + done, 1000 + done):
            done += count
    model[1000:] = data[7:]
    holds(folder / "to", model)


@pytest.mark.parametrize("flag", ["O_DIRECT", "O_SYNC", "O_DSYNC", "O_NOATIME"])
def test_open_flags(folder, rng, flag):
    data = rng.randbytes(2 * BLOCK)
    with mmap.mmap(-1, len(data)) as aligned, mmap.mmap(-1, len(data)) as back:
        aligned[:] = data
        with opened(folder / "f", os.O_RDWR | os.O_CREAT | getattr(os, flag)) as fd:
            assert os.write(fd, aligned) == os.preadv(fd, [back], 0) == len(data)
        assert back[:] == data
    holds(folder / "f", data)


def test_threads_write_one_file(folder, rng):
    piece = 10_007
    data = rng.randbytes(400 * piece)
    starts = rng.sample(range(0, len(data), piece), 400)

    def write(share):
        with opened(folder / "f", os.O_WRONLY | os.O_CREAT) as fd:
            for start in starts[share::4]:
                os.pwrite(fd, data[start:start + piece], start)
                attr(fd, f"sha1.block.{start // BLOCK}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    holds(folder / "f", data)


def test_digest_of_half_a_file_does_not_stay(home):
    home.sh("exec 3> f; echo a >&3; ok f; echo b >&3; exec 3>&-; ok f")
    home.call(holds, home.path / "f", b"a\nb\n")


def test_two_processes_append(home):
    lines = home.sh("""
        for who in a b; do
            for n in {1..150}; do printf '%s %0500d\\n' $who $n; done >> f &
        done
        wait; ok f; cat f
    """).splitlines()
    assert len(lines) == 300
    for who in "ab":
        expected = [f"{who} {n:0500}" for n in range(1, 151)]
        assert [line for line in lines if line.startswith(who)] == expected


@pytest.mark.configs("auto", "encrypted")
@pytest.mark.parametrize("access, rw_flags, width, options", [
    (os.O_WRONLY | os.O_APPEND, 0, 3000, []), (os.O_RDWR | os.O_APPEND, 0, 3000, []),
    (os.O_WRONLY, os.RWF_APPEND, 3000, []),
    (os.O_WRONLY | os.O_APPEND, 0, 3000, ["strict"]), (os.O_RDWR | os.O_APPEND, 0, 8, ["strict"])])
def test_a_log_is_emptied_while_it_is_appended_to(volume, access, rw_flags, width, options):
    lines = [b"%0*d\n" % (width - 1, number) for number in range(101)]

    def append(fd, lines):
        for line in lines:
            os.pwritev(fd, [line], -1, rw_flags)

    volume.remount(*options)
    for path in (volume.mnt / str(number) for number in range(10)):
        path.write_bytes(b"old\n" * 1000)
        with opened(path, access) as fd, ThreadPoolExecutor() as pool:
            appender = pool.submit(append, fd, lines[:-1])
            while path.stat().st_size == 4000:
                pass
            os.close(os.open(path, os.O_WRONLY | os.O_TRUNC))
            appender.result()
            append(fd, lines[-1:])
        holds(path, b"".join(lines[-(path.stat().st_size // width):]))


def test_edit_that_keeps_mtime(home):
    home.sh("echo a > f; ok f; touch -r f t; echo b > f; touch -r t f; ok f")
    home.call(holds, home.path / "f", b"b\n")
