"""Equal files are found without reading them, and no two that differ are called equal."""

import os
import shutil

import pytest

from archive import EVERYWHERE, PLAIN, Archive, archive_fixture, places, write_tree  # noqa: F401
from duplicates import dupes, equal_files, groups_of
from harness import AWKWARD_NAMES, BLOCK, attr, digest, flip, mtime_kept, opened, refused
from host import MIB, REPO, USER, run

# Wang, Feng, Lai and Yu's two messages with one MD5.
COLLISION = bytes.fromhex(
    "d131dd02c5e6eec4693d9a0698aff95c2fcab58712467eab4004583eb8fb7f89"
    "55ad340609f4b30283e488832571415a085125e8f7cdc99fd91dbdf280373c5b"
    "d8823e3156348f5bae6dacd436c919c6dd53e2b487da03fd02396306d248cda0"
    "e99f33420f577ee8ce54b67080a80d1ec69821bcb6a8839396f9652b6ff72a70")
TWIN = bytes(byte ^ 0x80 * (at in (19, 45, 59, 83, 109, 123)) for at, byte in enumerate(COLLISION))


def some_equal(rng):
    small, large = rng.randbytes(100), rng.randbytes(3 * BLOCK + 1)
    return {"a/small": small, "b/small": small, "c": small, "unlike": rng.randbytes(100),
            "large": large, "b/large": large, "last differs": large[:-1] + bytes([large[-1] ^ 1]),
            "alone": rng.randbytes(77), "empty": b"", "b/empty": b""}


@places(*EVERYWHERE)
def test_recorded_files_are_grouped_unread(archive, rng):
    contents = archive.fill(some_equal(rng))
    lines, summary, _ = dupes(archive.volume, archive.top)
    assert groups_of(lines, archive.top) == equal_files(contents) != []
    assert (summary["bytes_read"], summary["duplicate_bytes"]) == (0, 3 * BLOCK + 201)
    lines, _, _ = dupes(archive.volume, archive.top, "--min-size", "101")
    assert groups_of(lines, archive.top) == [["b/large", "large"]]


@places(*PLAIN)
def test_new_and_changed_files_are_read_only_if_another_has_their_size(archive, rng):
    contents = archive.fill({"old": rng.randbytes(1000), "edited": rng.randbytes(5),
                             "touched": rng.randbytes(MIB)})
    contents |= archive.adopt({"new": contents["old"], "edited": contents["old"],
                               "lone": rng.randbytes(2 * MIB)})
    os.utime(archive.backing / "touched", (1, 1))
    os.setxattr(archive.backing / "lone", "user.sha1", digest("sha1", contents["lone"]).encode())
    for _ in range(2):
        lines, summary, _ = dupes(archive.volume, archive.top)
        assert groups_of(lines, archive.top) == [["edited", "new", "old"]]
        assert summary["bytes_read"] == 2000
    assert archive.json("verify", archive.top / "new", rc=3).statuses == {"new": "new"}


def test_a_file_that_was_written_out_of_order(sandbox, rng):
    volume, data = sandbox.volume().mount(), rng.randbytes(2 * BLOCK)
    write_tree(volume.mnt, {"in order": data, "other": rng.randbytes(len(data))})
    with opened(volume.mnt / "backwards") as fd:
        for at in BLOCK, 0:
            os.pwrite(fd, data[at:at + BLOCK], at)
    lines, summary, _ = dupes(volume, volume.mnt)
    assert groups_of(lines, volume.mnt) == [["backwards", "in order"]]
    assert summary["bytes_read"] == len(data)


@pytest.mark.parametrize("options, files_read", [
    (["hash=sha1"], 0), (["hash=blake3"], 1), (["hash=crc32c"], 1),
    (["hash=sha1", "block_size=4K"], 4), (["hash=blake3", "block_size=4K"], 2)])
def test_across_volumes_of_any_kind(sandbox, rng, options, files_read):
    data = rng.randbytes(2 * BLOCK)
    first, second = sandbox.volume().mount(), sandbox.volume("encrypted").mount(*options)
    for volume in first, second:
        write_tree(volume.mnt, {"same": data, "other": rng.randbytes(len(data))})
    second.unmount()
    lines, summary, _ = dupes(second, first.mnt, second.backing)
    assert groups_of(lines) == [sorted([f"{first.mnt}/same", f"{second.backing}/same"])]
    assert summary["bytes_read"] == files_read * len(data)


@places(*PLAIN)
def test_one_file_is_never_its_own_duplicate(archive, rng):
    archive.fill({"sub/one": rng.randbytes(10), "two": b"same", "three": b"same"})
    os.link(archive.top / "sub/one", archive.top / "link")
    os.link(archive.top / "two", archive.top / "zwei")
    os.symlink("sub/one", archive.top / "symbolic")
    lines, summary, _ = dupes(archive.volume, archive.top, archive.top / "sub", archive.top / "two",
                              archive.top / "symbolic")
    assert groups_of(lines, archive.top) == [["three", "two"]] and summary["files"] == 3


