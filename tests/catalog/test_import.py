"""scrub --import: the catalogue learns what shards have found, and nothing that they have not."""

import json
import os
import shutil
import time

import pytest

import harness
from archive import (EVERYWHERE, Archive, archive_fixture, is_recorded,  # noqa: F401
                     places, random_files, write_tree)
from catalog import (DAY_NS, column, database, events, health, history, in_mount, log, query,
                     scrub, sql, unmounted)
from harness import AWKWARD_NAMES, digest, flip, refused, strip_attributes
from host import KIB, MIB, run, spawn, wait_until

NAMES = [f"d{index % 3}/f{index}" for index in range(18)]
BAD = NAMES[4]


@pytest.fixture
def contents(archive, rng):
    return archive.fill(random_files(rng, dict.fromkeys(NAMES, 3000)))


@pytest.fixture
def shards(sandbox, archive):
    """Runs all shards of a command, and returns their files."""
    def shards(*args, command="verify", count=2, only=None, top=None):
        folder, files = sandbox.folder(), []
        wait_for_tick()
        for number in only or range(1, count + 1):
            files.append(folder / f"{number}.json")
            files[-1].write_text(archive.run(command, top or archive.top, "--json", *args,
                                             f"--shard={number}/{count}", rc=None).stdout)
        return files

    return shards


def wait_for_tick():
    """So that the ctimes so far are clearly before whatever comes next."""
    time.sleep(0.02)


def take(archive, *files, **options):
    return scrub(archive, "--import", *files, **options)


def lines_of(*files):
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def rewrite(file, lines):
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))


def verified(archive):
    return {name for name, time_ns in column(archive, "verified_ns").items() if time_ns}


def is_unfinished(archive, outcome, cause, rc=0):
    assert cause in outcome.stderr and outcome.summary["finished"] is False
    last = health(archive, rc=rc)["last_scrub"]
    assert (last["ended"], last["succeeded"]) == (None, False)
    assert "unfinished" in query(archive, "health", rc=rc).stdout
    assert log(archive)[-1]["event"] == "unfinished"


@places(*EVERYWHERE, "unmounted-hidden", "mounted-hidden")
def test_a_whole_run_is_a_scrub(archive, rng, shards):
    names = [*NAMES[:6], *AWKWARD_NAMES]
    archive.fill(random_files(rng, dict.fromkeys(names, 3000)))
    before = time.time_ns()
    files = shards(count=3)
    after = time.time_ns()
    summary = take(archive, *files).summary
    assert (summary["ok"], summary["not_read"], summary["bytes_read"]) == (len(names), 0, 0)
    assert (summary["shards"], summary["unfinished_shards"], summary["finished"]) == (3, 0, True)
    # Not sql(), which takes a path for UTF-8.
    assert sql(archive, "SELECT count(*) FROM files WHERE status = 'ok' AND digest NOT NULL"
                        " AND verified_ns BETWEEN ? AND ?", before, after) == [(len(names),)]
    [(completed, size, ended)] = sql(archive, "SELECT completed, bytes, ended_ns FROM scrubs")
    assert (completed, size) == (1, 3000 * len(names)) and before < ended < after


@places(*EVERYWHERE)
def test_damage_goes_on_the_books_once(archive, contents, shards):
    archive.volume.damage(BAD, 5)
    files = shards()
    for given in files, [*files, files[0], *files]:
        outcome = take(archive, *given, rc=1)
        assert outcome.statuses == {BAD: "corrupt"}
        assert (outcome.summary["files"], outcome.summary["finished"]) == (len(NAMES), True)
    assert health(archive, rc=1)["damaged"] == [BAD]
    assert history(archive, BAD).count("corrupt") == 1
    assert verified(archive) == set(NAMES) - {BAD}


