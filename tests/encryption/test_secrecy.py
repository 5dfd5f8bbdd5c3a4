"""What an encrypted volume stores tells nothing of its content."""

import collections
import os

import pytest

import reader
from harness import ALGORITHMS, PAGE, PAGE_PAYLOAD, PASSPHRASE, digest, holds
from trials import (SMALL_BLOCK, SMALL_BLOCKS, append, commit, populate, quick_volume, read_at,
                    reader_of, write_at)

pytestmark = pytest.mark.configs("encrypted")


def all_that_is_stored(volume):
    paths = [volume.backing, *volume.backing.rglob("*")]
    values = [os.getxattr(path, name) for path in paths for name in os.listxattr(path)]
    return b"".join(values + [path.read_bytes() for path in paths if path.is_file()])


def test_nothing_leaks(sandbox, config, rng):
    volume = quick_volume(sandbox, config).mount(SMALL_BLOCKS, "backend=cpu",
                                                 "hash=sha1:md5:sha256")
    contents = {f"f{size}": rng.randbytes(size) for size in (40, 9000, 60 * SMALL_BLOCK)}
    populate(volume, contents)
    secrets = [PASSPHRASE.encode(), reader_of(volume).master]
    for name, data in contents.items():
        holds(volume.mnt / name, data)
        for piece in [data, *reader.split(data, SMALL_BLOCK)]:
            secrets += [piece[:16], piece[-16:]]
            for text in (digest(algorithm, piece) for algorithm in ALGORITHMS):
                secrets += [text.encode(), bytes.fromhex(text), bytes.fromhex(text)[::-1]]
        # As a copying tool would, from a plain volume.
        os.setxattr(volume.mnt / name, "user.sha1", digest("sha1", data).encode())
    commit(volume)
    secrets += [reader_of(volume).record(name).sum.to_bytes(8, "little") for name in contents]
    stored = all_that_is_stored(volume)
    for name in contents:
        append(volume.mnt / name, b"while the record is open")
    volume.kill()
    stored += all_that_is_stored(volume)
    volume.run("scan", volume.backing)
    stored += all_that_is_stored(volume)
    assert len(stored) > 3 * sum(map(len, contents.values()))
    assert [secret for secret in secrets if secret in stored] == []


def test_the_same_data_never_gives_the_same_ciphertext(sandbox, config):
    volume = quick_volume(sandbox, config).mount()
    data, pages = b"a" * 300 * PAGE_PAYLOAD, []
    for _ in range(2):
        for name in ("f", "f", "g"):
            write_at(volume.mnt / name, 0, data)
            pages += reader.split((volume.backing / name).read_bytes(), PAGE)
        volume.remount()
    assert len({page[:10] for page in pages}) == 2
    assert len({page[16:28] for page in pages}) == len({page[32:48] for page in pages}) == 1800


def test_no_key_serves_more_than_one_write(sandbox, config):
    """So no count of writes to a file can wear a key out. The reader proves what a salt does."""
    volume = quick_volume(sandbox, config).mount("block_size=4K")
    stored, salts = reader_of(volume), []
    write_at(volume.mnt / "f", 0, b"a" * 600 * PAGE_PAYLOAD)
    pages = reader.split((volume.backing / "f").read_bytes(), PAGE)
    assert max(collections.Counter(page[:16] for page in pages).values()) <= 264
    for number in range(20):
        write_at(volume.mnt / "f", 0, bytes([number]))
        commit(volume)
        salts += [read_at(volume.backing / "f", 10, 6),
                  read_at(stored.table_path("f"), PAGE + 10, 6),
                  os.getxattr(volume.backing / "f", reader.RECORD)[18:24]]
    volume.unmount()
    assert len(set(salts)) == 60 and stored.check("f") == "ok"
