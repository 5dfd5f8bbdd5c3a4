"""With hidden names, commands take and print the paths that they do on any encrypted volume."""

import os
import re
import shutil
import unicodedata

import pytest

from archive import Archive, listing, write_tree
from catalog import in_mount
from harness import AWKWARD_NAMES, BLOCK, attr, refused
from hidden_names import UNDECRYPTED
from host import run, wait_until
from protection import protected, set_parity

LONG = "é" * 127 + "x"
STATES = ["unmounted", "mounted"]


def contents_of(rng):
    names = ["a", "z", "sub/b", "sub/deep/c", "sub/deep/er/d", "gone/deep/e", f"{LONG}/{LONG}",
             "skip/f.tmp", "café/g", *AWKWARD_NAMES]
    return {name: rng.randbytes(2 * BLOCK + 1) for name in names} | {"sub/twin": b"=", "twin": b"="}


class Transcript:
    """What the commands print about one volume, without what must differ between two."""

    def __init__(self, archive):
        self.archive, self.lines = archive, []

    def say(self, command, *args, cwd=None, **options):
        top = self.archive.top
        done = self.archive.volume.run(command, *args, rc=None, cwd=cwd or top.parent, **options)
        text = f"{done.stdout}{done.stderr}".replace(str(top), "TOP")
        text = re.sub(r"sumfs: .* is stored as .*\n| \(stored as \S*\)", "", text)
        text = re.sub(r"\d{4}-\d\d-\d\dT\S+", "TIME", text)
        lines = text.splitlines()
        if command in ("scrub", "diff", "log", "health", "accept") or "--missing" in args:
            lines.sort()
        self.lines += [f"$ {command}: {done.returncode}", *lines]


def life_of(archive, contents, copy):
    """Every command, on files that are sound, damaged, moved and lost."""
    archive.fill(contents)
    volume, top, transcript = archive.volume, archive.top, Transcript(archive)
    say = transcript.say
    with in_mount(archive) as mnt:
        (mnt / "way").symlink_to("sub/deep")
        (mnt / "link").symlink_to("way/c")
    say("scrub", top)
    say("manifest", top)
    say("manifest", top / "sub", "--exclude", "er")
    say("manifest", "./link", "way/er/d", cwd=top)
    say("dupes", top, top / "sub")
    say("verify", top / "nothing", top / "a/b", top / "sub/no/such")
    for name in "a", "sub/deep/c", f"{LONG}/{LONG}", "skip/f.tmp", "café/g":
        volume.damage(name, BLOCK + 5)
    say("verify", top, "--exclude", "*.tmp")
    say("verify", top / "link", top / LONG)
    say("verify", "--files-from", "-", input="a\0sub/deep\0z\0", cwd=top)
    wanted = {unicodedata.normalize("NFD", name).replace("sub/", "sub\\"): data
              for name, data in contents.items() if name not in AWKWARD_NAMES}
    say("verify", top, "--manifest", "-", input=listing(wanted | {"absent": b""}))
    say("scrub", top / "sub")
    say("scrub", top, "--exclude", "skip")
    say("health", top)
    say("repair", top / "sub/deep/c", "--from", copy / "sub/deep/c")
    say("repair", top, "--from", copy)

    with in_mount(archive) as mnt:
        (mnt / "sub/deep").rename(mnt / "moved")
        (mnt / LONG / LONG).unlink()
        (mnt / "added").write_bytes(b"new")
    shutil.rmtree(volume.stored("gone"))
    volume.stored("z").unlink()
    wait_until(lambda: not (archive.mounted and ((top / "gone").exists() or (top / "z").exists())),
               "the mount has forgotten them")
    say("diff", top)
    say("scrub", top)
    say("health", top / "gone/deep")
    for path in top, top / "moved/c", top / LONG / LONG, top / "gone/deep/e":
        say("log", path)
    say("accept", top / "z")
    say("repair", top / "gone/deep", "--from", copy / "gone/deep", "--missing")
    say("scan", top)
    say("health", top, "--quiet")
    say("diff", top)
    assert archive.read("gone/deep/e") == contents["gone/deep/e"]
    return transcript.lines


@pytest.mark.parametrize("state", STATES)
def test_every_command_says_what_it_says_without_hidden_names(sandbox, rng, state):
    contents, copy = contents_of(rng), sandbox.folder()
    write_tree(copy, contents)
    hidden, usual = (life_of(Archive(sandbox, f"{state}-{config}"), contents, copy)
                     for config in ("hidden", "encrypted"))
    assert hidden == usual
    assert {"missing TOP/gone/deep/e", f"repaired TOP/{LONG}/{LONG}"} <= set(hidden)
    assert hidden[-2:] == ["$ health: 0", "$ diff: 0"]


@pytest.mark.parametrize("state", STATES)
def test_a_report_of_damage_gives_the_backing_path_too(sandbox, state):
    archive = Archive(sandbox, f"{state}-hidden")
    archive.fill({"sub/f": b"content"})
    stored = archive.volume.stored("sub/f")
    archive.volume.damage("sub/f", 0)
    assert archive.json("verify", archive.top, rc=1).lines["sub/f"]["backing_path"] == str(stored)
    for command, *args in ["scrub"], ["scrub", "--older-than", "1d", "--bytes", "1"], ["health"]:
        done = archive.volume.run(command, archive.top, *args, rc=1)
        assert f"{archive.top}/sub/f is stored as {stored}\n" in done.stderr
    if archive.mounted:
        assert attr(archive.top / "sub/f", "sumfs.backing_path") == str(stored)
        assert f"{archive.backing}/sub/f (stored as {stored})" in archive.volume.log
        assert f"sumfs repair {archive.top}/sub/f --from" in archive.volume.log
        assert archive.volume.status()["damaged"] == [f"{archive.backing}/sub/f"]
    else:
        archive.run("verify", stored, rc=1)


