"""Databases and disk images: what a crash leaves in doubt, and what writers wait for."""

import os
import signal
import sys
import time

import pytest

from archive import Outcome
from harness import BLOCK, PAGE, attr, digest, file_digest, mtime_kept, ok, opened
from host import GIB, KIB, MIB, run, spawn, wait_until
from trials import commit, fill, plain_and_encrypted, quick_volume, reader_of, verdict, write_at

pytestmark = plain_and_encrypted
REGION = 256 * KIB


def image(sandbox, config, size, data=b"", **options):
    """A mounted volume, whose file f begins with the data and has a clean record."""
    volume = quick_volume(sandbox, config, **options).mount()
    with open(volume.mnt / "f", "wb") as file:
        file.write(data)
        file.truncate(size)
    return volume.remount()


def write_slowly(path, offsets):
    with opened(path) as fd:
        for offset in offsets:
            os.pwrite(fd, b"new" * 1000, offset)
            time.sleep(0.06)


def report(volume, rc):
    return Outcome.of(volume.run("verify", volume.backing, "--json", rc=rc), volume.backing)


def blocks_in(line):
    return {block for start, last in line["ranges"]
            for block in range(start // BLOCK, last // BLOCK + 1)}


def test_sparse_writes_leave_only_their_blocks_in_doubt(sandbox, config, rng):
    volume = image(sandbox, config, 32 * MIB, rng.randbytes(32 * MIB))
    written = set(rng.sample(range(512), 6))
    write_slowly(volume.mnt / "f", [block * BLOCK + 5 * PAGE for block in written])
    volume.kill()
    regions = {block * BLOCK // REGION for block in written}
    assert {start // REGION for start, _ in reader_of(volume).record("f").marks} <= regions
    line = report(volume, 3).lines["f"]
    assert line["status"] == "unverified" and blocks_in(line) <= written

    rotten = set(rng.sample([n for n in range(512) if n * BLOCK // REGION not in regions], 50))
    for block in rotten:
        volume.damage("f", block * BLOCK + 8 * PAGE)
    line = report(volume, 1).lines["f"]
    assert (line["status"], blocks_in(line)) == ("corrupt", rotten)


@pytest.mark.parametrize("how", ["write", "scan"])
def test_the_log_lists_what_is_taken_in(sandbox, config, rng, how):
    volume = image(sandbox, config, 8 * MIB, rng.randbytes(8 * MIB))
    write_at(volume.mnt / "f", 41 * BLOCK, b"new")
    volume.kill()
    if how == "write":
        write_at(volume.mount().mnt / "f", 0, b"more")
    log = volume.log if how == "write" else volume.run("scan", volume.backing).stderr
    assert f"now taken as right: {41 * BLOCK}-{42 * BLOCK - 1}\n" in log


@pytest.mark.configs("auto")
def test_a_marked_block_is_right_only_while_it_matches(sandbox, config, rng):
    data = rng.randbytes(8 * MIB)
    volume = image(sandbox, config, len(data), data)
    write_at(volume.mnt / "f", MIB, data[MIB:MIB + 9])
    volume.kill()
    assert reader_of(volume).record("f").marks and report(volume, 0).summary["ok"] == 1
    volume.damage("f", MIB + BLOCK)
    assert blocks_in(report(volume, 3).lines["f"]) == {MIB // BLOCK + 1}


@pytest.mark.configs("auto")
@pytest.mark.parametrize("options", [[], ["--no-heal"]])
def test_a_scrub_closes_a_record_that_a_crash_left_open(sandbox, config, rng, options):
    data = rng.randbytes(8 * MIB)
    volume = image(sandbox, config, len(data), data)
    volume.run("scrub", volume.mnt)
    with mtime_kept(volume.mnt / "f"):
        write_at(volume.mnt / "f", MIB, data[MIB:MIB + 9])
    volume.kill()
    volume.run("scrub", volume.backing, *options)
    assert not reader_of(volume).record("f").open


@pytest.mark.configs("auto")
def test_a_rebuilt_table_does_not_vouch_for_zeros_under_an_intent(sandbox, config, rng):
    volume = image(sandbox, config, 8 * MIB, rng.randbytes(8 * MIB))
    write_at(volume.mnt / "f", MIB, b"new")
    volume.kill()
    reader_of(volume).table_path("f").unlink()
    write_at(volume.backing / "f", MIB, bytes(REGION))
    assert report(volume, 3).lines["f"]["ranges"] == [[MIB, MIB + REGION - 1]]


def test_the_first_write_after_a_crash_reads_only_the_marked_regions(sandbox, config, rng):
    volume = image(sandbox, config, 128 * MIB, rng.randbytes(MIB) * 128)
    write_slowly(volume.mnt / "f", range(0, 128 * MIB, 13 * MIB))
    volume.kill()
    before = volume.mount().io("rchar")
    write_at(volume.mnt / "f", 5, b"more")
    assert volume.io("rchar") - before < 8 * MIB
    ok(volume.mnt / "f")


def test_a_heavy_writer_soon_needs_no_more_syncs(sandbox, config, rng):
    """The stored record changes with each sync for an intent."""
    volume, records = image(sandbox, config, 64 * GIB), set()
    with opened(volume.mnt / "f") as fd:
        for _ in range(1000):
            os.pwrite(fd, b"new", rng.randrange(64 * GIB))
            records.add(os.getxattr(volume.backing / "f", "user.sumfs.record"))
    assert len(records) < 200
    commit(volume)
    assert not reader_of(volume).record("f").marks


def test_verify_reads_no_holes(sandbox, config, rng):
    volume = image(sandbox, config, 8 * GIB)
    with opened(volume.mnt / "f") as fd:
        for _ in range(200):
            os.pwrite(fd, b"data" * KIB, rng.randrange(8 * GIB // PAGE) * PAGE)
    volume.unmount()
    assert 200 * BLOCK <= report(volume, 0).summary["bytes_read"] <= 2 * 200 * BLOCK


def ask_and_wait_until_it_reads(volume, *command):
    before = volume.io("rchar")
    asker = spawn(*command, volume.mnt / "f", stdout=-1)
    wait_until(lambda: volume.io("rchar") > before + 4 * MIB, "the daemon reads")
    return asker


GETFATTR = "getfattr", "--absolute-names", "--only-values", "-n", "user.md5"


@pytest.mark.parametrize("then", ["append", "cut", "empty"])
def test_writes_go_on_while_a_digest_is_computed(sandbox, config, rng, then):
    size, piece = 512 * MIB + 5, rng.randbytes(MIB)
    volume = image(sandbox, config, size, piece * 512)
    path, offsets = volume.mnt / "f", [size - 5 - n * 3 * MIB for n in range(5)]
    expected = digest("md5", b"" if then == "empty" else piece * 512 + b"new\0\0")

    asker = ask_and_wait_until_it_reads(volume, *GETFATTR)
    with opened(path, os.O_WRONLY) as fd:
        os.pwrite(fd, b"new", offsets[0])
        before = volume.io("rchar")
        wait_until(lambda: volume.io("rchar") > before + 8 * MIB, "it reads again")
        for offset in offsets[1:]:
            os.pwrite(fd, b"new", offset)
        if then == "append":
            os.pwrite(fd, b"more", size)
        else:
            os.ftruncate(fd, size - MIB if then == "cut" else 0)
    assert then == "empty" or asker.poll() is None
    assert asker.communicate()[0].decode() == expected
    assert attr(path, "md5") == file_digest("md5", path)


TIMER = """import os, signal, sys
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
print(os.getxattr(sys.argv[1], "user.md5").decode(), end="")
signal.setitimer(signal.ITIMER_REAL, 0)"""


@pytest.mark.configs("auto")
@pytest.mark.parametrize("command", [GETFATTR, (sys.executable, "-c", TIMER)],
                         ids=["stop", "timer"])
def test_a_harmless_signal_does_not_fail_a_request(sandbox, config, command):
    volume = image(sandbox, config, 256 * MIB)
    asker = ask_and_wait_until_it_reads(volume, *command)
    asker.send_signal(signal.SIGSTOP)
    time.sleep(0.05)
    asker.send_signal(signal.SIGCONT)
    assert asker.communicate()[0].decode() == file_digest("md5", volume.mnt / "f")


@pytest.mark.configs("auto")
def test_a_caller_that_is_killed_after_a_stop_ends_the_work(sandbox, config):
    volume = image(sandbox, config, 1024 * GIB)
    asker = ask_and_wait_until_it_reads(volume, *GETFATTR)
    for number in signal.SIGTSTP, signal.SIGCONT, signal.SIGTERM:
        asker.send_signal(number)
        time.sleep(0.02)
    assert asker.wait(30) == -signal.SIGTERM


def test_reading_a_deleted_file_raises_no_alarm(sandbox, config, rng):
    data = rng.randbytes(8 * MIB)
    volume = image(sandbox, config, len(data), data)
    with opened(volume.mnt / "f", os.O_PATH) as fd:
        (volume.mnt / "f").unlink()
        with open(f"/proc/self/fd/{fd}", "rb") as file:
            assert file.read() == data
    volume.unmount()
    assert volume.log == ""


@pytest.mark.root
def test_a_full_xfs_takes_overwrites_and_emptying(sandbox, config, rng):
    disk, data = sandbox.disk("xfs"), rng.randbytes(8 * MIB)
    volume = image(sandbox, config, len(data), data, disk=disk)
    for name in "log", "small":
        (volume.mnt / name).write_bytes(data[:9999])
    volume.remount()
    fill(disk)
    for name in "f", "small":
        write_at(volume.mnt / name, 5, b"new")
        commit(volume)
        assert verdict(volume.mnt / name) == "ok"
        assert (volume.mnt / name).read_bytes()[:9] == data[:5] + b"new" + data[8:9]
    run("sh", "-c", ': >"$0"', volume.mnt / "log")
    volume.unmount()
    assert report(volume, 0).summary["ok"] == 3
