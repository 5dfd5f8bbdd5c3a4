"""Files that are gone: noticed, told from moves, kept on the books, accepted and restored."""

import os
import shutil

import pytest

from archive import (EVERYWHERE, PLAIN, Archive, archive_fixture, listing, places,  # noqa: F401
                     random_files, snapshot, write_tree)
from catalog import diff, events, health, history, in_mount, objects, query, scrub, unmounted
from harness import BLOCK, flip, refused
from host import MIB, USER, run
from protection import protected

LARGE = "sub/deep/large"


def copy_of(sandbox, contents):
    write_tree(copy := sandbox.folder(), contents)
    return copy


@places(*EVERYWHERE)
def test_a_deleted_file_is_missing_until_it_is_back(archive, sandbox, rng):
    archive.fill(random_files(rng))
    scrub(archive)
    away = sandbox.folder() / "away"
    (archive.backing / LARGE).rename(away)
    assert diff(archive) == [f"removed {LARGE}"]
    for command in "verify", "scan":
        assert archive.json(command, archive.top).lines == {}
    for _ in range(2):
        assert scrub(archive, rc=1).statuses == {LARGE: "missing"}
        state = health(archive, rc=1)
        assert (state["missing"], state["files"]) == ([LARGE], 3)
    away.rename(archive.backing / LARGE)
    assert scrub(archive).summary["ok"] == 4
    assert history(archive, LARGE) == ["added", "missing", "added"]


@places(*EVERYWHERE)
def test_what_goes_through_the_mount_is_not_missing(archive, rng):
    archive.fill(random_files(rng))
    scrub(archive)
    with in_mount(archive) as top:
        (top / "small").unlink()
        (top / "sub").rename(top / "other")
        (top / "other/medium").rename(top / "empty")
    assert diff(archive, rc=0) == []
    assert scrub(archive).summary["ok"] == 2
    assert history(archive, "small") == ["added", "removed"]
    assert events(archive, path="other/deep/large") == [("added", LARGE), ("moved", "other")]


@pytest.mark.parametrize("place", ["unmounted", "unmounted-encrypted"])
@pytest.mark.parametrize("how", ["file", "directory", "scan"])
def test_table_and_parity_stay_until_the_loss_is_accepted(sandbox, rng, place, how):
    archive = protected(sandbox, place)
    archive.fill({"kept": b"1", "sub/large": rng.randbytes(8 * MIB)})
    scrub(archive)
    before = objects(archive)
    shutil.rmtree(archive.backing / "sub")
    archive.run("scan", archive.top)
    scrub(archive, rc=1)
    assert objects(archive) == before

    if how == "scan":
        archive.run("scan", archive.top, "--changed")
    else:
        done = archive.run("accept", archive.top / ("sub/large" if how == "file" else ""))
        assert done.stdout.startswith(f"accepted {archive.top}/sub/large\n")
    assert health(archive)["missing"] == []
    assert scrub(archive).lines == {}
    assert len(objects(archive)) == len(before) - 2
    assert history(archive, "sub/large") == ["added", "missing", "accepted"]


@places(*PLAIN)
def test_accepting_a_directory_takes_only_the_losses_that_were_reported(archive, rng):
    archive.fill(random_files(rng))
    (archive.backing / "small").unlink()
    scrub(archive, rc=1)
    (archive.backing / LARGE).unlink()
    archive.volume.damage("sub/medium", 0)
    archive.run("accept", archive.top)
    assert scrub(archive, rc=1).statuses == {LARGE: "missing", "sub/medium": "corrupt"}
    assert "No such file" in archive.run("accept", archive.top / "never", rc=2).stderr


@places(*EVERYWHERE)
@pytest.mark.parametrize("command", ["scan", "scrub"])
def test_moves_are_found_by_inode_and_then_by_digest(archive, rng, command):
    archive.fill(random_files(rng))
    archive.run("scan", archive.top)
    (archive.backing / "lost+found").mkdir()
    (archive.backing / LARGE).rename(archive.backing / "lost+found/#12")
    run("cp", "-a", archive.backing / "small", archive.backing / "copied")
    (archive.backing / "small").unlink()
    assert f"moved {LARGE} -> lost+found/#12" in diff(archive)
    if not archive.volume.encrypted:
        assert diff(archive) == ["moved small -> copied", f"moved {LARGE} -> lost+found/#12"]
    archive.run(command, archive.top)
    assert health(archive)["missing"] == []
    assert events(archive, path="copied") == [("added", "small"), ("moved", "copied")]
    assert events(archive, path="lost+found/#12")[0] == ("added", LARGE)


