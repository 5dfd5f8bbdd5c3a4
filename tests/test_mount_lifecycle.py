"""Mounting, unmounting, status, locking, signals and bad input."""

import fcntl
import os
import re
import shlex
import signal
import subprocess

import pytest

from harness import CONFIGS, Config, attr, digest, holds, ok_as_stored, opened
from host import MIB, USER, is_mounted, mounts, run, sh, spawn, wait_until

few = pytest.mark.configs("cpu", "encrypted")


def refused(result, *causes):
    """One line that names the cause, and exit 2."""
    assert (result.returncode, result.stdout) == (2, ""), result
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for cause in causes:
        assert str(cause) in result.stderr


def refuses_to_mount(volume, *options, cause, **how):
    refused(volume.run(*volume.mount_args(*options), rc=None, **how), cause)
    assert not is_mounted(volume.mnt)


def test_help_and_version(sandbox):
    assert re.match(r"sumfs \d+\.\d+", sandbox.sumfs("--version").stdout)
    usage = sandbox.sumfs("--help").stdout
    for word in "mount unmount status scan verify manifest repair accept forget passwd".split():
        assert word in usage
    assert sandbox.sumfs(rc=2).stderr


def test_background_mount_is_usable_when_the_command_returns(sandbox, config):
    volume = sandbox.volume(config)
    assert volume.run(*volume.mount_args()).stderr == ""
    (volume.mnt / "f").write_bytes(b"data")
    holds(volume.mnt / "f", b"data")
    assert (volume.mnt, "fuse.sumfs", str(volume.backing)) in mounts()
    volume.run("unmount", volume.mnt)
    assert not is_mounted(volume.mnt)
    assert "user.sumfs.record" in os.listxattr(volume.backing / "f")


def test_short_form_with_relative_and_awkward_paths(sandbox):
    backing, mnt = sandbox.path / "da,ta \\x", sandbox.path / "m,nt \\y"
    backing.mkdir()
    mnt.mkdir()
    sandbox.sumfs(backing.name, mnt.name + "/", cwd=sandbox.path)
    (mnt / "f").write_bytes(b"data")
    assert (mnt, "fuse.sumfs", str(backing)) in mounts()
    sandbox.sumfs("status", ".", cwd=mnt)
    sandbox.sumfs("unmount", mnt.name + "/", cwd=sandbox.path)
    assert attr(backing / "f", "sha1") == digest("sha1", b"data")


@pytest.mark.parametrize("owner", [None, pytest.param(USER, marks=pytest.mark.root)])
def test_directory_is_its_own_mount_point(sandbox, rng, owner):
    path, data = sandbox.folder(owner), rng.randbytes(9 * MIB)
    volume = sandbox.volume("cpu", owner=owner, backing=path, mnt=path).mount()
    volume.call((path / "f").write_bytes, data)
    assert volume.call(os.listdir, path) == ["f"]
    assert volume.status()["backing"] == str(path)
    volume.ok("f")
    volume.unmount()
    assert (path / "f").read_bytes() == data
    assert attr(path / "f", "sha1") == digest("sha1", data)


def test_mount_point_inside_the_backing_directory_does_not_hang(sandbox):
    backing = sandbox.folder()
    volume = sandbox.volume("xxhash", backing=backing, mnt=sandbox.folder(parent=backing))
    result = volume.run(*volume.mount_args(), rc=None)
    if result.returncode:
        refused(result, volume.mnt)
    else:
        assert len(run("find", volume.mnt, rc=None, timeout=20).stdout.splitlines()) <= 2
        volume.run("unmount", volume.mnt)


def test_status(shared):
    status = shared.status()
    assert (status["backing"], status["pid"]) == (str(shared.backing), shared.pid)
    assert (status["hash"], status["block_size"]) == (["sha1"], 65536)
    assert (status["encrypted"], status["damaged"]) == (shared.encrypted, [])
    assert status["gpu_failure"] is None and status["queue_depth"] >= 0
    text = shared.run("status", shared.mnt).stdout
    for word in "backend", status["backend"], "gpu_bytes", "cpu_bytes":
        assert word in text