def test_scan_shards_give_the_catalogue_its_witnesses(archive, rng, shards):
    contents = archive.adopt(random_files(rng, dict.fromkeys(NAMES, 3000)))
    summary = take(archive, *shards("--hash", "sha256", command="scan")).summary
    assert (summary["ok"], summary["not_read"], summary["finished"]) == (18, 18, True)
    assert {name: value.hex() for name, value in column(archive, "digest").items()} == {
        name: digest("sha256", data) for name, data in contents.items()}
    assert not verified(archive) and health(archive)["last_successful_scrub"] is None

    for name in BAD, NAMES[0]:
        strip_attributes(archive.top / name)
    flip(archive.top / BAD, 0)
    assert take(archive, *shards(), rc=1).statuses == {BAD: "corrupt", NAMES[0]: "new"}
    assert take(archive, *shards(command="scan"), rc=1).statuses == {BAD: "corrupt"}
    assert column(archive, "digest")[BAD].hex() == digest("sha256", contents[BAD])


@places("mounted")
def test_scan_shards_in_a_mount(archive, rng, shards):
    contents = archive.adopt(random_files(rng))
    write_tree(archive.top, {"written": b"just now"})
    assert take(archive, *shards(command="scan")).summary["ok"] == len(contents) + 1
    assert {name: value.hex() for name, value in column(archive, "digest").items()} == {
        name: digest("sha1", data) for name, data in {**contents, "written": b"just now"}.items()}


def test_what_a_list_exposed_is_imported(sandbox, archive, rng, shards):
    contents = archive.adopt(random_files(rng, dict.fromkeys(NAMES, 3000)))
    sums = sandbox.folder() / "sums"
    sums.write_text("".join(f"{digest('sha1', data)}  {name}\n"
                            for name, data in {**contents, "gone": b""}.items()))
    flip(archive.top / BAD, 0)
    outcome = take(archive, *shards("--manifest", sums, command="scan"), rc=1)
    assert outcome.statuses == {BAD: "corrupt", "gone": "missing"} and outcome.summary["finished"]
    assert health(archive, rc=1)["damaged"] == [BAD]
    refusal = take(archive, *shards("--manifest", sums), rc=1)
    is_unfinished(archive, refusal, "nothing for the catalogue", rc=1)


@places("unmounted-encrypted")
def test_no_digest_of_an_encrypted_file_is_printed(archive, contents, shards):
    files = shards()
    text = "".join(file.read_text() for file in files)
    assert not any(digest("sha1", data) in text for data in contents.values())
    take(archive, *files)
    logged = log(archive, "--passfile", archive.volume.passfile, path=BAD)
    assert logged[-1]["digest"] == digest("sha1", contents[BAD])


@places("mounted")
def test_a_shard_that_begins_after_its_import_verifies(archive, contents):
    script = '(sleep 0.5; "$0" verify "$1" --json --shard=1/1) | "$0" scrub "$1" --import -'
    summary = run("sh", "-c", script, archive.volume.program, archive.top).stdout
    assert summary.startswith(f"{len(NAMES)} files, {len(NAMES)} ok;")
    assert verified(archive) == set(NAMES)


@pytest.mark.parametrize("option, command, counts", [
    ("--quiet", "verify", True), ("--quick", "verify", False), ("--cached", "verify", False),
    ("--quiet", "scan", False)])
def test_only_a_full_reading_of_the_disk_verifies(archive, contents, shards, option, command,
                                                  counts):
    summary = take(archive, *shards(option, command=command)).summary
    assert summary["finished"] and summary["not_read"] == (0 if counts else len(NAMES))
    assert verified(archive) == (set(NAMES) if counts else set())
    assert health(archive)["last_scrub"]["succeeded"] == counts
    again = archive.run("scrub", archive.top, "--import", *shards(option, command=command))
    for text in again.stdout, query(archive, "health").stdout:
        assert ("recorded, not verified" in text) != counts and "not a success" not in text