def test_nor_by_another_way_to_it(sandbox, rng):
    volume = sandbox.volume().mount()
    (volume.mnt / "only").write_bytes(b"copy")
    os.link(volume.backing / "only", (outside := sandbox.folder()) / "link")
    lines, summary, _ = dupes(volume.remount("ro"), volume.mnt, volume.backing, outside)
    assert (lines, summary["files"]) == ([], 1)


@pytest.mark.parametrize("block_size", ["64K", "4K"])
def test_an_md5_collision_is_no_duplicate(sandbox, block_size):
    assert COLLISION != TWIN and digest("md5", COLLISION) == digest("md5", TWIN)
    volume = sandbox.volume().mount("hash=md5")
    (volume.mnt / "one").write_bytes(COLLISION)
    (volume.remount("hash=md5", f"block_size={block_size}").mnt / "twin").write_bytes(TWIN)
    assert dupes(volume, volume.mnt)[0] == []


@places(*EVERYWHERE)
def test_a_file_that_is_known_to_be_damaged_is_named_and_left_out(archive, rng):
    archive.fill(dict.fromkeys("abc", rng.randbytes(BLOCK)))
    archive.volume.damage("b", 0)
    archive.run("scrub", archive.top, rc=1)
    lines, summary, stderr = dupes(archive.volume, archive.top, rc=1)
    assert groups_of(lines, archive.top) == [["a", "c"]] and summary["corrupt"] == 1
    assert "b is corrupt; it is left out" in stderr


@pytest.mark.parametrize("how", ["from above", "renamed", "linked", "cut short"])
def test_however_it_is_reached(sandbox, rng, how):
    (backing := sandbox.folder() / "volume").mkdir()
    archive = Archive(sandbox, "unmounted", backing=backing)
    archive.fill(dict.fromkeys("abc", rng.randbytes(2 * BLOCK)))
    if how == "cut short":
        with mtime_kept(backing / "b"):
            os.truncate(backing / "b", 1000)
    else:
        flip(backing / "b", 0)
        archive.run("scrub", backing, rc=1)
    if how in ("renamed", "linked"):
        (os.rename if how == "renamed" else os.link)(backing / "b", backing / "0")
    lines, _, _ = dupes(archive.volume, backing.parent if how == "from above" else backing, rc=1)
    assert groups_of(lines, backing) == [["a", "c"]]


@pytest.mark.root
def test_another_user_hears_of_what_the_mount_has_met_and_of_the_closed_catalogue(sandbox, rng):
    volume = sandbox.volume().mount("allow_other")
    write_tree(volume.mnt, dict.fromkeys("abc", rng.randbytes(BLOCK)))
    volume.damage("b", 0)
    assert attr(volume.mnt / "b", "sumfs.verify").startswith("corrupt")
    lines, _, stderr = dupes(volume, volume.mnt, user=USER, rc=1)
    assert groups_of(lines, volume.mnt) == [["a", "c"]] and "catalogue" in stderr


def test_damage_that_the_hashing_meets_is_left_out_too(archive, rng):
    data = archive.adopt(dict.fromkeys("ab", rng.randbytes(BLOCK)))["a"]
    os.setxattr(archive.top / "b", "user.sha1", digest("sha1", data).encode())
    flip(archive.top / "b", 0)
    lines, _, stderr = dupes(archive.volume, archive.top, rc=1)
    assert groups_of(lines) == [] and "b is corrupt" in stderr


@pytest.mark.parametrize("recorded", [False, True])
def test_the_groups_are_those_of_jdupes(sandbox, recorded):
    top = sandbox.folder()
    for name in "cache", "scrub", "again/cache":
        shutil.copytree(REPO / name.removeprefix("again/"), top / name)
    shutil.copy(top / "cache/read.c", top / "scrub/back\\slash")
    if recorded:
        sandbox.sumfs("scan", top)
    done = sandbox.sumfs("dupes", top)
    ours, theirs = ({frozenset(group.splitlines()) for group in text.split("\n\n") if group}
                    for text in (done.stdout, run("jdupes", "-r", top).stdout))
    assert ours == theirs and len(ours) > 50
    assert done.stdout.endswith("\n\n") and "could be freed" in done.stderr


def test_no_name_reads_as_two(sandbox):
    write_tree(top := sandbox.folder(), dict.fromkeys(AWKWARD_NAMES, b"same"))
    text = sandbox.sumfs("dupes", ".", cwd=top).stdout
    assert text.count("\n") == len(AWKWARD_NAMES) + 1 and "\\./new\\nline\n" in text
    assert "ff" in sandbox.sumfs("dupes", top, "--json").stdout.split('"path_hex"')[1]


@pytest.mark.parametrize("args, cause", [
    ([], "a path is needed"), ([".", "--dry-run"], "--reflink"), ([".", "--memory=1G"], "--blocks"),
    ([".", "--min-size=big"], "--min-size"), ([".", "--blocks", "--memory=5"], "--memory"),
    (["absent"], "absent: No such file")])
def test_bad_usage_is_refused(sandbox, args, cause):
    refused(sandbox.sumfs("dupes", *args, cwd=sandbox.folder(), rc=2), cause)
