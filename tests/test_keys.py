"""Passphrases and key files: where they come from, where they stay, and what bad ones do."""

import contextlib
import fcntl
import itertools
import os
import re
import select
import shutil
import signal
import struct
import termios
from pathlib import Path

import pytest

import reader
from harness import PASSPHRASE, flip, opened
from host import MIB, USER, is_mounted, proc_number, run, sh, spawn, wait_until
from trials import key_paths, light_key_file, populate, quick_volume, reader_of, spliced

SECRET = b"attack at dawn"


@pytest.fixture
def vault(sandbox):
    """An unmounted encrypted volume that holds SECRET in the file f."""
    volume = quick_volume(sandbox, "encrypted").mount()
    populate(volume, {"f": SECRET})
    volume.unmount()
    return volume


def passfile(sandbox, content):
    path = sandbox.folder() / "passphrase"
    path.write_bytes(content)
    return path


def snapshot(top):
    return {path: (path.stat().st_ctime_ns, path.is_file() and path.read_bytes())
            for path in [top, *top.rglob("*")]}


def is_refused(sandbox, top, cause, *args):
    """One line that names the cause, exit 2, and nothing under `top` changed."""
    before = snapshot(top)
    error = sandbox.sumfs(*args, rc=2, start_new_session=True).stderr
    assert len(error.splitlines()) == 1 and re.search(cause, error), error
    assert snapshot(top) == before


def all_commands_refuse(sandbox, volume, cause, secret):
    for args in (["mount", volume.backing, volume.mnt, "-o", f"passfile={secret}"],
                 ["scan", volume.backing, "--passfile", secret],
                 ["verify", volume.backing, "--quiet", "--passfile", secret],
                 ["passwd", volume.backing, "--passfile", secret, "--new-passfile", secret]):
        is_refused(sandbox, volume.backing, cause, *args)
    assert not is_mounted(volume.mnt)


@pytest.mark.parametrize("ending", [b"", b"\n", b"\r\n", b"\nsecond line\n"])
def test_a_passphrase_file_gives_its_first_line(sandbox, vault, ending):
    vault.passfile = passfile(sandbox, PASSPHRASE.encode() + ending)
    assert (vault.mount().mnt / "f").read_bytes() == SECRET


@pytest.mark.parametrize("content, cause", [
    (b"wrong\n", "wrong passphrase"), (PASSPHRASE.encode() + b" \n", "wrong passphrase"),
    (b"", "empty"), (b"x" * 5000, "long")], ids=["wrong", "space", "empty", "long"])
def test_a_bad_passphrase_is_refused(sandbox, vault, content, cause):
    all_commands_refuse(sandbox, vault, cause, passfile(sandbox, content))


def test_a_missing_passphrase_is_refused(sandbox, vault):
    all_commands_refuse(sandbox, vault, "No such file", sandbox.top / "absent")
    is_refused(sandbox, vault.backing, "terminal", "mount", vault.backing, vault.mnt)
    is_refused(sandbox, vault.backing, "encrypted", "forget", vault.backing)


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
    "version": (rewritten(8, 2), "version"),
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


def test_too_little_lockable_memory_is_only_a_warning(sandbox):
    volume = quick_volume(sandbox, "encrypted", owner=USER)
    volume.mount(wrapper=["prlimit", "--memlock=65536"])
    assert volume.sh("echo secret >f; cat f").stdout == "secret\n"
    assert "ulimit -l" in volume.log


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


def at_a_terminal(program, args, answers):
    """Types each answer at a prompt. Returns the exit status and all that was shown."""
    master, slave = os.openpty()
    shown = b""

    def is_prompting():
        nonlocal shown
        if select.select([master], [], [], 0)[0]:
            shown += os.read(master, 4096)
        return shown.endswith(b": ")

    with open(master), open(slave), spawn("setsid", "--ctty", program, *args, stdin=slave,
                                          stdout=slave, stderr=slave) as process:
        try:
            for answer in answers:
                wait_until(is_prompting, "it asks for a passphrase", 30)
                shown += b"|"
                os.write(master, answer)
            process.wait(60)
        finally:
            process.kill()
        is_prompting()
        assert termios.tcgetattr(slave)[3] & termios.ECHO, "echo was left off"
    return process.returncode, shown


def test_the_terminal_is_asked_without_echo(sandbox):
    volume = sandbox.volume("encrypted", backing=sandbox.folder())
    one, two = b"xyzzy one\n", b"xyzzy two\n"
    for args, answers, expected in (
            (["init", "--encrypt", volume.backing], [one, two], 2),
            (["init", "--encrypt", volume.backing], [one, one], 0),
            (["passwd", volume.backing], [one, two, two], 0),
            (["mount", volume.backing, volume.mnt], [one], 2),
            (["mount", volume.backing, volume.mnt], [two], 0)):
        status, shown = at_a_terminal(volume.program, args, answers)
        assert status == expected and b"xyzzy" not in shown, shown
    populate(volume, {"f": SECRET})
    volume.run("unmount", volume.mnt)
    assert reader.Reader(volume.backing, two.strip()).content("f") == SECRET


def test_ctrl_c_at_the_prompt_restores_echo(vault):
    for args in (["verify", vault.backing], ["mount", vault.backing, vault.mnt]):
        status, _ = at_a_terminal(vault.program, args, [b"\3"])
        assert status != 0 and not is_mounted(vault.mnt)


def regions_holding(pid, secret):
    """The VmFlags of each writable region of a process in which `secret` lies."""
    pattern = r"^(\w+)-(\w+) rw-p.*?^VmFlags:(.*?)$"
    regions = re.findall(pattern, Path(f"/proc/{pid}/smaps").read_text(), re.M | re.S)
    spans = [(int(start, 16), int(end, 16), set(flags.split())) for start, end, flags in regions]
    with opened(f"/proc/{pid}/mem", os.O_RDONLY) as memory:
        # Larger regions are a sanitizer's.
        return [flags for start, end, flags in spans
                if end - start <= 128 * MIB and secret in os.pread(memory, end - start, start)]


@pytest.mark.root
def test_keys_are_locked_in_memory_and_kept_out_of_dumps(sandbox):
    """In the background, since locks do not survive the fork."""
    volume = quick_volume(sandbox, "encrypted", owner=USER)
    volume.run(*volume.mount_args())
    try:
        volume.sh("echo secret >f; cat f")
        pid = volume.status()["pid"]
        assert proc_number(pid, "status", "VmLck") > 0
        # The kernel gives these files to root exactly when a process cannot be dumped.
        assert os.stat(f"/proc/{pid}/status").st_uid == 0
        places = regions_holding(pid, reader_of(volume).master)
        assert places and all({"lo", "dd"} <= flags for flags in places)
        assert regions_holding(pid, PASSPHRASE.encode()) == []
    finally:
        volume.run("unmount", volume.mnt)