def test_neither_an_old_duplicate_nor_a_reused_inode_is_a_move(archive, rng):
    data = rng.randbytes(BLOCK)
    archive.fill({"one": data, "twin": data, "other": rng.randbytes(BLOCK), "empty": b""})
    for name in "one", "other", "empty":
        (archive.top / name).unlink()
    write_tree(archive.top, {"new": rng.randbytes(BLOCK), "newer": rng.randbytes(9)})
    assert diff(archive) == [
        "removed empty", "added new", "added newer", "removed one", "removed other"]
    assert set(scrub(archive, rc=1).statuses) == {"one", "other", "empty"}


@pytest.mark.root
@pytest.mark.parametrize("place", PLAIN)
def test_a_directory_that_cannot_be_read_is_an_error_and_hides_its_names(sandbox, rng, place):
    archive = Archive(sandbox, place, owner=USER)
    if archive.mounted:
        archive.volume.mount()
    archive.volume.call(write_tree, archive.top, {"closed/secret1": b"1", "closed/secret2": b"2",
                                                  "closed/in/secret3": b"3", "open": b"4"})
    archive.run("scan", archive.top)
    (archive.backing / "closed/secret1").unlink()
    archive.volume.damage("closed/secret2", 0)
    scrub(archive, rc=1)
    (archive.backing / "closed/in/secret3").unlink()
    os.chown(archive.backing / "closed", 0, 0)

    for mode in 0o700, 0o711:
        (archive.backing / "closed").chmod(mode)
        outcome = scrub(archive, rc=2)
        assert outcome.statuses == {"closed": "error"} and "secret" not in outcome.stderr
        assert diff(archive, rc=2) == []
        state = health(archive)
        assert state["files"] == 1 and not state["last_scrub"]["succeeded"]
        assert events(archive) == [("added", "open")]
        for command in "health", "log", "diff":
            known, unknown = (query(archive, command, path=f"closed/secret{i}", rc=None)
                              for i in (1, 9))
            assert (known.returncode, known.stdout) == (unknown.returncode, unknown.stdout)
        archive.run("scan", archive.top, "--changed", rc=2)
    (archive.backing / "closed").chmod(0o755)
    assert health(archive, rc=1)["missing"] == ["closed/secret1"]


@pytest.mark.root
@places("mounted")
def test_other_users_of_a_mount_get_no_catalogue(archive, rng):
    archive.volume.mount("allow_other")
    write_tree(archive.top, random_files(rng))
    scrub(archive)
    for command in "scrub", "health", "diff", "log":
        refused(query(archive, command, user=USER, rc=2), "only root")
        refused(run(archive.volume.program, command, archive.backing, user=USER, rc=2))
    assert archive.run("scan", archive.top, user=USER).stderr == ""


@pytest.mark.root
@places(*PLAIN)
def test_an_absent_filesystem_is_an_error_and_no_loss(archive, sandbox, rng):
    disk = sandbox.disk("ext4")
    nested = archive.backing / "nested"
    nested.mkdir()
    run("mount", "--bind", disk.path, nested)
    archive.fill({"file": b"1"})
    write_tree(nested, {"a": rng.randbytes(8 * MIB), "in/b": b"2"})
    assert scrub(archive, "--cross-mounts").summary["ok"] == 3
    before = objects(archive)
    run("umount", "-l", nested)
    if archive.mounted:
        archive.volume.remount()

    for args in [], ["--cross-mounts"]:
        outcome = scrub(archive, *args, rc=2)
        assert outcome.statuses == {"nested": "error"} and "absent" in outcome.stderr
        assert diff(archive, *args, rc=2) == []
        assert "absent" in archive.run("scan", archive.top, "--changed", *args).stderr
    archive.run("accept", archive.top, rc=2)
    assert health(archive)["files"] == 3 and objects(archive) == before
    archive.run("accept", archive.top / "nested")
    assert scrub(archive).summary["files"] == 1


