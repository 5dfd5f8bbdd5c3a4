"""What a scrub finds, heals and remembers."""

import os
import shutil
import signal
import subprocess
import threading

import pytest

from archive import archive_fixture  # noqa: F401
from archive import BACKENDS, EVERYWHERE, PLAIN, Archive, block_range, places, random_files
from catalog import (add, column, diff, events, health, history, in_mount, log, scrub, sql,
                     start_scrub)
from harness import BLOCK, digest, flip, refused
from host import KIB, MIB, run, wait_until
from protection import parity_file, parity_files, protected, set_parity, spoil

LARGE = "sub/deep/large"


@places(*EVERYWHERE, *BACKENDS)
def test_a_scrub_records_new_files_and_reads_everything_once(archive, rng):
    contents = archive.fill(random_files(rng))
    contents |= add(archive, {"sub/new": rng.randbytes(2 * BLOCK)})
    total = sum(map(len, contents.values()))
    outcome = scrub(archive)
    assert (outcome.lines, outcome.stderr) == ({}, "")
    assert [outcome.summary[key] for key in ("files", "ok", "more")] == [5, 5, False]
    assert outcome.summary["bytes_read"] == total
    state = health(archive, "--max-age", "1h")
    assert (state["files"], state["bytes"]) == (5, total)
    assert state["verified"]["1d"] == {"files": 5, "bytes": total}
    assert archive.json("verify", archive.top).summary["ok"] == 5


@places(*EVERYWHERE)
def test_a_clean_verification_updates_a_time_and_adds_no_event(archive, rng):
    archive.fill(random_files(rng))
    scrub(archive)
    before, times = events(archive), column(archive, "verified_ns")
    assert archive.run("scrub", archive.top, "--quiet").stdout == ""
    assert events(archive) == before
    assert all(now > times[name] > 0 for name, now in column(archive, "verified_ns").items())
    assert [line["event"] for line in log(archive)].count("scrub") == 2


def test_a_scrub_never_makes_a_root(sandbox):
    bare = sandbox.folder()
    for command in "scrub", "health", "diff", "log":
        refused(sandbox.sumfs(command, bare, rc=2, cwd=bare), "Is the disk mounted?")
        refused(sandbox.sumfs(command, bare / "gone", rc=2), "No such file")
    assert os.listdir(bare) == []


