"""Hidden names in a mount: what is stored, and what lost files, copies and crashes cost."""

import contextlib
import errno
import itertools
import os
import shutil
import struct
from pathlib import Path

import pytest

import reader
from harness import AWKWARD_NAMES, PASSPHRASE, fails, refuses_to_mount
from hidden_names import ID_ATTRIBUTE, UNDECRYPTED, HiddenNames
from host import USER, run, spawn, wait_until_traced
from trials import key_paths, quick_volume, reader_of, sync

pytestmark = pytest.mark.configs("hidden")

LONG = "n" * 255


def names_of(volume):
    return HiddenNames(volume.backing, PASSPHRASE.encode())


def tree_of(top):
    """Each path with its content or target, or None for a directory."""
    def value(path):
        if path.is_symlink():
            return os.readlink(path)
        return None if path.is_dir() else path.read_bytes()

    paths = [Path(folder, name) for folder, *lists in os.walk(top) for name in sum(lists, [])]
    return {str(path.relative_to(top)): value(path) for path in paths}


def plant(top):
    for directory in top, top / "dir", top / "dir" / LONG:
        directory.mkdir(exist_ok=True)
        for name in "file", "File", "x" * 112, "y" * 113, "z" * 255:
            (directory / name).write_bytes(name[:4].encode())
        (directory / "link").symlink_to("../target")
    (top / "empty").mkdir()
    return tree_of(top)


@pytest.fixture
def volume(sandbox, config):
    return quick_volume(sandbox, config).mount()


def test_the_reader_decrypts_it_all_and_nothing_shows_without_the_key(sandbox, config, rng):
    volume = sandbox.volume(config).mount()

    def secret(length):
        return ("secret" + rng.randbytes(length).hex())[:length]

    files = [f"{secret(length)}/{secret(length)}" for length in (12, 16, 17, 112, 113, 255)]
    links = {secret(20): secret(length) for length in (9, 608, 609, 4095)}
    attributes = {f"user.{secret(length)}": secret(size).encode()
                  for length, size in ((10, 0), (11, 13), (250, 1000))}
    for name in *files, *AWKWARD_NAMES:
        (volume.mnt / name).parent.mkdir(exist_ok=True)
        (volume.mnt / name).write_bytes(b"content")
    for name, target in links.items():
        (volume.mnt / name).symlink_to(target)
    for path, (name, value) in itertools.product([files[0], "."], attributes.items()):
        os.setxattr(volume.mnt / path, name, value)
    volume.run("scrub", volume.mnt)
    (volume.mnt / files[1]).rename(volume.mnt / secret(30))
    (volume.mnt / files[5]).unlink()
    tree = tree_of(volume.remount().mnt)
    assert {name: (os.readlink(volume.mnt / name), (volume.mnt / name).lstat().st_size)
            for name in links} == {name: (target, len(target)) for name, target in links.items()}
    assert {name: os.getxattr(volume.mnt, name) for name in os.listxattr(volume.mnt)} == attributes
    volume.unmount()

    names = names_of(volume)
    stored = names.tree()
    assert set(stored) == set(tree) and all(names.stored(name) == stored[name] for name in stored)
    assert {name: names.link(stored[name]) for name in links} == links
    assert names.attributes(stored[files[0]]) == attributes
    assert reader_of(volume).content(stored[files[0]]) == b"content"
    everything = run("tar", "c", "--xattrs", "--xattrs-include=*", "-C", volume.backing, ".",
                     text=False).stdout
    assert b"catalog.db" in everything and b"secret" not in everything
    assert all(path.name == path.name.lower() for path in stored.values())


def test_equal_names_and_targets_differ_between_directories(volume):
    plant(volume.mnt)
    stored = names_of(volume).tree()
    assert len({path.name for path in stored.values()}) == len(stored)
    assert len({os.readlink(path) for path in stored.values() if path.is_symlink()}) == 3


def test_attributes_behave_as_elsewhere(volume):
    (path := volume.mnt / "f").touch()
    with fails(errno.ENODATA):
        os.setxattr(path, "user.a", b"1", os.XATTR_REPLACE)
    os.setxattr(path, "user.a", b"\0value\0\0", os.XATTR_CREATE)
    with fails(errno.EEXIST):
        os.setxattr(path, "user.a", b"2", os.XATTR_CREATE)
    os.setxattr(path, "user.b", b"b" * 300)
    assert [os.getxattr(path, f"user.{name}") for name in "ab"] == [b"\0value\0\0", b"b" * 300]
    stored = volume.stored("f")
    one, other = (name for name in os.listxattr(stored) if ".hidden." in name)
    os.setxattr(stored, one, os.getxattr(stored, other))
    [intact] = {"user.a", "user.b"} & set(os.listxattr(path))
    [swapped] = {"user.a", "user.b"} - {intact}
    [listed] = (name for name in os.listxattr(path) if name.startswith(f"user.{UNDECRYPTED}"))
    for name in swapped, listed:
        with fails(errno.EIO):
            os.getxattr(path, name)
    with fails(errno.EPERM):
        os.setxattr(path, listed, b"")
    assert "does not decrypt" in volume.log
    for name in intact, listed:
        os.removexattr(path, name)
    assert not [name for name in os.listxattr(stored) if ".hidden." in name]