@pytest.mark.root
def test_subvolumes_repeat_inode_numbers_and_snapshots_are_left_out(sandbox, rng):
    archive = Archive(sandbox, "unmounted", disk=sandbox.disk("btrfs"))
    for name in "one", "two":
        run("btrfs", "subvolume", "create", archive.top / name)
        write_tree(archive.top / name, {"file": rng.randbytes(BLOCK)})
        os.utime(archive.top / name / "file", (1, 1))
        os.link(archive.top / name / "file", archive.top / name / "link")
    archive.fill({})
    run("btrfs", "subvolume", "snapshot", "-r", archive.top / "one", archive.top / "snapshot")
    outcome = scrub(archive)
    assert (outcome.summary["ok"], outcome.summary["skipped"]) == (2, 1)
    assert health(archive)["files"] == 2
    flip(archive.top / "two/file", 0)
    assert scrub(archive, rc=1).statuses == {"two/file": "corrupt"}


@pytest.mark.parametrize("place", EVERYWHERE)
def test_missing_files_are_restored_from_the_copy(sandbox, rng, place):
    archive = protected(sandbox, place)
    contents = archive.fill(random_files(rng) | {"sub/holes": bytes(3 * MIB) + b"x" + bytes(MIB)})
    scrub(archive)
    mtimes = {name: (archive.backing / name).stat().st_mtime_ns for name in contents}
    copy = copy_of(sandbox, contents | {"never-here": b"1"})
    (copy / "sub").chmod(0o750)
    (copy / LARGE).chmod(0o440)
    shutil.rmtree(archive.backing / "sub")
    (archive.backing / "empty").unlink()
    gone = set(contents) - {"small"}

    assert archive.json("repair", archive.top, "--from", copy).lines == {}
    before = snapshot(archive.backing)
    outcome = archive.json("repair", archive.top, "--from", copy, "--missing", "--dry-run", rc=1)
    assert {name for name, line in outcome.lines.items() if line["would_repair"]} == gone
    assert snapshot(archive.backing) == before

    outcome = archive.json("repair", archive.top, "--from", copy, "--missing")
    assert {name for name, line in outcome.lines.items() if line["repaired"]} == gone
    assert health(archive)["missing"] == [] and diff(archive, rc=0) == []
    assert history(archive, LARGE) == ["added", "missing", "repaired"]
    for name, data in contents.items():
        assert (archive.backing / name).stat().st_mtime_ns == mtimes[name]
        assert archive.read(name) == data
    assert [(archive.backing / name).stat().st_mode & 0o777 for name in ("sub", LARGE)] == [
        0o750, 0o440]
    assert archive.json("verify", archive.top).summary["ok"] == len(contents)


@places(*EVERYWHERE)
def test_a_copy_that_differs_restores_nothing(archive, sandbox, rng):
    contents = archive.fill(random_files(rng))
    scrub(archive)
    copy = copy_of(sandbox, contents)
    flip(copy / LARGE, MIB)
    (copy / "small").unlink()
    (copy / "sub/medium").rename(copy / "elsewhere")
    (copy / "sub/medium").symlink_to("../elsewhere")
    shutil.rmtree(archive.backing / "sub")
    (archive.backing / "small").unlink()
    outcome = archive.json("repair", archive.top, "--from", copy, "--missing", rc=1)
    assert outcome.statuses == dict.fromkeys(["small", "sub/medium", LARGE], "missing")
    assert "another digest" in outcome.stderr and "no such file" in outcome.stderr
    assert sorted(os.listdir(archive.backing)) == [".sumfs", "empty"]
    assert len(health(archive, rc=1)["missing"]) == 3


