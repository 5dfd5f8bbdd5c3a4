"""Faults that users met in other checksum tools and FUSE filesystems."""

import contextlib
import ctypes
import json
import mmap
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import attr, digest, holds, ok, ok_as_stored, ok_tree, opened
from host import GIB, MIB, USER, libc, run

AWKWARD_NAMES = [os.fsdecode(name) for name in [
    b"new\nline", b"back\\slash", b"carriage\rreturn", b"\x1b[31mescape", b" space", b"\xff\xfe",
    b"-n", b"%s%n", "\u009b2J é".encode()]]


def test_digest_of_half_a_file_does_not_stay(home):
    home.sh("exec 3> f; echo a >&3; ok f; echo b >&3; exec 3>&-; ok f")
    home.call(holds, home.path / "f", b"a\nb\n")


@pytest.mark.parametrize("tool", ["rsync", "cp", "mv", "tar", "copy2"])
def test_copy_tools_carry_no_stale_digest(home, tool):
    def copy(source, target):
        if tool == "copy2":
            home.call(shutil.copy2, source / "f", target / "f")
            return
        home.sh({"rsync": "rsync -aX {0}/f {1}/f", "cp": "cp -a {0}/f {1}/f",
                 "mv": "mv {0}/f {1}/f", "tar": "tar --xattrs -cC {0} f | tar --xattrs -xC {1}",
                 }[tool].format(source, target) + " 2>&1 | diff - /dev/null")

    home.sh("echo a > f; setfattr -n user.note -v mine f")
    copy(home.path, home.outside)
    assert sorted(os.listxattr(home.outside / "f")) == ["user.note", "user.sha1"]
    home.sh('echo b >> "$OUTSIDE/f"')
    copy(home.outside, home.path)
    home.call(holds, home.path / "f", b"a\nb\n")
    assert home.call(attr, home.path / "f", "note") == "mine"


def test_files_born_read_only(home):
    modes = home.sh("""
        git init -q --template= r; echo x > r/f; git -C r add f; cp -a r r2
        ok r*/.git/objects/??/*; stat -c %a r*/.git/objects/??/*
    """)
    assert modes.split() == ["444", "444"]


def test_write_only_file(home):
    home.sh("echo a > f; chmod 200 f; echo b >> f; chmod 600 f; ok f")
    home.call(holds, home.path / "f", b"a\nb\n")


@pytest.mark.root
@pytest.mark.configs("cpu", "encrypted")
def test_closed_modes_survive_the_users_own_remounts(sandbox, config):
    volume, modes = sandbox.volume(config, owner=USER).mount(), ["000", "200", "444"]
    volume.sh("mkdir d; for m in 000 200 444; do echo a > d/$m; chmod $m d/$m; done; chmod 0 d")
    volume.remount().sh("chmod 700 d; echo b >> d/200; getfattr -n user.md5 d/444")
    volume.remount()
    assert run("stat", "-c", "%03a", *modes, cwd=volume.backing / "d").stdout.split() == modes
    volume.sh("chmod 400 d/*")
    for mode in modes:
        assert volume.call(attr, volume.mnt / "d" / mode, "sumfs.verify") == "ok"
    volume.call(holds, volume.mnt / "d/200", b"a\nb\n")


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


def test_edit_that_keeps_mtime(home):
    home.sh("echo a > f; ok f; touch -r f t; echo b > f; touch -r t f; ok f")
    home.call(holds, home.path / "f", b"b\n")


def test_sqlite_in_wal_mode(home):
    out = home.sh("""
        sqlite3 db 'pragma journal_mode=wal; create table t(who, blob)'
        for who in 1 2; do
            for _ in {1..10}; do
                echo "insert into t values($who, zeroblob(9000));"
            done | sqlite3 -bail -cmd '.timeout 60000' -cmd 'pragma synchronous=off' db &
        done
        wait
        sqlite3 db 'pragma integrity_check; select count(*) from t'
        ok db
    """)
    assert out.split() == ["wal", "ok", "20"]


