"""The computed attributes: their values, and the rules for listing, setting and storing."""

import errno
import os

import pytest

from harness import ALGORITHMS, BLOCK, attr, digest, fails, holds, ok, opened
from host import MIB, USER, call_as, run, wait_until

plain = pytest.mark.configs("xxhash", "cpu", "cuda")


def listed(path):
    return sorted(name for name in os.listxattr(path) if name.startswith("user."))


def test_values_are_what_the_usual_tools_print(folder, sandbox, rng):
    data = rng.randbytes(3 * BLOCK + 1)
    for path in folder / "f", sandbox.path / "f":
        path.write_bytes(data)
    for algorithm in ALGORITHMS:
        tool = ["xxhsum", "-H3"] if algorithm == "xxh3" else [f"{algorithm}sum"]
        value = run("getfattr", "--only-values", "-n", f"user.{algorithm}", folder / "f").stdout
        assert value in run(*tool, sandbox.path / "f").stdout.replace("XXH3_", "").split()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_block_forms(folder, rng, algorithm):
    path, data = folder / "f", rng.randbytes(2 * BLOCK + 10)
    path.write_bytes(data)
    blocks = [digest(algorithm, data[n * BLOCK:(n + 1) * BLOCK]) for n in range(3)]
    assert [attr(path, f"{algorithm}.block.{n}") for n in range(3)] == blocks
    assert attr(path, f"{algorithm}.block.1-1") == blocks[1] + "\n"
    assert attr(path, f"{algorithm}.block.1-999") == f"{blocks[1]}\n{blocks[2]}\n"
    for past in ["3", "3-5", str(2**48), str(2**64 - 1)]:
        with fails(errno.ENODATA):
            attr(path, f"{algorithm}.block.{past}")
    assert attr(path, "sumfs.block_size") == str(BLOCK)


def test_a_range_has_at_most_1000_blocks(folder):
    with opened(folder / "f") as fd:
        os.ftruncate(fd, 1001 * BLOCK)
    line = digest("sha256", bytes(BLOCK)) + "\n"
    assert attr(folder / "f", "sha256.block.1-1000") == line * 1000
    for too_many in ["0-1000", f"0-{2**64 - 1}"]:
        with fails(errno.E2BIG):
            attr(folder / "f", f"sha256.block.{too_many}")
    (folder / "f").unlink()


def test_malformed_names_do_not_exist(folder):
    (folder / "f").write_bytes(bytes(3 * BLOCK))
    numbers = ["", "x", "-1", "+1", " 1", "1 ", "1-", "2-1", "0-1-2", "0x1", "1.0", str(2**64),
               "9" * 40]
    for name in [*(f"sha1.block.{number}" for number in numbers), "sha1.block", "sha1.", "SHA1",
                 "sha512", "sumfs.", "sumfs.record", "sumfs.nonsense"]:
        with fails(errno.ENODATA):
            attr(folder / "f", name)


def test_empty_file_has_no_block(folder):
    (folder / "f").touch()
    holds(folder / "f", b"")
    with fails(errno.ENODATA):
        attr(folder / "f", "sha1.block.0")


def test_only_regular_files_have_digests(folder):
    os.mkfifo(folder / "fifo")
    (folder / "link").symlink_to("fifo")
    for path in folder, folder / "fifo", folder / "link":
        assert not [n for n in os.listxattr(path, follow_symlinks=False) if n.startswith("user.")]
        for name in "sha1", "md5.block.0", "sumfs.block_size", "sumfs.verify":
            with fails(errno.ENODATA):
                os.getxattr(path, f"user.{name}", follow_symlinks=False)


def test_own_attributes(folder):
    (folder / "f").write_bytes(b"data")
    for path, computed in (folder / "f", ["user.sha1"]), (folder, []):
        os.setxattr(path, "user.note", b"\0\xff" * 300, os.XATTR_CREATE)
        os.setxattr(path, "user.sha1sum", b"")
        with fails(errno.EEXIST):
            os.setxattr(path, "user.note", b"", os.XATTR_CREATE)
        with fails(errno.ENODATA):
            os.setxattr(path, "user.absent", b"", os.XATTR_REPLACE)
        assert os.getxattr(path, "user.note") == b"\0\xff" * 300
        assert listed(path) == sorted(["user.note", "user.sha1sum", *computed])
        os.removexattr(path, "user.note")
        with fails(errno.ENODATA):
            os.removexattr(path, "user.note")
    ok(folder / "f")


