"""A node id or an inode number that is used again never passes one file off as another."""

import ctypes
import errno
import os
import stat
import time

import pytest

from harness import fails, opened
from host import Disk, libc, run

pytestmark = [pytest.mark.root, pytest.mark.configs("xxhash", "encrypted")]

MAX_HANDLE_SZ, AT_FDCWD = 128, -100
EXPIRY_S = 1.1  # The kernel may keep a name for a second.
DESCRIPTORS = 128

MAKERS = {
    "file": lambda path: path.write_text(path.name),
    "directory": os.mkdir,
    "symlink": lambda path: path.symlink_to("target"),
    "fifo": os.mkfifo,
    "device": lambda path: os.mknod(path, stat.S_IFCHR | 0o600, os.makedev(1, 3)),
}


class CoarseDisk(Disk):
    """Its small inodes hold whole seconds, and no birth time. It reuses a free number at once."""

    MKFS = {"ext4": ["-F", "-b", "4096", "-I", "128"]}


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def handle_of(path):
    handle = ctypes.create_string_buffer(bytes(ctypes.c_uint(MAX_HANDLE_SZ)), 8 + MAX_HANDLE_SZ)
    checked(libc.name_to_handle_at(AT_FDCWD, bytes(path), handle, ctypes.byref(ctypes.c_int()), 0))
    return handle


def stat_by_handle(volume, handle):
    with opened(volume.mnt, os.O_RDONLY) as mount_fd:
        fd = checked(libc.open_by_handle_at(mount_fd, handle, os.O_PATH))
    try:
        return os.fstat(fd)
    finally:
        os.close(fd)


def all_are_stale(volume, handles):
    for handle in handles:
        with fails(errno.ESTALE):
            stat_by_handle(volume, handle)


def make_each_kind(top, prefix, count=10):
    paths = {top / f"{prefix}-{kind}{n}": make for kind, make in MAKERS.items()
             for n in range(count)}
    for path, make in paths.items():
        make(path)
    return list(paths)


def remove(path):
    (os.rmdir if stat.S_ISDIR(path.lstat().st_mode) else os.unlink)(path)


def test_handle_follows_its_file_and_dies_with_it(volume):
    paths = make_each_kind(volume.mnt, "old")
    handles = [handle_of(path) for path in paths]
    for path, handle in zip(paths, handles):
        moved = path.rename(path.with_suffix(".moved"))
        assert stat_by_handle(volume, handle).st_ino == moved.lstat().st_ino
        remove(moved)
    all_are_stale(volume, handles)
    make_each_kind(volume.mnt, "new", 40)
    all_are_stale(volume, handles)


def forget_inodes(volume):
    """A remount drops this filesystem's unused dentries, and with them its inodes."""
    run("mount", "-i", "-o", "remount", volume.mnt)


@pytest.mark.parametrize("kind", ["ext4", "xfs", "btrfs", "tmpfs"])
def test_handle_outlasts_the_kernels_memory_and_the_mount(sandbox, config, kind):
    volume = mount_with_few_descriptors(sandbox.volume(config, disk=sandbox.disk(kind)))
    (top := volume.mnt / "a/b").mkdir(parents=True)
    paths = make_each_kind(top, "old", DESCRIPTORS)
    (top / "f").write_bytes(b"content")
    handles = {path: handle_of(path) for path in [*paths, top / "f"]}
    numbers = [path.lstat().st_ino for path in handles]
    for forget in forget_inodes, type(volume).remount:
        forget(volume)
        for _ in range(2):
            assert [stat_by_handle(volume, each).st_ino for each in handles.values()] == numbers
    with opened(volume.remount().mnt, os.O_RDONLY) as mount_fd:
        fd = checked(libc.open_by_handle_at(mount_fd, handles[top / "f"], os.O_WRONLY))
        os.write(fd, b"C")
        os.close(fd)
    assert (top / "f").read_bytes() == b"Content"
    volume.ok("a/b/f")
    for path in paths:
        remove(path)
    make_each_kind(volume.remount().mnt, "new", DESCRIPTORS)
    all_are_stale(volume, [handles[path] for path in paths])


def test_handle_does_not_lead_out_of_the_volume(sandbox, config):
    disk = sandbox.disk("ext4")
    volume, other = (sandbox.volume(config, disk=disk).mount() for _ in range(2))
    (volume.mnt / "d").mkdir()
    handles = [handle_of(path) for path in make_each_kind(other.mnt, "other")]
    handles.append(handle_of(volume.mnt / "d"))
    volume.unmount()
    volume.stored("d").rename(disk.path / "outside")
    all_are_stale(volume.mount(), handles)


def mount_with_few_descriptors(volume):
    for n in range(DESCRIPTORS):
        (volume.backing / f"other{n}").mkdir()
    return volume.mount("dev", wrapper=["prlimit", f"--nofile={DESCRIPTORS}"])


def close_idle_descriptors(volume):
    """While the daemon has an inode open, its number cannot be reused."""
    for n in range(DESCRIPTORS):
        os.listdir(volume.mnt / f"other{n}")


@pytest.fixture
def coarse(sandbox, config):
    disk = CoarseDisk(sandbox.top / "coarse", "ext4")
    return mount_with_few_descriptors(sandbox.volume(config, disk=disk))


