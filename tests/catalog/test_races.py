"""What the mount tells the catalogue stays true when names change, or the catalogue is in use."""

import errno
import os

import pytest

from archive import PLAIN, Archive, archive_fixture, places  # noqa: F401
from catalog import column, diff, health, history, locked, scrub, sql, start_scrub
from harness import BLOCK, digest, fails, flip, strip_attributes
from host import MIB, USER, run, wait_until


def rot_without_record(archive, rng):
    """Leaves the catalogue as the only witness against "file"."""
    archive.fill({"file": rng.randbytes(BLOCK)})
    scrub(archive)
    archive.volume.unmount()
    strip_attributes(archive.backing / "file")
    flip(archive.backing / "file", 0)
    archive.volume.mount()


@places("mounted")
def test_the_witness_follows_a_rename_at_once_and_outlasts_a_touch(archive, rng):
    rot_without_record(archive, rng)
    (archive.top / "file").rename(archive.top / "renamed")
    found = os.getxattr(archive.top / "renamed", "user.sha1").decode()
    assert found != digest("sha1", (archive.backing / "renamed").read_bytes())
    os.utime(archive.top / "renamed", (1, 1))
    assert scrub(archive, rc=1).statuses == {"renamed": "corrupt"}


@places("mounted")
def test_no_record_is_made_while_the_witness_cannot_be_asked(archive, rng):
    rot_without_record(archive, rng)
    with locked(archive):
        found = os.getxattr(archive.top / "file", "user.sha1").decode()
    assert found == digest("sha1", (archive.backing / "file").read_bytes())
    assert scrub(archive, rc=1).statuses == {"file": "corrupt"}


@places("mounted")
def test_damage_follows_a_file_that_is_renamed_right_after_it_was_met(archive, rng):
    archive.volume.mount()
    (archive.top / "file").write_bytes(rng.randbytes(BLOCK))
    archive.volume.remount()
    archive.volume.damage("file", 0)
    with fails(errno.EIO):
        (archive.top / "file").read_bytes()
    (archive.top / "file").rename(archive.top / "renamed")
    assert health(archive, rc=1)["damaged"] == ["renamed"]


@places("mounted")
def test_damage_in_a_file_that_has_no_name_leaves_no_row(archive, rng):
    archive.fill({"file": rng.randbytes(BLOCK), "other": b"1"})
    archive.volume.remount()
    archive.volume.damage("file", 0)
    with open(archive.top / "file", "rb") as file:
        (archive.top / "file").unlink()
        with fails(errno.EIO):
            file.read()
    assert scrub(archive).lines == {}
    assert list(column(archive, "status")) == ["other"]


@places("mounted")
def test_a_result_does_not_pass_to_the_file_that_takes_the_name(archive, rng):
    archive.fill({"a": rng.randbytes(BLOCK), "b": rng.randbytes(BLOCK), "z": bytes(4 * MIB)})
    sql(archive, "UPDATE files SET verified_ns = 0, visited_ns = iif(path = 'b', 1, 0)")
    with start_scrub(archive, "--limit", "256K", "--time", "3s") as process:
        # Any earlier, the scrub might rightly verify the file that has taken the name.
        wait_until(lambda: f"{archive.top}/z" in run("ls", "-l", f"/proc/{process.pid}/fd",
                                                     rc=None).stdout, "it is done with a")
        (archive.top / "b").rename(archive.top / "a")
        process.wait()
    assert column(archive, "verified_ns")["a"] == 0


@pytest.mark.root
def test_a_deletion_on_a_full_disk_is_not_forgotten(sandbox, rng):
    disk = sandbox.disk("ext4")
    archive = Archive(sandbox, "mounted", disk=disk)
    archive.fill({"empty": b"", "kept": b"1"})
    filler = disk.path / "filler"
    for size in "1M", "1K":
        run("dd", "if=/dev/zero", f"of={filler}", f"bs={size}", "oflag=append",
            "conv=notrunc,fsync", rc=1)
    (archive.top / "empty").unlink()
    assert "No space" in archive.run("scrub", archive.top, rc=2).stderr
    filler.unlink()
    os.sync()
    assert scrub(archive).lines == {}
    assert history(archive, "empty") == ["added", "removed"]


