"""Damage that a read has met stays in the catalogue, beside the digest of the right content."""

import errno
import os

import pytest

from archive import archive_fixture, places  # noqa: F401
from catalog import column, health, scrub, unmounted
from harness import BLOCK, digest, fails, flip, strip_attributes
from trials import write_at


def read_fails(path):
    with fails(errno.EIO):
        path.read_bytes()


def overwrite_first_block(path, rng):
    """That leaves the record with no whole-file digest."""
    write_at(path, 0, rng.randbytes(BLOCK))


def rot_and_read(archive):
    archive.volume.unmount()
    flip(archive.backing / "file", 0)
    read_fails(archive.volume.mount().mnt / "file")


@places("mounted")
@pytest.mark.parametrize("was_damaged", [False, True])
@pytest.mark.parametrize("links", [[], ["a"], ["z"]], ids=str)
def test_damage_after_a_rewrite_stays_on_the_books(archive, rng, was_damaged, links):
    archive.fill({"file": rng.randbytes(BLOCK)})
    for name in links:
        os.link(archive.top / "file", archive.top / name)
    scrub(archive)
    if was_damaged:
        rot_and_read(archive)
    (archive.top / "file").write_bytes(rng.randbytes(BLOCK))
    rot_and_read(archive)
    archive.run("scan", archive.top, rc=None)
    assert column(archive, "status") == dict.fromkeys(["file", *links], "corrupt")
    archive.run("accept", archive.top / [*links, "file"][0])
    assert health(archive)["damaged"] == []


@places("mounted")
def test_a_rewrite_ends_the_say_of_the_old_digest(archive, rng):
    archive.fill({"file": (old := rng.randbytes(BLOCK))})
    rot_and_read(archive)
    (archive.top / "file").write_bytes(rng.randbytes(BLOCK))
    rot_and_read(archive)
    assert health(archive, rc=1)["damaged"] == ["file"]
    assert column(archive, "digest")["file"] != bytes.fromhex(digest("sha1", old))


@places("mounted")
@pytest.mark.parametrize("command", [["scan"], ["scrub", "--known-bad"]], ids=" ".join)
@pytest.mark.parametrize("overwritten", [False, True])
def test_a_touch_ends_no_damage_that_only_the_mount_has_met(archive, rng, command, overwritten):
    (path := archive.volume.mount().mnt / "file").write_bytes(rng.randbytes(2 * BLOCK))
    if overwritten:
        overwrite_first_block(path, rng)
    rot_and_read(archive)
    for mtime in 1, 2:
        os.utime(path, (mtime, mtime))
        archive.run(command[0], archive.top, *command[1:], rc=None)
        assert health(archive, rc=1)["damaged"] == ["file"]
        archive.volume.remount()
        read_fails(path)


@places("mounted")
def test_met_damage_outlasts_the_record_of_a_file_that_was_never_scanned(archive, rng):
    (archive.volume.mount().mnt / "file").write_bytes(rng.randbytes(BLOCK))
    rot_and_read(archive)
    with unmounted(archive):
        strip_attributes(archive.backing / "file")
    assert scrub(archive, rc=1).statuses == {"file": "corrupt"}


@places("mounted")
def test_an_import_drops_the_digest_of_content_that_was_overwritten(sandbox, archive, rng):
    archive.fill({"file": rng.randbytes(2 * BLOCK)})
    rot_and_read(archive)
    overwrite_first_block(archive.top / "file", rng)
    archive.volume.unmount()
    flip(archive.backing / "file", 0)
    lines = sandbox.folder() / "lines"
    lines.write_text(archive.run("verify", archive.backing, "--json", "--shard=1/1", rc=1).stdout)
    archive.run("scrub", archive.backing, "--import", lines, rc=1)
    assert column(archive, "digest") == {"file": None}


@places("mounted")
@pytest.mark.parametrize("link", ["a", "z"])
def test_an_import_ends_no_damage_that_another_link_has_met_since(sandbox, archive, rng, link):
    archive.fill({"file": rng.randbytes(BLOCK)})
    os.link(archive.top / "file", archive.top / link)
    archive.volume.remount()
    checked = archive.run("verify", archive.top, "--json", "--shard=1/1")
    ctime_ns = (archive.backing / "file").stat().st_ctime_ns
    archive.volume.unmount()
    flip(archive.backing / "file", 0)
    read_fails(archive.volume.mount().mnt / link)
    # Rot moves no ctime, but flipping the bit has.
    lines = sandbox.folder() / "lines"
    lines.write_text(checked.stdout.replace(
        str(ctime_ns), str((archive.backing / "file").stat().st_ctime_ns)))
    assert scrub(archive, "--import", lines, rc=1).summary["skipped"] == 0
    assert column(archive, "status") == dict.fromkeys(["file", link], "corrupt")
