"""A scrub within its bounds, and from where the last one ended."""

import os
import signal
import subprocess
import time

import pytest

from archive import EVERYWHERE, PLAIN, Archive, archive_fixture, is_recorded, places  # noqa: F401
from catalog import add, age, column, health, history, scrub, start_scrub
from harness import BLOCK, refused
from host import KIB, MIB, wait_until
from protection import parity_file, protected, spoil


def ten_files(rng):
    return {f"f{i}": rng.randbytes(256 * KIB) for i in range(10)}


def verified(archive):
    return {name for name, at in column(archive, "verified_ns").items() if at}


@places(*EVERYWHERE)
@pytest.mark.parametrize("bound", ["512K", "20%"])
def test_bounded_runs_in_a_row_cover_everything_once(archive, rng, bound):
    archive.fill(ten_files(rng))
    total = 0
    for run in range(5):
        summary = scrub(archive, "--bytes", bound).summary
        assert summary["bytes_read"] <= 512 * KIB + BLOCK and summary["more"]
        assert len(verified(archive)) >= 2 * run + 2
        total += summary["bytes_read"]
    assert total <= 2560 * KIB + 5 * BLOCK
    health(archive, "--max-age", "1h")


@places(*PLAIN)
def test_the_longest_unchecked_data_comes_first(archive, rng):
    archive.fill(ten_files(rng))
    scrub(archive)
    for name, days in ("f7", 40), ("f2", 30), ("f5", 3):
        age(archive, name, days)
    before = column(archive, "verified_ns")

    def renewed():
        return {name for name, at in column(archive, "verified_ns").items() if at != before[name]}

    scrub(archive, "--bytes", "256K")
    assert renewed() == {"f7"}
    assert not scrub(archive, "--older-than", "7d").summary["more"]
    assert renewed() == {"f7", "f2"}
    assert scrub(archive, "--older-than", "7d").summary["bytes_read"] == 0
    assert health(archive)["last_scrub"]["succeeded"]


@places(*EVERYWHERE)
def test_a_large_file_is_verified_over_several_runs(archive, rng):
    archive.fill({"large": rng.randbytes(4 * MIB + 5)})
    for _ in range(4):
        summary = scrub(archive, "--bytes", "1M").summary
        assert (summary["bytes_read"], summary["ok"]) == (MIB, 0)
        health(archive, "--max-age", "1d", rc=3)
    summary = scrub(archive, "--bytes", "1M").summary
    assert (summary["bytes_read"], summary["ok"], summary["more"]) == (5, 1, False)
    health(archive, "--max-age", "1d")


