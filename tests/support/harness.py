"""Volumes to test, and the independent answers to hold them against."""

import contextlib
import errno
import functools
import hashlib
import itertools
import json
import os
import shutil
import signal
import stat
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import xxhash

from hidden_names import HiddenNames
from host import (BUILD, GIB, KIB, MIB, SANITIZER_REPORT, Disk, call_as, force_unmount, has_gpu,
                  is_mounted, need_root, proc_number, remove_tree, run, sh, spawn, wait_until)

ALGORITHMS = ("sha1", "md5", "sha256", "xxh3")
BLOCK = 64 * KIB
PAGE, PAGE_HEADER, PAGE_PAYLOAD = 4096, 32, 4048  # Of an encrypted backing file.
PASSPHRASE = "correct horse battery staple"

AWKWARD_NAMES = [os.fsdecode(name) for name in [
    b"new\nline", b"back\\slash", b"carriage\rreturn", b"\x1b[31mescape", b" space", b"\xff\xfe",
    b"-n", b"%s%n", "\u009b2J é".encode()]]


@dataclass(frozen=True)
class Config:
    backend: str
    encrypted: bool = False
    program: str = "sumfs"
    env: dict = field(default_factory=dict)
    hidden: bool = False


CONFIGS = {
    "xxhash": Config("xxhash"),
    "cpu": Config("cpu"),
    "auto": Config("auto"),
    "fake-gpu": Config("cuda", program="tests/sumfs-fake-gpu", env={"SUMFS_FAKE_DELAY_MS": "3"}),
    "encrypted": Config("auto", encrypted=True),
    "hidden": Config("auto", encrypted=True, hidden=True),
    "cuda": Config("cuda"),
    "encrypted-cuda": Config("cuda", encrypted=True),
}


def new_hash(algorithm):
    return xxhash.xxh3_64() if algorithm == "xxh3" else hashlib.new(algorithm)


def digest(algorithm, data):
    state = new_hash(algorithm)
    state.update(data)
    return state.hexdigest()


def file_digest(algorithm, path):
    state = new_hash(algorithm)
    with open(path, "rb") as file:
        while chunk := file.read(MIB):
            state.update(chunk)
    return state.hexdigest()


def attr(path, name):
    """The attribute user.NAME, as text."""
    return os.getxattr(path, f"user.{name}").decode()


def block_digests(path, algorithm, count):
    """What the mount gives for the first `count` blocks."""
    return [line for first in range(0, count, 1000)
            for line in attr(path, f"{algorithm}.block.{first}-{first + 999}").splitlines()]


def ok(path):
    """user.sha1 is the SHA-1 of what the file reads as, and the stored data verifies."""
    claimed = attr(path, "sha1")
    assert claimed == file_digest("sha1", path), path
    assert attr(path, "sumfs.verify") == "ok", path


def regular_files(top):
    paths = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
    return sorted(path for path in paths if stat.S_ISREG(path.lstat().st_mode))


def ok_as_stored(path):
    """As ok, and its record was there before the request for a digest could make one."""
    assert attr(path, "sumfs.verify") == "ok", path
    ok(path)


def ok_tree(top, check=ok):
    """Checks every regular file under `top`, and returns how many there are."""
    files = regular_files(top)
    for path in files:
        check(path)
    return len(files)


def holds(path, data, algorithms=ALGORITHMS):
    """The file holds `data`, and every digest of it, whole and by block, says so."""
    size = int(attr(path, "sumfs.block_size"))
    blocks = [data[start:start + size] for start in range(0, len(data), size)]
    for algorithm in algorithms:
        expected = [digest(algorithm, block) for block in blocks]
        assert block_digests(path, algorithm, len(blocks)) == expected, (path, algorithm)
        assert attr(path, algorithm) == digest(algorithm, data), (path, algorithm)
    assert os.stat(path).st_size == len(data)
    assert file_digest("sha1", path) == digest("sha1", data), path
    assert attr(path, "sumfs.verify") == "ok", path