@pytest.mark.parametrize("spoil, cause", [
    (lambda lines: lines[:-1], "shard 2/2 is unfinished: its output has no summary"),
    (lambda lines: [*lines[:-1], lines[-1][:-9]], "cut short"),
    (lambda lines: [lines[0][:30]], "shard 2/2 is unfinished: there is no output"),
    (lambda lines: lines[1:], "some of its lines are lost"),
    (lambda lines: [lines[0], lines[0], *lines[2:]], "some of its lines are lost"),
    (lambda lines: [lines[0], b"\0" * 4096, *lines[2:]], "some of its lines are lost"),
    (lambda lines: [*lines[:-1], lines[-1].replace(b'"errors":0', b'"errors":1')], "met errors"),
    (lambda lines: [], "has no results"),
    (lambda lines: [b"\n"], "has no results"),
])
def test_a_shard_that_died_is_unfinished(archive, contents, shards, spoil, cause):
    first, second = shards()
    second.write_bytes(b"".join(spoil(second.read_bytes().splitlines(True))))
    outcome = take(archive, first, second, rc=2)
    is_unfinished(archive, outcome, cause)
    assert outcome.summary["unfinished_shards"] == 1
    assert health(archive)["last_successful_scrub"] is None
    assert {line["check"]["path"] for line in lines_of(first)[:-1]} <= verified(archive)

    with open(second, "a") as output:
        output.write("\n" + shards(only=[2])[0].read_text())
    junk = b"\0" in second.read_bytes()
    assert take(archive, first, second, rc=2 * junk).summary["unfinished_shards"] == 0
    assert health(archive)["last_scrub"]["succeeded"] != junk


@pytest.mark.parametrize("signal, cause", [(9, "no summary"), (15, "it was interrupted")])
def test_damage_that_a_killed_shard_found_is_kept(sandbox, archive, contents, signal, cause):
    flip(archive.top / BAD, 0)
    output = sandbox.folder() / "1.json"
    # It waits for further names, and so is still at work when it is killed.
    reader, writer = os.pipe()
    with open(output, "w") as out, open(writer, "w") as names, spawn(
            archive.volume.program, "verify", archive.top, "--files-from=-", "--shard=1/1",
            "--json", stdin=reader, stdout=out) as shard:
        os.close(reader)
        wait_until(lambda: "corrupt" in output.read_text(), "it has found the damage")
        shard.send_signal(signal)
        assert shard.wait(30) == -signal and not names.closed
    is_unfinished(archive, take(archive, output, rc=1), cause, rc=1)
    assert health(archive, rc=1)["damaged"] == [BAD]
    assert archive.run("scrub", archive.top, "--import", output, rc=1).stdout.splitlines()[-1] \
        .startswith("unfinished: ")


def test_shards_must_be_of_one_run(archive, contents, shards):
    one, two = shards()
    is_unfinished(archive, take(archive, one, one, rc=2), "shard 2/2 is unfinished")
    for stranger in (shards(count=3, only=[2]), shards(command="scan", only=[2]),
                     shards("--cached", only=[2])):
        is_unfinished(archive, take(archive, one, *stranger, rc=2), "different runs")
    take(archive, one, two)
    is_unfinished(archive, take(archive, one, *shards(only=[2]), rc=2),
                  "shard 1/2 is unfinished: its output is that of an earlier run")
    # Nor does an attempt that finished excuse a later one that died.
    [again] = shards(only=[2])
    rewrite(again, lines_of(again)[:-1])
    is_unfinished(archive, take(archive, again, one, two, rc=2), "shard 2/2 is unfinished")


@pytest.mark.parametrize("command, options", [
    ("verify", []), ("verify", ["--quick"]), ("verify", ["--cached"]), ("scan", [])])
def test_the_output_of_an_imported_run_passes_for_no_other(archive, contents, shards, command,
                                                           options):
    old = shards(*options, command=command, count=3)
    assert take(archive, *old).summary["already_imported"] is False
    began = health(archive)["last_scrub"]["started"]
    outcome = take(archive, *old, rc=3)
    assert f"already imported; this run is of {began}" in outcome.stderr
    assert outcome.summary["already_imported"]

    new = shards(*options, command=command, count=3)
    for _ in "before", "after the import of the new run":
        is_unfinished(archive, take(archive, new[0], old[1], new[2], rc=2),
                      "shard 2/3 is unfinished: its output is that of an earlier run")
        assert take(archive, *new, rc=None).summary["finished"]


