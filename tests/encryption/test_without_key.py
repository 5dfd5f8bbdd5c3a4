"""Checking and healing ciphertext: from parity with no key, and from a backup of it."""

import os
import shutil

import pytest

import reader
from archive import Archive, Outcome, listing, random_files, snapshot
from harness import PAGE, PAGE_PAYLOAD, mtime_kept, refused
from host import MIB, run
from protection import GROUP, parity_file, protected, spoil, zero
from specimens import Specimen, random_content
from trials import (KEEP_SIZE, PUNCH_HOLE, append, fallocate, read_at, spoil_sector, sync, write_at)


def keyless(archive, command, *args, rc=0):
    done = run(archive.volume.program, command, archive.backing, "--no-key", "--json", *args, rc=rc,
               start_new_session=True)
    return Outcome.of(done, archive.backing)


def backup_of(sandbox, archive):
    backup = sandbox.folder() / "backup"
    run("cp", "-a", archive.backing, backup)
    return backup


@pytest.fixture
def archive(sandbox):
    return protected(sandbox, "unmounted-encrypted")


def test_sound_files_are_ok_and_nothing_is_changed(archive, rng):
    contents = archive.fill(random_files(rng))
    before = snapshot(archive.backing)
    for command in "verify", "repair":
        summary = keyless(archive, command).summary
        assert summary["ok"] == summary["files"] == len(contents)
        assert summary["bytes_read"] >= sum(map(len, contents.values()))
    assert snapshot(archive.backing) == before


def test_damage_within_the_promise_is_found_and_healed_to_the_very_bytes(archive, rng):
    volume = archive.volume.mount()
    files = [Specimen(volume, f"f{n}", random_content(rng, int(2 ** rng.uniform(0, 23))))
             for n in range(60)]
    volume.unmount()
    for file in files:
        file.remember()
        file.spoil_runs(rng, 5)
    found = keyless(archive, "verify", rc=1).lines
    assert all(found[file.name]["repairable"] for file in files)
    assert keyless(archive, "repair", "--dry-run", rc=1).summary["would_repair"] == len(files)
    assert not any(file.is_whole() for file in files)
    assert keyless(archive, "repair").summary["healed"] == len(files)
    assert [file for file in files if not (file.is_whole() and file.has_its_mtime())] == []
    archive.run("verify", archive.top)


