"""Adopting an archive with scan."""

import os
import re

import pytest

from archive import archive_fixture  # noqa: F401
from archive import (BACKENDS, EVERYWHERE, PLAIN, Archive, is_recorded, listing, places,
                     random_files, snapshot, tag)
from harness import BLOCK, attr, digest, flip, holds
from host import MIB, USER, run


def tables(archive):
    return set((archive.backing / ".sumfs").rglob("*.table"))


@places(*PLAIN, *(place for place in BACKENDS if "encrypted" not in str(place)))
def test_scan_reads_each_byte_once_and_records_true_digests(archive, rng):
    contents = archive.adopt(random_files(rng))
    summary = archive.json("scan", archive.top, "--hash", "sha1:md5:sha256").summary
    assert summary["files"] == summary["recorded"] == summary["ok"] == len(contents)
    assert summary["bytes_read"] == sum(map(len, contents.values()))
    for name, data in contents.items():
        for algorithm in ("sha1", "md5", "sha256"):
            assert attr(archive.backing / name, algorithm) == digest(algorithm, data)
    if not archive.mounted:
        archive.volume.mount()
    for name, data in contents.items():
        holds(archive.volume.mnt / name, data)


def test_scan_makes_a_root_of_a_directory_only_and_says_so(archive):
    archive.adopt({"a/f": b"f", "a/b/g": b"g"})
    assert "in no sumfs volume" in archive.run("scan", archive.top / "a/f", rc=2).stderr
    assert not list(archive.top.rglob(".sumfs"))
    assert f"made {archive.top}/a the root" in archive.run("scan", archive.top / "a").stderr
    assert archive.run("scan", archive.top / "a/b").stderr == ""
    assert list(archive.top.rglob(".sumfs")) == [archive.top / "a/.sumfs"]


def test_in_a_mount_scan_computes_the_mounts_algorithms(sandbox):
    archive = Archive(sandbox, "mounted")
    archive.volume.mount("hash=md5")
    archive.adopt({"f": b"data"})
    archive.run("scan", archive.top)
    assert attr(archive.backing / "f", "md5") == digest("md5", b"data")
    assert "user.sha1" not in os.listxattr(archive.backing / "f")


@places(*EVERYWHERE)
def test_a_second_scan_reads_no_data_and_changes_no_file(archive, rng):
    archive.fill(random_files(rng))
    archive.run("scan", archive.top)
    before = snapshot(archive.backing)
    summary = archive.json("scan", archive.top).summary
    assert (summary["bytes_read"], summary["recorded"], summary["ok"]) == (0, 0, 4)
    assert snapshot(archive.backing) == before


def test_the_system_calls_of_a_second_scan_agree(archive, rng, sandbox):
    contents = archive.fill(random_files(rng))
    tag(archive.top / "small", contents["small"])
    archive.run("scan", archive.top)
    log = sandbox.top / "calls"
    run("strace", "-fyo", log, "-e", "trace=/read|write|setxattr|removexattr|sync|mmap",
        archive.volume.program, "scan", archive.top, "--quiet",
        env={"ASAN_OPTIONS": "detect_leaks=0"})
    calls = [line for line in log.read_text().splitlines() if f"<{archive.top}" in line]
    assert [call for call in calls if not re.search(r" pread64\(\d+<[^>]*/\.sumfs/", call)] == []


@places(*PLAIN)
def test_only_changed_takes_in_an_outside_edit(archive):
    archive.fill({"f": b"old", "touched": b"same"})
    (archive.backing / "f").write_bytes(b"new content")
    for name in ("f", "touched"):
        os.utime(archive.backing / name, (1, 1))
    assert archive.json("scan", archive.top, rc=3).statuses == {"f": "changed"}
    assert archive.json("verify", archive.top, rc=3).statuses == {"f": "changed"}
    archive.run("scan", archive.top, "--changed")
    archive.run("verify", archive.top)
    assert attr(archive.backing / "f", "sha1") == digest("sha1", b"new content")


@places(*EVERYWHERE)
def test_a_second_pass_hides_no_damage(archive, rng):
    data = archive.fill({"f": rng.randbytes(3 * BLOCK)})["f"]
    archive.volume.damage("f", BLOCK + 9000)
    for _ in range(2):
        archive.run("scan", archive.top, "--changed", "--hash", "sha1:md5", rc=1)
        assert archive.json("verify", archive.top, rc=1).statuses == {"f": "corrupt"}
    assert archive.run("manifest", archive.top, rc=None).stdout == listing({"f": data})


@places(*PLAIN)
def test_a_file_that_differs_from_the_manifest_is_not_recorded_under_any_name(archive, rng):
    contents = archive.adopt(random_files(rng))
    manifest = listing({**contents, "gone": b""}, "md5")
    flip(archive.backing / "sub/deep/large", MIB)
    os.link(archive.backing / "sub/deep/large", archive.backing / "a link")
    archive.adopt({"unlisted": b"u"})
    outcome = archive.json("scan", archive.top, "--manifest", "-", input=manifest, rc=1)
    assert outcome.statuses == {"sub/deep/large": "corrupt", "a link": "corrupt", "gone": "missing"}
    assert outcome.summary["bytes_read"] == sum(map(len, contents.values())) + 1
    assert "sub/deep/large differs from the manifest" in outcome.stderr
    assert archive.json("verify", archive.top, rc=1).statuses == \
        {"sub/deep/large": "corrupt", "a link": "corrupt"}
    assert not is_recorded(archive.backing / "a link")
    assert attr(archive.backing / "small", "sha1") == digest("sha1", contents["small"])


