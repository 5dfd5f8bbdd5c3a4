"""Safety stays cheap. The daemon's system calls and bytes are counted; nothing is timed."""

import contextlib
import io
import os
import re
import signal
import tarfile
from pathlib import Path

import pytest

from harness import BLOCK, PAGE, opened
from host import GIB, KIB, MIB, run, spawn, wait_until_traced
from trials import commit, plain_and_encrypted, quick_volume, read_at, verdict, write_at

# Only root may look into the daemon of an encrypted volume.
pytestmark = [plain_and_encrypted, pytest.mark.root]


@contextlib.contextmanager
def traced(volume, calls, trace):
    with spawn("strace", "-fqq", "-e", f"trace={calls}", "-o", trace, "-p", volume.pid) as strace:
        try:
            wait_until_traced(volume.pid)
            yield
        finally:
            strace.send_signal(signal.SIGINT)


@pytest.mark.timeout(900)
def test_unpacking_makes_no_sync_per_file(sandbox, config, rng, long):
    count, archive, trace = 20000 if long else 600, sandbox.top / "a.tar", sandbox.top / "trace"
    with tarfile.open(archive, "w") as tar:
        for n in range(count):
            member = tarfile.TarInfo(f"d{n // 200}/f{n}")
            member.size = rng.randrange(6000)
            tar.addfile(member, io.BytesIO(rng.randbytes(member.size)))
    volume = quick_volume(sandbox, config).mount()
    with traced(volume, "fsync,fdatasync,syncfs,sync,sync_file_range,msync", trace):
        run("tar", "-xf", archive, "-C", volume.mnt)
        commit(volume)
    syncs = len(re.findall(r"sync\w*\(", trace.read_text()))
    print(f"{syncs} syncs for {count} files")
    assert 0 < syncs < count / 10
    volume.unmount()
    volume.run("verify", volume.backing)


def cost(sandbox, volume, action):
    """What the daemon spends on an action and its commit: bytes, file calls and seconds of CPU."""
    def counters():
        times = Path(f"/proc/{volume.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (volume.io("rchar") + volume.io("wchar"),
                sum(map(int, times)) / os.sysconf("SC_CLK_TCK"))

    before = counters()
    # The counts in /proc would include each poll for the next request.
    with traced(volume, "/^p(read|write)", trace := sandbox.folder() / "trace"):
        action()
        commit(volume)
    moved, cpu_s = (now - then for now, then in zip(counters(), before))
    return moved, len(re.findall(r"p(?:read|write)\w*\(", trace.read_text())), cpu_s


def test_a_terabyte_hole_costs_nothing(sandbox, config):
    volume = quick_volume(sandbox, config).mount()
    path = volume.mnt / "f"
    path.write_bytes(b"start")

    def grow_verify_and_shrink():
        os.truncate(path, 1024 * GIB)
        commit(volume)
        assert read_at(path, 512 * GIB, 9) == bytes(9)
        assert verdict(path) == "ok"
        assert sum(file.stat().st_blocks for file in volume.backing.rglob("*")) * 512 < MIB
        os.truncate(path, GIB)

    moved, calls, cpu_s = cost(sandbox, volume, grow_verify_and_shrink)
    # Hashing that many zeros, with XXH3 alone, would take nearly a minute.
    assert moved < 16 * MIB and calls < 500 and cpu_s < 5


def test_a_small_write_costs_the_same_in_a_huge_file(sandbox, config, rng):
    volume = quick_volume(sandbox, config).mount()
    sizes, stride = {"small": 10 * MIB, "huge": 10 * GIB}, 48 * BLOCK
    for name, size in sizes.items():
        # Mostly holes, but with data for every page of the table.
        with opened(volume.mnt / name) as fd:
            os.ftruncate(fd, size)
            for offset in range(0, size, stride):
                os.pwrite(fd, b"data", offset)
    volume.remount()

    piece = rng.randbytes(4 * KIB)
    small, huge = (cost(sandbox, volume, lambda: write_at(volume.mnt / name, 2 * stride, piece))
                   for name in sizes)
    print(f"small {small}, huge {huge}")
    # An intent reads the table pages of the 64 MiB around the write; the small file has few.
    intent_pages = 10
    assert 4 * KIB < huge[0] <= small[0] + intent_pages * PAGE < MIB
    assert 0 < huge[1] <= small[1] + intent_pages