def test_a_copy_without_attributes_or_any_one_file_keeps_every_name(sandbox, volume):
    tree = plant(volume.mnt)
    volume.unmount()
    copy = sandbox.volume("hidden", backing=sandbox.folder())
    run("cp", "-r", f"{volume.backing}/.", copy.backing)
    assert tree_of(copy.mount("ro").mnt) == tree
    copy.unmount()
    for path in copy.backing.rglob("*.name"):
        path.rename(aside := sandbox.path / "aside")
        assert tree_of(copy.mount("ro").mnt) == tree
        copy.unmount()
        aside.rename(path)
    os.setxattr(copy.stored("dir"), ID_ATTRIBUTE, bytes(16))
    (copy.mount().mnt / "dir/more").write_bytes(b"")
    assert tree_of(copy.remount().mnt) == tree | {"dir/more": b""} and not copy.log


def test_a_backup_made_with_git_keeps_long_targets(sandbox, volume):
    (volume.mnt / "link").symlink_to("t" * 4000)
    volume.unmount()
    copy = sandbox.volume("hidden", backing=sandbox.folder())
    run("sh", "-c", f"git init -q; git add -A; git checkout-index -a --prefix={copy.backing}/",
        cwd=volume.backing)
    assert tree_of(copy.mount().mnt) == {"link": "t" * 4000}


def test_entries_that_do_not_decrypt_are_shown_and_can_be_rescued(volume):
    tree = plant(volume.mnt)
    volume.unmount()
    directory, file = volume.stored("dir"), volume.stored("dir/file")
    strays = {"rotten": file.name[:30] + "01"[file.name[30] == "0"] + file.name[31:],
              "conflict": volume.stored("dir/" + "x" * 112).name + ".sync-conflict-20260101-123456",
              "moved": volume.stored("file").name, "upper": file.name.upper()}
    for name in strays.values():
        shutil.copy2(file, directory / name)
    shown = set(os.listdir(volume.mount().mnt / "dir"))
    odd = sorted(name for name in shown if name.startswith(UNDECRYPTED))
    assert len(odd) == 4 and len(shown) == 4 + 7 and all(name in volume.log for name in odd)
    assert "was 'file' in another directory" in volume.log
    for number, name in enumerate(odd):
        (volume.mnt / "dir" / name).rename(volume.mnt / str(number))
    assert tree_of(volume.mnt) == tree | {str(number): b"file" for number in range(4)}

    with fails(errno.EPERM):
        (volume.mnt / f"{UNDECRYPTED}x").touch()
    for name in ".sumfs", "..", "", volume.stored("file").name:
        assert not os.path.lexists(volume.mnt / f"{UNDECRYPTED}{name}")


def test_names_outvote_the_attribute_of_an_earlier_directory(volume):
    for name in "old", "new":
        (volume.mnt / name).mkdir()
        (volume.mnt / name / "f").touch()
    old, new = volume.stored("old"), volume.stored("new")
    volume.unmount()
    os.setxattr(new, ID_ATTRIBUTE, os.getxattr(old, ID_ATTRIBUTE))
    (volume.mount().mnt / "new/g").touch()
    assert sorted(os.listdir(volume.remount().mnt / "new")) == ["f", "g"]


def test_a_damaged_link_gives_an_error_and_can_be_removed(volume):
    (volume.mnt / "link").symlink_to("target")
    stored = volume.stored("link")
    volume.unmount()
    stored.unlink()
    stored.symlink_to("/etc")
    assert "link does not decrypt" in volume.run("verify", volume.backing, rc=3).stderr
    with fails(errno.EIO):
        os.readlink(volume.mount().mnt / "link")
    assert "link does not decrypt" in volume.run("verify", volume.mnt, rc=3).stderr
    (volume.mnt / "link").unlink()
    assert "does not decrypt" in volume.log