def replace(path, make):
    """Puts another inode under the same name, number and mtime."""
    old = path.lstat()
    remove(path)
    make(path)
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns), follow_symlinks=False)
    assert path.lstat().st_ino == old.st_ino


def test_replaced_symlink_and_device_show_within_a_second(coarse):
    (coarse.mnt / "link").symlink_to("old")
    os.mknod(coarse.mnt / "device", stat.S_IFCHR | 0o600, os.stat("/dev/null").st_rdev)
    assert os.readlink(coarse.mnt / "link") == "old"
    assert (coarse.mnt / "device").read_bytes() == b""
    close_idle_descriptors(coarse)
    zero = os.stat("/dev/zero").st_rdev
    replace(coarse.backing / "link", lambda path: path.symlink_to("new"))
    replace(coarse.backing / "device", lambda path: os.mknod(path, stat.S_IFCHR | 0o600, zero))
    time.sleep(EXPIRY_S)
    assert (os.readlink(coarse.mnt / "link"), os.stat(coarse.mnt / "device").st_rdev) == (
        "new", zero)


@pytest.mark.configs("xxhash")
def test_replaced_file_does_not_show_the_old_pages(coarse):
    # The two must agree in ctime too, so both are made within one second.
    for turn in range(10):
        name = f"f{turn}"
        time.sleep(1.02 - time.time() % 1)
        (coarse.backing / name).write_bytes(b"old")
        old = (coarse.backing / name).stat()
        assert (coarse.mnt / name).read_bytes() == b"old"
        # Enough files to push it out of the cache, which holds a descriptor of its own.
        for n in range(DESCRIPTORS // 4):
            (coarse.backing / f"{name}-{n}").touch()
            (coarse.mnt / f"{name}-{n}").read_bytes()
        close_idle_descriptors(coarse)
        replace(coarse.backing / name, lambda path: path.write_bytes(b"new"))
        if (coarse.backing / name).stat().st_ctime_ns == old.st_ctime_ns:
            break
    time.sleep(EXPIRY_S)
    assert (coarse.mnt / name).read_bytes() == b"new"


def test_handle_does_not_lead_to_a_replacement_made_outside(coarse):
    for kind, make in MAKERS.items():
        make(coarse.backing / kind)
    handles = [handle_of(coarse.mnt / kind) for kind in MAKERS]
    close_idle_descriptors(coarse)
    for kind, make in MAKERS.items():
        replace(coarse.backing / kind, make)
    time.sleep(EXPIRY_S)
    all_are_stale(coarse, handles)
    for kind in MAKERS:
        new = stat_by_handle(coarse, handle_of(coarse.mnt / kind))
        assert new.st_mode == (coarse.backing / kind).lstat().st_mode
    all_are_stale(coarse, handles)


def test_held_directory_does_not_become_its_replacement(coarse):
    (coarse.backing / "d").mkdir()
    with opened(coarse.mnt / "d", os.O_PATH) as fd:
        close_idle_descriptors(coarse)
        replace(coarse.backing / "d", os.mkdir)
        with fails(errno.ESTALE, errno.ENOENT):
            os.mkdir("inner", dir_fd=fd)
    assert os.listdir(coarse.mnt / "d") == []


@pytest.fixture
def stacked(request, sandbox):
    """A mount on mergerfs or overlayfs, and the ext4 folder that holds the directory d for it."""
    lower = sandbox.folder(parent=CoarseDisk(sandbox.top / "coarse", "ext4").path)
    (lower / "d").mkdir()
    (lower / "link").symlink_to("old")
    merged = sandbox.folder(parent=sandbox.top)
    if request.param == "mergerfs":
        run("mergerfs", "-o", "use_ino,minfreespace=0,cache.entry=0,cache.attr=0", lower, merged)
    else:
        upper, work = (sandbox.folder(parent=lower.parent) for _ in range(2))
        run("mount", "-t", "overlay", "-o", f"lowerdir={lower},upperdir={upper},workdir={work}",
            "overlay", merged)
    return mount_with_few_descriptors(sandbox.volume("xxhash", backing=merged)), lower


@pytest.mark.parametrize("stacked", ["mergerfs", "overlay"], indirect=True)
def test_held_directory_outlasts_a_backing_inode_that_is_forgotten_or_copied_up(stacked):
    volume, _ = stacked
    with opened(volume.mnt / "d", os.O_PATH) as fd:
        os.mkdir("first", dir_fd=fd)
        close_idle_descriptors(volume)
        # A remount drops the unused inodes of this one filesystem.
        run("mount", "--internal-only", "--options-mode=ignore", "-o", "remount", volume.backing)
        os.mkdir("second", dir_fd=fd)
    assert sorted(os.listdir(volume.mnt / "d")) == ["first", "second"]


@pytest.mark.parametrize("stacked", ["mergerfs"], indirect=True)
def test_replaced_symlink_shows_without_backing_file_handles(stacked):
    volume, lower = stacked
    number = (volume.backing / "link").lstat().st_ino
    assert os.readlink(volume.mnt / "link") == "old"
    replace(lower / "link", lambda path: path.symlink_to("new"))
    assert (volume.backing / "link").lstat().st_ino == number
    time.sleep(EXPIRY_S)
    assert os.readlink(volume.mnt / "link") == "new"
