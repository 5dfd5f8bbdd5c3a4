"""Settling a damaged file: repair restores its content, and accept takes what is there."""

import os
import signal

import pytest

from archive import archive_fixture  # noqa: F401
from archive import EVERYWHERE, PLAIN, block_range, places, random_files, snapshot, write_tree
from harness import BLOCK, PAGE, PAGE_PAYLOAD, flip, mtime_kept
from host import MIB, USER, run

LARGE = "sub/deep/large"


def middle_of(block):
    """Far enough from both ends that one cipher page lies within the block."""
    return block * BLOCK + 9000


@pytest.fixture
def copy(sandbox):
    return sandbox.folder()


@places(*EVERYWHERE, "unmounted-fake-gpu", pytest.param("unmounted-cuda", marks=pytest.mark.cuda))
def test_two_copies_damaged_in_different_blocks_give_one_good_file(archive, copy, rng):
    contents = archive.fill(random_files(rng))
    write_tree(copy, contents)
    for block in (0, 7, 63):
        archive.volume.damage(LARGE, middle_of(block))
        flip(copy / LARGE, middle_of(block ^ 1))
    archive.volume.damage("small", 999)
    before, mtime_ns = snapshot(copy), (archive.backing / LARGE).stat().st_mtime_ns
    done = archive.run("repair", archive.top, "--from", copy)
    assert done.stdout.splitlines()[:2] == [f"repaired {archive.top / name}"
                                            for name in ("small", LARGE)]
    assert archive.json("verify", archive.top).summary["ok"] == 4
    assert archive.read(LARGE) == contents[LARGE]
    assert (archive.backing / LARGE).stat().st_mtime_ns == mtime_ns
    assert snapshot(copy) == before


@places(*PLAIN)
def test_only_data_that_matches_is_written(archive, copy, rng):
    data = archive.fill({"f": rng.randbytes(4 * BLOCK)})["f"]
    write_tree(copy, {"f": data, "unrelated": rng.randbytes(4 * BLOCK), "short": b"x"})
    for block in (1, 3):
        archive.volume.damage("f", middle_of(block))
    damaged = (archive.backing / "f").read_bytes()
    for name in ("unrelated", "short"):
        archive.run("repair", archive.top / "f", "--from", copy / name, rc=1)
        assert (archive.backing / "f").read_bytes() == damaged
    flip(copy / "f", middle_of(3) + 1)
    outcome = archive.json("repair", archive.top / "f", "--from", copy, rc=1)
    assert outcome.lines["f"]["ranges"] == [block_range(3)]
    assert (archive.backing / "f").read_bytes() == data[:3 * BLOCK] + damaged[3 * BLOCK:]


def test_the_copy_may_be_a_mount_that_refuses_its_own_bad_blocks(archive, sandbox, rng):
    contents = archive.fill({"f": rng.randbytes(8 * BLOCK)})
    other = sandbox.volume().mount()
    write_tree(other.mnt, contents)
    other.remount().damage("f", middle_of(2))
    for block in (1, 2, 3):
        archive.volume.damage("f", middle_of(block))
    outcome = archive.json("repair", archive.top, "--from", other.mnt, rc=1)
    assert outcome.lines["f"]["ranges"] == [block_range(2)]


@places(*EVERYWHERE)
def test_a_wrong_size_is_repaired(archive, copy, rng):
    sizes = {"cut": BLOCK + 5, "emptied": 0, "grown": 5 * BLOCK}
    contents = archive.fill({name: rng.randbytes(3 * BLOCK) for name in sizes})
    write_tree(copy, contents)
    for name, size in sizes.items():
        with mtime_kept(archive.backing / name):
            os.truncate(archive.backing / name, size)
    assert archive.json("repair", archive.top, "--from", copy).summary["repaired"] == 3
    archive.run("verify", archive.top)
    assert archive.read("cut") == contents["cut"]


@places("unmounted", "unmounted-encrypted")
def test_a_good_copy_helps_when_the_table_is_lost_too(archive, copy, rng):
    contents = archive.fill({"f": rng.randbytes(4 * MIB)})
    write_tree(copy, contents)
    (table,) = (archive.top / ".sumfs").rglob("*.table")
    table.unlink()
    archive.volume.damage("f", middle_of(5))
    archive.run("verify", archive.top, rc=1)
    archive.run("repair", archive.top, "--from", copy)
    assert archive.read("f") == contents["f"]