def test_an_earlier_attempt_covers_no_file_for_a_later_one(archive, contents, shards):
    files = [*shards(), *shards("--exclude", "d1")]
    is_unfinished(archive, take(archive, *files, rc=2), "no shard has checked 6 of the files")


@pytest.mark.parametrize("other", ["scrub", "import"])
def test_a_run_that_spans_one_shard_does_not_outdate_it(archive, contents, shards, other):
    if other == "scrub":
        scrub(archive, path="d0")
        first = shards(only=[1])
        sql(archive, "UPDATE scrubs SET ended_ns = ?", time.time_ns())
    else:
        before, first, after = (shards(only=[1], top=archive.top / "d0"), shards(only=[1]),
                                shards(only=[2], top=archive.top / "d0"))
        take(archive, *before, *after, path="d0")
    assert take(archive, *first, *shards(only=[2])).summary["ok"] == len(NAMES)


@pytest.mark.parametrize("imported_before, has_output", [(True, True), (True, False),
                                                         (False, True)])
def test_an_old_run_does_not_hide_an_unfinished_one(archive, contents, shards, imported_before,
                                                    has_output):
    old = shards()
    if imported_before:
        take(archive, *old)
    take(archive, shards()[0] if has_output else os.devnull, rc=2)
    take(archive, *old, rc=3 * imported_before)
    state = health(archive)
    assert state["last_scrub"]["ended"] is None and state["last_successful_scrub"]


def test_a_failed_try_does_not_hide_the_import_that_follows(archive, contents, shards):
    one, two = shards()
    take(archive, two, rc=2)
    take(archive, f"{one}.mistyped", rc=2)
    take(archive, one, two)
    assert health(archive)["last_scrub"]["succeeded"]


def test_files_that_are_linked_between_two_shards(sandbox, archive, rng, shards):
    names = [f"f{index}" for index in range(60)]
    archive.fill({name: rng.randbytes(index + 1) for index, name in enumerate(names)})
    [first] = shards(only=[1])
    left = sorted(set(names) - {line["check"]["path"] for line in lines_of(first)[:-1]})
    elsewhere = sandbox.folder()
    # So few that most files stay as they were.
    for name in left[:25]:
        os.link(archive.top / name, elsewhere / name)
    [second] = shards(only=[2])
    missed = set(left) - {line["check"]["path"] for line in lines_of(second)[:-1]}
    is_unfinished(archive, take(archive, first, second, rc=2),
                  f"no shard has checked {len(missed)} of the files")
    assert missed and not missed & verified(archive)


def test_files_with_an_old_mtime_that_came_since(sandbox, archive, contents, shards):
    outside = sandbox.folder() / "old"
    outside.write_bytes(b"old")
    files = shards()
    if run("stat", "-c%W", outside).stdout.strip() != "0":
        shutil.copy2(outside, archive.top / "copied")
        assert take(archive, *files).summary["skipped"] == 1
    outside.rename(archive.top / "moved")
    is_unfinished(archive, take(archive, *files, rc=2),
                  "moved. If they were moved or linked since the shards began, run the shards")
    assert take(archive, *shards(command="scan")).summary["finished"]


def test_a_run_that_holds_for_few_files_is_unfinished(archive, contents, shards):
    files = shards()
    for name in NAMES[1:]:
        (archive.top / name).chmod(0o600)
    is_unfinished(archive, take(archive, *files, rc=2), "are not as the shards saw them")
    assert verified(archive) == {NAMES[0]}


