"""A file that contradicts an earlier digest of it stays corrupt until someone settles it."""

import errno
import os
import signal
import subprocess

import pytest

from archive import archive_fixture  # noqa: F401
from archive import (EVERYWHERE, PLAIN, Archive, is_recorded, listing, places, tag, write_tree)
from harness import BLOCK, attr, digest, fails, flip, holds, mtime_kept, opened, strip_attributes
from host import GIB, MIB, USER, run, spawn, wait_until
from reader import RECORD
from trials import append, push, verdict, write_at

EVIDENCE = "user.sumfs.expected"
SIZES = pytest.mark.parametrize("size", [3 * BLOCK + 5, 5 * MIB])


def rotted(data):
    return data[:9] + bytes([data[9] ^ 1]) + data[10:]


def scan_with(archive, contents, algorithm="sha1", rc=1, **options):
    return archive.json("scan", archive.top, "--manifest", "-", input=listing(contents, algorithm),
                        rc=rc, **options)


def put(archive, data, recorded=False):
    """Makes f hold this."""
    archive.fill({"f": data})
    if recorded:
        return
    if archive.mounted:
        archive.volume.unmount()
    strip_attributes(archive.backing / "f")
    if archive.mounted:
        archive.volume.mount()


def in_mount(archive, action):
    """Calls action with the path of f in a new mount."""
    volume = archive.volume
    action((volume.remount() if archive.mounted else volume.mount()).mnt / "f")
    volume.remount() if archive.mounted else volume.unmount()


def assert_stays_corrupt(archive, good, algorithm="sha1", scans=([], ["--changed"])):
    def look(path):
        assert attr(path, algorithm) == digest(algorithm, good)
        with fails(errno.EIO):
            attr(path, "xxh3" if algorithm != "xxh3" else "md5")
        attr(path, "sha1.block.0")
        assert all(os.getxattr(path, name) for name in os.listxattr(path))
        assert path.read_bytes() != good
        assert verdict(path) == "corrupt"
        assert archive.volume.status()["damaged"] == [str(archive.backing / "f")]

    in_mount(archive, look)
    for words in *(["scan", *options] for options in scans), ["verify"], ["verify", "--quick"]:
        assert archive.json(*words, archive.top, rc=1).statuses == {"f": "corrupt"}, words


def assert_settled(archive, data):
    archive.run("scan", archive.top)
    archive.run("verify", archive.top)
    in_mount(archive, lambda path: holds(path, data))


@places(*EVERYWHERE)
@pytest.mark.parametrize("recorded", [False, True], ids=["new", "recorded"])
@pytest.mark.parametrize("end", ["repair", "accept", "edit"])
def test_rot_that_a_list_exposed_is_not_blessed_later(archive, sandbox, rng, recorded, end):
    good = rng.randbytes(rng.choice([3 * BLOCK + 5, 5 * MIB]))
    put(archive, rotted(good), recorded)
    assert scan_with(archive, {"f": good}, "md5").statuses == {"f": "corrupt"}
    assert_stays_corrupt(archive, good, "md5")
    assert is_recorded(archive.backing / "f") == recorded

    if end == "repair":
        copy, mtime = sandbox.folder(), (archive.backing / "f").stat().st_mtime_ns
        write_tree(copy, {"f": good})
        assert archive.json("repair", archive.top, "--from", copy).summary["repaired"] == 1
        assert (archive.backing / "f").stat().st_mtime_ns == mtime
    elif end == "accept":
        archive.run("accept", archive.top / "f")
    else:
        in_mount(archive, lambda path: append(path, b"more"))
    results = {"repair": good, "accept": rotted(good), "edit": rotted(good) + b"more"}
    assert_settled(archive, results[end])
    assert end == "edit" or EVIDENCE not in os.listxattr(archive.backing / "f")


@places(*PLAIN)
@SIZES
def test_what_changes_no_byte_settles_nothing(archive, rng, size):
    good = rng.randbytes(size)
    put(archive, rotted(good))
    scan_with(archive, {"f": good})

    def rewrite_a_byte(path):
        write_at(path, 0, good[:1])

    for action in os.utime, rewrite_a_byte:
        in_mount(archive, action)
        for command in "verify", "scan":
            assert archive.json(command, archive.top, rc=1).statuses == {"f": "corrupt"}


@places(*PLAIN)
@pytest.mark.parametrize("content, keeps_mtime, status", [
    ("good", True, "ok"), ("good", False, "ok"), ("other", False, "ok"),
    ("other", True, "corrupt")])
