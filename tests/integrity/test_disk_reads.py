"""A check reads the disk, whatever the page cache holds, and leaves a cold file cold."""

import errno
import os

import pytest

from archive import EVERYWHERE, Archive, block_range, listing, write_tree
from harness import BLOCK, attr, fails, opened
from host import KIB, MIB, run
from trials import spoil_sector, verdict, write_at

pytestmark = pytest.mark.root

ROT_AT = 20 * BLOCK + 9000


def make_cold(path):
    with opened(path, os.O_RDONLY) as fd:
        os.fsync(fd)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)


def cached_bytes(path):
    return int(run("fincore", "--bytes", "--noheadings", "--output=RES", path).stdout)


@pytest.mark.parametrize("place", [*EVERYWHERE, "unmounted-fake-gpu",
                                   pytest.param("unmounted-cuda", marks=pytest.mark.cuda),
                                   pytest.param("mounted-encrypted-cuda", marks=pytest.mark.cuda)])
def test_a_bad_sector_under_a_cached_page_is_found_and_repaired(sandbox, rng, place):
    disk, copy = sandbox.disk("ext4"), sandbox.folder()
    archive = Archive(sandbox, place, disk=disk)
    write_tree(copy, archive.fill({"f": rng.randbytes(2 * MIB + 5)}))
    spoil_sector(disk, archive.backing / "f", archive.volume.stored_offset(ROT_AT))
    archive.run("verify", archive.top, "--cached")
    for options in [], ["--quick"]:
        found = archive.json("verify", archive.top, *options, rc=1).lines["f"]
        assert (found["status"], found["ranges"]) == ("corrupt", [block_range(20)])
    if archive.mounted:
        assert verdict(archive.top / "f") == "corrupt {}-{}".format(*block_range(20))
        # Neither of these reads the disk, so they must not clear the file's name.
        attr(archive.top / "f", "md5")
        archive.run("verify", archive.top, "--cached")
        assert archive.volume.status()["damaged"] == [str(archive.backing / "f")]

    assert archive.json("repair", archive.top, "--from", copy).summary["repaired"] == 1
    make_cold(archive.backing / "f")
    archive.run("verify", archive.top, "--cached")


def test_a_bad_sector_of_a_small_cached_file_is_found(sandbox, rng):
    disk = sandbox.disk("ext4")
    archive = Archive(sandbox, "unmounted", disk=disk)
    archive.fill({"f": rng.randbytes(3000)})
    spoil_sector(disk, archive.backing / "f", 0)
    archive.run("verify", archive.top, "--cached")
    assert archive.json("verify", archive.top, rc=1).statuses == {"f": "corrupt"}


def test_the_cached_copy_of_a_bad_sector_fools_neither_a_write_nor_accept(sandbox, rng):
    disk = sandbox.disk("ext4")
    archive = Archive(sandbox, "mounted", disk=disk)
    data, path = archive.fill({"f": rng.randbytes(2 * MIB)})["f"], archive.top / "f"
    spoil_sector(disk, archive.backing / "f", ROT_AT)
    archive.run("verify", path, rc=1)
    with fails(errno.EIO):
        write_at(path, 20 * BLOCK, b"in the same block")
    archive.run("accept", path)
    assert b"rotrot" in path.read_bytes() != data


@pytest.mark.parametrize("command", ["verify", "scan"])
@pytest.mark.parametrize("size", [3000, 2 * MIB + 5])
def test_a_list_is_compared_with_the_disk(sandbox, rng, command, size):
    disk = sandbox.disk("xfs")
    archive = Archive(sandbox, "unmounted", disk=disk)
    manifest = listing(archive.adopt({"f": rng.randbytes(size)}))
    spoil_sector(disk, archive.backing / "f", size // 2)
    archive.run("verify", archive.top, "--manifest", "-", "--cached", input=manifest)
    outcome = archive.json(command, archive.top, "--manifest", "-", input=manifest, rc=1)
    assert outcome.statuses == {"f": "corrupt"}


def test_where_direct_reads_are_refused_the_cache_is_dropped(sandbox, rng):
    disk = sandbox.disk("ext4")
    disk.unmount()
    run("mount", "-o", "loop,data=journal", disk.image, disk.path)
    archive = Archive(sandbox, "unmounted", disk=disk)
    archive.fill({"f": rng.randbytes(2 * MIB + 5)})
    # Pages are clean only once they have left the journal.
    run("fsfreeze", "--freeze", disk.path)
    run("fsfreeze", "--unfreeze", disk.path)
    spoil_sector(disk, archive.backing / "f", ROT_AT)
    archive.run("verify", archive.top, "--cached")
    assert archive.json("verify", archive.top, rc=1).lines["f"]["ranges"] == [block_range(20)]


@pytest.mark.parametrize("kind", ["ext4", "btrfs"])
@pytest.mark.parametrize("place", ["unmounted", "mounted", "unmounted-encrypted"])
def test_a_cold_file_stays_cold(sandbox, rng, kind, place):
    archive = Archive(sandbox, place, disk=sandbox.disk(kind))
    sizes = {"page": 4 * KIB, "odd": 5000, "large": 3 * MIB + 17}
    contents = archive.fill({name: rng.randbytes(size) for name, size in sizes.items()})
    for name in contents:
        make_cold(archive.backing / name)
    assert archive.json("verify", archive.top).summary["bytes_read"] == sum(sizes.values())
    # The first page of ciphertext names its file, and the last one gives the size.
    allowed = 128 * KIB if archive.volume.encrypted else 0
    assert all(cached_bytes(archive.backing / name) <= allowed for name in contents)


def test_a_warm_file_stays_warm(sandbox, rng):
    archive = Archive(sandbox, "unmounted", disk=sandbox.disk("ext4"))
    archive.fill({"f": rng.randbytes(MIB)})
    archive.run("verify", archive.top)
    assert cached_bytes(archive.backing / "f") == MIB


def test_many_small_and_some_large_files_are_each_read_once(sandbox, rng):
    archive = Archive(sandbox, "unmounted", disk=sandbox.disk("ext4"))
    sizes = [rng.choice([0, 1, 4 * KIB, 9000, 300 * KIB]) for _ in range(400)] + [9 * MIB] * 2
    rng.shuffle(sizes)
    archive.fill({f"{n % 7}/{n}": rng.randbytes(size) for n, size in enumerate(sizes)})
    summary = archive.json("verify", archive.top).summary
    assert (summary["ok"], summary["bytes_read"]) == (len(sizes), sum(sizes))