@places("unmounted", "mounted")
@pytest.mark.parametrize("catalogued", [True, False])
@pytest.mark.parametrize("action", ["cp", "cp -p", "strip"])
def test_damage_outlasts_the_record_of_its_file(archive, rng, shards, action, catalogued):
    contents = archive.adopt(random_files(rng, dict.fromkeys(NAMES, 100_000)))
    archive.run("scan", archive.top, *[] if catalogued else ["--shard=1/1"])
    archive.volume.damage(BAD, 5)
    files = shards()
    with unmounted(archive):
        if action == "strip":
            strip_attributes(archive.backing / BAD)
        else:
            run("bash", "-c", f"{action} {BAD} copy && mv copy {BAD}", cwd=archive.backing)
    for outcome in take(archive, *files, rc=1), scrub(archive, rc=1):
        assert outcome.statuses == {BAD: "corrupt"} and not outcome.summary["recorded"]
        assert column(archive, "digest")[BAD].hex() == digest("sha1", contents[BAD])
        assert not is_recorded(archive.backing / BAD)


@places("mounted")
@pytest.mark.parametrize("lost", [False, True])
def test_a_mount_keeps_the_digest_that_exposes_a_bad_copy(archive, contents, lost):
    with unmounted(archive):
        if lost:
            (archive.backing / BAD).unlink()
        else:
            flip(archive.backing / BAD, 0)
    scrub(archive, rc=1)
    with unmounted(archive):
        (archive.backing / BAD).unlink(missing_ok=True)
        (archive.backing / BAD).write_bytes(bytes(len(contents[BAD])))
    for command in "verify", "scan":
        assert archive.json(command, archive.top, rc=1).statuses == {BAD: "corrupt"}
    assert column(archive, "digest")[BAD].hex() == digest("sha1", contents[BAD])


def test_an_import_records_no_file(archive, contents, shards):
    flip(archive.top / BAD, 0)
    files = shards()
    (archive.top / BAD).unlink()
    (archive.top / BAD).write_bytes(b"another")
    outcome = take(archive, *files, rc=1)
    assert outcome.statuses == {BAD: "corrupt"} and outcome.summary["files"] == len(NAMES)
    assert not is_recorded(archive.top / BAD)
    assert scrub(archive).summary["recorded"] == 1


@pytest.mark.parametrize("lost", ["record", "parity", "edit"])
def test_a_record_that_a_killed_scan_never_stored(archive, rng, shards, lost):
    (archive.adopt if lost == "record" else archive.fill)(random_files(rng, {"a": 90_000}))
    path = archive.top / "a"
    if lost == "edit":
        path.write_bytes(b"edited")
    else:
        archive.volume.run("config", archive.top, "parity=5%")
    before = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    [file] = shards("--changed", command="scan", count=1)
    # As a kill before the group commit leaves things.
    [line, _] = lines_of(file)
    rewrite(file, [line])
    strip_attributes(path)
    for name, value in before.items():
        os.setxattr(path, name, value)
    assert line["recorded"] and take(archive, file, rc=2).summary["ok"] == 0
    assert health(archive)["parity"]["files"] == 0
    assert column(archive, "digest")["a"] != bytes.fromhex(line["check"]["digest"]) or \
        lost == "parity"


@places(*EVERYWHERE)
def test_a_record_that_a_scan_did_store(archive, rng, shards):
    contents = archive.fill(random_files(rng, {"empty": 0, "tiny": 1, "large": 5 * MIB}))
    with unmounted(archive):
        run(archive.volume.program, "config", archive.backing, "parity=5%")
    summary = take(archive, *shards("--hash=sha256", command="scan")).summary
    assert (summary["ok"], summary["skipped"]) == (len(contents), 0)
    assert column(archive, "parity")["large"]


@places("mounted")
@pytest.mark.parametrize("command", ["scan", "verify"])
def test_shards_wait_for_the_parity_of_a_mount(archive, rng, shards, command):
    archive.volume.run("config", archive.backing, "parity=5%")
    write_tree(archive.volume.mount().mnt, random_files(rng, dict.fromkeys(NAMES, 20_000)))
    assert take(archive, *shards(command=command)).summary["ok"] == len(NAMES)
    assert health(archive)["parity"]["files"] == len(NAMES)


