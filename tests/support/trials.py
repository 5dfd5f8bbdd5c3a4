"""What the tests of damage, crashes and encryption share."""

import ctypes
import errno
import fcntl
import json
import os
import re
import struct

import pytest

import reader
from harness import PAGE, PAGE_PAYLOAD, PASSPHRASE, attr, fails, holds, opened
from host import KIB, libc, run

CONTROL_SYNC = 0xE503  # See control/protocol.h.
KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE = 1, 2, 16
SMALL_BLOCK = 4 * KIB
SMALL_BLOCKS = "block_size=4K"  # Lets a small file have a table file.
TABLE_SIZE = 130 * SMALL_BLOCK + 7  # Three pages of entries.
FIRST_BLOCK_CORRUPT = f"corrupt 0-{SMALL_BLOCK - 1}"
NOT_DAMAGED = ("ok", "new", "unverified")

plain_and_encrypted = pytest.mark.configs("auto", "encrypted")


def light_key_file(master, hidden=False):
    """A key file for PASSPHRASE whose Argon2 parameters cost nothing."""
    magic = b"sumfshid" if hidden else b"sumfskey"
    head = magic + struct.pack("<IIII", 1, 1, 8, 1) + os.urandom(16)
    wrapped = reader.seal(head, master, reader.wrapping_key(head, PASSPHRASE.encode()))
    if not hidden:
        return wrapped
    slot = struct.pack("<64sI", b"default", 0) + wrapped
    return reader.with_checksum(b"sumfskey" + struct.pack("<II", 2, 1) + slot)


def key_paths(volume):
    return [volume.backing / ".sumfs" / name for name in reader.KEY_NAMES]


def quick_volume(sandbox, config, **options):
    """A new volume that is cheap to mount again and again."""
    volume = sandbox.volume(config, **options)
    if volume.encrypted:
        key_file = light_key_file(os.urandom(32), volume.config.hidden)
        for path in key_paths(volume):
            path.write_bytes(key_file)
    return volume


def reader_of(volume):
    return reader.Reader(volume.backing, PASSPHRASE.encode() if volume.encrypted else None)


def commit(volume):
    """Runs a group commit now."""
    with opened(volume.mnt, os.O_RDONLY) as fd:
        fcntl.ioctl(fd, CONTROL_SYNC)


def sync(path, call=os.fsync):
    with opened(path, os.O_RDONLY) as fd:
        call(fd)


def write_at(path, offset, data):
    with opened(path) as fd:
        assert os.pwrite(fd, data, offset) == len(data)


def read_at(path, offset, length):
    with opened(path, os.O_RDONLY) as fd:
        return os.pread(fd, length, offset)


def append(path, data):
    with opened(path, os.O_WRONLY | os.O_APPEND) as fd:
        assert os.write(fd, data) == len(data)


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def fallocate(path, mode, offset, length):
    with opened(path) as fd:
        checked(libc.fallocate(fd, mode, ctypes.c_int64(offset), ctypes.c_int64(length)))


def push(path, offset=0, length=0):
    """Sends pages to the disk without a journal commit, as memory pressure would."""
    write_and_wait = 7
    with opened(path, os.O_RDONLY) as fd:
        checked(libc.sync_file_range(fd, ctypes.c_int64(offset), ctypes.c_int64(length),
                                     write_and_wait))


def spliced(data, offset, piece):
    """What `data` becomes when `piece` is written at `offset`."""
    return data[:offset].ljust(offset, b"\0") + piece + data[offset + len(piece):]


def populate(volume, contents):
    for name, data in contents.items():
        (volume.mnt / name).write_bytes(data)


def verdict(path):
    return attr(path, "sumfs.verify")


def findings(volume, rc):
    """What `sumfs verify` says of an unmounted volume's files that are not ok, as verdict does."""
    result = volume.run("verify", volume.backing, "--json", rc=rc)
    assert result.returncode != 2, result.stderr
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    return {os.path.basename(line["path"]):
            worded(line["status"], [] if line["status"] == "unverified" else line["ranges"])
            for line in lines if line.get("status", "ok") != "ok"}


