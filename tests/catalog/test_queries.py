"""What health, diff and log print."""

import datetime
import json
import os
import re
import time

import pytest

from archive import EVERYWHERE, PLAIN, archive_fixture, places, random_files  # noqa: F401
from catalog import DAY_NS, add, age, diff, events, health, in_mount, log, query, scrub, sql
from harness import AWKWARD_NAMES, digest, refused
from host import KIB, is_mounted, run

LARGE = "sub/deep/large"


def metrics(archive, **options):
    lines = query(archive, "health", "--prometheus", **options).stdout.splitlines()
    samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name.replace(f'path="{archive.top}"', "").replace("{}", ""): int(value)
            for name, value in samples}


def test_health_shows_how_long_ago_the_data_was_verified(archive, rng):
    archive.fill({name: rng.randbytes(10 * KIB) for name in "abcd"})
    assert "never been verified" in query(archive, "health", "--max-age", "9d", rc=3).stderr
    scrub(archive)
    age(archive, "a", 400)
    age(archive, "b", 10)
    ages = {name: tally["files"] for name, tally in health(archive)["verified"].items()}
    assert ages == {"1d": 2, "7d": 0, "30d": 1, "90d": 0, "365d": 0, "older": 1, "never": 0}
    bars = re.findall(r"\|(#*) *\| +(\d+)%", query(archive, "health").stdout)
    assert [(len(bar), int(share)) for bar, share in bars] == [
        (20, 50), (0, 0), (10, 25), (0, 0), (0, 0), (10, 25), (0, 0)]
    query(archive, "health", "--max-age", "399d", rc=3)
    assert query(archive, "health", "--max-age", "401d", "--quiet").stdout == ""
    query(archive, "health", "--max-age", "11d", path="b")


@places(*EVERYWHERE)
def test_health_reads_only_the_catalogue(archive, rng):
    contents = archive.fill(random_files(rng))
    archive.volume.damage("small", 0)
    (archive.backing / LARGE).unlink()
    archive.run("scan", archive.top / "sub/medium")
    assert health(archive)["damaged"] == []
    archive.run("scan", archive.top)
    began = int(time.time())
    scrub(archive, rc=1)
    text = query(archive, "health", "--max-age", "1s", rc=1).stdout
    assert f"corrupt {archive.top}/small\n" in text

    found = metrics(archive, rc=1)
    assert [found[f"sumfs_{name}"] for name in ("up", "files", "damaged_files")] == [1, 3, 1]
    assert found["sumfs_size_bytes"] == len(contents["small"] + contents["sub/medium"])
    assert began <= found["sumfs_last_successful_scrub_timestamp_seconds"] <= time.time()


def test_monitoring_hears_that_there_is_no_catalogue(archive):
    assert metrics(archive, rc=2) == {"sumfs_up": 0}


@places(*EVERYWHERE)
def test_diff_lists_each_kind_of_difference_and_changes_nothing(archive, rng):
    archive.fill(random_files(rng))
    scrub(archive)
    assert diff(archive, rc=0) == []
    with in_mount(archive) as top:
        (top / "small").write_bytes(b"longer" * 1000)
    add(archive, {"sub/new": b"1"})
    (archive.backing / "empty").unlink()
    (archive.backing / LARGE).rename(archive.backing / "large")
    archive.volume.damage("sub/medium", 0)
    for _ in range(2):
        assert diff(archive) == ["removed empty", f"moved {LARGE} -> large", "changed small",
                                 "added sub/new"]
    assert diff(archive, path="sub") == [f"removed {LARGE}", "added sub/new"]
    assert diff(archive, path="small") == ["changed small"]
    assert diff(archive, path="empty") == ["removed empty"]
    *lines, last = map(json.loads, query(archive, "diff", "--json", rc=3).stdout.splitlines())
    assert lines[1] == {"status": "moved", "path": f"{archive.top}/large",
                        "old_path": f"{archive.top}/{LARGE}"}
    assert last["summary"] == {"added": 1, "removed": 1, "changed": 1, "moved": 1, "skipped": 0,
                               "errors": 0, "exit": 3}