@pytest.mark.parametrize("state", STATES)
def test_a_name_that_does_not_decrypt_is_reported_by_every_walk(sandbox, state):
    archive = Archive(sandbox, f"{state}-hidden")
    archive.fill({"sub/f": b"content"})
    archive.run("scrub", archive.top)
    stored = archive.volume.stored("sub/f")
    run("cp", "-a", stored, f"{stored} (conflicted copy)")
    (archive.backing / "lost+found").mkdir()
    shown = f"sub/{UNDECRYPTED}{stored.name} (conflicted copy)"
    for command in "verify", "scan", "scrub", "repair", "diff", "manifest":
        done = archive.volume.run(command, archive.top, rc=3)
        assert f"{shown}: its name does not decrypt" in done.stderr and "lost" not in done.stderr
    outcome = archive.json("verify", archive.top, rc=3)
    assert outcome.statuses == {shown: "undecrypted"} and outcome.summary["ok"] == 2
    archive.run("verify", archive.top / shown)
    archive.run("verify", archive.top, "--exclude", f"{UNDECRYPTED}*")


@pytest.mark.parametrize("state", STATES)
def test_a_backup_of_the_backing_directory_repairs_and_restores(sandbox, rng, state):
    archive = Archive(sandbox, f"{state}-hidden")
    contents = archive.fill(contents_of(rng))
    archive.run("scrub", archive.top)
    run("cp", "-r", archive.backing, backup := sandbox.folder() / "backup")
    archive.volume.damage("sub/deep/c", 7)
    shutil.rmtree(archive.volume.stored(LONG))
    outcome = archive.json("repair", archive.top, "--from", backup, "--missing")
    assert outcome.summary["repaired"] == 2
    assert {name: archive.read(name) for name in contents} == contents
    assert archive.json("scrub", archive.top).summary["ok"] == len(contents)


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("kind", ["hidden", "encrypted"])
def test_files_that_are_made_anew_in_a_lost_directory_are_not_missing(sandbox, state, kind):
    archive = Archive(sandbox, f"{state}-{kind}")
    archive.fill({"d/again": b"first", "d/sub/lost": b"lost"})
    archive.run("scrub", archive.top)
    shutil.rmtree(archive.volume.stored("d"))
    wait_until(lambda: not (archive.top / "d").exists(), "the mount has forgotten it")
    archive.run("scrub", archive.top, rc=1)
    with in_mount(archive) as mnt:
        write_tree(mnt, {"d/again": b"second"})
    assert archive.json("scrub", archive.top, rc=1).statuses == {"d/sub/lost": "missing"}
    archive.run("accept", archive.top / "d/sub/lost")
    archive.run("scrub", archive.top)


def test_without_the_key_paths_are_the_stored_ones(sandbox):
    archive = protected(sandbox, "unmounted-hidden")
    archive.fill({f"{LONG}/f": b"content", LONG[1:]: b"more"})
    archive.run("scrub", archive.top)
    archive.volume.damage(f"{LONG}/f", 0)
    set_parity(archive, 6, archive.top / LONG)
    done = sandbox.sumfs("repair", archive.top, "--no-key", start_new_session=True)
    assert done.stdout.startswith(f"healed {archive.volume.stored(LONG + '/f')} 0-6\n2 files, 1 ok")
    metrics = sandbox.sumfs("health", archive.top, "--prometheus", start_new_session=True).stdout
    assert re.search(r"^sumfs_files\S* 2$", metrics, re.M)
    for command in "health", "diff", "log":
        refused(sandbox.sumfs(command, archive.top, rc=None, start_new_session=True), "--passfile")


def test_the_passphrase_is_read_once_and_a_wrong_one_makes_nothing_missing(sandbox):
    archive = Archive(sandbox, "unmounted-hidden")
    contents = archive.fill({"sub/f": b"content", "sub/g": b"more"})
    secret, paths = archive.volume.passfile.read_text(), [archive.top / name for name in contents]
    for args in ["verify", *paths], ["scan", *paths], ["log", paths[0]]:
        sandbox.sumfs(*args, "--passfile", "/dev/stdin", input=secret)
    (names := sandbox.folder() / "list").write_text(listing({paths[0]: b"content"}))
    done = sandbox.sumfs("verify", "--manifest", names, "--passfile", "/dev/stdin", input="no",
                         rc=2)
    assert "wrong passphrase" in done.stderr and "missing" not in done.stdout


def test_a_deep_tree_is_walked_whole(sandbox):
    archive = Archive(sandbox, "unmounted-hidden")
    contents = archive.fill({os.path.join(*"d" * depth, name): b"x"
                             for depth in range(20) for name in "az"})
    assert archive.run("manifest", archive.top).stdout == listing(dict(sorted(contents.items())))