def test_shards_must_cover_the_path(archive, contents, shards):
    files = shards(top=archive.top / "d1")
    is_unfinished(archive, take(archive, *files, rc=2), "no shard has checked 12 of the files")
    assert take(archive, *files, path="d1").summary["ok"] == 6
    assert health(archive, path="d1")["last_scrub"]["succeeded"]
    assert health(archive)["last_successful_scrub"] is None

    files = shards("--exclude", "d1")
    is_unfinished(archive, take(archive, *files, rc=2), "no shard has checked 6 of the files")
    assert take(archive, *files, "--exclude", "d1").summary["ok"] == 12
    flip(archive.top / BAD, 0)
    assert take(archive, *shards(), path="d0", rc=1).statuses == {BAD: "corrupt"}


@pytest.mark.parametrize("copied_first", [True, False])
def test_shards_of_a_copy_verify_nothing(sandbox, archive, contents, shards, copied_first):
    copy = Archive(sandbox, "unmounted", backing=sandbox.folder())
    flip(archive.top / BAD, 0)
    files = None if copied_first else shards()
    wait_for_tick()
    run("cp", "-aT", archive.top, copy.top)
    flip(copy.top / BAD, 0)
    files = files or shards()
    # As on two disks that were filled alike.
    for file in files:
        lines = lines_of(file)
        for check in (line["check"] for line in lines if line.get("status") == "ok"):
            check["inode"] = (copy.top / check["path"]).stat().st_ino
        rewrite(file, lines)
    is_unfinished(copy, take(copy, *files, rc=2), "volume")
    assert verified(copy) <= {BAD}


@pytest.mark.parametrize("command", ["scan", "verify"])
def test_another_machine_has_other_paths_and_inode_numbers(archive, rng, shards, command):
    (archive.adopt if command == "scan" else archive.fill)(random_files(rng))
    files = shards(command=command)
    for file in files:
        lines = lines_of(file)
        for line in lines[:-1]:
            line["path"] = f"/elsewhere/{line['check']['path']}"
            line["check"]["inode"] += 2**40
        rewrite(file, lines)
    assert take(archive, *files).summary["ok"] == 4


def test_the_form_of_the_files(sandbox, archive, contents, shards):
    one, two = shards()
    joined = "".join(line for pair in zip(*(file.read_text().splitlines(True) + ["\n"] * 20
                                            for file in (one, two))) for line in pair)
    assert take(archive, "-", input=joined).summary["ok"] == len(NAMES)
    one.write_bytes(b"\xef\xbb\xbf" + one.read_bytes().replace(b"\n", b"\r\n"))
    two.write_bytes(two.read_bytes().rstrip())
    assert archive.json("scrub", "--import", one, "--import", two, archive.top,
                        rc=3).summary["finished"]

    line, junk = lines_of(two)[0], sandbox.folder() / "junk"
    wrong = [{**line, "status": "fine"}, {**line, "shard": {**line["shard"], "number": 3}},
             {**line, "shard": {**line["shard"], "count": 2**40}},
             *({**line, "check": {**line["check"], **change}} for change in (
                 {"digest": "00" * 999}, {"algorithm": "x"}, {"read": "x"}, {"path_hex": "zz"},
                 {"size": -1}))]
    for text in ("corrupt a\n", "[1]", '{"a":', "x" * 5_000_000, *map(json.dumps, wrong),
                 archive.run("verify", archive.top, "--json").stdout):
        junk.write_text(text)
        is_unfinished(archive, take(archive, one, two, junk, rc=2), "junk, line 1: it is no output")
    is_unfinished(archive, take(archive, one, two, junk.parent, rc=2), "Is a directory")
    is_unfinished(archive, take(archive, one, two, f"{junk}2", rc=2), "No such file")