def test_a_file_that_is_replaced_outside_the_mount(archive, rng, content, keeps_mtime, status):
    good = rng.randbytes(5000)
    archive.adopt({"f": rotted(good)})
    path = archive.backing / "f"
    os.utime(path, (1, 1))
    scan_with(archive, {"f": good})
    path.write_bytes(good if content == "good" else rng.randbytes(5000))
    if keeps_mtime:
        os.utime(path, (1, 1))
    assert archive.json("scan", archive.top, rc=None).summary[status] == 1
    assert (EVIDENCE in os.listxattr(path)) == (status == "corrupt")


def test_evidence_travels_with_a_copy_and_goes_with_forget(archive, sandbox):
    archive.adopt({"f": b"rotten"})
    scan_with(archive, {"f": b"good"}, "sha256")
    for top in archive.backing, archive.volume.mount().mnt:
        copy = sandbox.folder()
        run("rsync", "-aX", f"{top}/", copy)
        sandbox.sumfs("scan", copy, rc=1)
    archive.volume.unmount()
    archive.run("forget", archive.top)
    assert os.listxattr(archive.backing / "f") == []


def test_a_wrong_size_in_a_hashdeep_list_is_kept_too(archive):
    archive.adopt({"f": b"cut"})
    manifest = f"%%%% HASHDEEP-1.0\n%%%% size,md5,filename\n9,{digest('md5', b'cut short')},f\n"
    archive.run("scan", archive.top, "--manifest", "-", input=manifest, rc=1)
    archive.run("scan", archive.top, rc=1)


@places("unmounted-encrypted")
def test_evidence_is_encrypted(archive):
    put(archive, b"rotten")
    scan_with(archive, {"f": b"good"})
    evidence = os.getxattr(archive.backing / "f", EVIDENCE)
    assert bytes.fromhex(digest("sha1", b"good")) not in evidence


@pytest.mark.root
def test_a_mere_reader_cannot_have_a_file_called_corrupt(sandbox):
    volume = sandbox.volume().mount("allow_other")
    (volume.mnt / "f").write_bytes(b"good")
    volume.run("scan", volume.mnt, "--manifest", "-", input=listing({"f": b"lie"}), user=USER, rc=1)
    assert verdict(volume.mnt / "f") == "ok"


@places(*PLAIN)
@pytest.mark.parametrize("matching, differing, kept", [(0, 12, False), (1, 30, True), (0, 9, True)])
def test_a_list_of_another_algorithm_marks_no_file(archive, matching, differing, kept):
    contents = archive.adopt({f"f{n:02}": b"%d" % n for n in range(differing + matching)})
    wrong = {name: b"other" for name in list(contents)[:differing]}
    outcome = scan_with(archive, {**contents, **wrong, "gone": b""}, "sha256")
    assert (outcome.summary["corrupt"], outcome.summary["files"]) == (differing, len(contents) + 1)
    later = archive.json("scan", archive.top, rc=int(kept))
    assert later.statuses == (dict.fromkeys(wrong, "corrupt") if kept else {})


@places(*PLAIN)
@pytest.mark.parametrize("origin", ["rsync", "damaged record"])
@pytest.mark.parametrize("end", ["--changed", "accept", "repair"])
def test_a_digest_that_came_with_the_file(archive, sandbox, rng, origin, end):
    good, path = rng.randbytes(2 * BLOCK), archive.backing / "f"
    source = Archive(sandbox, "mounted")
    source.fill({"f": good})
    run("rsync", "-aX", (source.top if origin == "rsync" else source.backing) / "f", path)
    if origin != "rsync":
        os.setxattr(path, RECORD, os.getxattr(path, RECORD)[:-1])
    flip(path, 9)
    archive.adopt({})
    outcome = archive.json("scan", archive.top, rc=1)
    assert "user.sha1" in outcome.stderr
    assert ("record is damaged" in outcome.stderr) == (origin != "rsync")
    assert_stays_corrupt(archive, good, scans=[[]])
    assert attr(path, "sha1") == digest("sha1", good)

    archive.run(*{"--changed": ["scan", archive.top, end], "accept": [end, archive.top / "f"],
                  "repair": [end, archive.top, "--from", source.top]}[end])
    data = good if end == "repair" else rotted(good)
    assert_settled(archive, data)
    assert attr(path, "sha1") == digest("sha1", data)
    archive.volume.run("health", archive.top)


@places(*EVERYWHERE)
def test_a_damaged_record_over_good_data_is_named_and_replaced(archive):
    archive.fill({"f": b"good"})
    path = archive.backing / "f"
    in_mount(archive, lambda _: os.setxattr(path, RECORD, os.getxattr(path, RECORD)[:-1]))
    found = archive.json("verify", archive.top, rc=3)
    assert (found.statuses, found.lines["f"]["record_damaged"]) == ({"f": "new"}, True)
    assert "its record was damaged, and is replaced" in archive.run("scan", archive.top).stderr
    assert archive.run("verify", archive.top).stderr == ""