@places(*EVERYWHERE)
@pytest.mark.parametrize("block", [0, 15, 16, 47])
def test_damage_in_any_part_is_found_and_not_forgotten_by_the_later_ones(archive, rng, block):
    archive.fill({"large": rng.randbytes(3 * MIB)})
    archive.volume.damage("large", block * BLOCK + BLOCK // 2)
    for part in range(5):
        found = part >= block // 16
        outcome = scrub(archive, "--bytes", "1M", rc=int(found))
        assert outcome.statuses == ({"large": "corrupt"} if found else {})
    assert history(archive, "large")[-1] == "corrupt"
    assert verified(archive) == set()


@places(*PLAIN)
def test_a_file_that_was_cut_short_is_not_ok_at_its_saved_place(archive, rng):
    archive.fill({"large": rng.randbytes(3 * MIB)})
    scrub(archive, "--bytes", "2M")
    stored = archive.backing / "large"
    before = stored.stat()
    with open(stored, "r+b") as file:
        file.truncate(MIB)
    os.utime(stored, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert scrub(archive, rc=1).statuses == {"large": "corrupt"}


@places("mounted")
def test_a_file_that_was_rewritten_is_begun_again(archive, rng):
    archive.fill({"large": rng.randbytes(3 * MIB)})
    scrub(archive, "--bytes", "2M")
    add(archive, {"large": rng.randbytes(3 * MIB)})
    archive.run("scan", archive.top)
    archive.volume.damage("large", 0)
    assert scrub(archive, rc=1).statuses == {"large": "corrupt"}


@pytest.mark.parametrize("place", EVERYWHERE)
def test_a_part_is_healed_at_once_and_parity_is_renewed_after_the_last(sandbox, rng, place):
    archive = protected(sandbox, place)
    contents = archive.fill({"large": rng.randbytes(4 * MIB)})
    archive.volume.damage("large", BLOCK)
    assert scrub(archive, "--bytes", "1M").statuses == {"large": "healed"}
    assert health(archive)["healed"] == 1
    assert scrub(archive).lines == {}
    assert history(archive, "large").count("healed") == 1
    assert archive.read("large") == contents["large"]

    spoil(parity_file(archive, "large"), 100 * KIB, 8 * KIB)
    scrub(archive, "--bytes", "1M")
    assert scrub(archive).lines == {}
    archive.run("verify", archive.top)


def test_new_files_keep_to_the_bound_and_none_waits_for_ever(archive, rng):
    archive.fill({})
    contents = add(archive, ten_files(rng) | {"huge": rng.randbytes(4 * MIB)})
    assert scrub(archive, "--bytes", "1M").summary["bytes_read"] == MIB
    assert sum(is_recorded(archive.top / name) for name in contents) == 4
    health(archive, "--max-age", "1d", rc=3)
    for _ in range(3):
        scrub(archive, "--bytes", "1M")
    assert verified(archive) == set(contents)


@places(*EVERYWHERE)
def test_time_and_rate_bound_what_is_read(archive, rng):
    """A slow machine only reads less, so this is no test of speed."""
    archive.fill({"large": rng.randbytes(8 * MIB)})
    summary = scrub(archive, "--time", "1s", "--limit", "1M").summary
    assert summary["more"] and summary["bytes_read"] <= 1.5 * MIB
    assert scrub(archive).summary["bytes_read"] == 8 * MIB - summary["bytes_read"]


@places(*PLAIN)
@pytest.mark.parametrize("files", [1, 64])
@pytest.mark.parametrize("recorded", [True, False])
def test_the_rate_is_never_exceeded(archive, rng, files, recorded):
    contents = {f"f{i}": rng.randbytes(4 * MIB // files) for i in range(files)}
    archive.fill(contents if recorded else {})
    if not recorded:
        archive.adopt(contents)
    began = time.monotonic()
    assert scrub(archive, "--limit", "8M").summary["bytes_read"] == 4 * MIB
    assert time.monotonic() - began > 0.44


@places(*PLAIN)
def test_a_part_is_not_charged_for_what_it_leaves_unread(archive, rng):
    """At this rate, a wait for the rest of the file would outlast the test's time-out."""
    archive.fill({"file": rng.randbytes(2 * MIB)})
    summary = scrub(archive, "--time", "1s", "--limit", "1K").summary
    assert summary["more"] and summary["bytes_read"] == BLOCK


def test_a_new_file_that_outlasts_the_time_is_named_and_holds_up_no_other(archive, rng):
    archive.fill({"old": rng.randbytes(BLOCK)})
    add(archive, {"a-huge": rng.randbytes(8 * MIB)})
    outcome = scrub(archive, "--time", "1s", "--limit", "1M")
    assert "a-huge: the time ran out" in outcome.stderr
    assert not is_recorded(archive.top / "a-huge")
    scrub(archive, "--time", "1s", "--limit", "1M")
    assert verified(archive) == {"old"}


@places(*EVERYWHERE)
@pytest.mark.parametrize("files", [1, 128])
def test_a_killed_scrub_repeats_little(archive, rng, files):
    archive.fill({f"f{i}": rng.randbytes(8 * MIB // files) for i in range(files)})
    scrub(archive, "--bytes", "1")

    def saved_bytes():
        return max(column(archive, "resume_offset").values()) + len(verified(archive)) * BLOCK

    with start_scrub(archive, "--limit", "1M", stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: saved_bytes() >= 512 * KIB, "it has saved its place")
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert health(archive)["last_scrub"]["ended"] is None
    left = 8 * MIB - saved_bytes()
    assert scrub(archive, "--older-than", "1d").summary["bytes_read"] == left
    health(archive, "--max-age", "1d")


@pytest.mark.root
@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_a_power_cut_keeps_the_place_and_the_damage(sandbox, rng, kind):
    disk = sandbox.disk(kind)
    archive = Archive(sandbox, "unmounted", disk=disk)
    archive.fill({"large": rng.randbytes(8 * MIB)})
    archive.volume.damage("large", 0)
    disk.unmount()
    disk.mount()
    with start_scrub(archive, "--limit", "1M", stderr=subprocess.DEVNULL) as process:
        # The last second's transaction may be lost.
        wait_until(lambda: column(archive, "resume_offset")["large"] >= 3 * MIB, "it has got on")
        disk.cut()
        process.kill()
    disk.unmount()
    disk.mount()
    outcome = scrub(archive, rc=1)
    assert outcome.statuses == {"large": "corrupt"} and "catalogue" not in outcome.stderr
    assert outcome.summary["bytes_read"] < 8 * MIB


@pytest.mark.parametrize("option, value", [
    ("--time", "5"), ("--time", "0s"), ("--time", "1.5h"), ("--time", "99999999999d"),
    ("--older-than", "-1d"), ("--older-than", "d"), ("--bytes", "0"), ("--bytes", "101%"),
    ("--bytes", "nan%"), ("--bytes", "5%x"), ("--limit", "0"), ("--limit", "fast")])
def test_a_bad_bound_is_refused(sandbox, option, value):
    refused(sandbox.sumfs("scrub", sandbox.path, f"{option}={value}", rc=2), option, value)
