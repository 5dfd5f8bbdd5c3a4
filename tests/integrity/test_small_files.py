"""Files of one block, whose compact records save a disk read and must cost no safety."""

import errno
import fcntl
import os
import signal
import time
from pathlib import Path

import pytest

from archive import archive_fixture  # noqa: F401
from archive import PLAIN, Archive, listing, places
from harness import BLOCK, attr, digest, holds, opened
from host import KIB, MIB, run
from reader import RECORD
from trials import commit, fill, populate, quick_volume, reader_of, spliced, verdict, write_at

EVIDENCE = "user.sumfs.expected"


def disk_reads(disk):
    device = disk.path.stat().st_dev
    stat = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    return int(stat.read_text().split()[0])


@pytest.mark.parametrize("place", ["unmounted", "unmounted-cpu", "mounted"])
def test_a_cold_file_costs_one_disk_read(sandbox, rng, place):
    disk, count = sandbox.disk("ext4"), 300
    archive = Archive(sandbox, place, disk=disk)
    contents = archive.fill({f"{n}": rng.randbytes(4 * KIB) for n in range(count)})
    if archive.mounted:
        archive.volume.unmount()
    disk.unmount()
    disk.mount()
    before = disk_reads(disk)
    assert archive.json("verify", archive.backing).summary["ok"] == count
    assert count <= disk_reads(disk) - before < 1.25 * count
    assert attr(archive.backing / "0", "sha1") == digest("sha1", contents["0"])


def test_verify_opens_a_file_once(sandbox):
    archive, trace = Archive(sandbox, "unmounted", disk=sandbox.disk("ext4")), sandbox.top / "trace"
    archive.fill({"f": b"data"})
    run("strace", "-fyo", trace, "-e", "trace=/^open", archive.volume.program, "verify",
        archive.top, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert trace.read_text().count(f"<{archive.top}/f>") == 1


def test_verify_waits_for_a_lease_to_be_given_up(archive):
    archive.fill({"f": b"data"})
    with opened(archive.backing / "f") as fd:
        usual = signal.signal(signal.SIGIO,
                              lambda *_: fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK))
        try:
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            assert archive.json("verify", archive.top).summary["ok"] == 1
        finally:
            signal.signal(signal.SIGIO, usual)


@pytest.mark.parametrize("options, compact", [
    ([], True), (["backend=cpu"], True), (["hash=md5"], True), (["hash=sha256"], False),
    (["hash=sha1:md5"], False)], ids=str)
def test_the_reader_reads_them(sandbox, rng, options, compact):
    volume = sandbox.volume().mount(*options)
    contents = {"byte": b"1", "zeros": bytes(9), "block": rng.randbytes(BLOCK),
                "longer": rng.randbytes(BLOCK + 1)}
    populate(volume, contents)
    os.utime(volume.mnt / "byte", ns=(0, -1))
    volume.unmount()
    stored = reader_of(volume)
    for name in contents:
        record = stored.record(name)
        assert (stored.check(name), record.compact) == ("ok", compact and name != "longer"), name
        assert record.digests and record.mtime_ns == (volume.backing / name).stat().st_mtime_ns


def test_a_flipped_bit_in_any_byte_of_the_record_is_noticed(archive, rng):
    for name in archive.fill({f"{n}": b"data" for n in range(60)}):
        record, at = os.getxattr(archive.backing / name, RECORD), int(name)
        assert len(record) == 60
        os.setxattr(archive.backing / name, RECORD,
                    spliced(record, at, bytes([record[at] ^ 1 << rng.randrange(8)])))
    lines = archive.json("verify", archive.top, rc=3).lines
    assert [line["record_damaged"] for line in lines.values()] == [True] * 60


def expose(archive):
    archive.run("scan", archive.top, "--manifest", "-", input=listing({"f": b"good"}), rc=1)


