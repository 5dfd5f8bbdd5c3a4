"""sumfs-format(5) is true: a reader written from it reads today's volumes."""

import os

import pytest

import reader
from checksums import FORMAT_2_ALGORITHMS
from harness import ALGORITHMS, BLOCK, digest, holds
from host import GIB, MIB
from trials import SMALL_BLOCK, SMALL_BLOCKS, plain_and_encrypted, populate, reader_of, write_at

pytestmark = plain_and_encrypted


def test_the_reader_reads_what_the_mount_wrote(sandbox, config, rng):
    volume = sandbox.volume(config).mount(SMALL_BLOCKS, "backend=cpu", "hash=sha1:md5:sha256")
    sizes = (0, 1, 4048, 4049, 20 * SMALL_BLOCK, 40 * SMALL_BLOCK, MIB + 1)
    contents = {f"f{size}": rng.randbytes(size) for size in sizes}
    populate(volume, contents)
    write_at(volume.mnt / "sparse", MIB, b"end")
    contents["sparse"] = bytes(MIB) + b"end"
    for name, data in contents.items():
        holds(volume.mnt / name, data)
    volume.unmount()

    stored = reader_of(volume)
    for name, data in contents.items():
        record = stored.record(name)
        assert (stored.check(name), stored.content(name)) == ("ok", data), name
        assert record.digests == {alg: digest(alg, data) for alg in ALGORITHMS}, name
        assert not record.open and record.mtime_ns == (volume.backing / name).stat().st_mtime_ns
    assert set(stored.entries("f1")[0][1]) == {"sha1", "md5", "sha256"}
    assert set(stored.entries(f"f{MIB + 1}")[256][1]) == {"sha1", "md5", "sha256"}
    volume.damage("f4049", 4048)
    with pytest.raises(reader.Damaged):
        stored.check("f4049")


def test_the_values_of_the_newer_algorithms(sandbox, config, rng):
    volume = sandbox.volume(config).mount(SMALL_BLOCKS, "backend=cpu",
                                          "hash=" + ":".join(FORMAT_2_ALGORITHMS))
    populate(volume, {"one": rng.randbytes(1500), "many": rng.randbytes(30 * SMALL_BLOCK + 1)})
    volume.unmount()
    stored = reader_of(volume)
    for name, last in ("one", 0), ("many", 30):
        assert stored.check(name) == "ok"
        assert set(stored.record(name).digests) == set(FORMAT_2_ALGORITHMS)
        assert set(stored.entries(name)[last][1]) == set(FORMAT_2_ALGORITHMS)


def test_the_worked_sizes(sandbox, config, rng):
    volume = sandbox.volume(config).mount("backend=cpu")
    populate(volume, {"one": b"1", "small": rng.randbytes(100_000)})
    write_at(volume.mnt / "large", GIB - BLOCK, rng.randbytes(BLOCK))
    volume.unmount()
    stored, wrapping = reader_of(volume), 50 * volume.encrypted
    lengths = {name: len(os.getxattr(volume.backing / name, reader.RECORD))
               for name in ("small", "large")}
    # Nobody asked for the large file's SHA-1, whose field of 23 bytes the page counts.
    assert lengths == {"small": 147 + wrapping, "large": 618 - 23 + wrapping}
    assert stored.table_path("large").stat().st_size == 540_672 < 40 * GIB // BLOCK
    assert [(volume.backing / name).stat().st_size for name in ("one", "small", "large")] == (
        [4096, 102_400, 265_253 * 4096] if volume.encrypted else [1, 100_000, GIB])


@pytest.mark.parametrize("how", ["request", "scan"])
def test_a_table_gains_a_column_when_another_block_digest_is_stored(sandbox, config, rng, how):
    volume, data = sandbox.volume(config).mount(SMALL_BLOCKS, "backend=cpu"), rng.randbytes(MIB)
    populate(volume, {"f": data})
    volume.unmount()
    stored = reader_of(volume)
    assert stored.table_header("f")[3] == [(0, 20)]
    if how == "scan":
        volume.run("scan", volume.backing, "--hash", "md5", "--backend", "cpu")
    else:
        holds(volume.mount().mnt / "f", data, ["md5"])
        volume.unmount()
    assert stored.table_header("f")[3] == [(0, 20), (1, 16)] and stored.check("f") == "ok"
    assert all(set(stored.entries("f")[block][1]) == {"sha1", "md5"} for block in range(256))
    table = stored.table_path("f")
    assert list(volume.backing.rglob("*.table")) == [table] and table.parent.name == table.name[:2]