def test_setting_and_removing_computed_names_does_nothing(folder, shared):
    path = folder / "f"
    path.write_bytes(b"data")
    for name in [*ALGORITHMS, "md5.block.0", "sha1.block.0-3", "sumfs.block_size", "sumfs.verify",
                 "sumfs.record", "sumfs.other"]:
        os.setxattr(path, f"user.{name}", b"nonsense")
        assert listed(path) == ["user.sha1"]
        holds(path, b"data")
        os.removexattr(path, f"user.{name}")
        holds(path, b"data")
    backing = shared.stored(f"{folder.name}/f")
    assert b"nonsense" not in [os.getxattr(backing, name) for name in listed(backing)]


def test_setting_another_digest_is_logged(folder, shared):
    for name, content in ("same", b"data"), ("differs", b"other"):
        (folder / name).write_bytes(b"data")
        ok(folder / name)
        os.setxattr(folder / name, "user.sha1", digest("sha1", content).encode())
    assert f"{folder.name}/differs" in shared.log
    assert f"{folder.name}/same" not in shared.log


def test_digest_that_needs_a_long_pass_is_not_listed(folder, rng):
    for name, size in ("small", 64 * MIB), ("large", 64 * MIB + 1):
        with opened(folder / name) as fd:
            os.pwrite(fd, b"end", size - 3)
            os.pwrite(fd, b"start", 0)
    assert (listed(folder / "small"), listed(folder / "large")) == (["user.sha1"], [])
    attr(folder / "large", "sha1")
    assert listed(folder / "large") == ["user.sha1"]
    for path in list(folder.iterdir()):
        path.unlink()


@pytest.mark.root
def test_digest_of_a_read_only_file_is_listed_only_to_root(folder):
    # GNU tar 1.34 cannot unpack a read-only file that has an attribute, except as root.
    path = folder / "f"
    path.write_bytes(b"data")
    path.chmod(0o644)
    names = call_as(USER, listed, path)
    assert "user.sha1" in names
    path.chmod(0o444)
    assert call_as(USER, listed, path) == []
    assert listed(path) == names
    call_as(USER, holds, path, b"data")


@plain
def test_digest_that_would_fail_is_not_listed(volume, rng):
    with opened(volume.mnt / "f") as fd:
        os.write(fd, rng.randbytes(3 * BLOCK))
        os.pwrite(fd, b"out of order", 0)
    volume.unmount()
    volume.damage("f", 2 * BLOCK)
    volume.mount()
    assert attr(volume.mnt / "f", "sumfs.verify").startswith("corrupt")
    assert listed(volume.mnt / "f") == []


@plain
def test_backing_file_carries_the_digest_but_never_a_stale_one(volume):
    (volume.mnt / "f").write_bytes(b"one")
    volume.remount()
    assert attr(volume.backing / "f", "sha1") == digest("sha1", b"one")
    assert "user.sumfs.record" in listed(volume.backing / "f")
    assert listed(volume.mnt / "f") == ["user.sha1"]
    with open(volume.mnt / "f", "ab", buffering=0) as file:
        file.write(b"two")
        values = [os.getxattr(volume.backing / "f", n) for n in listed(volume.backing / "f")]
        assert digest("sha1", b"one").encode() not in values
    ok(volume.mnt / "f")
    volume.unmount()
    assert attr(volume.backing / "f", "sha1") == digest("sha1", b"onetwo")


@pytest.mark.configs("auto")
def test_digests_are_stored_without_an_unmount(volume):
    (volume.mnt / "f").write_bytes(b"data")
    wait_until(lambda: "user.sha1" in listed(volume.backing / "f"), "the digest is stored", 30)
    volume.kill()
    assert attr(volume.mount().mnt / "f", "sumfs.verify") == "ok"


@plain
def test_files_that_were_there_get_digests_on_request(sandbox, config, rng):
    volume = sandbox.volume(config)
    files = {"empty": b"", "small": b"data", "large": rng.randbytes(9 * MIB + 1)}
    for name, data in files.items():
        (volume.backing / name).write_bytes(data)
    volume.mount()
    for name, data in files.items():
        assert (volume.mnt / name).read_bytes() == data
        assert attr(volume.mnt / name, "sumfs.verify") == "new"
        holds(volume.mnt / name, data)
    volume.ok(*files)
    assert attr(volume.backing / "large", "sha1") == digest("sha1", files["large"])