@places(*PLAIN)
def test_a_record_does_not_rule_out_evidence_that_is_there(archive):
    archive.fill({"f": b"rotten"})
    stored = reader_of(archive.volume)
    assert stored.record("f").no_evidence_ns
    expose(archive)
    assert not stored.record("f").no_evidence_ns
    archive.run("verify", archive.top, rc=1)

    volume = archive.volume if archive.mounted else archive.volume.mount()
    os.utime(volume.mnt / "f", (5, 5))
    volume.unmount()
    record = stored.record("f")
    assert (record.compact, record.mtime_ns, record.no_evidence_ns) == (True, 5 * 10**9, 0)
    archive.run("verify", archive.backing, rc=1)


@places(*PLAIN)
def test_restoring_an_equally_rotten_backup_hides_no_evidence(archive, sandbox):
    archive.fill({"f": b"rotten"})
    path, backup = archive.backing / "f", sandbox.folder() / "f"
    run("cp", "-a", path, backup)
    expose(archive)
    time.sleep(0.05)
    run("cp", "-a", backup, path)
    assert reader_of(archive.volume).record("f").no_evidence_ns
    assert archive.json("verify", archive.top, rc=1).statuses == {"f": "corrupt"}


@places("mounted")
def test_a_mount_that_has_found_no_evidence_looks_again_after_a_change(archive):
    archive.fill({"f": b"rotten", "g": b"rotten"})
    time.sleep(2.1)  # Only of a ctime this old is the finding kept.
    for name in "f", "g":
        assert verdict(archive.top / name) == "ok"
    archive.run("scan", archive.top, "--manifest", "-", input=listing({"f": b"good"}), rc=1)
    os.setxattr(archive.backing / "g", EVIDENCE, os.getxattr(archive.backing / "f", EVIDENCE))
    for name in "f", "g":
        assert attr(archive.top / name, "sha1") == digest("sha1", b"good")
        assert verdict(archive.top / name) == "corrupt"


def fill_completely(disk):
    """Also with what the journal had yet to release."""
    run("sync", "--file-system", disk.path)
    ballast = fill(disk)
    with opened(disk.path / "crumbs") as fd, pytest.raises(OSError) as raised:
        while True:
            os.write(fd, bytes(4 * KIB))
    assert raised.value.errno == errno.ENOSPC
    run("sync", "--file-system", disk.path)
    return ballast


@pytest.mark.parametrize("backend", ["auto", "cpu"])
@pytest.mark.parametrize("end", ["commit", "kill"])
def test_changes_that_need_no_space_work_on_a_full_disk(sandbox, rng, backend, end):
    """Equal files share the block that holds user.sha1, so removing that frees nothing."""
    disk, data = sandbox.disk("ext4", 64 * MIB), rng.randbytes(3000)
    volume = quick_volume(sandbox, "auto", disk=disk).mount(f"backend={backend}")
    contents = dict.fromkeys(["written", "appended", "cut", "touched", "asked", "left"], data)
    populate(volume, contents)
    volume.remount(f"backend={backend}")
    ballast = fill_completely(disk)

    assert attr(volume.mnt / "asked", "md5") == digest("md5", data)
    os.utime(volume.mnt / "touched", (5, 5))
    write_at(volume.mnt / "written", 9, b"new")
    write_at(volume.mnt / "appended", 3000, b"new")
    os.truncate(volume.mnt / "cut", 9)
    changed = {"written": spliced(data, 9, b"new"), "appended": data + b"new", "cut": data[:9]}
    if end == "commit":
        commit(volume)
        volume.unmount()
    else:
        volume.kill()

    stored = reader_of(volume)
    for name in contents:
        # A commit may have come before the kill.
        allowed = ("ok", "unverified") if name in changed and end == "kill" else ("ok",)
        assert stored.record(name).compact and stored.check(name) in allowed, name
    ballast.unlink()
    volume.mount()
    for name, content in {**contents, **changed}.items():
        holds(volume.mnt / name, content)