@places(*PLAIN)
def test_edited_files_are_not_rolled_back_and_unusable_copies_are_named(archive, copy):
    names = ("edited", "absent", "fifo", "link")
    archive.fill(dict.fromkeys(names, b"data"))
    write_tree(copy, {"edited": b"data"})
    (archive.backing / "edited").write_bytes(b"edit")
    os.utime(archive.backing / "edited", (1, 1))
    os.mkfifo(copy / "fifo")
    (copy / "link").symlink_to("edited")
    for name in names[1:]:
        archive.volume.damage(name, 0)
    outcome = archive.json("repair", archive.top, "--from", copy, rc=1)
    assert outcome.statuses == {**dict.fromkeys(names, "corrupt"), "edited": "changed"}
    for cause in ("absent: No such file", "fifo: not a regular file", "link: not a regular"):
        assert cause in outcome.stderr
    assert "the damaged file itself" in \
        archive.run("repair", archive.top, "--from", archive.top, rc=1).stderr
    assert (archive.backing / "edited").read_bytes() == b"edit"


@pytest.mark.parametrize("call", ["pwrite64", "fsetxattr", "fsync", "utimensat"])
def test_a_killed_repair_leaves_the_file_no_worse(archive, copy, rng, call):
    data = archive.fill({"f": rng.randbytes(8 * BLOCK)})["f"]
    write_tree(copy, {"good": data, "partly": data})
    flip(copy / "partly", middle_of(5) + 1)
    mtime_ns = (archive.top / "f").stat().st_mtime_ns
    for count in range(1, 20):
        for block in (1, 3, 5):
            archive.volume.damage("f", middle_of(block))
        done = run("strace", "-fo", "/dev/null", "-e", f"inject={call}:signal=KILL:when={count}",
                   archive.volume.program, "repair", archive.top / "f", "--from", copy / "partly",
                   "--jobs=1", rc=None, env={"ASAN_OPTIONS": "detect_leaks=0"})
        line = archive.json("verify", archive.top, rc=1).lines["f"]
        assert block_range(5) in line["ranges"]
        assert all(found in map(block_range, (1, 3, 5)) for found in line["ranges"])
        archive.run("repair", archive.top / "f", "--from", copy / "good")
        assert archive.read("f") == data
        assert (archive.top / "f").stat().st_mtime_ns == mtime_ns
        if done.returncode != -signal.SIGKILL:
            break
    assert done.returncode == 1


@places(*EVERYWHERE)
def test_accept_takes_the_present_content_of_the_named_files_only(archive):
    data = archive.fill({"f": b"data" * 3000, "g": b"data"})["f"]
    with mtime_kept(archive.backing / "f"):
        os.truncate(archive.backing / "f", PAGE)
    archive.volume.damage("g", 0)
    assert "is a directory" in archive.run("accept", archive.top, rc=2).stderr
    assert archive.run("accept", archive.top / "f").stdout.startswith(f"accepted {archive.top}/f\n")
    assert archive.json("verify", archive.top, rc=1).statuses == {"g": "corrupt"}
    assert archive.read("f") == data[:PAGE_PAYLOAD if archive.volume.encrypted else PAGE]
    if archive.volume.encrypted:
        assert "cannot be accepted" in archive.run("accept", archive.top / "g", rc=1).stderr
    else:
        archive.run("accept", archive.top / "g")
        assert archive.read("g") == b"eata"


@pytest.mark.root
@places(*PLAIN)
def test_accept_and_repair_are_for_the_owner(archive, copy):
    write_tree(copy, archive.fill({"f": b"data"}))
    (archive.backing / "f").chmod(0o666)
    if archive.mounted:
        archive.volume.remount("allow_other")
    run("chown", "-R", USER, archive.backing / ".sumfs")
    os.chown(archive.backing, USER, USER)
    archive.volume.damage("f", 0)
    assert "not permitted" in archive.run("accept", archive.top / "f", user=USER, rc=2).stderr
    assert "not permitted" in \
        archive.run("repair", archive.top, "--from", copy, user=USER, rc=1).stderr
    os.chown(archive.top / "f", USER, USER)
    (archive.top / "f").chmod(0o444)
    archive.run("repair", archive.top, "--from", copy, user=USER)