def test_a_line_leads_nowhere_else(sandbox, archive, contents, shards):
    [file] = shards(count=1)
    outside = sandbox.folder() / "outside"
    outside.write_bytes(b"data")
    lines = lines_of(file)
    lines[0]["status"] = "corrupt"
    lines[0]["check"].update(path=os.path.relpath(outside, archive.top),
                             inode=outside.stat().st_ino, ctime_ns=outside.stat().st_ctime_ns)
    rewrite(file, lines)
    take(archive, file, rc=2)
    assert set(column(archive, "status")) == set(NAMES) and not os.listxattr(outside)


def test_an_old_import_changes_nothing(sandbox, archive, contents, shards):
    good = sandbox.folder()
    write_tree(good, contents)
    flip(archive.top / BAD, 0)
    old = shards()
    archive.run("repair", archive.top, "--from", good)
    scrub(archive)
    times, last = column(archive, "verified_ns"), sql(archive, "SELECT ended_ns FROM scrubs")
    sql(archive, "UPDATE scrubs SET bytes = 7")  # To know it by.
    assert take(archive, *old).statuses == {}
    assert {**column(archive, "verified_ns"), BAD: times[BAD]} == times
    assert "corrupt" not in history(archive, BAD)
    state = health(archive)
    assert state["last_scrub"]["bytes"] == state["last_successful_scrub"]["bytes"] == 7
    assert sql(archive, "SELECT max(ended_ns) FROM scrubs") == last


@pytest.mark.parametrize("ahead_s", [0, 30])
def test_only_a_later_check_clears_damage(archive, contents, shards, ahead_s):
    files = shards()
    for file in files:
        lines = lines_of(file)
        for line in lines:
            line.get("summary", line)["shard"]["started_ns"] += ahead_s * 10**9
        rewrite(file, lines)
    # As when rot is found, which unlike flip leaves the ctime alone.
    sql(archive, "UPDATE files SET status = 'corrupt', damaged_ns = ? WHERE path = ?",
        time.time_ns(), BAD)
    assert take(archive, *files, rc=1).statuses == {BAD: "corrupt"}
    assert max(column(archive, "verified_ns").values()) < time.time_ns()
    assert take(archive, *shards()).statuses == {}
    assert history(archive, BAD)[-1] == "repaired"


def test_a_new_hard_link_does_not_clear_later_damage(archive, contents, shards):
    os.link(archive.top / BAD, archive.top / "link")
    files = shards()
    sql(archive, "UPDATE files SET status = 'corrupt', damaged_ns = ? WHERE path = ?",
        time.time_ns(), BAD)
    assert take(archive, *files, rc=1).statuses == {BAD: "corrupt", "link": "corrupt"}


def test_a_clock_far_ahead_verifies_nothing(archive, contents, shards):
    flip(archive.top / BAD, 0)
    [file] = shards(count=1)
    lines = lines_of(file)
    for line in lines:
        line.get("summary", line)["shard"]["started_ns"] += DAY_NS
    rewrite(file, lines)
    is_unfinished(archive, take(archive, file, rc=1), "in the future", rc=1)
    assert not verified(archive) and health(archive, rc=1)["damaged"] == [BAD]


def test_files_that_changed_since_are_not_verified(archive, contents, shards):
    files = shards()
    edited, retagged, replaced, deleted = NAMES[:4]
    (archive.top / edited).write_bytes(b"other")
    flip(archive.top / retagged, 0)
    shutil.copy2(archive.top / replaced, archive.top / "copy")
    os.rename(archive.top / "copy", archive.top / replaced)
    (archive.top / deleted).unlink()
    (archive.top / "added").write_bytes(b"new")
    outcome = take(archive, *files, rc=1)
    assert outcome.statuses == {deleted: "missing"}
    assert (outcome.summary["skipped"], outcome.summary["finished"]) == (4, True)
    for name in edited, retagged, replaced, "added":
        assert f"skipped {archive.top / name}: " in outcome.stderr
    assert verified(archive) == set(NAMES[4:])


