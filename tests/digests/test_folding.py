"""BLAKE3, the CRCs and SHA-512 in a mount: right after any write, and folded without a reading."""

import contextlib
import itertools
import os
import threading

import pytest

from checksums import COMBINING, FORMAT_2_ALGORITHMS, checksum
from harness import BLOCK, attr, block_digests, opened
from host import GIB, KIB, MIB, run

ALL = "hash=" + ":".join(FORMAT_2_ALGORITHMS)
FOLDED = "hash=" + ":".join(COMBINING)


def agrees(path, data, algorithms=FORMAT_2_ALGORITHMS):
    for algorithm in algorithms:
        assert attr(path, algorithm) == checksum(algorithm, data), (path, algorithm, len(data))
    assert attr(path, "sumfs.verify") == "ok", path


def test_lengths_around_chunks_and_blocks(sandbox, config, rng):
    volume = sandbox.volume(config).mount(ALL, "block_size=4K")
    edges = [64, KIB, 2 * KIB, 4 * KIB, 8 * KIB, 12 * KIB, 256 * KIB]
    contents = {str(size): rng.randbytes(size)
                for size in [0, 1, *(edge + step for edge in edges for step in (-1, 0, 1))]}
    for name, data in contents.items():
        (volume.mnt / name).write_bytes(data)
        agrees(volume.mnt / name, data)
    volume.unmount()
    assert " ok" in volume.run("verify", volume.backing).stdout


@pytest.mark.configs("auto", "fake-gpu", "encrypted", "cuda")
@pytest.mark.parametrize("shift", range(12, 21))
def test_every_block_size_by_writing_and_by_reading(sandbox, config, rng, shift):
    data = rng.randbytes(2 * MIB + 1025)
    volume = sandbox.volume(config).mount("hash=blake3:crc32c", f"block_size={1 << shift}")
    (volume.mnt / "written").write_bytes(data)
    agrees(volume.mnt / "written", data, ["blake3", "crc32c"])
    volume.remount("hash=md5", f"block_size={1 << shift}")
    (volume.mnt / "read").write_bytes(data)
    agrees(volume.mnt / "read", data, [])
    for algorithm in "blake3", "crc32c":
        assert attr(volume.mnt / "read", f"sumfs.{algorithm}") == checksum(algorithm, data)


def edit_at_random(fd, model, rng):
    at, length = rng.randrange(60 * KIB), rng.randrange(1, 1 << rng.randrange(1, 15))
    kind = rng.choice(["write", "write", "zeros", "truncate", "punch"])
    if kind == "truncate":
        os.ftruncate(fd, at)
        model[:] = model[:at].ljust(at, b"\0")
    elif kind == "punch":
        run("fallocate", "-p", "-o", at, "-l", length, f"/proc/{os.getpid()}/fd/{fd}")
        model[at:at + length] = bytes(len(model[at:at + length]))
    else:
        data = rng.randbytes(length) if kind == "write" else bytes(length)
        os.pwrite(fd, data, at)
        model[:] = model.ljust(at, b"\0")
        model[at:at + length] = data


def test_random_writes_holes_and_truncations(sandbox, config, rng, long):
    volume = sandbox.volume(config).mount(ALL, "block_size=4K")
    path, model = volume.mnt / "file", bytearray()
    for _ in range(30 if long else 3):
        with opened(path) as fd:
            for _ in range(12):
                edit_at_random(fd, model, rng)
                if rng.random() < 0.5:
                    agrees(path, bytes(model))
        volume.remount()
        agrees(path, bytes(model))


def test_a_small_write_costs_no_pass_over_the_data(sandbox, config, rng):
    data = bytearray(rng.randbytes(32 * MIB))
    volume = sandbox.volume(config).mount("hash=blake3:crc32c")
    (path := volume.mnt / "file").write_bytes(data)
    volume.remount()
    data[5 * MIB + 7:5 * MIB + 11] = b"edit"
    with opened(path) as fd:
        os.pwrite(fd, b"edit", 5 * MIB + 7)
        before = volume.io("rchar")
        found = [attr(path, "blake3"), attr(path, "crc32c")]
        assert volume.io("rchar") - before < MIB
    assert found == [checksum("blake3", data), checksum("crc32c", data)]