@contextlib.contextmanager
def fails(*numbers):
    """The body must raise OSError with one of these numbers."""
    with pytest.raises(OSError) as caught:
        yield
    assert caught.value.errno in numbers, (caught.value, [errno.errorcode[n] for n in numbers])


@contextlib.contextmanager
def opened(path, flags=os.O_RDWR | os.O_CREAT, mode=0o644):
    fd = os.open(path, flags, mode)
    try:
        yield fd
    finally:
        os.close(fd)


@contextlib.contextmanager
def mtime_kept(path):
    before = os.stat(path)
    yield
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def flip(path, offset, mask=1):
    """Flips a bit, as a bad disk would: mtime stays."""
    with mtime_kept(path), opened(path, os.O_RDWR) as fd:
        os.pwrite(fd, bytes([os.pread(fd, 1, offset)[0] ^ mask]), offset)


def strip_attributes(path):
    """As a backup tool may: the record goes with them."""
    for name in os.listxattr(path):
        os.removexattr(path, name)


SHELL_OK = r"""
ok() {
    local claimed actual verdict
    for name; do
        claimed=$(getfattr --absolute-names --only-values -n user.sha1 -- "$name")
        actual=$(sha1sum < "$name")
        verdict=$(getfattr --absolute-names --only-values -n user.sumfs.verify -- "$name")
        [ "$claimed  - $verdict" = "$actual ok" ] ||
            { echo "$name: $claimed $verdict, but sha1sum gives $actual" >&2; exit 1; }
    done
}
"""


