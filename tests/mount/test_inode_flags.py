"""chattr and lsattr, and appends."""

import errno
import mmap
import os
import time

import pytest

from archive import Outcome
from harness import fails, mtime_kept, ok, opened
from host import USER, run
from trials import append, verdict

pytestmark = [pytest.mark.root, pytest.mark.configs("auto", "encrypted")]
RWF_NOAPPEND = 0x20


def flags_of(path):
    return set(run("lsattr", "-d", path).stdout.split()[0]) - {"-"}


@pytest.fixture
def volume(sandbox, config):
    """On a disk of its own, which can be thrown away whatever flags its files have."""
    volume = sandbox.volume(config, disk=sandbox.disk("ext4")).mount("allow_other")
    (volume.mnt / "f").write_bytes(b"first")
    return volume


def test_flags_are_the_backing_files_and_need_the_callers_rights(volume):
    (volume.mnt / "d").mkdir()
    for name in "fd":
        before = (volume.mnt / name).stat().st_ctime_ns
        time.sleep(0.02)
        run("chattr", "+d", volume.mnt / name)
        assert (volume.mnt / name).stat().st_ctime_ns > before
        assert "d" in flags_of(volume.mnt / name) == flags_of(volume.backing / name)
    path = volume.mnt / "f"
    run("chattr", "-d", path, user=USER, rc=1)
    os.chown(path, USER, USER)
    run("chattr", "-d", path, user=USER)
    run("chattr", "+i", path, user=USER, rc=1)
    assert not flags_of(path) & {"d", "i"}


def test_a_file_that_is_made_immutable_gets_its_record_first(volume):
    path = volume.mnt / "f"
    run("chattr", "+i", path)
    for change in path.unlink, lambda: append(path, b"more"), lambda: os.truncate(path, 0):
        with fails(errno.EPERM):
            change()
    assert verdict(volume.remount().mnt / "f") == "ok" and volume.log == ""


def test_an_append_only_file_takes_only_appends(volume):
    path = volume.mnt / "f"
    with opened(path, os.O_WRONLY | os.O_APPEND) as fd:
        done = run("chattr", "+a", path, rc=int(volume.encrypted))
        if volume.encrypted:
            assert "not supported" in done.stderr
            return
        os.write(fd, b" sec")
    with opened(path, os.O_WRONLY | os.O_APPEND) as fd:
        os.write(fd, b"ond")
        for change in lambda: os.ftruncate(fd, 1), lambda: os.open(path, os.O_WRONLY):
            with fails(errno.EPERM):
                change()
    append(path, b" third")
    os.utime(path)
    assert (path.read_bytes(), verdict(path)) == (b"first second third", "changed")
    run("chattr", "-a", path)
    append(path, b" fourth")
    ok(path)


@pytest.mark.configs("auto")
def test_a_scan_does_not_count_a_file_that_can_take_no_record(volume):
    volume.unmount()
    (volume.backing / "new").write_bytes(b"new")
    run("chattr", "+i", volume.backing / "new", volume.backing / "f")
    done = volume.run("scan", volume.backing, "--json", rc=2)
    summary = Outcome.of(done, volume.backing).summary
    assert (summary["ok"], summary["recorded"], summary["errors"]) == (1, 0, 1)


@pytest.mark.parametrize("access", [os.O_WRONLY, os.O_RDWR])
def test_one_write_can_leave_out_the_append_flag(volume, access):
    with opened(volume.mnt / "f") as fd:
        os.posix_fallocate(fd, 0, 6)
    with opened(volume.mnt / "f", access | os.O_APPEND) as fd:
        os.write(fd, b" second")
        os.pwritev(fd, [b"F"], 0, RWF_NOAPPEND)
        os.pwrite(fd, b" third", 0)
    assert (volume.mnt / "f").read_bytes() == b"First\0 second third"


@pytest.mark.configs("auto")
@pytest.mark.parametrize("content", [b"fir", b"first and more"])
def test_an_append_follows_an_accepted_size(volume, content):
    volume.unmount()
    with mtime_kept(volume.backing / "f"):
        (volume.backing / "f").write_bytes(content)
    with opened(volume.mount().mnt / "f", os.O_WRONLY | os.O_APPEND) as fd:
        volume.run("accept", volume.mnt / "f")
        os.write(fd, b"!")
    assert (volume.backing / "f").read_bytes() == content + b"!"


@pytest.mark.configs("auto")
def test_an_append_only_file_keeps_its_known_damage_and_cannot_be_mapped(volume):
    path = volume.remount().mnt / "f"
    volume.damage("f", 0)
    assert verdict(path) == "corrupt 0-4"
    run("chattr", "+a", path)
    with opened(path, os.O_RDWR | os.O_APPEND) as fd:
        with fails(errno.EIO):
            os.write(fd, b"more")
        with fails(errno.ENODEV):
            mmap.mmap(fd, 5)
    assert verdict(path) == "corrupt 0-4"
