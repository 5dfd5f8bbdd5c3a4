"""--reflink frees the space, and changes nothing that can be seen."""

import mmap
import os

import pytest

from archive import PLAIN, Archive, snapshot, write_tree
from duplicates import dupes
from harness import BLOCK, flip
from host import MIB, run
from trials import spoil_sector

pytestmark = pytest.mark.root
SIZE = 17 * MIB + 5  # More than one call takes, and no whole number of sectors.


def shared_extents(path):
    """Whether each extent is shared. XFS may keep an unwritten one past the end."""
    lines = run("filefrag", "-sv", path).stdout.splitlines()[3:-1]
    return {"shared" in line for line in lines if "unwritten" not in line}


def visible(top):
    return {path: (mode, mtime, names, digest)
            for path, (mode, mtime, _, names, digest) in snapshot(top).items()
            if ".sumfs" not in path.parts}


@pytest.mark.parametrize("kind", ["btrfs", "xfs"])
@pytest.mark.parametrize("place", PLAIN)
@pytest.mark.parametrize("mode", [[], ["--blocks"]])
def test_equal_data_is_stored_once(sandbox, rng, kind, place, mode):
    archive = Archive(sandbox, place, disk=sandbox.disk(kind))
    archive.fill({**dict.fromkeys(["a", "b", "sub/c"], rng.randbytes(SIZE)),
                  "d": rng.randbytes(SIZE)})
    os.chmod(archive.top / "b", 0o444)
    before = visible(archive.backing)
    _, summary, _ = dupes(archive.volume, archive.top, "--reflink", "--dry-run", *mode)
    assert summary["would_reflink_bytes"] == 2 * SIZE
    assert shared_extents(archive.backing / "b") == {False}

    assert dupes(archive.volume, archive.top, "--reflink", *mode)[1]["reflinked_bytes"] == 2 * SIZE
    assert [shared_extents(archive.backing / name) for name in ("a", "b", "sub/c", "d")] == [
        {True}, {True}, {True}, {False}]
    assert visible(archive.backing) == before
    assert archive.json("verify", archive.top).summary["ok"] == 4


def test_blocks_are_shared_within_a_file_and_between_unequal_ones(sandbox, rng):
    archive = Archive(sandbox, "unmounted", disk=sandbox.disk("xfs"))
    a, b, c = (rng.randbytes(BLOCK) for _ in range(3))
    contents = archive.fill({"one": a + b + a + b, "two": c + b})
    assert dupes(archive.volume, archive.top, "--blocks", "--reflink")[1]["reflinked_bytes"] == (
        3 * BLOCK)
    assert [shared_extents(archive.top / name) for name in contents] == [{True}, {True, False}]
    assert {name: archive.read(name) for name in contents} == contents


def test_a_good_copy_does_not_give_way_to_a_damaged_one(sandbox, rng):
    archive = Archive(sandbox, "unmounted", disk=sandbox.disk("xfs"))
    data = archive.fill(dict.fromkeys("abc", rng.randbytes(BLOCK)))["a"]
    flip(archive.top / "a", 5)
    _, summary, stderr = dupes(archive.volume, archive.top, "--reflink", rc=2)
    assert "damaged" in stderr and summary["reflinked_bytes"] == BLOCK and archive.read("b") == data
    assert [shared_extents(archive.top / name) for name in "abc"] == [{False}, {True}, {True}]


def test_nor_to_a_bad_sector_whose_good_page_is_in_use(sandbox, rng):
    archive = Archive(sandbox, "unmounted", disk=(disk := sandbox.disk("xfs")))
    data = archive.fill(dict.fromkeys("ab", rng.randbytes(BLOCK)))["a"]
    os.sync()
    with open(archive.top / "a", "rb") as file, \
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as held:
        spoil_sector(disk, archive.top / "a", 0)
        assert held[:] == data
        assert "damaged" in dupes(archive.volume, archive.top, "--reflink", rc=2)[2]
    assert shared_extents(archive.top / "b") == {False}


def test_a_read_only_mount_is_left_as_it_is(sandbox, rng):
    archive = Archive(sandbox, "mounted", disk=sandbox.disk("xfs"))
    archive.fill(dict.fromkeys("ab", rng.randbytes(BLOCK)))
    assert "read-only" in dupes(archive.volume.remount("ro"), archive.top, "--reflink", rc=2)[2]
    assert shared_extents(archive.backing / "b") == {False}


@pytest.mark.parametrize("dry", [[], ["--dry-run"]])
@pytest.mark.parametrize("kind, place, cause", [
    ("ext4", "unmounted", "cannot share extents"), ("ext4", "mounted", "cannot share extents"),
    ("xfs", "unmounted-encrypted", "encrypted"), ("xfs", "mounted-encrypted", "encrypted")])
def test_it_says_once_why_it_cannot(sandbox, rng, kind, place, cause, dry):
    archive = Archive(sandbox, place, disk=sandbox.disk(kind))
    archive.fill({name: bytes([len(name)]) * BLOCK for name in ("a", "b", "c", "aa", "bb")})
    done = archive.run("dupes", archive.top, "--reflink", *dry, rc=2)
    assert done.stderr.count(cause) == 1 and "0 B " in done.stderr


def test_each_filesystem_keeps_one_copy(sandbox, rng):
    tops, data = [sandbox.disk(kind).path for kind in ("xfs", "btrfs")], rng.randbytes(MIB)
    for top in tops:
        write_tree(top, {"a": data, "b": data})
    assert "between filesystems" in sandbox.sumfs("dupes", *tops, "--reflink").stderr
    assert [shared_extents(top / "b") for top in tops] == [{True}, {True}]


def test_duperemove_reads_the_list(sandbox, rng):
    write_tree(top := sandbox.disk("btrfs").path, dict.fromkeys(["a", "b c"], rng.randbytes(MIB)))
    os.sync()
    run("duperemove", "--fdupes", input=sandbox.sumfs("dupes", top).stdout)
    assert shared_extents(top / "b c") == {True}
