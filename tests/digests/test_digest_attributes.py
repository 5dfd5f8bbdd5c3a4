"""The forms of a digest's attribute, S3's ETag, and users' own attributes of the same names."""

import base64
import errno
import os
import shutil

import pytest

from checksums import FORMAT_2_ALGORITHMS, checksum, etag
from harness import ALGORITHMS, BLOCK, attr, digest, fails, flip
from host import KIB, MIB, run

pytestmark = pytest.mark.configs("auto")


@pytest.mark.configs("auto", "encrypted", "cuda")
def test_every_algorithm_in_every_form(volume, rng):
    (path := volume.mnt / "file").write_bytes(data := rng.randbytes(2 * BLOCK + 3))
    for algorithm in *ALGORITHMS, *FORMAT_2_ALGORITHMS:
        right = bytes.fromhex((digest if algorithm in ALGORITHMS else checksum)(algorithm, data))
        assert attr(path, f"sumfs.{algorithm}") == right.hex()
        assert os.getxattr(path, f"user.sumfs.{algorithm}.raw") == right
        shown = run("getfattr", "--only-values", "-n", f"user.sumfs.{algorithm}.base64", path)
        assert shown.stdout == base64.b64encode(right).decode()
    assert os.listxattr(path) == ["user.sha1"]


def test_the_check_values_of_the_crcs(volume):
    (path := volume.mnt / "file").write_bytes(b"123456789")
    assert attr(path, "sumfs.crc32c.base64") == "4waSgw=="
    assert attr(path, "sumfs.crc64nvme.base64") == "rosUhgp5mIg="
    assert checksum("crc64nvme", b"123456789") == "ae8b14860a799888"


@pytest.mark.parametrize("name", ["blake3.hex", "sha3", "etag.", "etag.0", "etag.5X", "etagx",
                                  "etag.99999999999999999999", "crc32c.raw.raw"])
def test_a_name_that_means_nothing_has_no_value(volume, name):
    (volume.mnt / "file").write_bytes(b"1")
    with fails(errno.ENODATA):
        attr(volume.mnt / "file", f"sumfs.{name}")