def test_a_manifest_also_checks_recorded_files_and_absolute_names(archive):
    archive.fill({"old": b"1"})
    archive.adopt({"young": b"2"})
    manifest = listing({"old": b"other", f"{archive.top}//./young": b"other"})
    outcome = archive.json("scan", archive.top, "--manifest", "-", input=manifest, rc=1)
    assert outcome.statuses == {"old": "corrupt", "young": "corrupt"}
    assert not is_recorded(archive.top / "young")
    assert attr(archive.top / "old", "sha1") == digest("sha1", b"1")


def test_a_manifest_gets_nothing_recorded_outside_the_directory(archive):
    archive.fill({})
    archive.adopt({"in/f": b"f", "out/g": b"g", "out/h": b"h"})
    (archive.top / "in/link").symlink_to("../out/h")
    manifest = listing({"f": b"f", "../out/g": b"g", "link": b"h"})
    archive.run("scan", archive.top / "in", "--manifest", "-", input=manifest)
    assert archive.json("verify", archive.top, rc=3).statuses == {"out/g": "new", "out/h": "new"}


@pytest.mark.parametrize("manifest", ["", "no list\n", listing({"f": b"f"}) + "x" * 70000],
                         ids=["empty", "prose", "long line"])
def test_an_unusable_manifest_adopts_nothing(archive, manifest):
    archive.adopt({"f": b"f"})
    archive.run("scan", archive.top, "--manifest", "-", input=manifest, rc=2)
    assert os.listdir(archive.top) == ["f"] and not is_recorded(archive.top / "f")


@places(*PLAIN)
def test_cshatag_tags_are_checked_if_their_time_matches(archive):
    archive.adopt({name: b"now" for name in ("good", "rotten", "copied", "outdated", "garbled")})
    os.utime(archive.backing / "copied", ns=(0, 1700000000_123456700))
    tag(archive.backing / "good", b"now")
    tag(archive.backing / "rotten", b"then")
    tag(archive.backing / "copied", b"then", 1700000000_123456789)
    tag(archive.backing / "outdated", b"then", 10**18)
    tag(archive.backing / "garbled", b"then")
    os.setxattr(archive.backing / "garbled", "user.shatag.sha256", b"xyz")
    outcome = archive.json("scan", archive.top, rc=1)
    assert outcome.statuses == {"rotten": "corrupt", "copied": "corrupt"}
    assert outcome.summary["bytes_read"] == 5 * 3
    assert "cshatag" in outcome.stderr
    assert archive.json("verify", archive.top, rc=1).statuses == outcome.statuses
    assert not is_recorded(archive.backing / "rotten")


@places("unmounted", "unmounted-encrypted")
def test_orphans_go_only_in_a_flawless_scan_of_the_whole_root(archive, rng):
    archive.fill({name: rng.randbytes(4 * MIB) for name in ("kept", "lent", "sub/gone")})
    before = tables(archive)
    run("cp", "-a", archive.top / "lent", archive.top / "borrower")
    (archive.top / "sub/gone").unlink()
    archive.run("scan", archive.top / "sub", "--changed")
    archive.run("scan", archive.top, "--changed", "--exclude", "nothing")
    archive.run("scan", archive.top, archive.top / "absent", "--changed", rc=2)
    assert len(before) == 3 and before <= tables(archive)
    (archive.top / "lent").unlink()
    archive.run("scan", archive.top, "--changed")
    assert len(tables(archive)) == 2
    archive.volume.damage("borrower", BLOCK + 9000)
    assert archive.json("verify", archive.top, rc=1).lines["borrower"]["ranges"]


@pytest.mark.root
@places(*PLAIN)
def test_an_ordinary_user_adopts_files_that_are_read_only(archive, sandbox):
    archive = Archive(sandbox, "mounted" if archive.mounted else "unmounted", owner=USER)
    archive.adopt({"object": b"o"})
    os.chown(archive.backing / "object", USER, USER)
    os.chmod(archive.backing / "object", 0o444)
    archive.run("scan", archive.top)
    archive.run("verify", archive.top)
    assert (archive.backing / "object").stat().st_mode & 0o777 == 0o444


def test_a_mounted_backing_directory_is_refused_by_naming_the_mount_point(archive):
    archive.fill({"f": b"f"})
    archive.volume.mount()
    for command in ("scan", "verify", "forget"):
        assert str(archive.volume.mnt) in archive.run(command, archive.backing, rc=2).stderr


def test_a_read_only_mount_can_be_verified_but_not_scanned(archive):
    archive.fill({"f": b"f"})
    archive.volume.mount("ro")
    archive.run("verify", archive.volume.mnt)
    assert "read-only" in archive.run("scan", archive.volume.mnt, rc=2).stderr