@pytest.mark.parametrize("action, name, rc", [
    (f"touch {BAD}", BAD, 1), (f"chmod 600 {BAD}", BAD, 1), (f"mv {BAD} moved", "moved", 1),
    ("mv d1 moved", "moved/f4", 1), (f"echo new >{BAD}", None, 0), (f"rm {BAD}", None, 3)])
@pytest.mark.parametrize("through_mount", [False, True])
def test_damage_follows_a_file_that_changed_since(archive, contents, shards, action, name, rc,
                                                  through_mount):
    flip(archive.top / BAD, 0)
    files = shards()
    if through_mount:
        with in_mount(archive) as top:
            run("bash", "-c", action, cwd=top)
    else:
        run("bash", "-c", action, cwd=archive.top)
    # An edit outside the mount puts no damage right, and a deletion there is a loss.
    if not through_mount and not name:
        name, rc = BAD, 1
    assert take(archive, *files, rc=rc).summary["finished"]
    state = health(archive, rc=int(rc == 1))
    assert state["damaged"] + state["missing"] == [name] * bool(name)


def test_hard_links_and_parity(archive, contents, shards):
    os.link(archive.top / BAD, archive.top / "link")
    archive.volume.run("config", archive.top, "parity=5%")
    assert len(take(archive, *shards(), rc=3).statuses) == len(NAMES) + 1
    assert health(archive)["unprotected"] == len(NAMES)
    take(archive, *shards(command="scan"))
    assert health(archive)["parity"]["files"] == len(NAMES)
    flip(archive.top / BAD, 0)
    assert take(archive, *shards(), rc=1).statuses == {BAD: "corrupt", "link": "corrupt"}
    scrub(archive, "--known-bad")
    assert harness.file_digest("sha1", archive.top / "link") == digest("sha1", contents[BAD])
    assert health(archive)["healed"] == 1


def test_an_edit_is_taken_in_only_by_scan_changed(archive, contents, shards):
    (archive.top / BAD).write_bytes(b"edited")
    old = shards(command="scan")
    assert take(archive, *old, rc=3).statuses == {BAD: "changed"}
    take(archive, *shards("--changed", command="scan"))
    assert take(archive, *old, rc=3).statuses == {}
    assert [event for event, name in events(archive) if name == BAD][-2:] == ["changed", "accepted"]
    assert column(archive, "digest")[BAD].hex() == digest("sha1", b"edited")


@pytest.mark.timeout(600)
def test_memory_does_not_grow_with_the_lines(sandbox, archive, contents, shards, long):
    count = 1_000_000 if long else 60_000
    [file] = shards(count=1)
    *lines, last = lines_of(file)
    template = json.dumps({**lines[0], "path": "x" * 900, "shard": {**lines[0]["shard"], "line": 0},
                           "check": {**lines[0]["check"], "path": "gone", "inode": 1}})
    with open(file, "w") as output:
        output.writelines(json.dumps(line) + "\n" for line in lines)
        for number in range(len(lines) + 1, count):
            output.write(template.replace('"line": 0', f'"line": {number}') + "\n")
        last["summary"]["shard"]["line"] = count
        output.write(json.dumps(last))
    done = run("/usr/bin/time", "-f%M", archive.volume.program, "scrub", archive.top, "--import",
               file)
    assert "1 of 1 shards finished" in done.stdout
    assert archive.volume.sanitized or int(done.stderr) * KIB < 36 * MIB
    assert file.stat().st_size > 60 * MIB


def test_usage(archive, contents):
    before = database(archive).read_bytes()
    refused(archive.run("scrub", archive.top, "--import", "a", "--time=1h", rc=2), "--import goes")
    refused(archive.run("scrub", "--import", "a", rc=2, cwd=archive.top), "exactly one path")
    assert database(archive).read_bytes() == before