def test_stores_after_close(home):
    def store():
        # Python's mmap would keep a descriptor open.
        libc.mmap.restype = ctypes.c_void_p
        with opened(path) as fd:
            os.ftruncate(fd, size)
            address = libc.mmap(None, ctypes.c_size_t(size), mmap.PROT_READ | mmap.PROT_WRITE,
                                mmap.MAP_SHARED, fd, ctypes.c_long(0))
        ctypes.memmove(address + size - 5, b"after", 5)
        span = ctypes.c_void_p(address), ctypes.c_size_t(size)
        assert libc.msync(*span, ms_sync) == 0
        assert attr(path, "sha1") == digest("sha1", bytes(size - 5) + b"after")
        assert libc.munmap(*span) == 0

    path, size, ms_sync = home.path / "f", 100_000, 4
    home.call(store)
    home.call(holds, path, bytes(size - 5) + b"after")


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


@pytest.mark.configs("cpu", "encrypted")
@pytest.mark.parametrize("owner", [None, pytest.param(USER, marks=pytest.mark.root)])
def test_more_files_than_descriptors(sandbox, config, owner):
    limit = ["prlimit", "--nofile=256:256"]
    volume = sandbox.volume(config, owner=owner).mount(wrapper=limit)
    volume.sh("mkdir {1..400}; for d in *; do echo $d > $d/f; echo $d > $d/g; done")
    volume.sh("mv 1 moved; mv 2/f 3/h; ln 4/f 5/h; rm 4/f; cat moved/f 3/h 5/h")
    volume.unmount()
    volume.mount(wrapper=limit)
    assert len(volume.sh("find . -type f -size +0").stdout.splitlines()) == 800
    assert volume.call(ok_tree, volume.mnt) == 800
    volume.sh("rm -r *")
    assert volume.log == ""


@pytest.mark.configs("xxhash")
def test_renames_race_with_lookups_while_descriptors_are_scarce(sandbox, config):
    volume = sandbox.volume(config).mount(wrapper=["prlimit", "--nofile=128:128"])
    done = threading.Event()

    def shuffle():
        while not done.is_set():
            for old, new in ("a", "b"), ("b/in", "out"), ("out", "b/in"), ("b", "a"):
                (volume.mnt / old).rename(volume.mnt / new)

    def work(top):
        for number in range(150):
            os.mkdir(f"{top}/{number}")
            Path(f"{top}/{number}/f").write_bytes(b"%d" % number)
            os.link(f"{top}/{number}/f", f"{top}/{number}/g")
            os.unlink(f"{top}/{number}/f")
        for number in range(150):
            holds(f"{top}/{number}/g", b"%d" % number, ["sha1"])

    volume.sh("mkdir -p a/in/{0,1,2}")
    with contextlib.ExitStack() as stack:
        fds = [stack.enter_context(opened(volume.mnt / f"a/in/{n}", os.O_PATH)) for n in range(3)]
        pool = stack.enter_context(ThreadPoolExecutor(4))
        stack.callback(done.set)
        shuffler = pool.submit(shuffle)
        list(pool.map(work, [f"/proc/self/fd/{fd}" for fd in fds]))
    shuffler.result()
    assert ok_tree(volume.remount().mnt, ok_as_stored) == 450


def test_awkward_names(home):
    def work():
        for name in AWKWARD_NAMES:
            (home.path / name).write_bytes(os.fsencode(name))
            holds(home.path / name, os.fsencode(name), ["sha1"])
        return sorted(os.listdir(home.path))

    assert home.call(work) == sorted(AWKWARD_NAMES)


@pytest.mark.configs("xxhash")
def test_awkward_names_stay_text_in_the_log_and_status(volume):
    for name in AWKWARD_NAMES:
        (volume.mnt / name).write_bytes(b"data")
    volume.remount()
    for name in AWKWARD_NAMES:
        volume.damage(name, 0)
        run("cat", volume.mnt / name, rc=1)
    status = volume.run("status", volume.mnt, "--json", text=False).stdout.decode()
    assert len(set(json.loads(status)["damaged"])) == len(AWKWARD_NAMES)
    for text in volume.log, volume.run("status", volume.mnt).stdout:
        assert not re.search("[\0-\t\v-\x1f\x7f-\x9f\udc80-\udcff]|^line", text, re.M)
        assert "escape" in text