HARMS = {
    "nonce": lambda path: spoil(path, 5 * PAGE + 10, 18),
    "tag": lambda path: spoil(path, 6 * PAGE - 16, 16),
    "zeroed": lambda path: zero(path, 5 * PAGE, PAGE),
    "cut": lambda path: os.truncate(path, path.stat().st_size - PAGE - 7),
    "new-mtime": lambda path: write_at(path, 5 * PAGE + 99, b"damage"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_each_kind_of_damage_heals(archive, rng, harm):
    archive.fill({"f": rng.randbytes(MIB)})
    path = archive.backing / "f"
    stored = path.read_bytes()
    HARMS[harm](path)
    [ranges] = keyless(archive, "verify", rc=1).lines["f"]["ranges"]
    assert ranges == ([258 * PAGE_PAYLOAD, MIB - 1] if harm == "cut"
                      else [5 * PAGE_PAYLOAD, 6 * PAGE_PAYLOAD - 1])
    assert keyless(archive, "repair").statuses == {"f": "healed"}
    assert path.read_bytes() == stored


@pytest.mark.root
def test_a_bad_sector_under_a_cached_page_heals(sandbox, rng):
    disk = sandbox.disk("ext4")
    archive = protected(sandbox, "unmounted-encrypted", disk=disk)
    archive.fill({"f": rng.randbytes(MIB)})
    stored = (archive.backing / "f").read_bytes()
    spoil_sector(disk, archive.backing / "f", 3 * PAGE + 512)
    assert keyless(archive, "repair").statuses == {"f": "healed"}
    disk.unmount()
    disk.mount()
    assert (archive.backing / "f").read_bytes() == stored


def test_what_parity_cannot_vouch_for_is_never_ok(archive, rng):
    names = "no-record", "no-parity", "bad-parity", "emptied", "grown", "wiped"
    archive.fill({name: rng.randbytes(MIB) for name in names} | {"zeros": bytes(9999)})
    os.removexattr(archive.backing / "no-record", reader.RECORD)
    parity_file(archive, "no-parity").unlink()
    spoil(parity_file(archive, "bad-parity"), 4 * PAGE)
    os.truncate(archive.backing / "emptied", 0)
    append(archive.backing / "grown", b"junk")
    zero(archive.backing / "wiped", 0, MIB)
    expected = {"no-record": "unverified", "no-parity": "unverified", "zeros": "unverified",
                "bad-parity": "unprotected", "emptied": "corrupt", "grown": "corrupt",
                "wiped": "corrupt"}
    for command in "verify", "repair", "verify":
        assert keyless(archive, command, rc=1).statuses == expected


def test_a_volume_without_parity_is_unverified(sandbox):
    archive = Archive(sandbox, "unmounted-encrypted")
    archive.fill({"f": b"x", "empty": b""})
    assert keyless(archive, "verify", rc=3).statuses == {"f": "unverified"}


def test_a_group_of_holes_needs_no_parity_but_must_stay_zeros(archive):
    write_at(archive.volume.mount().mnt / "f", 2 * GROUP, b"end")
    archive.volume.unmount()
    assert keyless(archive, "verify").summary["ok"] == 1
    spoil(archive.backing / "f", MIB)
    assert keyless(archive, "verify", rc=3).statuses == {"f": "unverified"}


def test_a_wiped_group_whose_parity_is_gone_too_does_not_pass_for_a_hole(archive):
    path = archive.volume.mount().mnt / "f"
    write_at(path, 0, b"start")
    write_at(path, 2 * GROUP, b"end")
    archive.volume.unmount()
    zero(archive.backing / "f", 0, PAGE)
    zero(parity_file(archive, "f"), 0, 16 * MIB)
    assert keyless(archive, "verify", rc=3).statuses == {"f": "unverified"}


def test_a_file_that_differs_from_a_list_is_not_ok(archive):
    archive.fill({"f": b"content"})
    archive.run("scan", archive.top, "--manifest", "-", input=listing({"f": b"other"}), rc=1)
    assert keyless(archive, "verify", rc=3).statuses == {"f": "unverified"}


def test_an_emptied_file_is_not_filled_again(archive):
    archive.fill({"f": b"content"})
    os.truncate(archive.backing / "f", 0)
    assert keyless(archive, "repair", rc=1).statuses == {"f": "corrupt"}
    assert (archive.backing / "f").read_bytes() == b""


def test_damage_to_the_key_file_is_reported(sandbox, archive):
    archive.fill({"f": b"content"})
    spoil(archive.backing / ".sumfs/key", 20, 1)
    assert "key is damaged" in keyless(archive, "verify").stderr
    spoil(archive.backing / ".sumfs/key.copy", 20, 1)
    refused(sandbox.sumfs("verify", archive.top, "--no-key", rc=None), "key file")


EDITS = {
    "write": lambda path: write_at(path, 2 * PAGE, b"newer"),
    "append": lambda path: append(path, bytes(range(256)) * 20),
    "cut": lambda path: os.truncate(path, path.stat().st_size // PAGE_PAYLOAD * PAGE_PAYLOAD - 1),
    "rewrite": lambda path: path.write_bytes(b"newer"),
    "punch": lambda path: fallocate(path, PUNCH_HOLE | KEEP_SIZE, PAGE_PAYLOAD, PAGE_PAYLOAD),
}


@pytest.mark.parametrize("edit, end", [
    (edit, end) for edit in EDITS for end in ("kill", "old-parity", "old-record")
    if (edit, end) != ("punch", "old-record")])  # Without the key, that is a zeroed sector.
def test_an_edit_that_kept_mtime_is_never_undone(sandbox, rng, edit, end):
    archive = protected(sandbox, "unmounted-encrypted", 50)
    archive.fill({"f": rng.randbytes(10 * PAGE)})
    backup, volume = backup_of(sandbox, archive), archive.volume.mount()
    with mtime_kept(volume.mnt / "f"):
        EDITS[edit](volume.mnt / "f")
    data = (volume.mnt / "f").read_bytes()
    sync(volume.mnt / "f")
    if end == "kill":
        volume.kill()
    else:
        volume.unmount()
        shutil.copytree(backup / ".sumfs", archive.backing / ".sumfs", dirs_exist_ok=True)
    record = os.getxattr(archive.backing / "f", reader.RECORD) if end == "old-record" else None
    if record:
        os.setxattr(archive.backing / "f", reader.RECORD, os.getxattr(backup / "f", reader.RECORD))
    stored = (archive.backing / "f").read_bytes()
    for source in [], ["--from", backup]:
        status = keyless(archive, "repair", *source, rc=None).statuses.get("f", "ok")
        assert status == "unverified" or (status == "ok" and not record)
        assert (archive.backing / "f").read_bytes() == stored
    if record:
        os.setxattr(archive.backing / "f", reader.RECORD, record)
    assert archive.read("f") == data


def test_a_backup_and_parity_together_heal_what_neither_can(sandbox, archive, rng):
    archive.fill({"f": rng.randbytes(MIB)})
    backup, path = backup_of(sandbox, archive), archive.backing / "f"
    stored = path.read_bytes()
    zero(path, 0, 100 * PAGE)
    zero(backup / "f", 7 * PAGE, 3 * PAGE)
    assert "name a backup with --from" in keyless(archive, "repair", rc=1).stderr
    assert keyless(archive, "repair", "--from", backup).summary["repaired"] == 1
    assert path.read_bytes() == stored


def test_no_key_is_only_for_unmounted_encrypted_volumes(sandbox, archive):
    plain = Archive(sandbox, "unmounted")
    plain.fill({"f": b"x"})
    for top, cause in (plain.top, "not encrypted"), (archive.volume.mount().mnt, "unmounted"):
        refused(sandbox.sumfs("verify", top, "--no-key", rc=None), cause)
    refused(archive.run("verify", archive.top, "--no-key", rc=None), "--passfile")


@pytest.mark.parametrize("place", ["unmounted-encrypted", "mounted-encrypted"])
def test_repair_takes_a_ciphertext_backup(sandbox, rng, place):
    archive = Archive(sandbox, place)
    contents = archive.fill(random_files(rng) | {"older": rng.randbytes(MIB), "gone": b"lost"})
    archive.run("scrub", archive.top)
    backup = sandbox.folder() / "backup"
    run("cp", "-r", archive.backing, backup)
    for name in "small", "sub/medium", "sub/deep/large":
        archive.volume.damage(name, len(contents[name]) - 1)
    spoil(backup / "sub/deep/large", 0, 40 * PAGE)
    (archive.backing / "gone").unlink()
    outcome = archive.json("repair", archive.top, "--from", backup, "--missing")
    assert outcome.summary["repaired"] == 4
    assert {name: archive.read(name) for name in contents} == contents

    if not archive.mounted:
        archive.volume.mount()
    write_at(archive.volume.mnt / "older", 0, b"edit")
    archive.volume.remount() if archive.mounted else archive.volume.unmount()
    archive.volume.damage("older", 9)
    page = read_at(archive.backing / "older", 0, PAGE)
    archive.run("repair", archive.top / "older", "--from", backup / "older", rc=1)
    assert read_at(archive.backing / "older", 0, PAGE) == page