def test_attributes_that_hold_no_digest_claim_nothing(archive):
    archive.adopt({"f": b"data", "g": b"data"})
    for name, value in ("user.md5", b"ZGF0YQ=="), ("user.sha256", b"z" * 64), ("user.sha1", b""):
        os.setxattr(archive.backing / "f", name, value)
    os.setxattr(archive.backing / "g", "user.md5", digest("md5", b"data").upper().encode() + b"\n")
    assert archive.json("scan", archive.top).summary["recorded"] == 2


@pytest.mark.root
def test_a_crash_in_an_edit_leaves_no_digest_to_contradict_it(sandbox, rng):
    disk = sandbox.disk("ext4")
    volume, data = sandbox.volume(disk=disk), rng.randbytes(BLOCK)
    (volume.backing / "f").write_bytes(data)
    os.setxattr(volume.backing / "f", "user.sha1", digest("sha1", data).encode())
    run("sync", "--file-system", disk.path)
    with opened(volume.mount().mnt / "f") as fd:
        os.write(fd, b"edit")
    push(volume.backing / "f")
    disk.cut()
    volume.kill()
    disk.unmount()
    disk.mount()
    assert (volume.backing / "f").read_bytes().startswith(b"edit")
    volume.run("scan", volume.backing)


@places(*EVERYWHERE)
@pytest.mark.parametrize("recorded", [False, True], ids=["new", "recorded"])
def test_accept_ends_the_complaint_of_a_stale_cshatag_tag(archive, recorded):
    def edit(path):
        tag(path, b"before")
        with mtime_kept(path):
            path.write_bytes(b"after!")

    put(archive, b"before")
    in_mount(archive, edit)
    if not recorded:
        in_mount(archive, lambda _: os.removexattr(archive.backing / "f", RECORD))
    assert "cshatag" in archive.run("scan", archive.top, rc=1).stderr
    assert archive.json("verify", archive.top, rc=1).statuses == {"f": "corrupt"}
    archive.run("accept", archive.top / "f")
    assert_settled(archive, b"after!")


@pytest.mark.parametrize("claim", ["cshatag", "user.sha1", "list"])
def test_no_call_that_keeps_the_content_ends_a_claim(archive, rng, claim):
    good, path = rng.randbytes(2 * BLOCK), archive.backing / "f"
    archive.adopt({"f": rotted(good)})
    if claim == "cshatag":
        tag(path, good)
    elif claim == "user.sha1":
        os.setxattr(path, claim, digest("sha1", good).encode())
    scan_with(archive, {"f": good}) if claim == "list" else archive.run("scan", archive.top, rc=1)
    with opened(archive.volume.mount("block_size=4K").mnt / "f") as fd:
        os.utime(fd, (5, 5))
        os.posix_fallocate(fd, 0, BLOCK)
        os.ftruncate(fd, len(good))
        assert all(os.getxattr(fd, name) for name in os.listxattr(fd))
    archive.volume.unmount()
    assert not is_recorded(path)
    archive.run("scan", archive.top, rc=1)


def test_evidence_is_kept_before_the_list_is_finished(archive, sandbox):
    contents = archive.adopt({f"f{n:02}": b"%d" % n for n in range(12)})
    with opened(archive.backing / "z") as fd:
        os.ftruncate(fd, 1024 * GIB)
    manifest = sandbox.folder() / "list"
    manifest.write_text(listing({**contents, "f00": b"other", "z": b""}))
    with spawn(archive.volume.program, "scan", archive.top, "--manifest", manifest, "--jobs=1",
               stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: EVIDENCE in os.listxattr(archive.backing / "f00"), "it is kept")
        finally:
            process.send_signal(signal.SIGKILL)
    archive.run("scan", archive.top / "f00", rc=1)


@places("unmounted", "unmounted-encrypted")
def test_evidence_neither_passes_for_a_record_nor_goes_when_it_is_damaged(archive):
    put(archive, b"rotten")
    scan_with(archive, {"f": b"good"})
    path = archive.backing / "f"
    evidence = os.getxattr(path, EVIDENCE)
    os.setxattr(path, RECORD, evidence)
    os.setxattr(path, EVIDENCE, rotted(evidence))
    for command in "scan", "verify":
        found = archive.json(command, archive.top, rc=1).lines["f"]
        assert (found["status"], found["record_damaged"]) == ("corrupt", True)
    archive.run("accept", path)
    assert_settled(archive, b"rotten")