@places(*EVERYWHERE)
def test_damage_stays_on_the_books_until_it_is_repaired(archive, sandbox, rng):
    contents = archive.fill(random_files(rng))
    archive.volume.damage(LARGE, 3 * BLOCK + BLOCK // 2)
    outcome = scrub(archive, rc=1)
    assert outcome.statuses == {LARGE: "corrupt"}
    assert outcome.lines[LARGE]["ranges"] == [block_range(3)]
    assert outcome.summary["files"] == 4
    if archive.mounted:
        archive.volume.remount()
    archive.run("scan", archive.top, "--changed")
    assert health(archive, rc=1)["damaged"] == [LARGE]
    assert scrub(archive, "--bytes", "1", rc=1).statuses == {LARGE: "corrupt"}
    assert scrub(archive, rc=1).statuses == {LARGE: "corrupt"}

    copy = sandbox.folder() / "copy"
    copy.write_bytes(contents[LARGE])
    archive.run("repair", archive.top / LARGE, "--from", copy)
    assert health(archive)["damaged"] == []
    assert [event for event in history(archive, LARGE) if event != "added"] == [
        "corrupt", "repaired"]


@places(*PLAIN)
def test_touching_or_moving_a_damaged_file_does_not_clear_it(archive, rng):
    archive.fill(random_files(rng))
    archive.volume.damage(LARGE, 0)
    scrub(archive, rc=1)
    os.utime(archive.top / LARGE, (1, 1))
    (archive.top / LARGE).rename(archive.top / "moved")
    os.link(archive.top / "moved", archive.top / "a-link")
    archive.run("scan", archive.top, rc=None)
    assert "moved" in health(archive, rc=1)["damaged"]
    assert scrub(archive, rc=None).summary["exit"] == 1
    assert "moved" in health(archive, rc=1)["damaged"]


@places(*EVERYWHERE)
def test_accepting_damage_takes_it_off_the_books(archive, rng):
    archive.fill(random_files(rng))
    archive.volume.damage("small", 5)
    scrub(archive, rc=1)
    if archive.volume.encrypted:
        # A page that cannot be decrypted has no content to accept.
        with in_mount(archive) as top:
            (top / "small").write_bytes(b"written anew")
        assert scrub(archive).lines == {}
    else:
        archive.run("accept", archive.top / "small")
    assert health(archive)["damaged"] == []
    assert history(archive, "small")[-1] == ("changed" if archive.volume.encrypted else "accepted")


@pytest.mark.parametrize("place", EVERYWHERE)
def test_a_scrub_heals_and_says_so_even_when_quiet(sandbox, rng, place):
    archive = protected(sandbox, place)
    contents = archive.fill(random_files(rng))
    archive.volume.damage(LARGE, BLOCK + BLOCK // 2)
    stored = (archive.backing / LARGE).read_bytes()

    outcome = scrub(archive, "--no-heal", rc=1)
    assert outcome.statuses == {LARGE: "corrupt"} and outcome.lines[LARGE]["repairable"]
    assert (archive.backing / LARGE).read_bytes() == stored

    done = archive.run("scrub", archive.top, "--quiet", "--known-bad")
    assert done.stdout == f"healed {archive.top / LARGE} {BLOCK}-{2 * BLOCK - 1}\n"
    assert archive.read(LARGE) == contents[LARGE]
    state = health(archive)
    assert (state["healed"], state["damaged"]) == (1, [])
    assert history(archive, LARGE)[-2:] == ["corrupt", "healed"]


@places(*EVERYWHERE)
def test_a_scrub_completes_parity(archive, rng):
    archive.fill(random_files(rng))
    scrub(archive)
    assert health(archive)["parity"]["files"] == 0
    set_parity(archive, 5)
    if archive.mounted:
        archive.volume.remount()
    assert scrub(archive, "--older-than", "7d").lines == {}
    state = health(archive)
    assert state["parity"] == {"files": 4, "bytes": state["bytes"]}
    assert len(parity_files(archive)) == 3

    spoil(parity_file(archive, LARGE), 100 * KIB, 8 * KIB)
    assert scrub(archive, "--no-heal", rc=3).statuses == {LARGE: "unprotected"}
    assert health(archive)["parity"]["files"] == 3
    assert scrub(archive, "--older-than", "7d").summary["files"] == 1
    assert health(archive)["parity"]["files"] == 4
    archive.run("verify", archive.top)


@places(*PLAIN)
def test_an_outside_edit_is_reported_and_never_taken_in(archive, rng):
    archive.fill(random_files(rng))
    (archive.backing / "small").write_bytes(b"edited")
    for args in [], [], ["--older-than", "1d"]:
        assert scrub(archive, *args, rc=3).statuses == {"small": "changed"}
    assert health(archive)["changed"] == 1
    archive.run("scan", archive.top, "--changed")
    assert scrub(archive).lines == {}
    assert history(archive, "small") == ["added", "changed", "accepted"]
    assert log(archive, path="small")[-1]["digest"] == digest("sha1", b"edited")


@places(*EVERYWHERE)
def test_hard_links_count_once(archive, rng):
    data = archive.fill({"a": rng.randbytes(MIB)})["a"]
    with in_mount(archive) as top:
        os.link(top / "a", top / "b")
        os.link(top / "a", top / "c")
    for _ in range(2):
        summary = scrub(archive).summary
        assert (summary["files"], summary["bytes_read"]) == (1, len(data))
    state = health(archive, "--max-age", "1h")
    assert (state["files"], state["bytes"]) == (1, len(data))
    archive.volume.damage("a", 0)
    assert scrub(archive, rc=1).summary["corrupt"] == 1
    assert health(archive, rc=1)["damaged"] == ["a", "b", "c"]


@places(*EVERYWHERE)
def test_a_scrub_of_a_subtree_or_a_file_leaves_the_rest(archive, rng):
    archive.fill(random_files(rng) | {"sub.txt": b"1", "sub0": b"2", "subway/x": b"3"})
    scrub(archive, path="subway")
    archive.run("scan", archive.top)
    archive.volume.damage("small", 0)
    (archive.backing / "sub0").unlink()
    (archive.backing / "sub/medium").unlink()
    assert scrub(archive, path="sub", rc=1).statuses == {"sub/medium": "missing"}
    assert scrub(archive, path="sub.txt").summary["files"] == 1
    assert scrub(archive, path="sub/medium", rc=1).statuses == {"sub/medium": "missing"}
    assert {name for name, at in column(archive, "verified_ns").items() if at} == {
        LARGE, "sub.txt", "subway/x"}
    assert health(archive, path="sub", rc=1)["files"] == 1
    assert health(archive, path="subway", rc=0)["last_scrub"]["succeeded"]
    assert health(archive, rc=1)["last_scrub"] is None


@places(*PLAIN)
def test_excluded_files_are_neither_read_nor_missed(archive, rng):
    archive.fill(random_files(rng))
    shutil.rmtree(archive.backing / "sub/deep")
    archive.volume.damage("small", 0)
    assert scrub(archive, "--exclude", "deep", "--exclude", "sm*").summary["files"] == 2
    assert diff(archive, "--exclude", "sub/deep", rc=0) == []
    assert scrub(archive, rc=1).statuses == {"small": "corrupt", LARGE: "missing"}


@places("mounted")
def test_two_scrubs_do_not_collide(archive, rng):
    archive.fill({"large": rng.randbytes(8 * MIB)})
    with start_scrub(archive, "--limit", "256K", stderr=subprocess.DEVNULL) as first:
        wait_until(lambda: health(archive)["last_scrub"], "the first has begun")
        refused(archive.run("scrub", archive.top, rc=2), "another scrub")
        first.terminate()
    assert first.returncode == -signal.SIGTERM
    assert health(archive)["last_successful_scrub"] is None
    assert scrub(archive).summary["ok"] == 1


def churn(top, rng, stop):
    """Ordinary use: files and folders are made, rewritten, saved, renamed and removed."""
    while not stop.is_set():
        folder = rng.choice([path for path in top.iterdir() if path.is_dir()])
        files = sorted(folder.iterdir())
        fresh = f"n{rng.getrandbits(40)}"
        step = rng.randrange(7) if files else 0
        if step <= 1:
            (folder / fresh).write_bytes(rng.randbytes(rng.randrange(2 * BLOCK)))
        elif step == 2:
            rng.choice(files).unlink()
        elif step == 3:
            rng.choice(files).rename(rng.choice(list(top.iterdir())) / fresh)
        elif step == 4:
            folder.rename(top / fresh)
        elif step == 5:
            (folder / fresh).write_bytes(rng.randbytes(100))
            (folder / fresh).rename(rng.choice(files))
        else:
            with open(rng.choice(files), "r+b") as file:
                file.write(rng.randbytes(rng.randrange(BLOCK)))


@pytest.mark.parametrize("place", ["mounted", "mounted-encrypted"])
def test_use_of_the_mount_gives_no_false_alarm(sandbox, rng, place, long):
    archive = protected(sandbox, place)
    archive.fill({f"d{i % 8}/f{i}": rng.randbytes(3000) for i in range(200)})
    stop = threading.Event()
    user = threading.Thread(target=churn, args=(archive.top, rng, stop))
    user.start()
    try:
        for _ in range(200 if long else 12):
            outcome = scrub(archive, rc=None)
            assert set(outcome.statuses.values()) <= {"unprotected"}, outcome
        assert user.is_alive()
    finally:
        stop.set()
        user.join()
    assert scrub(archive).lines == {}
    assert not {"missing", "corrupt"} & {event for event, _ in events(archive)}
    assert health(archive)["files"] == len(list(archive.top.glob("*/*")))
    assert diff(archive, rc=0) == []


@pytest.mark.parametrize("parity", [0, 5])
def test_what_a_read_in_the_mount_meets_is_remembered(sandbox, rng, parity):
    archive = protected(sandbox, "mounted", parity)
    archive.fill(random_files(rng))
    archive.volume.remount().damage(LARGE, 0)
    run("cat", archive.top / LARGE, rc=0 if parity else 1)
    archive.volume.remount()
    state = health(archive, rc=0 if parity else 1)
    assert (state["damaged"], state["healed"]) == (([], 1) if parity else ([LARGE], 0))
    assert log(archive, path=LARGE)[-1]["command"] == "mount"


@pytest.mark.root
@pytest.mark.parametrize("encrypted", ["", "-encrypted"])
def test_a_directory_that_is_mounted_over_itself(sandbox, rng, encrypted):
    archive = Archive(sandbox, "mounted" + encrypted)
    archive.top = archive.volume.mnt = archive.backing
    archive.fill(random_files(rng))
    (archive.top / "small").unlink()
    assert scrub(archive).summary["ok"] == 3
    assert health(archive)["files"] == 3
    assert history(archive, "small") == ["added", "removed"]


def test_a_volume_that_was_copied_keeps_its_history(archive, sandbox, rng):
    archive.fill(random_files(rng))
    scrub(archive)
    copy = sandbox.folder()
    run("cp", "-a", f"{archive.backing}/.", copy)
    copied = Archive(sandbox, "unmounted", backing=copy)
    assert diff(copied, rc=0) == []
    (copy / "small").rename(copy / "renamed")
    assert diff(copied) == ["moved small -> renamed"]
    assert scrub(copied).summary["ok"] == 4
    assert events(copied) == [*events(archive), ("moved", "renamed")]


def test_a_time_from_a_wrong_clock_does_not_excuse_a_file(archive, rng):
    archive.fill(random_files(rng))
    scrub(archive)
    sql(archive, "UPDATE files SET verified_ns = 4e18, visited_ns = 4e18 WHERE path = 'small'")
    health(archive, "--max-age", "1d", rc=3)
    flip(archive.backing / "small", 0)
    assert scrub(archive, "--older-than", "1d", rc=1).statuses == {"small": "corrupt"}