@few
@pytest.mark.parametrize("how", ["SIGTERM", "SIGINT", "SIGHUP", "fusermount3"])
def test_every_way_of_stopping_stores_every_digest(volume, rng, how):
    files = {f"f{n}": rng.randbytes(size) for n, size in enumerate([0, 9 * MIB] + [1000] * 20)}
    for name, data in files.items():
        (volume.mnt / name).write_bytes(data)
    if how == "fusermount3":
        run(how, "-u", volume.mnt)
    else:
        volume.daemon.send_signal(getattr(signal, how))
    volume.wait()
    assert not is_mounted(volume.mnt)
    volume.mount()
    for name, data in files.items():
        assert volume.encrypted or attr(volume.backing / name, "sha1") == digest("sha1", data)
        ok_as_stored(volume.mnt / name)


@few
def test_sigterm_stores_the_digests_of_an_open_file(volume, rng):
    data = rng.randbytes(MIB + 1)
    (volume.mnt / "source").write_bytes(data)
    script = "exec 3> f; cat source >&3; echo written; read -r"
    with spawn("bash", "-c", script, cwd=volume.mnt, stdin=subprocess.PIPE,
               stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"written\n"
        volume.daemon.terminate()
        volume.wait()
    ok_as_stored(volume.mount().mnt / "f")
    holds(volume.mnt / "f", data)


def test_unmount_reports_digests_that_could_not_be_stored(sandbox):
    disk = sandbox.disk("ext4")
    volume = sandbox.volume("xxhash", disk=disk).mount()
    with opened(volume.mnt / "f") as fd:
        os.write(fd, b"data")
        disk.cut()
    assert "Input/output error" in volume.run("unmount", volume.mnt, rc=2).stderr
    volume.wait(rc=2)
    assert not is_mounted(volume.mnt)


@few
def test_busy_mount_stays(volume):
    with opened(volume.mnt / "f") as fd:
        refused(volume.run("unmount", volume.mnt, rc=None), "busy")
        os.write(fd, b"still here")
    other = volume.run(*volume.mount_args(), rc=None, timeout=20)
    refused(other, volume.mnt)
    volume.ok("f")


@few
def test_second_mount_names_the_first(sandbox, volume, config):
    second = sandbox.volume(config, backing=volume.backing)
    refuses_to_mount(second, cause=volume.mnt)
    with opened(volume.backing / ".sumfs/lock", os.O_RDONLY) as fd, pytest.raises(BlockingIOError):
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    volume.unmount()
    second.mount()


@pytest.mark.configs("cpu")
def test_mount_waits_for_a_daemon_that_is_unmounting(sandbox, volume, config):
    (volume.mnt / "f").write_bytes(b"data")
    second = sandbox.volume(config, backing=volume.backing)
    volume.daemon.send_signal(signal.SIGSTOP)
    try:
        run("fusermount3", "-uz", volume.mnt)
        contender = spawn(second.program, *second.mount_args())
        with pytest.raises(subprocess.TimeoutExpired):
            contender.wait(0.5)
    finally:
        volume.daemon.send_signal(signal.SIGCONT)
    volume.wait()
    assert contender.wait() == 0
    ok_as_stored(second.mnt / "f")
    second.run("unmount", second.mnt)


@pytest.mark.parametrize("owner", [None, pytest.param(USER, marks=pytest.mark.root)])
def test_mount_after_a_dead_daemon_says_what_to_run(sandbox, owner):
    mnt = sandbox.folder(owner).rename(sandbox.path / "it's $here")
    volume = sandbox.volume("xxhash", owner=owner, mnt=mnt).mount()
    volume.kill(detach=False)
    refused(volume.run("status", mnt, rc=None))
    result = volume.run(*volume.mount_args(), rc=None)
    refused(result)
    command = re.search(r"(fusermount3 -u|sumfs unmount).*", result.stderr)[0]
    sh(f"PATH={shlex.quote(str(volume.program.parent))}:$PATH; {command}", "/", user=owner)
    wait_until(lambda: not is_mounted(mnt), "the dead mount is gone", 5)
    volume.mount()


@pytest.mark.parametrize("option, cause", [
    ("nonsense", "nonsense"), ("backend=opencl", "opencl"), ("backend=", "backend"),
    ("hash=crc32", "crc32"), ("hash=", "hash"), ("hash=sha1:", "hash"), ("hash=xxh3", "xxh3"),
    ("block_size=2K", "block_size"), ("block_size=2M", "block_size"), ("strict=no", "strict"),
    ("block_size=48K", "block_size"), ("block_size=0", "block_size"),
    ("block_size=64Kx", "block_size"), ("block_size=-4096", "block_size"),
    ("passfile=/dev/null", "pass"),
    (f"block_size={2**64 + 4096}", "block_size"), (f"block_size={2**54 + 4}K", "block_size"),
])
def test_wrong_option(sandbox, option, cause):
    volume = sandbox.volume("xxhash")
    refuses_to_mount(volume, option, cause=cause)
    assert os.listdir(volume.backing) == []


@pytest.mark.parametrize("which", ["backing", "mnt"])
@pytest.mark.parametrize("kind, cause", [("missing", "No such file"), ("file", "ot a directory")])
def test_wrong_directory(sandbox, which, kind, cause):
    (sandbox.path / "file").touch()
    volume = sandbox.volume("xxhash", **{which: sandbox.path / kind})
    refused(volume.run(*volume.mount_args(), rc=None), cause, sandbox.path / kind)
    assert not is_mounted(volume.mnt)


@pytest.mark.parametrize("args", [["mount"], ["mount", "a"], ["mount", "a", "b", "c"],
                                  ["mount", "a", "b", "-o"], ["--nonsense"], ["status"],
                                  ["unmount"], ["status", "--nonsense", "."]], ids=" ".join)
def test_wrong_usage(sandbox, args):
    refused(sandbox.sumfs(*args, rc=None, cwd=sandbox.path))


@pytest.mark.parametrize("command", ["status", "unmount"])
def test_not_a_sumfs_mount(sandbox, command):
    for path in sandbox.folder(), sandbox.path / "missing":
        refused(sandbox.sumfs(command, path, rc=None), path)


def test_unmount_leaves_other_filesystems_alone(sandbox):
    disk = sandbox.disk("tmpfs")
    refused(sandbox.sumfs("unmount", disk.path, rc=None), disk.path)
    assert os.path.ismount(disk.path)


@pytest.mark.configs("xxhash")
def test_unmount_of_a_folder_in_the_mount_is_refused(volume):
    (volume.mnt / "inner").mkdir()
    refused(volume.run("unmount", volume.mnt / "inner", rc=None), volume.mnt / "inner")
    assert is_mounted(volume.mnt)


def test_filesystem_without_attributes(sandbox):
    volume = sandbox.volume("xxhash", disk=sandbox.disk("ramfs"))
    refuses_to_mount(volume, cause="attributes")
    assert os.listdir(volume.backing) == []


@pytest.mark.root
def test_no_access_to_the_fuse_device(sandbox):
    volume = sandbox.volume("xxhash", owner=USER)
    closed = sandbox.path / "closed"
    closed.touch(0o600)
    script = f"""mount --bind "$0" /dev/fuse &&
                 exec setpriv --reuid {USER} --regid {USER} --clear-groups "$@" """
    refused(run("unshare", "--mount", "sh", "-c", script, closed, volume.program,
                *volume.mount_args(), rc=None), "/dev/fuse")


@pytest.mark.root
def test_backing_directory_that_cannot_be_written(sandbox):
    volume = sandbox.volume("xxhash", owner=USER, backing=sandbox.folder())
    refuses_to_mount(volume, cause="Permission denied")
    volume.mount("ro")


def test_cuda_without_a_gpu(sandbox):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    volume = sandbox.volume(Config("auto", env=hidden))
    result = volume.run(*volume.mount_args("backend=cuda"), rc=None)
    refused(result)
    assert re.search("GPU|CUDA", result.stderr) and not is_mounted(volume.mnt)
    status = volume.mount().status()
    assert (status["backend"], status["device"]) == ("xxhash", None)


def test_cuda_with_a_gpu_that_fails_its_self_test(sandbox):
    volume = sandbox.volume(CONFIGS["fake-gpu"])
    refuses_to_mount(volume, cause="test", env={"SUMFS_FAKE_WRONG": "1"})