@pytest.mark.configs("auto", "encrypted")
def test_etags_are_those_of_real_uploads(volume):
    """boto3 uploaded these files to a MinIO server, which answered so."""
    for size, name, answer in [
            (0, "etag", "d41d8cd98f00b204e9800998ecf8427e"),
            (8 * MIB - 1, "etag", "1acc725c3c7ab01db7fb5ab34863fb9a"),
            (8 * MIB, "etag", "e039da9ee1fa336ed66c53824ac058a7-1"),
            (8 * MIB + 1, "etag", "207d5ad937887dd79678eed060f706be-2"),
            (24 * MIB, "etag", "99c4e8c18c5842beb099ab0444670083-3"),
            (11 * MIB, "etag.5M", "af35a684675c366900bb097be2dffe92-3"),
            (5 * MIB, "etag.5M", "59a976105e80464acdcd6ee2a0678dfd-1")]:
        (volume.mnt / "file").write_bytes((bytes(range(251)) * (size // 251 + 1))[:size])
        assert attr(volume.mnt / "file", f"sumfs.{name}") == answer


def test_parts_double_until_there_are_at_most_10000(volume, rng):
    for size, part_bytes in (10000 * KIB, KIB), (10000 * KIB + 1, 2 * KIB):
        (volume.mnt / "file").write_bytes(data := rng.randbytes(size))
        assert attr(volume.mnt / "file", "sumfs.etag.1K") == etag(data, part_bytes)


@pytest.mark.parametrize("known_by", ["record", "attribute"])
def test_a_damaged_file_has_no_etag(sandbox, rng, known_by):
    volume, data = sandbox.volume(), rng.randbytes(9 * MIB)
    (volume.backing / "file").write_bytes(data)
    if known_by == "record":
        volume.run("scan", volume.backing)
    else:
        os.setxattr(volume.backing / "file", "user.sha1", digest("sha1", data).encode())
    flip(volume.backing / "file", 8 * MIB + 1)
    with fails(errno.EIO):
        attr(volume.mount().mnt / "file", "sumfs.etag")


@pytest.mark.parametrize("algorithm", FORMAT_2_ALGORITHMS)
@pytest.mark.parametrize("value", ["text", "the right digest"])
def test_a_users_own_attribute_outlasts_all_that_sumfs_does(sandbox, rng, algorithm, value):
    volume, data = sandbox.volume().mount(), rng.randbytes(2 * BLOCK)
    own = checksum(algorithm, data) if value == "the right digest" else value
    (path := volume.mnt / "file").write_bytes(data)
    os.setxattr(path, f"user.{algorithm}", own.encode())
    assert attr(path, f"sumfs.{algorithm}") == checksum(algorithm, data)
    volume.unmount()
    volume.run("scan", volume.backing, "--hash", algorithm)

    volume.mount(f"hash={algorithm}")
    for content in b"shorter", b"", data[::-1]:
        path.write_bytes(content)
        assert attr(path, algorithm) == checksum(algorithm, content)
        volume.remount()
    os.removexattr(path, f"user.{algorithm}")
    assert os.listxattr(path) == [f"user.{algorithm}"]
    assert attr(volume.remount("hash=sha1").mnt / "file", algorithm) == own
    volume.unmount()
    volume.run("forget", volume.backing)
    assert os.listxattr(volume.backing / "file") == [f"user.{algorithm}"]
    assert attr(volume.backing / "file", algorithm) == own


@pytest.mark.parametrize("own", ["text", "ab" * 32])
def test_a_value_that_is_set_while_the_name_is_in_use_is_kept(sandbox, own):
    volume = sandbox.volume().mount("hash=blake3")
    (path := volume.mnt / "file").write_bytes(b"content")
    volume.remount()
    for target in path, volume.mnt:
        os.setxattr(target, "user.blake3", own.encode())
    path.write_bytes(b"other")
    assert attr(path, "blake3") == checksum("blake3", b"other")
    volume.remount("hash=sha1")
    assert (attr(path, "blake3"), attr(volume.mnt, "blake3")) == (own, own)


def test_our_own_copy_goes_with_an_edit_although_hash_no_longer_names_it(sandbox):
    volume = sandbox.volume().mount("hash=blake3")
    for name in "edited", "claimed", "forgotten":
        (volume.mnt / name).write_bytes(b"content")
    right = checksum("blake3", b"content")
    volume.remount("hash=sha1")
    assert os.listxattr(volume.mnt / "forgotten") == ["user.sha1"]
    with fails(errno.ENODATA):
        attr(volume.mnt / "forgotten", "blake3")
    os.setxattr(volume.mnt / "claimed", "user.blake3", right.encode())
    for name in "edited", "claimed":
        with open(volume.mnt / name, "ab") as file:
            file.write(b"more")
    volume.unmount()
    assert "user.blake3" not in os.listxattr(volume.backing / "edited")
    assert attr(volume.backing / "forgotten", "blake3") == right
    volume.run("forget", volume.backing)
    assert os.listxattr(volume.backing / "forgotten") == []
    assert attr(volume.backing / "claimed", "blake3") == right


@pytest.mark.parametrize("copy", [
    "cp -a file copy", "rsync -aX file copy",
    "tar --xattrs -c file | tar --xattrs -x --transform s/file/copy/"])
def test_a_copy_within_the_mount_keeps_no_old_digest(sandbox, rng, copy):
    volume = sandbox.volume().mount("hash=blake3")
    (volume.mnt / "file").write_bytes(data := rng.randbytes(3 * BLOCK))
    volume.sh(copy)
    volume.remount().sh("printf more >>copy")
    volume.unmount()
    assert attr(volume.backing / "copy", "blake3") == checksum("blake3", data + b"more")


@pytest.mark.parametrize("setting, rc", [("blake3", 1), ("sha1", 0)])
def test_the_attribute_is_an_earlier_digest_only_where_hash_names_it(sandbox, setting, rc):
    (path := sandbox.folder() / "file").write_bytes(b"rotten")
    os.setxattr(path, "user.blake3", checksum("blake3", b"right").encode())
    assert ("corrupt" in sandbox.sumfs("scan", path.parent, "--hash", setting, rc=rc).stdout) == rc


def test_a_manifest_pays_no_heed_to_a_users_attribute_of_its_algorithms_name(sandbox):
    (path := sandbox.folder() / "file").write_bytes(b"123456789")
    os.setxattr(path, "user.crc32c", b"839206e3")
    assert sandbox.sumfs("manifest", path.parent, "--hash", "crc32c").stdout == "e3069283  file\n"


def test_our_copy_is_an_earlier_digest_whatever_hash_names(sandbox):
    (path := sandbox.folder() / "file").write_bytes(b"content")
    sandbox.sumfs("scan", path.parent, "--hash", "blake3")
    os.removexattr(path, "user.sumfs.record")
    shutil.rmtree(path.parent / ".sumfs")
    flip(path, 0)
    for setting in "sha1", "blake3":
        assert "corrupt" in sandbox.sumfs("scan", path.parent, "--hash", setting, rc=1).stdout
    assert attr(path, "blake3") == checksum("blake3", b"content")


def test_a_users_digest_of_older_content_raises_no_alarm_after_a_crash(sandbox):
    volume, own = sandbox.volume(), checksum("sha512", b"old")
    (volume.backing / "file").write_bytes(b"old")
    os.setxattr(volume.backing / "file", "user.sha512", own.encode())
    volume.run("scan", volume.backing, "--hash", "sha512")
    volume.mount("hash=sha512").sh("printf new >file; sync file")
    volume.kill()
    volume.run("scan", volume.backing, "--hash", "sha512")
    assert attr(volume.mount("hash=sha512").mnt / "file", "sha512") == checksum("sha512", b"new")
    assert attr(volume.backing / "file", "sha512") == own


@pytest.mark.configs("auto", "encrypted")
def test_a_value_that_is_set_before_the_content_is_kept_unless_it_may_be_secret(sandbox, config):
    volume = sandbox.volume(config).mount("hash=crc32c")
    volume.sh(": >file; setfattr -n user.crc32c -v 11223344 file; printf content >>file")
    assert attr(volume.mnt / "file", "crc32c") == checksum("crc32c", b"content")
    volume.unmount()
    shown = run("getfattr", "-d", volume.backing / "file").stdout
    assert ('user.crc32c="11223344"' in shown) != volume.encrypted