def worded(status, ranges):
    return f"{status} {','.join(f'{start}-{end}' for start, end in ranges)}".strip()


def corrupt(blocks, block_size, size):
    """The verdict on a file of which exactly these blocks are bad."""
    starts = [block for block in sorted(blocks) if block - 1 not in blocks]
    lasts = [block for block in sorted(blocks) if block + 1 not in blocks]
    return worded("corrupt", [(start * block_size, min((last + 1) * block_size, size) - 1)
                              for start, last in zip(starts, lasts)])


def spoiled_blocks(volume, before, after, block_size, size):
    """The blocks that lie in a stored page that differs between two states of a backing file."""
    payload = PAGE_PAYLOAD if volume.encrypted else PAGE
    blocks = set()
    for page, start in enumerate(range(0, len(before), PAGE)):
        if before[start:start + PAGE] != after[start:start + PAGE]:
            last = min((page + 1) * payload, size) - 1
            blocks.update(range(page * payload // block_size, last // block_size + 1))
    return blocks


def refuses(path, offset):
    with fails(errno.EIO):
        read_at(path, offset, 1)


def reads_around(path, data, bad, block_size):
    """The bad blocks give EIO, and all the others what was written."""
    with opened(path, os.O_RDONLY) as fd:
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        for block, start in enumerate(range(0, len(data), block_size)):
            if block in bad:
                with fails(errno.EIO):
                    os.pread(fd, block_size, start)
            else:
                assert os.pread(fd, block_size, start) == data[start:start + block_size], block


def fill(disk):
    """Takes all the free space of a Disk. Returns the file to delete to get it back."""
    ballast = disk.path / "ballast"
    with opened(ballast) as fd:
        for shift in range(28, 11, -1):
            try:
                while True:
                    os.posix_fallocate(fd, os.fstat(fd).st_size, 1 << shift)
            except OSError as error:
                assert error.errno == errno.ENOSPC
    return ballast


def crash(disk, volume, fault, then=lambda: None):
    """Leaves the disk mounted and the volume not. `then` must close all files on either."""
    if fault == "cut":
        disk.cut()
    volume.kill()
    then()
    if fault == "cut":
        disk.unmount()
        disk.mount()


def stays_usable(volume, rng, contents, verdicts):
    """Files read, verify and take writes. Which of those meets the harm first is left to chance."""
    def read(name):
        assert (volume.mnt / name).read_bytes() == contents[name], name

    def verify(name):
        assert verdict(volume.mnt / name) in verdicts, name

    def write(name):
        offset, piece = rng.randint(0, len(contents[name])), rng.randbytes(5000)
        write_at(volume.mnt / name, offset, piece)
        contents[name] = spliced(contents[name], offset, piece)

    for name in contents:
        for step in rng.sample([read, verify, write], 3):
            step(name)
        holds(volume.mnt / name, contents[name], ["sha1"])
    volume.remount()
    for name, data in contents.items():
        holds(volume.mnt / name, data, ["sha1"])
    assert volume.status()["damaged"] == []


def volume_with(sandbox, config, data, **options):
    """Not mounted. Its file f has small blocks."""
    volume = quick_volume(sandbox, config, **options).mount(SMALL_BLOCKS)
    populate(volume, {"f": data})
    volume.unmount()
    return volume


def spoil_sector(disk, path, offset):
    """Changes the image under a file whose pages are cached, and stay so."""
    sync(path)
    path.read_bytes()
    extents = re.findall(r"^ *\d+: +(\d+)\.\. *(\d+): +(\d+)\.\.",
                         run("filefrag", "-v", f"-b{PAGE}", path).stdout, re.M)
    page = offset // PAGE
    [physical] = [int(at) + page - int(first) for first, last, at in extents
                  if int(first) <= page <= int(last)]
    write_at(disk.image, physical * PAGE + 1024, b"rot" * 100)
