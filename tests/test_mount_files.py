"""The mount is a complete filesystem, and every way of changing a file keeps its digests true."""

import errno
import fcntl
import mmap
import os
import shutil
import socket
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BLOCK, PAGE_PAYLOAD, attr, digest, fails, holds, ok, opened
from host import MIB, libc, run, wait_until

AT_FDCWD, RENAME_NOREPLACE, RENAME_EXCHANGE = -100, 1, 2
EDGES = [0, 1, 55, 56, 64, PAGE_PAYLOAD - 1, PAGE_PAYLOAD, PAGE_PAYLOAD + 1, 4096,
         BLOCK - 1, BLOCK, BLOCK + 1, 3 * BLOCK + 17, MIB, MIB + 1]


def renameat2(old, new, flags):
    return libc.renameat2(AT_FDCWD, bytes(old), AT_FDCWD, bytes(new), flags)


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


def test_shared_mapping(folder, rng):
    path, model = folder / "f", bytearray(rng.randbytes(4 * BLOCK + 100))
    path.write_bytes(model)
    with opened(path) as fd, mmap.mmap(fd, 0) as mapping:
        for offset in [0, BLOCK - 2, len(model) - 5]:
            mapping[offset:offset + 5] = model[offset:offset + 5] = rng.randbytes(5)
            mapping.flush()
            holds(path, model, ["sha1"])
        mapping[9:14] = model[9:14] = b"close"
    holds(path, model)


def test_write_only_handle_is_coherent_with_readers_and_mappings(folder):
    path = folder / "f"
    path.write_bytes(b"a" * 8192)
    with opened(path) as both, mmap.mmap(both, 0) as mapping, opened(path, os.O_WRONLY) as writer:
        assert os.pread(both, 2, 0) == b"aa"
        mapping[1:2] = b"m"
        os.pwrite(writer, b"w", 0)
        assert (os.pread(both, 3, 0), mapping[:3]) == (b"wma", b"wma")
        os.pwrite(writer, b"end", 8192)
        assert os.pread(both, 10, 8191) == b"aend"
    holds(path, b"wm" + b"a" * 8190 + b"end")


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


def test_hard_links_share_their_digests(folder, rng):
    data = rng.randbytes(9 * MIB)
    (folder / "a").write_bytes(data)
    os.link(folder / "a", folder / "b")
    assert os.path.samefile(folder / "a", folder / "b") and (folder / "a").stat().st_nlink == 2
    with open(folder / "b", "ab") as file:
        file.write(b"more")
    holds(folder / "a", data + b"more", ["sha1"])
    (folder / "a").unlink()
    assert (folder / "b").stat().st_nlink == 1
    holds(folder / "b", data + b"more", ["sha1"])


def test_rename_flags(folder):
    a, b, c = folder / "a", folder / "b", folder / "c"
    a.write_bytes(b"A")
    b.write_bytes(b"B")
    assert renameat2(a, b, RENAME_NOREPLACE) == -1
    assert renameat2(a, b, RENAME_EXCHANGE) == 0
    assert renameat2(a, c, RENAME_NOREPLACE) == 0
    holds(b, b"A")
    holds(c, b"B")
    c.rename(b)
    holds(b, b"B")
    assert os.listdir(folder) == ["b"]


def test_open_file_follows_renames_of_its_folders(folder):
    (folder / "a/b").mkdir(parents=True)
    with opened(folder / "a/b/f") as fd, opened(folder / "a/b", os.O_RDONLY) as parent:
        os.write(fd, b"one")
        (folder / "a").rename(folder / "z")
        (folder / "z/b").rename(folder / "y")
        os.write(fd, b"two")
        os.rename("f", "g", src_dir_fd=parent, dst_dir_fd=parent)
    holds(folder / "y/g", b"onetwo")


