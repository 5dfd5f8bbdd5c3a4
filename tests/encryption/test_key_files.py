"""Key files: making and changing them, and what bad or lost ones do."""

import contextlib
import fcntl
import itertools
import os
import re
import shutil
import signal
import struct
from pathlib import Path

import pytest

import reader
from harness import flip, opened
from host import is_mounted, run, sh, spawn, wait_until
from trials import key_paths, light_key_file, populate, reader_of, spliced
from vaults import vault_fixture  # noqa: F401
from vaults import SECRET, all_commands_refuse, is_refused, passfile


def rewritten(offset, number):
    def rewrite(path):
        body = spliced(path.read_bytes()[:-8], offset, struct.pack("<I", number))
        path.write_bytes(reader.with_checksum(body))
    return rewrite


KEY_HARMS = {
    "flipped": (lambda path: flip(path, 50), "damaged"),
    "cut": (lambda path: os.truncate(path, 60), "damaged"),
    "emptied": (lambda path: os.truncate(path, 0), "damaged"),
    "missing": (Path.unlink, "missing"),
    "version": (rewritten(8, 3), "version"),
    "passes": (rewritten(12, 2**32 - 1), "Argon2"),
    "no-passes": (rewritten(12, 0), "Argon2"),
    "memory": (rewritten(16, 2**32 - 1), "Argon2"),
    "lanes": (rewritten(20, 2**20), "Argon2"),
}


@pytest.mark.parametrize("name", KEY_HARMS)
def test_one_bad_key_file_is_survived_and_two_are_refused(sandbox, vault, name):
    harm, cause = KEY_HARMS[name]
    for path in key_paths(vault):
        good, logged = path.read_bytes(), len(vault.log)
        harm(path)
        assert (vault.mount().mnt / "f").read_bytes() == SECRET
        vault.unmount()
        assert re.search(rf"{path.name} .*{cause}", vault.log[logged:])
        path.write_bytes(good)
    for path in key_paths(vault):
        harm(path)
    all_commands_refuse(sandbox, vault, cause, vault.passfile)


def test_a_volume_that_lost_its_folder_does_not_pass_for_plain(sandbox):
    volume = sandbox.volume("encrypted", backing=sandbox.folder())
    volume.run("init", "--encrypt", volume.backing)
    shutil.rmtree(volume.backing / ".sumfs")
    all_commands_refuse(sandbox, volume, "missing", volume.passfile)
    is_refused(sandbox, volume.backing, "missing", "mount", volume.backing, volume.mnt)


def test_init_wants_an_empty_directory_and_a_passphrase(sandbox, vault):
    used, empty = sandbox.folder(), sandbox.folder()
    (used / ".hidden").touch()
    for top, cause, secret in ((used, "empty", vault.passfile),
                               (vault.backing, "empty|already", vault.passfile),
                               (empty, "empty", passfile(sandbox, b"\n"))):
        is_refused(sandbox, top, cause, "init", "--encrypt", top, "--passfile", secret)


def test_key_files_with_different_keys_are_refused(sandbox, vault):
    key_paths(vault)[0].write_bytes(light_key_file(os.urandom(32)))
    all_commands_refuse(sandbox, vault, "different keys", vault.passfile)


def test_a_folder_of_an_encrypted_volume_does_not_pass_for_plain(sandbox, vault):
    (vault.backing / "sub").mkdir()
    is_refused(sandbox, vault.backing, "encrypted", "mount", vault.backing / "sub", vault.mnt)


def test_a_mount_that_waited_for_init_does_not_serve_it_as_plain(sandbox):
    volume = sandbox.volume()
    lock = volume.backing / ".sumfs/lock"
    lock.parent.mkdir()
    with opened(lock) as fd:
        fcntl.flock(fd, fcntl.LOCK_EX)
        volume.daemon = spawn(volume.program, *volume.mount_args(), "-f")

        def is_waiting():
            with contextlib.suppress(FileNotFoundError):
                return lock in map(Path.readlink, Path(f"/proc/{volume.pid}/fd").iterdir())

        wait_until(is_waiting, "it waits for the lock")
        key_paths(volume)[0].write_bytes(light_key_file(os.urandom(32)))
    wait_until(lambda: is_mounted(volume.mnt) or volume.daemon.poll(), "it decides")
    assert not is_mounted(volume.mnt)
    volume.wait(2)


def test_a_backup_made_with_git_has_the_key(sandbox):
    volume = sandbox.volume("encrypted").mount()
    populate(volume, {"f": SECRET})
    volume.unmount()
    backup = sandbox.volume("encrypted", backing=sandbox.folder())
    sh(f"git init -q; git add -A; git checkout-index -a --prefix={backup.backing}/", volume.backing)
    assert (backup.mount().mnt / "f").read_bytes() == SECRET


def test_passwd_changes_the_passphrase_and_mends_a_copy(sandbox, vault):
    master, stored = reader_of(vault).master, (vault.backing / "f").read_bytes()
    new = passfile(sandbox, "nouveau été\n".encode())
    flip(key_paths(vault)[0], 30)
    vault.run("passwd", vault.backing, "--new-passfile", new)
    all_commands_refuse(sandbox, vault, "wrong passphrase", vault.passfile)

    first, second = (path.read_bytes() for path in key_paths(vault))
    assert first == second and struct.unpack_from("<III", first, 12) == (3, 65536, 4)
    assert reader.master_key(first, "nouveau été".encode()) == master
    assert (vault.backing / "f").read_bytes() == stored
    vault.passfile = new
    assert (vault.mount().mnt / "f").read_bytes() == SECRET


@pytest.mark.parametrize("call", ["pwrite64", "fsync", "/^rename"])
def test_an_interrupted_passwd_leaves_a_passphrase_working(sandbox, vault, call):
    new, before = passfile(sandbox, b"new\n"), key_paths(vault)[0].read_bytes()
    for nth in itertools.count(1):
        for path in key_paths(vault):
            path.write_bytes(before)
        # LeakSanitizer cannot work under strace.
        result = run("strace", "-o", os.devnull, "-e", f"inject={call}:signal=KILL:when={nth}",
                     vault.program, "passwd", vault.backing, "--passfile", vault.passfile,
                     "--new-passfile", new, rc=None, env={"LSAN_OPTIONS": "detect_leaks=0"})
        assert any(sandbox.sumfs("verify", vault.backing, "--passfile", secret, rc=None).returncode
                   == 0 for secret in (vault.passfile, new))
        if result.returncode != -signal.SIGKILL:
            break
    assert result.returncode == 0 and nth > 2, result.stderr