@dataclass
class Home:
    """A user's folder in a mount, and one on an ordinary filesystem."""

    path: Path
    outside: Path
    user: int
    volume: "Volume"

    def sh(self, script, cwd=None, **options):
        """Runs a script there, which can use `ok FILE...` and $OUTSIDE. Returns its output."""
        env = {"HERE": str(cwd or self.path), "OUTSIDE": str(self.outside),
               "GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
        env.update({f"GIT_{role}_{key}": "test" for role in ("AUTHOR", "COMMITTER")
                    for key in ("NAME", "EMAIL")})
        return sh(f'{SHELL_OK}umask 022; cd "$HERE"\n{script}', "/", user=self.user, env=env,
                  **options).stdout

    def call(self, function, *args):
        return call_as(self.user, function, *args)


class Session:
    """What the tests of one process share: a folder, and the programs."""

    def __init__(self):
        self.path = Path(tempfile.mkdtemp(prefix="sumfs-test-")).resolve()
        self.path.chmod(0o755)
        self.sandboxes = []

    def program(self, name="sumfs"):
        """A copy of a built program, since other users may be unable to reach the build."""
        copy = self.path / Path(name).name
        if not copy.exists():
            shutil.copyfile(BUILD / name, copy)
            copy.chmod(0o755)
        return copy

    @functools.cached_property
    def passfile(self):
        path = self.path / "passphrase"
        path.write_text(PASSPHRASE + "\n")
        path.chmod(0o644)
        return path

    def empty_encrypted_volume(self, hidden):
        """Made once and copied, because deriving a key is slow on purpose."""
        path = self.path / ("hidden" if hidden else "encrypted")
        if not path.exists():
            path.mkdir()
            run(self.program(), "init", "--encrypt", *["--hide-names"] * hidden, path,
                "--passfile", self.passfile)
        return path

    def abort(self):
        """Frees a test that is stuck in a FUSE request, which no caught signal can do."""
        for sandbox in self.sandboxes:
            for volume in sandbox.volumes:
                if volume.daemon:
                    volume.daemon.kill()
                    force_unmount(volume.mnt)


class Sandbox:
    """A folder that all users can enter, on $SUMFS_TEST_BACKING if that is set."""

    def __init__(self, session):
        self.session = session
        self.top = self.path = Path(tempfile.mkdtemp(dir=session.path))
        self.top.chmod(0o755)
        self.volumes = []
        self.numbers = itertools.count()
        if kind := os.environ.get("SUMFS_TEST_BACKING"):
            self.path = self.disk(kind, 16 * GIB).path
        session.sandboxes.append(self)

    def folder(self, user=None, parent=None):
        """A new empty folder, belonging to `user`."""
        path = (parent or self.path) / f"d{next(self.numbers)}"
        path.mkdir()
        path.chmod(0o755)
        if user is not None:
            os.chown(path, user, user)
        return path

    def disk(self, kind, size=320 * MIB, mkfs=()):
        return Disk(self.top / f"{kind}{next(self.numbers)}", kind, size, mkfs)

    def volume(self, config="auto", **options):
        """A volume that is not mounted yet. See Volume for the options."""
        self.volumes.append(Volume(self, config, **options))
        return self.volumes[-1]

    def sumfs(self, *args, **options):
        return run(self.session.program(), *args, **options)

    def close(self):
        with contextlib.ExitStack() as stack:
            stack.callback(self.session.sandboxes.remove, self)
            stack.callback(remove_tree, self.top)
            for volume in self.volumes:
                stack.callback(volume.close)


class Volume:
    """
    A backing directory and its mount point.

    config   a name in CONFIGS, or a Config
    owner    the user who owns, mounts and runs commands on it; by default whoever runs the tests
    disk     a Disk to put it on
    backing  an existing directory to use as it is
    mnt      the mount point, instead of a new folder
    """

    def __init__(self, sandbox, config, owner=None, disk=None, backing=None, mnt=None):
        self.config = CONFIGS[config] if isinstance(config, str) else config
        self.encrypted = self.config.encrypted
        if (self.config.backend, self.config.program) == ("cuda", "sumfs") and not has_gpu():
            pytest.skip("needs a GPU")
        if owner is not None:
            need_root()
            if not call_as(owner, os.access, "/dev/fuse", os.W_OK):
                pytest.skip("needs the privilege to open /dev/fuse to an ordinary user")
        self.owner = owner
        self.program = sandbox.session.program(self.config.program)
        self.passfile = sandbox.session.passfile if self.encrypted else None
        self.backing = backing or sandbox.folder(owner, disk and disk.path)
        self.mnt = mnt or sandbox.folder(owner, sandbox.top)
        self.log_path = sandbox.top / f"log{next(sandbox.numbers)}"
        self.log_path.touch()
        self.daemon, self.options = None, ()
        if self.encrypted and not backing:
            model = sandbox.session.empty_encrypted_volume(self.config.hidden)
            run("cp", "-a", model / ".sumfs", self.backing)
            if owner is not None:
                run("chown", "-R", f"{owner}:{owner}", self.backing)

    @property
    def pid(self):
        return self.daemon.pid

    @property
    def sanitized(self):
        """Whether the program has a sanitizer, whose own memory hides the daemon's."""
        program = self.program.read_bytes()
        return b"__asan_init" in program or b"__tsan_init" in program

    @property
    def log(self):
        """All that its daemons have logged."""
        return os.fsdecode(self.log_path.read_bytes())

    def mount_args(self, *options):
        """The arguments that mount it; a later option overrides an earlier one."""
        secret = [f"passfile={self.passfile}"] if self.encrypted else []
        chosen = ",".join([f"backend={self.config.backend}", *secret, *options])
        return ["mount", self.backing, self.mnt, "-o", chosen]

    def mount(self, *options, env=None, wrapper=()):
        """Mounts in the foreground. `wrapper` is a command that execs the rest, like prlimit."""
        assert not self.daemon
        self.options = options
        with open(self.log_path, "ab") as log:
            self.daemon = spawn(*wrapper, self.program, *self.mount_args(*options), "-f",
                                user=self.owner, env={**self.config.env, **(env or {})},
                                stdout=log, stderr=log)
        wait_until(lambda: is_mounted(self.mnt) or self.daemon.poll() is not None, "it mounts")
        if self.daemon.poll() is not None:
            self.wait()
            pytest.fail(f"the daemon exited at once\n{self.log}")
        self.call(os.statvfs, self.mnt)
        return self

    def wait(self, rc=0):
        """Waits for the daemon, which must exit with `rc` unless that is None."""
        status = self.daemon.wait(60)
        self.daemon = None
        assert rc in (None, status), f"the daemon exited {status}\n{self.log[-8000:]}"

    def unmount(self):
        run(self.program, "unmount", self.mnt, user=self.owner)
        self.wait()

    def remount(self, *options):
        """Unmounts and mounts, with the same options unless others are given."""
        self.unmount()
        return self.mount(*(options or self.options))

    def kill(self, detach=True):
        """kill -9, and then clears the dead mount away unless told not to."""
        self.daemon.kill()
        self.wait(-signal.SIGKILL)
        if detach:
            force_unmount(self.mnt)

    def run(self, command, *args, env=None, **options):
        """Runs `sumfs COMMAND ARGS`, with the passfile where one is needed. See host.run."""
        needs_key = self.encrypted and command not in ("mount", "unmount", "status")
        secret = ["--passfile", self.passfile] if needs_key else []
        options.setdefault("user", self.owner)
        return run(self.program, command, *args, *secret,
                   env={**self.config.env, **(env or {})}, **options)

    def status(self):
        return json.loads(self.run("status", self.mnt, "--json").stdout)

    def call(self, function, *args):
        """Calls a function as the owner: even root cannot enter an ordinary user's mount."""
        return call_as(self.owner, function, *args)

    def sh(self, script, **options):
        """Runs a bash script in the mount, as the owner."""
        options.setdefault("user", self.owner)
        return sh(f'cd "$MNT"\n{script}', "/", env={"MNT": str(self.mnt)}, **options)

    def ok(self, *names):
        """The files are ok, and again after a remount."""
        paths = [self.mnt / name for name in names]
        self.call(lambda: [ok(path) for path in paths])
        self.remount().call(lambda: [ok_as_stored(path) for path in paths])

    def stored(self, name):
        """The backing path of what has this path in the mount."""
        if not self.config.hidden:
            return self.backing / name
        return HiddenNames(self.backing, PASSPHRASE.encode()).stored(name)

    def stored_offset(self, offset):
        """Where the byte at a plaintext offset lies in the backing file."""
        if not self.encrypted:
            return offset
        return offset // PAGE_PAYLOAD * PAGE + PAGE_HEADER + offset % PAGE_PAYLOAD

    def damage(self, name, offset, mask=1):
        """Flips a bit of the byte at a plaintext offset, behind the mount's back."""
        flip(self.stored(name), self.stored_offset(offset), mask)

    def io(self, key):
        """A counter of the daemon's, from /proc/PID/io."""
        return proc_number(self.pid, "io", key)

    def close(self):
        """Always unmounts. Fails if the daemon crashed or hung, or a sanitizer spoke."""
        try:
            if self.daemon:
                crashed = self.daemon.poll() is not None
                # Forcibly if need be: a test that failed may have left files open.
                gently = ["umount", "-ci"] if os.geteuid() == 0 else ["fusermount3", "-u"]
                if run(*gently, self.mnt, rc=None).returncode:
                    force_unmount(self.mnt)
                self.wait()
                assert not crashed, "the daemon had exited by itself"
        finally:
            if self.daemon:
                self.daemon.kill()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.wait(None)
            print(self.log[-8000:], end="")
        assert not SANITIZER_REPORT.search(self.log), self.log


def refused(result, *causes):
    """One line that names the cause, and exit 2."""
    assert (result.returncode, result.stdout) == (2, ""), result
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for cause in causes:
        assert str(cause) in result.stderr


def refuses_to_mount(volume, *options, cause, **how):
    refused(volume.run(*volume.mount_args(*options), rc=None, **how), cause)
    assert not is_mounted(volume.mnt)