def test_nobody_can_turn_hiding_off(volume):
    volume.unmount()
    [(_, _, wrapped)] = reader.key_slots(key_paths(volume)[0].read_bytes())
    forged = reader.with_checksum(b"sumfskey" + wrapped[8:-8])
    slots = struct.pack("<8sII", b"sumfskey", 2, 2) + b"".join(
        struct.pack("<64sI", b"a", 0) + slot for slot in (forged, wrapped))
    for key_file, cause in ((wrapped, "damaged"), (forged, "wrong passphrase"),
                            (reader.with_checksum(slots), "damaged")):
        for path in key_paths(volume):
            path.write_bytes(key_file)
        refuses_to_mount(volume, cause=cause)


def test_new_slots_hide_names_too(sandbox, volume):
    tree = plant(volume.mnt)
    volume.unmount()
    (paper := sandbox.path / "paper").write_text(
        volume.run("key", "add", volume.backing, "--recovery").stdout)
    volume.run("key", "remove", volume.backing, "--label", "default")
    volume.passfile = paper
    assert tree_of(volume.mount().mnt) == tree


def test_renaming_a_directory_touches_nothing_in_it(volume):
    plant(volume.mnt)
    volume.remount()
    top = volume.stored("dir")
    inside = {path.relative_to(top): path.lstat().st_ctime_ns for path in top.rglob("*")}
    (volume.mnt / "dir").rename(volume.mnt / "empty" / LONG)
    top = volume.stored(f"empty/{LONG}")
    assert {path.relative_to(top): path.lstat().st_ctime_ns for path in top.rglob("*")} == inside


def test_removing_everything_leaves_nothing(volume):
    plant(volume.mnt)
    with fails(errno.ENAMETOOLONG):
        (volume.mnt / (LONG + "n")).touch()
    with fails(errno.ENOTEMPTY):
        (volume.mnt / "empty").rename(volume.mnt / "dir" / LONG)
    with fails(errno.ENOTEMPTY):
        (volume.mnt / "dir").rmdir()
    volume.sh("find . -mindepth 1 -delete")
    assert os.listdir(volume.backing) == [".sumfs"]


@pytest.mark.root
def test_an_ordinary_user_has_directories_of_every_mode(sandbox, config):
    volume = quick_volume(sandbox, config, owner=USER).mount()
    script = "mkdir -m 500 e; mkdir x r; echo hi >x/f; : >r/f; chmod 100 x; chmod 400 r"
    volume.sh(script)
    volume.unmount()
    os.removexattr(volume.stored("x"), ID_ATTRIBUTE)
    assert volume.mount().sh("cat x/f; ls r; rmdir e; stat -c %a x r").stdout == "hi\nf\n100\n400\n"


STEPS = [
    lambda top: (top / "a" / LONG).mkdir(),
    lambda top: (top / "a" / LONG / "b").mkdir(),
    lambda top: (top / "a" / LONG).rename(top / "c" / LONG[1:]),
    lambda top: (top / "c" / LONG[1:] / "b").rename(top / "a"),
    lambda top: (top / "c" / LONG[1:]).rmdir(),
    lambda top: (top / "c").rmdir(),
]


@contextlib.contextmanager
def killed_at(volume, call, nth):
    with spawn("strace", "-fq", "-o", os.devnull, f"-einject={call}:signal=KILL:when={nth}",
               "-p", volume.pid) as strace:
        try:
            wait_until_traced(volume.pid)
            yield
        finally:
            strace.kill()


@pytest.mark.root
@pytest.mark.parametrize("call",
                         ["mkdirat", "unlinkat", "/^rename", "setxattr", "pwrite64", "fsync"])
@pytest.mark.parametrize("end", ["kill", "cut"])
def test_a_crash_loses_no_name_and_leaves_no_directory_stuck(sandbox, config, call, end):
    """The tree is as it was after one of the steps, and can be removed."""
    model, states = sandbox.folder(), []
    for step in [lambda top: [(top / name).mkdir() for name in "ac"], *STEPS]:
        step(model)
        states.append(tree_of(model))
    disk = sandbox.disk("ext4")
    volume = quick_volume(sandbox, config, disk=disk).mount()
    for nth in itertools.count(1):
        for name in "ac":
            (volume.mnt / name).mkdir()
        run("sync", "-f", volume.backing)
        done = 0
        with killed_at(volume, call, nth), contextlib.suppress(OSError):
            for step in STEPS:
                step(volume.mnt)
                done += 1
        if end == "cut":
            # A sync of any file commits the journal, but leaves the data of others behind.
            (disk.path / "other").write_bytes(b"x")
            sync(disk.path / "other")
            disk.cut()
        volume.kill()
        if end == "cut":
            disk.unmount()
            disk.mount()
        assert tree_of(volume.mount().mnt) in states[done:done + 2]
        volume.sh("find . -mindepth 1 -delete")
        if done == len(STEPS):
            break
    assert nth > 1 and "decrypt" not in volume.log
