"""Mounting works in each form, or is refused in one line that names the cause."""

import os
import re

import pytest

from harness import CONFIGS, Config, attr, digest, holds, refused, refuses_to_mount
from host import MIB, USER, is_mounted, mounts, run


def test_background_mount_is_usable_when_the_command_returns(sandbox, config):
    volume = sandbox.volume(config)
    assert volume.run(*volume.mount_args()).stderr == ""
    (volume.mnt / "f").write_bytes(b"data")
    holds(volume.mnt / "f", b"data")
    assert (volume.mnt, "fuse.sumfs", str(volume.backing)) in mounts()
    volume.run("unmount", volume.mnt)
    assert not is_mounted(volume.mnt)
    assert "user.sumfs.record" in os.listxattr(volume.stored("f"))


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