@pytest.mark.configs("auto", "fake-gpu", "cuda")
def test_a_file_written_backwards_has_its_digests_on_the_backing_file(sandbox, config, rng):
    data = rng.randbytes(5 * BLOCK + 9)
    volume = sandbox.volume(config).mount(FOLDED)
    with opened(volume.mnt / "file") as fd:
        for at in reversed(range(0, len(data), 50000)):
            os.pwrite(fd, data[at:at + 50000], at)
    volume.unmount()
    for algorithm in COMBINING:
        assert attr(volume.backing / "file", algorithm) == checksum(algorithm, data)


@pytest.mark.configs("auto", "encrypted")
def test_a_huge_hole_is_not_read_and_holds_up_no_unmount(sandbox, config):
    volume = sandbox.volume(config).mount("hash=blake3:crc32c")
    for name, size in ("file", 256 * MIB), ("huge", 1024 * GIB):
        (volume.mnt / name).write_bytes(b"start")
        os.truncate(volume.mnt / name, size)
    volume.remount()
    before = volume.io("rchar")
    data = b"start".ljust(256 * MIB, b"\0")
    for algorithm in "blake3", "crc32c":
        assert attr(volume.mnt / "file", algorithm) == checksum(algorithm, data)
    assert volume.io("rchar") - before < 4 * MIB


@pytest.mark.configs("auto", "fake-gpu", "cuda")
def test_an_answer_beside_a_writer_is_that_of_one_version(sandbox, config, rng):
    versions = [rng.randbytes(BLOCK) for _ in range(2)]
    rest = rng.randbytes(8 * MIB)
    volume = sandbox.volume(config).mount("hash=blake3")
    (path := volume.mnt / "file").write_bytes(versions[0] + rest)
    done = threading.Event()

    def write():
        with opened(path) as fd:
            for version in itertools.takewhile(lambda _: not done.is_set(),
                                               itertools.cycle(versions)):
                os.pwrite(fd, version, 0)

    (writer := threading.Thread(target=write)).start()
    try:
        seen = {attr(path, "blake3") for _ in range(200)}
    finally:
        done.set()
        writer.join()
    assert seen <= {checksum("blake3", version + rest) for version in versions}


@pytest.mark.configs("auto", "fake-gpu", "cuda")
def test_a_blocks_attribute_is_the_digest_of_its_bytes(sandbox, config, rng):
    data = rng.randbytes(BLOCK) + bytes(BLOCK) + rng.randbytes(77)
    volume = sandbox.volume(config).mount(ALL)
    (volume.mnt / "file").write_bytes(data)
    for algorithm in FORMAT_2_ALGORITHMS:
        assert block_digests(volume.mnt / "file", algorithm, 3) == [
            checksum(algorithm, data[at:at + BLOCK]) for at in range(0, len(data), BLOCK)]
    agrees(volume.mnt / "file", data)


@pytest.mark.configs("auto", "encrypted")
def test_after_a_crash_the_digest_is_that_of_what_the_file_holds(sandbox, config, rng):
    volume = sandbox.volume(config).mount("hash=blake3:crc32c")
    (path := volume.mnt / "file").write_bytes(rng.randbytes(4 * MIB))
    volume.remount()
    fd = os.open(path, os.O_WRONLY)
    os.pwrite(fd, rng.randbytes(3 * BLOCK), MIB + 5)
    volume.kill()
    with contextlib.suppress(OSError):
        os.close(fd)
    volume.mount("hash=blake3:crc32c")
    for algorithm in "blake3", "crc32c":
        assert attr(path, algorithm) == checksum(algorithm, path.read_bytes())


@pytest.mark.configs("auto")
def test_a_crc_passes_over_holes_of_any_length(sandbox, config):
    """One block after another, the larger would outlast the time-out."""
    volume = sandbox.volume(config).mount("hash=crc32c", "block_size=4K")
    for name, size in ("small", 64 * MIB + 1), ("huge", 15 * 1024 * GIB):
        with opened(volume.mnt / name) as fd:
            os.pwrite(fd, b"middle", 32 * MIB)
            os.ftruncate(fd, size)
    volume.remount()
    data = (bytes(32 * MIB) + b"middle").ljust(64 * MIB + 1, b"\0")
    assert attr(volume.mnt / "small", "crc32c") == checksum("crc32c", data)
    # The polynomial is x + 1 times a primitive one, so this many more zeros change no CRC.
    period = 2**31 - 1
    os.truncate(volume.mnt / "huge", len(data) + 7000 * period)
    assert attr(volume.mnt / "huge", "crc32c") == checksum("crc32c", data)
