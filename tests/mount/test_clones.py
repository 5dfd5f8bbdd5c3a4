"""Copies within a mount share extents where the backing filesystem can."""

import errno
import os

import pytest

from harness import BLOCK, attr, digest, fails, holds, opened
from host import GIB, MIB, run
from trials import append, read_at, verdict, write_at

pytestmark = [pytest.mark.root, pytest.mark.configs("auto", "cpu")]


@pytest.fixture(params=["xfs", "btrfs"])
def volume(sandbox, config, request):
    return sandbox.volume(config, disk=sandbox.disk(request.param)).mount()


def copy(volume):
    with opened(volume.mnt / "f", os.O_RDONLY) as source, opened(volume.mnt / "copy") as sink:
        while os.copy_file_range(source, sink, 8 * GIB):
            pass
    return volume.mnt / "copy"


def is_shared(volume):
    return "shared" in run("filefrag", "-sv", volume.backing / "copy").stdout


@pytest.mark.parametrize("size", [BLOCK + 1, 20 * MIB + 5])
def test_a_copy_shares_extents_and_has_its_digests_unread(volume, rng, size):
    data = rng.randbytes(size)
    (volume.mnt / "f").write_bytes(data)
    before = volume.io("rchar")
    run("cp", volume.mnt / "f", path := volume.mnt / "copy")
    assert attr(path, "sha1") == digest("sha1", data)
    assert volume.io("rchar") - before < MIB and is_shared(volume)
    append(path, b"more")
    write_at(volume.mnt / "f", 0, b"other")
    holds(path, data + b"more")
    volume.ok("f", "copy")


def test_a_copy_may_take_several_calls(volume):
    write_at(volume.mnt / "f", 5 * GIB, b"end")
    write_at(volume.mnt / "f", 2 * GIB - BLOCK - 3, b"across")
    path = copy(volume)
    assert is_shared(volume) and verdict(path) == "ok" and path.stat().st_size == 5 * GIB + 3
    assert read_at(path, 2 * GIB - BLOCK - 3, 6) + read_at(path, 5 * GIB, 9) == b"acrossend"


def test_damage_is_never_copied_as_good_data(volume, rng):
    (volume.mnt / "f").write_bytes(rng.randbytes(MIB))
    volume.remount().damage("f", BLOCK)
    assert verdict(copy(volume)) == verdict(volume.mnt / "f") == f"corrupt {BLOCK}-{2 * BLOCK - 1}"
    (volume.mnt / "copy").unlink()
    with fails(errno.EIO):
        copy(volume)


@pytest.mark.parametrize("why", ["new", "block size"])
def test_a_file_whose_digests_do_not_fit_is_copied(volume, rng, why):
    data = rng.randbytes(MIB)
    ((volume.backing if why == "new" else volume.mnt) / "f").write_bytes(data)
    holds(copy(volume.remount("block_size=4K")), data)
    assert not is_shared(volume)
