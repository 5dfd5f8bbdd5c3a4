"""The catalogue is never a risk: lost, damaged, locked, full or read by a stranger."""

import os

import pytest

from archive import EVERYWHERE, PLAIN, Archive, archive_fixture, places, random_files  # noqa: F401
from catalog import database, events, health, locked, log, query, scrub, sql
from harness import digest, ok_tree, refused
from host import KIB, MIB, USER, run
from protection import set_parity
from trials import fill, write_at

HARMS = {
    "garbage": lambda path, rng: path.write_bytes(rng.randbytes(20 * KIB)),
    "cut short": lambda path, rng: os.truncate(path, 5000),
    "bad pages": lambda path, rng: path.write_bytes(
        path.read_bytes()[:4096] + rng.randbytes(path.stat().st_size - 4096)),
    "a folder": lambda path, rng: (path.unlink(), path.mkdir()),
}


@places(*EVERYWHERE)
@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_catalogue_is_set_aside_and_rebuilt(archive, rng, harm):
    archive.fill(random_files(rng))
    archive.volume.damage("small", 0)
    scrub(archive, rc=1)
    HARMS[harm](database(archive), rng)
    for command in "health", "diff", "log":
        refused(query(archive, command, rc=2), "damaged", "scrub")
    assert archive.json("verify", archive.top / "sub").summary["ok"] == 2

    outcome = scrub(archive, rc=1)
    assert outcome.statuses == {"small": "corrupt"} and "set aside" in outcome.stderr
    assert database(archive).with_suffix(".db.damaged").exists()
    state = health(archive, rc=1)
    assert (state["files"], state["damaged"]) == (4, ["small"])


@places(*EVERYWHERE)
@pytest.mark.parametrize("command", ["scan", "scrub"])
def test_a_deleted_catalogue_is_missed_and_rebuilt(archive, rng, command):
    archive.fill(random_files(rng))
    scrub(archive)
    database(archive).unlink()
    refused(query(archive, "health", rc=2), "no catalogue")
    assert "is gone" in archive.run(command, archive.top).stderr
    assert health(archive)["files"] == 4
    assert archive.run(command, archive.top).stderr == ""


def test_no_flipped_bit_in_it_makes_damage_ok_or_crashes_a_command(archive, rng, long):
    archive.fill(random_files(rng))
    archive.volume.damage("small", 0)
    scrub(archive, rc=1)
    sound = database(archive).read_bytes()
    used = [at for at, byte in enumerate(sound) if byte]
    for at in rng.sample(used, 1000 if long else 40):
        database(archive).write_bytes(sound[:at] + bytes([sound[at] ^ 1 << rng.randrange(8)]) +
                                      sound[at + 1:])
        for command in "health", "diff", "log":
            assert 0 <= query(archive, command, rc=None).returncode <= 3
        assert archive.run("scrub", archive.top, rc=None).returncode in (1, 2)
        assert archive.json("verify", archive.top, rc=1).statuses == {"small": "corrupt"}


def test_a_later_release_s_catalogue_is_left_alone(archive, rng):
    archive.fill(random_files(rng))
    sql(archive, "PRAGMA user_version = 99")
    before = database(archive).read_bytes()
    for command in "scrub", "health":
        refused(query(archive, command, rc=2), "later release")
    assert "later release" in archive.run("scan", archive.top).stderr
    assert database(archive).read_bytes() == before


@places("mounted", "mounted-encrypted")
def test_the_mount_does_not_wait_for_a_locked_catalogue(archive, rng):
    archive.fill(random_files(rng))
    with locked(archive):
        archive.volume.sh("rm small; mv sub other; echo 1 >new; sync new; cat other/medium >copy",
                          timeout=20)
        assert ok_tree(archive.top) == 5
    assert events(archive)[-2:] == [("removed", "small"), ("moved", "other")]


@places("mounted")
def test_parity_does_not_wait_for_a_locked_catalogue(archive, rng):
    """Or its backlog would overflow, and hold up the mount's requests."""
    archive.fill({"small": b"1"})
    set_parity(archive, 5)
    archive.adopt({"unrecorded": rng.randbytes(5 * MIB)})
    with locked(archive):
        write_at(archive.top / "unrecorded", 0, b"new")
        run(archive.volume.program, "unmount", archive.top, timeout=20)
    archive.volume.wait()


@pytest.mark.root
@pytest.mark.parametrize("place", PLAIN)
def test_a_full_disk_costs_no_history_and_verify_still_works(sandbox, rng, place):
    disk = sandbox.disk("ext4")
    archive = Archive(sandbox, place, disk=disk)
    archive.fill(random_files(rng))
    before = events(archive)
    fill(disk)
    assert "catalogue" in archive.run("scrub", archive.top, rc=2).stderr
    assert archive.json("verify", archive.top).summary["ok"] == 4
    assert events(archive) == before


@places("mounted-encrypted", "unmounted-encrypted")
def test_it_shows_no_digest_of_an_encrypted_volume(archive):
    archive.fill({"one": b"secret", "two": b"secret"})
    scrub(archive)
    stored = database(archive).read_bytes()
    for algorithm in "sha1", "md5", "xxh3":
        value = digest(algorithm, b"secret")
        assert bytes.fromhex(value) not in stored and value.encode() not in stored
    assert sql(archive, "SELECT count(DISTINCT digest) FROM files") == [(2,)]

    secret = [] if archive.mounted else ["--passfile", archive.volume.passfile]
    assert log(archive, *secret, path="one")[0]["digest"] == digest("sha1", b"secret")
    assert "sha1" not in run(archive.volume.program, "log", archive.backing).stdout


@pytest.mark.root
def test_root_leaves_it_to_the_owner_and_follows_no_link(sandbox, rng):
    archive = Archive(sandbox, "unmounted", owner=USER)
    archive.fill({})
    database(archive).unlink()
    (victim := sandbox.folder() / "victim").write_bytes(b"")
    database(archive).symlink_to(victim)
    scrub(archive, user=None)
    assert victim.read_bytes() == b""
    assert database(archive).lstat().st_mode & 0o077 == 0
    assert scrub(archive).stderr == ""


def test_it_uses_no_shared_memory_which_nfs_lacks(archive):
    archive.fill({"file": b"1"})
    assert sql(archive, "PRAGMA journal_mode") == [("delete",)]
