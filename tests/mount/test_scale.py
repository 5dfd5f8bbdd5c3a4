"""A real tree and large files, against sha1sum and md5sum, in bounded memory."""

import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BLOCK, attr, block_digests, digest, regular_files
from host import GIB, KIB, MIB, proc_number, run

BOTH = ("sha1", "md5")


def blocks_match(path, original, algorithm):
    with open(original, "rb") as file:
        expected = [digest(algorithm, block) for block in iter(lambda: file.read(BLOCK), b"")]
    assert block_digests(path, algorithm, len(expected)) == expected, path


def write_large(path, size, rng):
    """No two blocks are alike. Yields each piece."""
    piece = bytearray(rng.randbytes(MIB))
    with open(path, "wb", buffering=0) as file:
        for offset in range(0, size, MIB):
            for start in range(0, MIB, BLOCK):
                piece[start:start + 8] = (offset + start).to_bytes(8, "little")
            assert file.write(piece) == MIB
            yield piece


def gpu_did_it(volume, size):
    if volume.config.backend == "cuda":
        status = volume.status()
        assert (status["backend"], status["gpu_failure"]) == ("cuda", None)
        assert status["gpu_bytes"] >= size and status["cpu_bytes"] == 0


@pytest.mark.timeout(900)
def test_real_tree(sandbox, config, long):
    source = "/usr/include" if long else "/usr/include/linux"
    volume = sandbox.volume(config).mount("hash=sha1:md5")
    run("cp", "-R", "--preserve=mode,timestamps,xattr", source, volume.mnt / "tree")
    names = [path.relative_to(source) for path in regular_files(source)]
    assert len(names) > 100

    def check(algorithm):
        claims = "".join(f"{attr(volume.mnt / 'tree' / n, algorithm)}  {n}\n" for n in names)
        run(f"{algorithm}sum", "-c", "--strict", "--quiet", input=claims, cwd=source)
        for name in names:
            blocks_match(volume.mnt / "tree" / name, os.path.join(source, name), algorithm)

    with ThreadPoolExecutor() as pool:
        list(pool.map(check, BOTH))
        gpu_did_it(volume, sum(os.path.getsize(os.path.join(source, name)) for name in names))
        volume.remount("backend=cpu")
        list(pool.map(check, BOTH))
    run("diff", "-r", "--no-dereference", source, volume.mnt / "tree")


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.configs("xxhash", "cpu", "encrypted", "cuda", "encrypted-cuda")
def test_file_over_4_gib(sandbox, config, rng):
    volume, original = sandbox.volume(config).mount("hash=sha1:md5"), sandbox.path / "original"
    size = sum(map(len, write_large(original, 4 * GIB + MIB, rng)))
    path = volume.mnt / "f"

    def printed(algorithm):
        return run(f"{algorithm}sum", original).stdout.split()[0]

    with ThreadPoolExecutor() as pool:
        expected = pool.map(printed, BOTH)
        run("cp", original, path)
        checks = [pool.submit(blocks_match, path, original, algorithm) for algorithm in BOTH]
        assert [attr(path, algorithm) for algorithm in BOTH] == list(expected)
        for check in checks:
            check.result()
    gpu_did_it(volume, size)
    run("cmp", original, volume.remount().mnt / "f")


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.configs("xxhash", "cpu", "cuda")
def test_memory_while_writing_10_gib(volume, rng):
    def held_kib():
        # The driver pins shared memory that it maps itself, or the process's own.
        return sum(proc_number(volume.pid, "status", key) for key in ("RssAnon", "RssShmem"))

    expected, peak_kib = hashlib.sha1(), 0
    for piece in write_large(volume.mnt / "f", 10 * GIB, rng):
        expected.update(piece)
        peak_kib = max(peak_kib, held_kib())
    assert attr(volume.mnt / "f", "sha1") == expected.hexdigest()
    gpu_did_it(volume, 9 * GIB)
    resident_kib = proc_number(volume.pid, "status", "VmHWM")
    print(f"at most {resident_kib} KiB resident, {peak_kib} KiB of it anonymous or shared")
    if volume.sanitized:
        return
    if volume.config.backend == "cuda":
        assert peak_kib * KIB <= 256 * MIB
    else:
        assert resident_kib * KIB < 128 * MIB


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.configs("xxhash")
def test_memory_while_walking_a_large_tree(sandbox, config):
    volume = sandbox.volume(config, disk=sandbox.disk("tmpfs"))
    for folder in range(300):
        (volume.backing / str(folder)).mkdir()
        for name in range(1000):
            os.mknod(f"{volume.backing}/{folder}/{name}")
    volume.mount()
    assert len(run("find", volume.mnt, "-type", "f", "-empty", "-printf", ".").stdout) == 300_000
    assert volume.sanitized or proc_number(volume.pid, "status", "VmHWM") * KIB < 128 * MIB


@pytest.mark.root
@pytest.mark.configs("xxhash")
def test_a_bind_mount_on_a_file_outlasts_a_long_listing(sandbox, config):
    volume = sandbox.volume(config, disk=sandbox.disk("tmpfs"))
    for n in range(105_000):
        os.mknod(volume.backing / str(n))
    (cover := sandbox.top / "cover").write_text("mounted")
    run("mount", "--bind", cover, volume.mount().mnt / "0")
    run("ls", "-lU", volume.mnt)
    time.sleep(1)  # The daemon looks for excess inodes four times a second.
    assert (volume.mnt / "0").read_text() == "mounted"
    run("umount", volume.mnt / "0")
