"""What the tree commands say is what happened."""

import hashlib
import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from archive import archive_fixture  # noqa: F401
from archive import EVERYWHERE, PLAIN, Archive, listing, places, write_tree
from harness import BLOCK, flip, opened
from host import MIB, spawn, wait_until


@places(*EVERYWHERE)
def test_scan_calls_no_file_ok_that_it_did_not_read(archive):
    archive.fill({"f": b"f", "empty": b""})
    os.link(archive.top / "f", archive.top / "link")
    archive.volume.damage("f", 0)
    assert archive.run("scan", archive.top).stdout == \
        "3 files, 3 already recorded and not read; 0 B read\n"
    for command in ("scan", "manifest"):
        summary = archive.json(command, archive.top).summary
        assert (summary["ok"], summary["not_read"]) == (3, 3)


def test_scan_tells_new_files_from_recorded_ones(archive):
    archive.fill({"old": b"1"})
    archive.adopt({"young": b"2", "empty": b""})
    assert archive.run("scan", archive.top).stdout == \
        "3 files, 2 ok, 1 already recorded and not read, 2 recorded; 1 B read\n"


@places(*PLAIN)
@pytest.mark.parametrize("words", ["verify", "verify --quiet", "verify --status", "scan --quiet",
                                   "manifest", "manifest --quiet"])
def test_an_interrupted_command_does_not_look_finished(archive, words):
    archive.fill({"f": b"f"})
    with spawn(archive.volume.program, *words.split(), "--files-from=-", archive.top, text=True,
               stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            wait_until(lambda: waits_for_input(process.pid), "it reads the names")
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == -signal.SIGTERM
        finally:
            process.kill()
        out, err = process.stdout.read(), process.stderr.read()
    assert "interrupted by SIGTERM" in err and "incomplete" in err
    if words.startswith("manifest") or "--status" in words:
        assert out == ""
    else:
        assert out.startswith("incomplete: ") and out.endswith("; interrupted\n")


def waits_for_input(pid):
    return "pipe" in Path(f"/proc/{pid}/wchan").read_text()


@places("mounted", "mounted-encrypted")
def test_a_file_that_is_being_written_is_named(archive):
    archive.fill({})
    stop = threading.Event()
    with opened(archive.top / "busy") as fd:
        os.pwrite(fd, bytes(range(256)) * (64 * MIB // 256), 0)

        def write():
            while not stop.wait(0.001):
                os.pwrite(fd, b"x", 5)

        thread = threading.Thread(target=write)
        thread.start()
        try:
            wait_until(lambda: "busy: it was being written" in archive.run(
                "scan", archive.top, "--quiet", "--hash=md5:sha256").stderr, "it is skipped", 30)
        finally:
            stop.set()
            thread.join()


@places("unmounted-encrypted", "mounted-encrypted")
@pytest.mark.parametrize("size", [10, 3 * BLOCK])
def test_repair_knows_the_ciphertext_of_another_volume(archive, sandbox, rng, size):
    other = Archive(sandbox, "unmounted-encrypted")
    other.fill(archive.fill({"f": rng.randbytes(size)}))
    archive.volume.damage("f", 5)
    assert "the copy is ciphertext of another volume" in \
        archive.run("repair", archive.top, "--from", other.backing, "--quiet", rc=1).stderr


@places(*EVERYWHERE)
def test_repair_says_why_a_copy_did_not_help(archive, sandbox, rng):
    data, copy = archive.fill({"f": rng.randbytes(4 * BLOCK)})["f"], sandbox.folder()
    write_tree(copy, {"other": rng.randbytes(4 * BLOCK), "short": b"x", "partly": data, "f": data})
    flip(copy / "partly", 3 * BLOCK)
    for block in (1, 3):
        archive.volume.damage("f", block * BLOCK + 9000)
    for name, cause in {"other": "in none of the damaged blocks", "short": "too short",
                        "partly": "repaired only 1 of the damaged blocks"}.items():
        assert cause in archive.run("repair", archive.top / "f", "--from", copy / name, rc=1).stderr
    assert archive.run("repair", archive.top, "--from", copy).stderr == ""


def test_repair_says_what_a_lost_table_and_an_unreadable_copy_mean(archive, sandbox, rng):
    contents, other = archive.fill({"f": rng.randbytes(4 * MIB)}), sandbox.volume().mount()
    write_tree(other.mnt, contents)
    other.remount().damage("f", 0)
    archive.volume.damage("f", 0)
    assert "the copy cannot be read" in \
        archive.run("repair", archive.top, "--from", other.mnt, rc=1).stderr
    (table,) = (archive.top / ".sumfs").rglob("*.table")
    table.unlink()
    assert "right throughout" in \
        archive.run("repair", archive.top, "--from", other.backing, rc=1).stderr


def blake2_listing(contents):
    return "".join(f"{hashlib.blake2b(data, digest_size=32).hexdigest()}  {name}\n"
                   for name, data in contents.items())


@places(*PLAIN)
@pytest.mark.parametrize("command", ["scan", "verify"])
def test_a_list_that_fits_no_file_may_be_of_another_algorithm(archive, command):
    contents = archive.adopt({f"f{n}": bytes([n]) for n in range(10)})
    sound = archive.adopt({"sound": b"s"})

    def hints(manifest):
        done = archive.run(command, archive.top, "--manifest=-", "-q", input=manifest, rc=1)
        return "BLAKE2b-256" in done.stderr and "BSD tags" in done.stderr

    manifest = blake2_listing(contents)
    assert hints(manifest)
    assert hints(manifest + blake2_listing({"gone": b""}))
    assert not hints(manifest + listing(sound, "sha256"))
    assert not hints("".join(f"SHA256 ({line[66:]}) = {line[:64]}\n"
                             for line in manifest.splitlines()))
    assert not hints(manifest.split("\n", 1)[1] + blake2_listing({"gone": b""}))