@pytest.mark.parametrize("how", ["unlinked", "replaced"])
def test_open_file_without_a_name(folder, rng, how):
    data = rng.randbytes(3 * BLOCK)
    (folder / "other").write_bytes(b"other")
    with opened(folder / "f") as fd:
        os.write(fd, data[:100])
        (folder / "f").unlink() if how == "unlinked" else (folder / "other").rename(folder / "f")
        os.write(fd, data[100:] + b"cut")
        os.ftruncate(fd, len(data))
        os.fchmod(fd, 0o600)
        os.fsync(fd)
        assert len(os.listdir(folder)) == 1
        assert (os.fstat(fd).st_nlink, os.fstat(fd).st_mode & 0o777) == (0, 0o600)
        holds(f"/proc/self/fd/{fd}", data)


def test_reused_inode_numbers_bring_no_old_digests(folder, rng):
    for _ in range(30):
        (folder / "f").write_bytes(data := rng.randbytes(100))
        holds(folder / "f", data, ["sha1"])
        (folder / "f").unlink()
        (folder / "f").mkdir()
        (folder / "f").rmdir()


def test_symbolic_links(folder):
    (folder / "f").write_bytes(b"data")
    for name, target in [("near", "f"), ("dangling", "no/such"), ("long", "x/" * 500)]:
        (folder / name).symlink_to(target)
        assert os.readlink(folder / name) == target
    os.utime(folder / "near", ns=(1, 2), follow_symlinks=False)
    assert (folder / "near").lstat().st_mtime_ns == 2 != (folder / "f").stat().st_mtime_ns
    holds(folder / "near", b"data")


def test_fifo_and_socket(folder):
    os.mkfifo(folder / "fifo")
    with opened(folder / "fifo") as fd:
        os.write(fd, b"through")
        assert os.read(fd, 10) == b"through"
    with socket.socket(socket.AF_UNIX) as server, opened(folder, os.O_RDONLY) as parent:
        server.bind(f"/proc/self/fd/{parent}/socket")
    assert (folder / "fifo").is_fifo() and (folder / "socket").is_socket()
    os.mknod(folder / "regular", stat.S_IFREG | 0o644)
    holds(folder / "regular", b"")


@pytest.mark.root
def test_device_node(folder):
    os.mknod(folder / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    assert (folder / "null").is_char_device()
    assert (folder / "null").stat().st_rdev == os.makedev(1, 3)


def test_locks(folder):
    path = folder / "f"
    take = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with opened(path) as fd:
        fcntl.flock(fd, fcntl.LOCK_EX)
        fcntl.lockf(fd, fcntl.LOCK_EX)
        run("flock", "-n", path, "true", rc=1)
        assert "BlockingIOError" in run(sys.executable, "-Sc", take, path, rc=1).stderr
    run("flock", "-n", path, "true")
    run(sys.executable, "-Sc", take, path)


def test_statfs(shared):
    seen, real = os.statvfs(shared.mnt), os.statvfs(shared.backing)
    assert seen.f_blocks * seen.f_frsize == real.f_blocks * real.f_frsize
    assert seen.f_namemax == real.f_namemax


def test_long_directory_is_listed_once_while_it_is_emptied(folder):
    names = {f"{number:0{number % 200}}" for number in range(600)}
    for name in names:
        (folder / name).symlink_to("x")
    seen = []
    with os.scandir(folder) as entries:
        for entry in entries:
            assert entry.is_symlink() and entry.inode() == os.lstat(entry.path).st_ino
            seen.append(entry.name)
            os.unlink(entry.path)
    assert sorted(seen) == sorted(names)


def test_tree_deeper_than_a_path_can_name(home):
    home.sh("""
        name=$(printf %0200d 0)
        (for _ in {1..25}; do mkdir $name; cd -P $name; done; echo deep > f; ok f)
        rm -r $name
    """)


def test_programs_run_from_the_mount(folder):
    shutil.copy("/bin/echo", folder)
    assert run(folder / "echo", "hello").stdout == "hello\n"
    ok(folder / "echo")
