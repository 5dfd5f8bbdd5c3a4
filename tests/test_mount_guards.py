"""The checks that the daemon makes itself, because the kernel leaves them to it."""

import errno
import os

import pytest

from harness import attr, digest, fails
from host import USER, call_as

pytestmark = [pytest.mark.root, pytest.mark.configs("xxhash")]


def test_only_the_owner_changes_system_attributes(folder):
    path, name = folder / "f", "system.nfs4_acl"
    path.touch()
    path.chmod(0o666)
    for attempt in lambda: os.setxattr(path, name, b"acl"), lambda: os.removexattr(path, name):
        os.chown(path, 0, 0)
        with fails(errno.EPERM):
            call_as(USER, attempt)
        os.chown(path, USER, USER)
        with fails(errno.EOPNOTSUPP):  # The backing filesystem's answer.
            call_as(USER, attempt)


def test_a_reader_cannot_get_a_new_file_past_strict(sandbox, config):
    volume = sandbox.volume(config)
    (volume.backing / "f").write_bytes(b"planted")
    (volume.backing / "f").chmod(0o644)
    path = volume.mount("strict", "allow_other").mnt / "f"
    assert call_as(USER, attr, path, "sha1") == digest("sha1", b"planted")
    assert "not permitted" in volume.run("scan", path, user=USER, rc=2).stderr
    with fails(errno.EIO):
        path.read_bytes()
    volume.run("scan", path)
    assert path.read_bytes() == b"planted"
