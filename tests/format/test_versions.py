"""What a later sumfs stored is left as it is: refused if it is required, and otherwise kept."""

import errno
import os

import pytest

from harness import fails, holds
from reader import RECORD, STORED_PAGE, field_bytes, seal, split, unseal, with_checksum
from trials import (SMALL_BLOCK, findings, plain_and_encrypted, populate, quick_volume, reader_of,
                    spliced, volume_with, write_at)

pytestmark = plain_and_encrypted


def test_a_record_of_an_unknown_version_is_refused_and_kept(sandbox, config):
    volume = quick_volume(sandbox, config).mount()
    populate(volume, {"f": b"from the future"})
    volume.unmount()
    path = volume.backing / "f"
    record, stored = with_checksum(b"\3" + os.getxattr(path, RECORD)[1:-8]), path.read_bytes()
    os.setxattr(path, RECORD, record)
    volume.mount()
    for flags in (os.O_RDONLY, os.O_WRONLY | os.O_TRUNC):
        with fails(errno.EIO, errno.EPROTONOSUPPORT):
            os.open(volume.mnt / "f", flags)
    volume.unmount()
    assert "version" in volume.run("scan", volume.backing, rc=2).stderr
    assert (os.getxattr(path, RECORD), path.read_bytes()) == (record, stored)


# Longer than a block, since a compact record has no fields.
FUTURE = b"from the future" * 300


def add_fields(volume, name, head=b"", body=b""):
    """Gives a record more fields, as a later sumfs would."""
    stored = reader_of(volume)
    _, file_id, old_head, old_body = stored.record_parts(name)
    salt = file_id[:6]
    start = bytes([2, volume.encrypted]) + file_id + salt + bytes([len(old_head + head)])
    os.setxattr(volume.backing / name, RECORD, seal(start + old_head + head, old_body + body,
                                                    stored.bookkeeping_key(file_id), salt))


@pytest.mark.parametrize("part", ["head", "body"])
def test_a_record_with_an_unknown_required_field_is_refused_and_kept(sandbox, config, part):
    volume = volume_with(sandbox, config, FUTURE)
    path = volume.backing / "f"
    add_fields(volume, "f", **{part: field_bytes(0xF0, b"vital")})
    record, stored = os.getxattr(path, RECORD), path.read_bytes()
    with fails(errno.EIO):
        os.open(volume.mount().mnt / "f", os.O_WRONLY | os.O_TRUNC)
    volume.unmount()
    for command in "verify", "scan", "accept":
        assert "needs a newer sumfs" in volume.run(command, path, rc=2).stderr
    assert (os.getxattr(path, RECORD), path.read_bytes()) == (record, stored)


@pytest.mark.parametrize("change", [
    lambda path: write_at(path, 0, b"x"), lambda path: os.truncate(path, 3),
    lambda path: path.write_bytes(b"other")], ids=["write", "truncate", "replace"])
def test_unknown_optional_fields_stay_until_the_content_changes(sandbox, config, change):
    volume = volume_with(sandbox, config, FUTURE)
    add_fields(volume, "f", head=field_bytes(0x30, b"stamp"), body=field_bytes(0x5F, b"digest"))
    path, stored = volume.mount().mnt / "f", reader_of(volume)
    os.utime(path, (5, 5))
    holds(path, FUTURE)
    volume.remount()
    record = stored.record("f")
    assert (record.mtime_ns, "md5" in record.digests) == (5 * 10**9, True)
    assert (record.head_fields, record.fields[0x5F]) == ({0x30: b"stamp"}, b"digest")

    change(path)
    volume.unmount()
    record = stored.record("f")
    assert not record.head_fields and 0x5F not in record.fields and stored.check("f") == "ok"


@pytest.mark.configs("encrypted")
def test_the_clear_fields_of_an_encrypted_record_are_authenticated(sandbox, config):
    volume = volume_with(sandbox, config, b"secret")
    add_fields(volume, "f", head=field_bytes(0x30, b"stamp"))
    assert findings(volume, rc=0) == {}
    forged = os.getxattr(volume.backing / "f", RECORD).replace(b"stamp", b"stomp")
    os.setxattr(volume.backing / "f", RECORD, with_checksum(forged[:-8]))
    assert findings(volume, rc=3) == {"f": "new"}


def test_a_table_with_an_unknown_column_serves_and_takes_writes(sandbox, config, rng):
    data = rng.randbytes(80 * SMALL_BLOCK)
    volume = volume_with(sandbox, config, data)
    stored = reader_of(volume)
    table, key = stored.table_path("f"), stored.bookkeeping_key(stored.record("f").file_id)
    header, page = split(table.read_bytes(), STORED_PAGE)
    body = unseal(header, 24, key, header[10:16])
    wider = b"".join(entry[:8] + bytes([entry[8] | 2]) + entry[9:] + b"new!"
                     for entry in split(unseal(page, 24, key, page[10:16]), 32)[:80])
    columns = bytes([2, 0, 20, 0x70, 4])
    table.write_bytes(b"".join(seal(old[:24], new.ljust(len(body), b"\0"), key, old[10:16])
                               for old, new in ((header, body[:24] + columns), (page, wider))))

    write_at(volume.mount().mnt / "f", 9, b"edit")
    holds(volume.mnt / "f", spliced(data, 9, b"edit"), ["sha1"])
    volume.unmount()
    assert stored.table_path("f") == table and stored.check("f") == "ok"
    # The two blocks now have SHA-1, and only the one that was left alone has the other digest.
    page = table.read_bytes()[STORED_PAGE:]
    entries = split(unseal(page, 24, key, page[10:16]), 36)
    assert [(entry[8], entry[32:]) for entry in entries[:2]] == [(1, bytes(4)), (3, b"new!")]