def test_diff_agrees_with_a_model_of_random_changes(archive, rng):
    """The names sort differently as paths and as components, and there are pages of them."""
    parts = ["a", "a.b", "a-", "a0", "é", "B", " "]
    names = {"/".join(rng.choices(parts, k=rng.randrange(4))).lstrip("/") for _ in range(300)}
    paths = [f"{folder}/f{i}".lstrip("/") for folder in sorted(names) for i in range(15)]
    archive.fill({path: path.encode() for path in paths})
    expected = set()
    for path in rng.sample(paths, 300):
        kind = rng.choice(["removed", "changed", "added", "moved"])
        if kind == "removed":
            (archive.top / path).unlink()
        elif kind == "moved":
            (archive.top / path).rename(archive.top / f"{path}.")
        else:
            (archive.top / (path if kind == "changed" else f"{path}+")).write_bytes(b"x" * 99)
        expected.add({"added": f"added {path}+", "moved": f"moved {path} -> {path}."}.get(
            kind, f"{kind} {path}"))
    assert sorted(diff(archive)) == sorted(expected)
    missing = {line[8:] for line in expected if line.startswith("removed ")}
    statuses = scrub(archive, rc=1).statuses
    assert {path for path, status in statuses.items() if status == "missing"} == missing


@places(*PLAIN)
def test_a_line_of_the_log_has_time_event_path_digest_and_who(archive):
    began = int(time.time())
    archive.fill({"file": b"content"})
    stamp, *rest = query(archive, "log").stdout.split()
    user = run("id", "-un").stdout.strip()
    assert rest == ["added", f"{archive.top}/file", f"sha1:{digest('sha1', b'content')}",
                    f"{user}/scan"]
    assert began <= datetime.datetime.strptime(stamp, "%Y-%m-%dT%H:%M:%S%z").timestamp()
    assert log(archive)[0]["time"] == stamp


def test_the_log_goes_back_only_as_far_as_asked(archive):
    archive.fill({"old": b"1", "new": b"2"})
    sql(archive, "UPDATE events SET time_ns = time_ns - ? WHERE path = 'old'", 3 * DAY_NS)
    assert events(archive) == [("added", "old"), ("added", "new")]
    assert events(archive, "--since", "2d") == [("added", "new")]
    refused(query(archive, "log", path="never", rc=2), "No such file")
    refused(query(archive, "log", "--since", "yesterday", rc=2), "--since")


@places(*PLAIN)
def test_names_stay_text(archive):
    archive.fill({f"d/{name}": name.encode(errors="replace") for name in AWKWARD_NAMES})
    for name in AWKWARD_NAMES:
        (archive.backing / "d" / name).unlink()
    for command, rc in ("diff", 3), ("scrub", 1), ("health", 1), ("log", 0):
        for form in [], ["--json"]:
            text = query(archive, command, *form, rc=rc, text=False).stdout.decode()
            assert all(line.isprintable() for line in text.split("\n")), (command, text)
    assert len(diff(archive)) == len(AWKWARD_NAMES)
    assert {"d/new\nline", "d/\\xff\\xfe"} < set(health(archive, rc=1)["missing"])
    assert any(line.get("path_hex", "").endswith("fffe") for line in log(archive))


def test_paths_are_shown_as_the_operand_spells_them(archive):
    archive.fill({"a/file": b"1", "b/other": b"2"})
    (archive.top / "a/file").rename(archive.top / "b/file")
    program = archive.volume.program
    assert run(program, "diff", ".", cwd=archive.top, rc=3).stdout == "moved ./a/file -> ./b/file\n"
    scrub(archive)
    assert " moved a/file -> b/file " in run(program, "log", "b/file", cwd=archive.top).stdout
    assert f" moved {archive.top}/a/file -> file " in run(program, "log", "file",
                                                          cwd=archive.top / "b").stdout


def test_paths_longer_than_the_kernel_takes(archive):
    script = 'for i in {1..30}; do d=$(printf %0200d "$i"); mkdir -p "$d"; cd "$d"; done; '
    run("bash", "-ec", script + "echo 1 >kept; echo 2 >gone", cwd=archive.top)
    archive.fill({})
    run("bash", "-ec", script + "rm gone", cwd=archive.top)
    outcome = scrub(archive, rc=1)
    assert (outcome.summary["ok"], outcome.summary["missing"]) == (1, 1)


@pytest.mark.parametrize("name", ["scrub", "health", "diff", "log"])
def test_a_directory_named_like_a_command_still_mounts(sandbox, name):
    folder, mnt = sandbox.folder(), sandbox.folder(parent=sandbox.top)
    (folder / name).mkdir()
    sandbox.sumfs(name, mnt, cwd=folder)
    try:
        assert is_mounted(mnt) and os.path.isdir(folder / name / ".sumfs")
    finally:
        sandbox.sumfs("unmount", mnt)