@places(*PLAIN)
def test_a_file_that_a_directory_has_replaced_is_missing(archive):
    archive.fill({"name": b"1"})
    (archive.backing / "name").unlink()
    (archive.backing / "name").mkdir()
    assert scrub(archive, rc=1).statuses == {"name": "missing"}


def test_a_copy_of_a_damaged_file_does_not_end_the_damage(archive, rng):
    archive.fill({"file": rng.randbytes(BLOCK)})
    archive.volume.damage("file", 0)
    scrub(archive, rc=1)
    run("cp", "-a", archive.top / "file", archive.top / "copy")
    (archive.top / "file").unlink()
    archive.run("scan", archive.top, rc=None)
    assert health(archive, rc=1)["damaged"] == ["copy"]


@places(*PLAIN)
def test_a_file_that_was_replaced_by_its_copy_is_verified_again(archive, rng):
    archive.fill({"file": rng.randbytes(BLOCK)})
    scrub(archive)
    run("cp", "-a", archive.backing / "file", archive.backing / "copy")
    flip(archive.backing / "copy", 0)
    (archive.backing / "copy").rename(archive.backing / "file")
    if archive.mounted:
        archive.volume.remount()
    assert scrub(archive, "--older-than", "7d", rc=1).statuses == {"file": "corrupt"}


def test_the_draft_of_a_killed_restore_does_not_stand_in_for_the_file(archive, rng):
    archive.fill({"file": rng.randbytes(BLOCK)})
    (archive.top / "file").rename(archive.top / ".sumfs-restore-0123456789ab")
    assert scrub(archive, rc=1).statuses == {"file": "missing"}
    assert diff(archive)


@pytest.mark.root
def test_a_restored_file_is_no_set_id_program(archive, sandbox):
    archive.fill({"program": b"1"})
    copy = sandbox.folder()
    (archive.top / "program").rename(copy / "program")
    os.chown(copy / "program", USER, USER)
    (copy / "program").chmod(0o6755)
    archive.run("repair", archive.top, "--from", copy, "--missing")
    restored = (archive.top / "program").stat()
    assert (restored.st_mode & 0o7777, restored.st_uid) == (0o755, USER)


@places(*PLAIN)
def test_a_hard_link_is_verified_although_its_first_name_is_excluded(archive, rng):
    archive.fill({"a": rng.randbytes(BLOCK)})
    os.link(archive.top / "a", archive.top / "b")
    scrub(archive)
    archive.volume.damage("a", 0)
    assert scrub(archive, "--exclude", "a", rc=1).statuses == {"b": "corrupt"}


@places("mounted")
@pytest.mark.parametrize("parity", ["0%", "5%"])
def test_a_large_file_that_keeps_changing_does_not_starve_the_rest(archive, rng, parity):
    archive.volume.run("config", archive.backing, f"parity={parity}")
    archive.fill({"busy": rng.randbytes(4 * MIB), "quiet": rng.randbytes(BLOCK)})
    scrub(archive)
    before = column(archive, "verified_ns")["quiet"]
    for _ in range(3):
        with open(archive.top / "busy", "r+b") as file:
            file.write(rng.randbytes(10))
        scrub(archive, "--bytes", "1M", rc=None)
    assert column(archive, "verified_ns")["quiet"] > before


@places("mounted")
def test_a_directory_that_is_renamed_during_a_scrub_is_still_verified(archive, rng):
    archive.fill({f"{folder}/{i}": rng.randbytes(MIB // 16) for folder in "az" for i in range(10)})
    scrub(archive)
    flip(archive.backing / "z/9", 0)
    sql(archive, "UPDATE files SET visited_ns = 0")
    with start_scrub(archive, "--limit", "128K") as process:
        wait_until(lambda: any(column(archive, "visited_ns").values()), "the first verdict")
        (archive.top / "z").rename(archive.top / "b")
        assert process.wait(60) == 1
    assert health(archive, rc=1)["damaged"] == ["b/9"]


@places(*PLAIN)
def test_a_damaged_file_that_was_touched_is_reported_once(archive, rng):
    archive.fill({"file": rng.randbytes(BLOCK)})
    flip(archive.backing / "file", 0)
    scrub(archive, rc=1)
    os.utime(archive.backing / "file", (1, 1))
    summary = scrub(archive, rc=1).summary
    assert (summary["corrupt"], summary["changed"]) == (1, 0)