@places(*PLAIN)
def test_restoring_replaces_nothing_and_follows_no_link(archive, sandbox, rng):
    copy = copy_of(sandbox, archive.fill(random_files(rng)))
    outside = sandbox.folder()
    shutil.rmtree(archive.backing / "sub")
    (archive.backing / "sub").symlink_to(outside)
    (archive.backing / "small").unlink()
    (archive.backing / "small").symlink_to(outside / "small")
    assert archive.json("repair", archive.top, "--from", copy, "--missing",
                        rc=1).summary["missing"] == 3
    assert os.listdir(outside) == []
    assert sorted(os.listdir(archive.backing)) == [".sumfs", "empty", "small", "sub"]


@places(*PLAIN)
@pytest.mark.parametrize("name", [LARGE, "sub/deep", "sub"])
def test_a_path_that_is_gone_can_be_named(archive, sandbox, rng, name):
    contents = archive.fill(random_files(rng))
    copy = copy_of(sandbox, contents)
    shutil.rmtree(archive.backing / "sub")
    if archive.mounted:
        archive.volume.remount()
    archive.run("repair", archive.top / name, "--from", copy / name, "--missing")
    assert archive.read(LARGE) == contents[LARGE]
    assert (archive.top / "sub/medium").exists() == (name == "sub")


@places(*PLAIN)
def test_a_manifest_names_the_missing_files_where_the_catalogue_cannot(archive, sandbox, rng):
    contents = random_files(rng)
    copy = copy_of(sandbox, contents)
    archive.fill({"small": contents["small"]})
    manifest = sandbox.folder() / "SHA1SUMS"
    manifest.write_text(listing(contents))
    outcome = archive.json("repair", archive.top, "--from", copy, "--missing", "--manifest",
                           manifest)
    assert outcome.summary["repaired"] == 3
    run("sha1sum", "-c", manifest, cwd=archive.top)
    assert health(archive)["files"] == 4

    (copy / "sub/outside").write_bytes(b"1")
    manifest.write_text(listing({"../outside": b"1"}))
    archive.run("repair", archive.top, "--from", copy / "sub/deep", "--missing", "--manifest",
                manifest, rc=1)
    assert not (archive.top.parent / "outside").exists()


def test_missing_needs_a_copy(sandbox):
    refused(sandbox.sumfs("repair", sandbox.path, "--missing", rc=2), "--from")


@places(*PLAIN)
@pytest.mark.parametrize("was", ["missing", "corrupt"])
@pytest.mark.parametrize("copy", ["rotten", "cut short", "sound"])
def test_only_a_sound_copy_put_back_by_hand_ends_the_alarm(archive, rng, was, copy):
    data = rng.randbytes(2 * BLOCK)
    archive.fill({"file": data})
    scrub(archive)
    path, before = archive.backing / "file", (archive.backing / "file").stat()
    flip(path, 0) if was == "corrupt" else path.unlink()
    assert scrub(archive, rc=1).statuses == {"file": was}

    draft = archive.backing / "draft"
    draft.write_bytes({"rotten": data[::-1], "cut short": data[:BLOCK], "sound": data}[copy])
    if copy == "cut short":
        os.utime(draft, ns=(before.st_atime_ns, before.st_mtime_ns))
    with unmounted(archive):
        draft.rename(path)
    for _ in range(2):
        outcome = scrub(archive, rc=int(copy != "sound"))
        assert outcome.statuses == ({} if copy == "sound" else {"file": "corrupt"})
    assert health(archive, rc=int(copy != "sound"))["missing"] == []


@places(*EVERYWHERE)
def test_a_file_that_is_moved_over_another_is_no_harmless_move(archive, rng):
    archive.fill({"one": rng.randbytes(BLOCK), "two": rng.randbytes(2 * BLOCK)})
    scrub(archive)
    with unmounted(archive):
        (archive.backing / "one").rename(archive.backing / "two")
    assert scrub(archive, rc=1).statuses == {"one": "missing"}
    assert history(archive, "two") == ["added", "changed"]


def test_accepting_losses_says_what_it_did(archive, rng):
    archive.fill(random_files(rng))
    refused(archive.run("accept", archive.top, rc=None), "no missing file")
    shutil.rmtree(archive.top / "sub")
    assert "accepted as lost: 2" in archive.run("scan", archive.top, "--changed").stderr
